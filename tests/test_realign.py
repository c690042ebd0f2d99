"""When the cell changes: a bumped camera, and a fit that starts from an older one."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import sim2real_env
from harness.cells import POSE, REACH, random_states
from sim2real_env import Sim2RealError
from sim2real_env.fitting.head_start import HeadStart
from sim2real_env.perception.initialiser import initialiser_of, new_initialiser
from sim2real_env.photos import Photos, write_picture
from sim2real_env.rig.camera import pose_distance
from sim2real_env.training import weights_of
from sim2real_env.translate import TextureTranslator


def bumped(camera, degrees, metres=(0, 0, 0)):
    motion = np.eye(4)
    motion[:3, :3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    motion[:3, 3] = metres
    return replace(camera, camera_to_base=camera.camera_to_base @ motion)


def folder_of(path, photos):
    path.mkdir()
    for row, photo in enumerate(photos):
        write_picture(path / f"{row:03}.png", photo)
    return path


def held_out(cell, rig, count):
    photos = Photos.open(cell / "val").load(rig.camera, rig.camera.size, 99)[1][:count]
    return photos, sim2real_env.read_table(cell / "val.csv", rig).states[:count]


def turned(photos, old, new):
    """A turn about the camera's centre moves pixels alike at every depth, so this is exact."""
    pixels = old.project(old.position + new.pixel_rays)[..., :2].astype(np.float32)
    return [cv2.remap(p, pixels, None, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE) for p in photos]


def speckled(x, y):
    waves = np.random.default_rng(0).normal(0, 90, (3, 40))
    return 130 + 6 * np.sin(x[..., None] * waves[0] + y[..., None] * waves[1] + waves[2]).sum(-1)


def cell_with(translator, camera, pattern, slid_m=0.0):
    """The translator's cell from `camera`, with a pattern on its table, and no initialiser."""
    grid = np.dstack(np.meshgrid(*map(np.arange, camera.size)))
    x, y, _ = camera.on_plane(grid).transpose(2, 0, 1)
    backdrop = (pattern(x, y + slid_m)[..., None] * [1, 0.9, 0.7]).clip(0, 255).astype(np.uint8)
    appearance = replace(translator.appearance, backdrop=backdrop)
    return TextureTranslator(translator.rig.with_camera(camera), appearance, {})


def photos_of(translator, path):
    frames = translator.camera()(random_states(translator.rig, 3))
    return folder_of(path, np.random.default_rng(0).normal(frames, 2).clip(0, 255).astype(np.uint8))


def with_textures(policy, translator):
    rig = (translator or policy).rig
    weights = weights_of(policy.estimator)
    estimator = new_initialiser(rig, policy.unknown, policy.estimator.backdrop, 0, weights)
    estimator.appearance = translator and translator.appearance
    return sim2real_env.Policy(policy.task, estimator, policy.record)


def test_a_policy_follows_a_turned_camera_under_another_light(reacher, translator, tmp_path):
    shutil.copytree(REACH / "meshes", tmp_path / "meshes")
    rig_file = shutil.copy(REACH / "rig.yaml", tmp_path)
    old = reacher.rig.camera
    new, (photos, states) = bumped(old, [2, -3, 2.5]), held_out(REACH, reacher.rig, 8)
    light = np.linspace(0.6, 1, 320)[:, None] * [1, 0.9, 0.8]
    photos = [(photo * light).astype(np.uint8) for photo in turned(photos, old, new)]
    with_textures(reacher, translator).save(tmp_path / "old")
    folder = folder_of(tmp_path / "photos", photos[:4])

    done = sim2real_env.realign(tmp_path / "old", folder, tmp_path / "new", rig=rig_file)
    policy = sim2real_env.load_policy(tmp_path / "new", rig_file)
    metres, radians = pose_distance(policy.rig.camera.camera_to_base, new.camera_to_base)
    assert metres < 0.002 and np.degrees(radians) < 0.1 and done.arm_checked
    found = [policy.estimate(photos[row], states.joints[row]) for row in range(5, 8)]
    errors_m = [
        np.linalg.norm(e.state.positions[0] - true, axis=1)[e.confidence >= 0.5]
        for e, true in zip(found, states.positions[5:], strict=True)
    ]
    assert len(errors_m := np.concatenate(errors_m)) >= 12 and errors_m.max() < 0.005
    assert (tmp_path / "rig.yaml").read_text().startswith("# The cell behind")
    with pytest.raises(Sim2RealError, match=r"pose differs.*realign.*--rig"):
        sim2real_env.load_policy(policy, REACH / "rig.yaml")


def test_a_pose_imitator_is_realigned_without_a_joint_log(imitator, tmp_path):
    policy = with_textures(imitator, sim2real_env.load_translator(POSE / "translator.safetensors"))
    new, (photos, states) = bumped(policy.rig.camera, [-1, 2, 1]), held_out(POSE, policy.rig, 3)
    photos = turned(photos, policy.rig.camera, new)
    done = sim2real_env.realign(policy, folder_of(tmp_path / "photos", photos))
    errors = [done.result.estimate(photo).state.joints[0] for photo in photos] - states.joints
    assert done.arm_checked and np.degrees(np.median(np.linalg.norm(errors[:, :-1], axis=1))) < 4


