"""Writing LeRobot and Minari data sets."""

import json
import sys
from dataclasses import replace

import gymnasium
import numpy as np
import pyarrow.parquet
import pytest
from typer.testing import CliRunner

from harness.cells import painted_at_random
from sim2real_env import (
    LeRobotObservation,
    Sim2RealError,
    TranslateObservation,
    init_rig_from_env,
    load_rig,
    read_table,
    record,
    shipped,
)
from sim2real_env.cli import app
from sim2real_env.datasets import episodes, lerobot_writer
from sim2real_env.photos import Photos
from sim2real_env.translate import TextureTranslator
from tests.their_envs import ARM, Cell

REACH_ID = "TritonXArmReach-v0"


@pytest.fixture(scope="module")
def env():
    with gymnasium.make(REACH_ID, image_size=(49, 37)) as made:
        yield made


def rows_of(folder, part="data"):
    return pyarrow.parquet.read_table(folder / part).to_pydict()


def manifest(folder):
    return json.loads((folder / "sim2real_record.json").read_text())


def test_a_lerobot_set_replays_frame_by_frame(env, tmp_path, monkeypatch):
    monkeypatch.setattr(lerobot_writer, "_SECONDS_IN_A_FILE", 2)
    done = record(env, out := tmp_path / "set", 4, seed=3)
    rows, index, rig = rows_of(out), rows_of(out, "meta/episodes"), env.unwrapped.rig
    assert 1 < len(list(out.rglob("*.mp4"))) < 4
    assert rows["index"] == list(range(done.frames))
    photos, joints = (
        [image for _, image in Photos.open(out).raw()],
        read_table(out, rig).states.joints,
    )
    tasks, wrapped = rows_of(out, "meta/tasks.parquet")["task"], LeRobotObservation(env)
    for n, seed in enumerate(manifest(out)["reset_seeds"]):
        seen, _ = wrapped.reset(seed=seed)
        target = rig.objects[seen["observation.environment_state"].argmax()].name
        for row in range(index["dataset_from_index"][n], index["dataset_to_index"][n]):
            assert np.abs(photos[row] - seen["observation.images.camera"].astype(int)).mean() < 3
            assert rows["observation.state"][row] == seen["observation.state"].tolist()
            np.testing.assert_allclose(
                joints[row], env.unwrapped.current_state().joints[0], atol=1e-6
            )
            assert tasks[rows["task_index"][row]] == f"Reach the {target}."
            seen, reward, ended, _, info = wrapped.step(np.array(rows["action"][row], "f4"))
            assert rows["next.reward"][row] == pytest.approx(reward)
            assert (rows["next.done"][row], rows["next.success"][row]) == (
                ended,
                info["is_success"],
            )
        assert info["is_success"]
    stats = json.loads((out / "meta/stats.json").read_text())
    np.testing.assert_allclose(stats["action"]["std"], np.std(rows["action"], 0))
    channels = np.reshape(photos, (-1, 3)) / 255
    for name, found in (("mean", channels.mean(0)), ("q90", np.quantile(channels, 0.9, axis=0))):
        stated = stats["observation.images.camera"][name]
        np.testing.assert_allclose(stated, found[:, None, None], atol=0.02)


