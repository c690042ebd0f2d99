import gymnasium
import numpy as np
import pytest
from stable_baselines3.common.evaluation import evaluate_policy
from torch.utils.data import DataLoader

import sim2real_env
from harness.cells import POSE, REACH
from sim2real_env import ExpertDataset, Sim2RealError, load_policy, predict, read_table, train
from sim2real_env.perception.anchors import Anchors, Crops
from sim2real_env.perception.kinematic_fit import KinematicFit
from sim2real_env.perception.training import new_estimator
from sim2real_env.photos import read_photo
from sim2real_env.policies.scoring import errors_against
from sim2real_env.rig.sampling import sample_joints
from sim2real_env.training import weights_of


def test_the_shipped_policies_on_photos_that_they_have_not_seen(reacher, imitator, tmp_path):
    millimetres, degrees = (
        errors_against(
            policy,
            predict(policy, folder / "val", tmp_path / folder.name),
            read_table(folder / "val.csv", policy.rig),
        )
        for policy, folder in ((reacher, REACH), (imitator, POSE))
    )
    assert np.median(millimetres) < 1.2
    assert np.linalg.norm(degrees[:, :6], axis=1).mean() < 6
    assert read_table(tmp_path / "reach", reacher.rig).has_objects
    assert read_table(tmp_path / "pose", imitator.rig).has_joints


@pytest.mark.parametrize(("task", "least"), [("Reach", 0.8), ("Pose", 0.5)])
def test_evaluate_policy_runs_them(task, least):
    """Under the varied lights, the reacher declines about one target in fifty and holds still."""
    policy = load_policy(sim2real_env.shipped(f"policies/{task.lower()}.safetensors"))
    envs = sim2real_env.make_sb3_vec(f"TritonXArm{task}-v0", 2, seed=0, reward="sparse")
    assert evaluate_policy(policy, envs, 6)[0] >= least


def test_the_reacher_keeps_its_last_good_estimate_and_holds_without_one(reacher, translator):
    env = gymnasium.make("TritonXArmReach-v0")
    observation = env.reset(seed=0)[0]
    action, memory = reacher.predict(observation)
    np.testing.assert_allclose(action, env.unwrapped.expert_action(), atol=0.05)
    hidden = observation | {"image": translator.camera((128, 128))(translator.rig.states())[0]}
    np.testing.assert_array_equal(reacher.predict(hidden, memory)[0], action)
    assert not reacher.predict(hidden, memory, episode_start=np.array([True]))[0].any()


def test_the_kinematic_fit_recovers_joints_despite_a_wild_crop(imitator):
    rig, anchors = imitator.rig, Anchors.of(imitator.rig, "joints")
    for joints in sample_joints(rig, 10, np.random.default_rng(0)):
        frames = rig.arm.forward_kinematics(joints)
        points = anchors.points(frames)
        crops = Crops.around(
            rig.camera, anchors, np.arange(len(anchors)), rig.camera.project(points)
        )
        found = crops.features(
            points[anchors.members], frames[anchors.bodies[anchors.members], :3, :3]
        )
        found[3] *= -1
        fitted, _ = KinematicFit(rig, anchors)(crops, found, np.full(found.shape, 50))
        np.testing.assert_allclose(fitted, joints, atol=0.01)


def test_only_translated_frames_go_on_from_the_translators_initialiser(rig, translator):
    def distance(look):
        learned = weights_of(train(rig, translator, "reach", look=look, steps=1).estimator)
        return np.abs(learned[layer] - start[layer]).max()

    start, layer = translator.record["initialisers"]["objects"], "crop_net.mix.2.weight"
    assert distance("translated") < 0.001 < 0.01 < distance("randomised")


def test_a_short_cloning_run_finds_objects(rig, translator):
    policy = train(rig, translator, "reach", steps=120)
    errors = errors_against(
        policy, predict(policy, REACH / "val"), read_table(REACH / "val.csv", rig)
    )
    assert np.median(errors) < 6


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("reach", {"look": "plain"}),
        ("pose", {"look": "randomised", "photos": POSE / "val"}),
        ("reach", {"look": "plain", "architecture": "paper"}),
        ("pose", {"look": "plain", "architecture": "paper"}),
    ],
)
def test_baselines_need_no_translator_and_their_files_load(tmp_path, task, options):
    folder = REACH if task == "reach" else POSE
    policy = train(folder / "rig.yaml", None, task, tmp_path / "p", steps=2, **options)
    photos = [read_photo(folder / f"val/00{row}.jpg") for row in (0, 1)]

    def answers(policy):
        return np.stack([policy.sought(policy.estimate(photo)) for photo in photos])

    before = answers(policy)
    assert np.isfinite(before).all()
    assert (before[0] != before[1]).any()
    np.testing.assert_array_equal(answers(load_policy(tmp_path / "p")), before)
    untrained = new_estimator(
        policy.rig, policy.unknown, policy.estimator.backdrop, 0, policy.record["architecture"]
    )
    assert (answers(sim2real_env.Policy(task, untrained, {})) != before).any()


def test_a_policy_for_another_rig_or_task_is_refused(reacher):
    with pytest.raises(Sim2RealError, match="camera's pose differs"):
        load_policy(reacher, POSE / "rig.yaml")
    with pytest.raises(Sim2RealError, match="another task or rig"):
        reacher.predict(gymnasium.make("TritonXArmPose-v0").reset()[0])


def test_the_expert_dataset_holds_observations_and_their_actions(reacher):
    dataset = ExpertDataset(size=40)
    observations, actions = next(iter(DataLoader(dataset, 40)))
    assert observations["image"].shape == (40, 128, 128, 3)
    seen = reacher.predict({key: value.numpy() for key, value in observations.items()})[0]
    assert np.median(np.abs(seen - actions.numpy())) < 0.03