def test_a_shifted_camera_is_found_and_its_backdrop_drawn(translator, tmp_path):
    camera = translator.rig.camera
    truth = cell_with(translator, bumped(camera, [-4, 5, -7], [0.04, -0.02, 0.03]), speckled)
    old = cell_with(translator, camera, speckled)
    new = sim2real_env.realign(old, photos_of(truth, tmp_path / "photos")).result
    metres, radians = pose_distance(new.rig.camera.camera_to_base, truth.rig.camera.camera_to_base)
    assert metres < 0.001 and np.degrees(radians) < 0.05
    assert np.abs(new.backdrop.astype(int) - truth.backdrop).mean() < 5


@pytest.mark.parametrize(
    ("pattern", "slid_m", "reason"),
    [
        (speckled, 0.012, "table or the robot has moved.*the arm is"),
        (lambda x, y: 130 + 0 * x, 0, "pattern was found again"),
        (lambda x, y: speckled(0 * x, y), 0, "too little pattern"),
    ],
    ids=["the table slid", "a plain table", "stripes"],
)
def test_a_pose_in_doubt_is_refused(translator, tmp_path, pattern, slid_m, reason):
    camera = translator.rig.camera
    photos = photos_of(cell_with(translator, camera, pattern, slid_m), tmp_path / "photos")
    with pytest.raises(Sim2RealError, match=reason):
        sim2real_env.realign(cell_with(translator, camera, pattern), photos, tmp_path / "new")
    assert list(tmp_path.iterdir()) == [photos]


def test_photos_from_before_and_after_the_bump_are_refused(translator, tmp_path):
    camera, photos = translator.rig.camera, held_out(REACH, translator.rig, 6)[0]
    mixed = [*photos[:2], *turned(photos[2:], camera, bumped(camera, [1, 2, 0]))]
    with pytest.raises(Sim2RealError, match="2 of the 6 photos show another view"):
        sim2real_env.realign(translator, folder_of(tmp_path / "photos", mixed))


def test_a_policy_without_textures_is_refused(reacher):
    with pytest.raises(Sim2RealError, match="Realign its translator"):
        sim2real_env.realign(with_textures(reacher, None), REACH / "val")


def edited_rig(tmp_path, objects):
    shutil.copytree(REACH / "meshes", tmp_path / "meshes")
    text = (REACH / "rig.yaml").read_text()
    start, end = text.index("objects:"), text.index("object_area:")
    lines = "".join(f"  {name}: {{mesh: meshes/{mesh}.stl}}\n" for name, mesh in objects.items())
    (tmp_path / "rig.yaml").write_text(f"{text[:start]}objects:\n{lines}{text[end:]}")
    return sim2real_env.load_rig(tmp_path / "rig.yaml")


def test_an_object_is_known_by_its_name_and_shape(translator, tmp_path):
    rig = edited_rig(tmp_path, {"mug": "mug", "tin": "can", "ball": "block", "can": "can"})
    assert HeadStart(translator, rig).origins == [4, None, None, 0]


def test_a_fit_from_an_older_one_keeps_its_objects(translator, tmp_path):
    rig = edited_rig(tmp_path, {"mug": "mug", "can": "can", "block": "block"})
    states = held_out(REACH, translator.rig, 5)[1]
    states.joints[:], states.object_poses[:, 1:4] = rig.home, np.nan
    photos = (translator.camera()(states) * [0.9, 0.8, 0.6]).astype(np.uint8)
    folder = folder_of(tmp_path / "photos", photos)
    new = sim2real_env.fit(rig, folder, tmp_path / "new", start=translator, steps=25)

    assert new.record["inherited"] == {"mug": 1, "can": 1, "block": 0}
    poses = new.record["states"]["object_poses"][:, :2]
    assert np.abs(poses - states.object_poses[:, [4, 0]])[..., :3, 3].max() < 0.002
    assert np.abs(poses - states.object_poses[:, [4, 0]])[:, 0].max() < 0.1  # the zero of yaw
    assert (new.appearance.textures[-1] == translator.appearance.textures[-4]).all()
    assert (new.rig.objects[0].surface.vertices == translator.rig.objects[4].surface.vertices).all()
    assert (
        (
            new.camera()(new.rig.states(objects=states.object_poses[:, [4, 0, 1]])) / 255
            - photos / 255
        )
        ** 2
    ).mean() < 3e-4
    guess = initialiser_of(new, new.rig, "objects").guess(photos[0])
    assert (guess.confidence > 0.5).tolist() == [True, True, False]
    assert np.abs(guess.state.positions[0, :2] - states.positions[0, [4, 0]]).max() < 0.01


def test_a_fit_from_another_view_points_to_realign(translator, tmp_path):
    camera, photos = translator.rig.camera, held_out(REACH, translator.rig, 5)[0]
    folder = folder_of(tmp_path / "photos", turned(photos, camera, bumped(camera, [1, 2, 0])))
    with pytest.raises(Sim2RealError, match="first run `sim2real realign`"):
        sim2real_env.fit(REACH / "rig.yaml", folder, start=translator)