def test_minari_loads_a_set_and_makes_its_environment_again(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    # Whichever of a task's ids is given, it is the translated simulation that is recorded.
    options = f"--episodes 2 --format minari --image-size 40x32 --out {tmp_path / 'reach-v1'}"
    result = CliRunner().invoke(
        app, ["record", "RealXArmReach-v0", *options.split()], catch_exceptions=False
    )
    loaded = minari.load_dataset("reach-v1")
    assert f"Wrote 2 episodes, {loaded.total_steps} frames" in result.output
    episode, (facts,) = loaded[1], loaded.storage.get_episode_metadata([1])
    with loaded.recover_environment() as again:
        again.reset(seed=facts["seed"])
        last = [again.step(action) for action in episode.actions][-1]
    assert np.array_equal(last[0]["image"], episode.observations["image"][-1])
    assert episode.infos["is_success"].tolist() == [False] * len(episode) + [True]
    assert episode.terminations[-1]
    assert facts["task"].startswith("Reach the ")


def test_a_minari_set_is_sized_once_however_many_episodes_it_has(env, tmp_path, monkeypatch):
    storage = pytest.importorskip("minari.dataset.minari_storage").MinariStorage
    sizes = iter([7.5])
    monkeypatch.setattr(storage, "get_size", lambda _: next(sizes, None))
    record(env, tmp_path / "set", 3, format="minari")
    assert storage.read(tmp_path / "set/data").metadata["dataset_size"] == 7.5


def test_without_minari_the_message_says_what_to_install(env, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "minari", None)
    with pytest.raises(Sim2RealError, match="pip install"):
        record(env, tmp_path / "set", format="minari")
    assert not any(tmp_path.iterdir())


def test_failures_are_left_out_or_marked(env, tmp_path, monkeypatch):
    def fussy(env, observation):
        return env.unwrapped.expert_action() * (observation["target"].argmax() < 3)

    short = gymnasium.wrappers.TimeLimit(env, 20)
    done = record(short, out := tmp_path / "good", 4, expert=fussy)
    rows = rows_of(out)
    assert done.failures > 0
    assert rows["next.success"] == rows["next.done"]
    assert sum(rows["next.done"]) == 4
    done = record(short, out := tmp_path / "all", 4, expert=fussy, keep_failures=True)
    assert sum(rows_of(out)["next.success"]) == 4 - done.failures < 4
    monkeypatch.setattr(episodes, "_FREE_FAILURES", 2)
    with pytest.raises(Sim2RealError, match="failed in 2 of 2"):
        record(short, tmp_path / "none", expert=lambda env: np.zeros(3))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["all", "good"]


def test_overwriting_loses_nothing_but_an_earlier_recording(env, tmp_path):
    record(env, out := tmp_path / "set", 1)
    before = manifest(out)
    with pytest.raises(Sim2RealError, match="--overwrite"):
        record(env, out, 1)
    with pytest.raises(Sim2RealError, match="must give 3 finite numbers"):
        record(env, out, 1, expert=lambda env: [0, 1], overwrite=True)
    (out / "meta/notes.txt").write_text("mine")
    with pytest.raises(Sim2RealError, match=r"holds meta/notes\.txt"):
        record(env, out, 1, overwrite=True)
    for folder in (out / "meta", tmp_path):
        with pytest.raises(Sim2RealError, match="never replaced"):
            record(env, folder, 1, overwrite=True)
    assert manifest(out) == before
    (out / "meta/notes.txt").unlink()
    record(env, out, 2, seed=1, overwrite=True)
    assert not {*manifest(out)["reset_seeds"]} & {*before["reset_seeds"]}
    assert list(tmp_path.iterdir()) == [out]


def test_a_folder_that_appears_meanwhile_is_kept_and_so_is_the_result(env, tmp_path):
    def meddling(env):
        (tmp_path / "set/theirs").mkdir(parents=True, exist_ok=True)
        return env.unwrapped.expert_action()

    with pytest.raises(Sim2RealError, match="this result is in"):
        record(env, tmp_path / "set", 1, expert=meddling, overwrite=True)
    assert (tmp_path / "set/theirs").is_dir()
    assert Photos.open(next(tmp_path.glob("set-*"))).count > 1


def test_a_demonstrators_frames_are_read_back_with_the_demonstrators_joints(tmp_path):
    with gymnasium.make("TritonXArmPose-v0", image_size=32) as env:
        record(env, out := tmp_path / "set", 1)
        shown = env.unwrapped.current_state().joints[0]
        np.testing.assert_allclose(
            read_table(out, env.unwrapped.rig).states.joints[0], shown, atol=1e-6
        )


def test_the_goal_and_the_fingers_are_written_and_read_back(tmp_path):
    rig = load_rig(shipped("assets/grasp/rig.yaml"))
    out = record("pick-place", tmp_path, 1, translator=painted_at_random(rig), image_size=32).folder
    features = json.loads((out / "meta/info.json").read_text())["features"]
    assert features["observation.environment_state"]["names"][-3:] == [
        "target.2",
        "place.0",
        "place.1",
    ]
    assert rows_of(out, "meta/tasks.parquet")["task"][0].startswith("Pick up the ")
    table, photos = read_table(out, rig), Photos.open(out, rig)
    written = np.array(rows_of(out)["observation.state"])
    np.testing.assert_array_equal(table.states.openings, written[:, 7])
    kept = table.states.openings[table.rows_for([name for name, _ in photos.thinned(99).raw()])]
    assert table.states.openings.min() < 0.8 < kept.min()


@pytest.mark.parametrize("kind", ["state", "goal"])
def test_the_objects_true_poses_stay_out_of_a_policys_state(translator, kind):
    with gymnasium.make(REACH_ID, observation=kind) as env:
        wrapped = LeRobotObservation(TranslateObservation(env, translator, image_size=16))
        seen, _ = wrapped.reset(seed=0)
    assert seen in wrapped.observation_space
    assert seen["observation.state"].shape == ((10,) if kind == "state" else (7,))


class Swing(Cell):
    """A user's own environment, which knows nothing of us."""

    def step(self, action):
        *outcome, _ = super().step(action)
        return *outcome, {"is_success": outcome[0][1] > -1.95}


def test_a_users_environment_is_recorded_by_their_expert_through_each_camera(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (urdf := tmp_path / "arm.urdf").write_text(ARM)
    (tmp_path / "swinger.py").write_text("def act(env, observation):\n    return [9, 0, 0, -1]")
    file = init_rig_from_env("rig.yaml", Cell(urdf))
    side = "{size: [64, 48], matrix: [[60, 0, 32], [0, 60, 24], [0, 0, 1]], pose: %s}"
    place = "{position: [0.4, 1, 0.6], looking_at: [0.3, 0, 0.1]}"
    file.write_text(f"{file.read_text()}\nother_cameras:\n  side: {side % place}\n")
    look = painted_at_random(rig := load_rig(file)).appearance
    TextureTranslator(rig, replace(look, others={"side": look.look}), {}).save("t.safetensors")
    for name, kind in (("Swing-v0", Swing), ("Mute-v0", Cell)):
        spec = gymnasium.envs.registration.EnvSpec(name, kind, max_episode_steps=9)
        monkeypatch.setitem(gymnasium.registry, name, replace(spec, kwargs={"urdf": urdf}))
    options = {"translator": "t.safetensors", "image_size": 32}
    with pytest.raises(Sim2RealError, match="Pass --fps"):
        record("Swing-v0", "set", **options)
    with pytest.raises(Sim2RealError, match="no expert_action"):
        record("Swing-v0", "set", **options, fps=30)
    options |= {"expert": "swinger.py:act", "fps": 30}
    with pytest.raises(Sim2RealError, match="no `is_success`"):
        record("Mute-v0", "set", **options)
    out = record("Swing-v0", "set", 1, **options).folder
    rows, states = rows_of(out), read_table(out, rig).states
    assert rows["action"][0] == [1, 0, 0, -1]
    assert np.shape(rows["observation.sim.state"]) == (9, 6)
    assert np.shape(rows["observation.state"]) == (9, 4)
    assert states.joints[0, 0] < 0.1 < states.joints[-1, 0]
    first, other = (next(Photos.open(out, rig.through(name)).raw())[1] for name in rig.cameras)
    assert np.abs(first - other.astype(int)).max() > 50


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("Nothing-v0", {}, "--import"),
        ("Pendulum-v1", {}, "needs --translator"),
        (REACH_ID, {"format": "hdf5"}, "lerobot or minari"),
        (REACH_ID, {"episodes": 0}, "at least 1"),
        (None, {"image_size": 64}, "leave image_size out"),
        (None, {"expert": "numpy:nothing"}, "names no function"),
        (None, {"expert": lambda: 0}, "function of"),
    ],
)
def test_bad_input_names_the_cause_and_writes_nothing(env, tmp_path, name, options, message):
    with pytest.raises(Sim2RealError, match=message):
        record(name or env, tmp_path / "set", **options)
    assert not any(tmp_path.iterdir())
