"""Reading LeRobot data sets."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from harness.cells import REACH
from harness.lerobot_sets import FPS, write_set
from sim2real_env import Sim2RealError, load_rig, locate, predict, read_table, track
from sim2real_env.photos import Photos
from sim2real_env.recordings import layout
from sim2real_env.recordings.thinning import empty_handed, varied_frames
from sim2real_env.rig.table import known_states

NAMES = [f"joint{j}.pos" for j in range(1, 8)]
LENGTHS = [7, 9, 8]
JOINTS = np.array([0, -0.6, 0, 0.6, 0, 1.9, 0]) + np.linspace(0, 0.5, 24)[:, None]
GREYS = np.broadcast_to(
    np.arange(10, 250, 10, dtype=np.uint8)[:, None, None, None], (24, 64, 64, 3)
)


def numbers(photos):
    """Of the frames, by their greys."""
    return [round(image.mean() / 10) - 1 for _, image in photos.raw()]


@pytest.fixture
def make(tmp_path):
    def make(state=JOINTS, names=NAMES, notes=None, cameras=None, codec=None, **options):
        cameras = cameras or {"front": GREYS}
        root = write_set(tmp_path / "set", state, names, LENGTHS, cameras, codec=codec, **options)
        if notes:
            (root / "meta/sim2real.yaml").write_text(notes)
        return root

    return make


@pytest.fixture
def gripping(write_rig):
    return load_rig(write_rig("robot: {model: xarm7, gripper: ufactory}"))


@pytest.mark.parametrize(
    "options",
    [
        {"codec": "libsvtav1"},
        {"codec": "libsvtav1", "version": "v2.1"},
        {"codec": "h264", "key_frame_every": 12},
        {},
        {"version": "v2.1"},
    ],
    ids=str,
)
def test_each_frame_meets_its_own_joints(make, rig, options):
    root = make(**options)
    photos = Photos.open(root, rig)
    table = known_states(None, rig, root, photos)
    assert numbers(photos) == list(range(24))
    assert numbers(Photos.open(root / "1-2")) == list(range(7, 24))
    for most in (3, 11):
        few = photos.thinned(most)
        rows = table.rows_for([name for name, _ in few.raw()])
        assert len(rows) == most
        np.testing.assert_allclose(table.states.joints[rows], JOINTS[numbers(few)], atol=1e-6)
    assert [name for name in table.photos if photos.follows_a_cut(name)][1] == "episode0001_000000"


def test_cameras_are_matched_by_name_and_never_guessed(make, rig):
    root = make(cameras={"Front": GREYS, "side": GREYS[::-1]})
    two = replace(rig, cameras={"side": rig.camera, "front": rig.camera})
    other = replace(rig, cameras={"top": rig.camera, "front": rig.camera})
    assert numbers(Photos.open(root, two))[0] == 23
    assert numbers(Photos.open(root, two.through("front")))[0] == 0
    assert numbers(Photos.open(root / "2/side", rig))[0] == 7
    for path, seen_by, message in (
        (root, rig, "Which camera .* Front, side"),
        (root / "top", rig, "no file or camera 'top'"),
        (root / "front", two, "leave 'front' out"),
        (root, other, "cameras: {top: Front}"),
        (root / "front/side", rig, "may name one camera"),
        (root / "front/2-3", rig, "no episode 3"),
    ):
        with pytest.raises(Sim2RealError, match=message):
            Photos.open(path, seen_by)
    with pytest.raises(Sim2RealError, match=r"no file or camera 'poses\.csv'"):
        read_table(root / "poses.csv", rig)
    (root / "meta/sim2real.yaml").write_text("cameras: {top: side}")
    assert numbers(Photos.open(root, other))[0] == 23


@pytest.mark.parametrize(
    ("state", "names", "notes"),
    [
        (np.degrees(JOINTS), NAMES, None),
        (np.c_[JOINTS[:, ::-1], JOINTS], {"motors": [*NAMES[::-1], *"abcdefg"]}, None),
        (JOINTS[:, ::-1], {f"joint_{6 - n}": n for n in reversed(range(7))}, None),
        (
            np.c_[JOINTS, 0 * JOINTS],
            [f"a.joint_{n}.{k}" for k in ("pos", "vel") for n in range(7)],
            None,
        ),
        (np.c_[JOINTS[:, 0], JOINTS], None, "joints: [1, 2, 3, 4, 5, 6, 7]"),
    ],
)
def test_joints_are_found_by_name_in_either_unit(make, rig, state, names, notes):
    table = read_table(make(state, names, notes), rig)
    np.testing.assert_allclose(table.states.joints, JOINTS, atol=1e-6)


@pytest.mark.parametrize(
    ("state", "names", "message", "notes", "scale"),
    [
        (np.degrees(JOINTS / 2), NAMES, "degrees or normalised to ±100", "Angles: Deg", 0.5),
        (JOINTS / 3, NAMES, "radians or normalised to ±1\\b", "angles: radians", 1 / 3),
        (JOINTS, [f"motor_{n}" for n in range(7)], "tool's pose", None, None),
        (np.c_[JOINTS, JOINTS], [f"{a}_{n}" for a in "lr" for n in NAMES], "joints: ", None, None),
        (JOINTS * 1000, NAMES, "joint2.pos is -600 in episode0000_000000", None, None),
        (JOINTS * [1, 1, np.nan, 1, 1, 1, 1], NAMES, "joint3.pos is empty", None, None),
    ],
)
def test_what_is_ambiguous_is_asked_about(make, rig, state, names, message, notes, scale):
    root = make(state, names)
    with pytest.raises(Sim2RealError, match=message):
        known_states(None, rig, root)
    assert known_states(False, rig, root) is None
    assert len(numbers(Photos.open(root, rig).thinned(5))) == 5
    if notes:
        (root / "meta/sim2real.yaml").write_text(notes)
        np.testing.assert_allclose(read_table(root, rig).states.joints, JOINTS * scale, atol=1e-6)


def test_a_grippers_scale_is_stated_and_not_guessed(make, gripping, rig):
    openings = np.linspace(1, 0, 24)
    state = np.c_[JOINTS, 0.8 * (1 - openings)]
    root = make(state, [*NAMES, "gripper.pos"])
    assert not read_table(root, rig).has_openings
    with pytest.raises(Sim2RealError, match=r"gripper\.pos runs from 0 to 0\.8"):
        read_table(root, gripping)
    with pytest.raises(Sim2RealError, match="Give the data set's folder"):
        read_table(root / "data/chunk-000/file-001.parquet", gripping)
    notes = root / "meta/sim2real.yaml"
    notes.write_text("gripper: {name: gripper.pos, closed: 0.5, open: 0}")
    with pytest.raises(Sim2RealError, match=r"outside 0\.5"):
        read_table(root, gripping)
    notes.write_text("gripper: {name: gripper.pos, closed: 0.8, open: 0}")
    table = known_states(None, gripping, root)
    assert table.has_openings
    np.testing.assert_allclose(table.states.openings, openings, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("videos/*/*/file-001.mp4", None, "file-001.mp4 is missing"),
        ("videos/*/*/file-001.mp4", lambda data: data[:-300], "cut short"),
        (
            "videos/*/*/file-000.mp4",
            lambda _: b"version https://git-lfs.github.com",
            "git lfs pull",
        ),
        ("data/*/file-000.parquet", lambda data: data[:-20], "cut short"),
        ("meta/episodes/*/*.parquet", None, "interrupted"),
        ("meta/info.json", lambda data: data[:-9], "does not describe"),
        ("meta/info.json", lambda data: data.replace(b"v3.0", b"v1.6"), "format v1.6"),
        ("meta/info.json", lambda data: data.replace(b"{video_key}", b"{0}"), "fits no file"),
    ],
)
def test_a_damaged_set_names_the_cause(make, name, damage, message):
    (path,) = (root := make(codec="h264")).glob(name)
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(Sim2RealError, match=message):
        numbers(Photos.open(root))


def test_no_other_frame_stands_in_for_one_that_a_video_lacks(make):
    root = make(codec="h264", version="v2.1")
    short, longer, _ = sorted(root.rglob("*.mp4"))
    shutil.copy(short, longer)
    with pytest.raises(Sim2RealError, match=r"no frame at 0\.233 s"):
        numbers(Photos.open(root))


def test_too_long_a_set_is_refused_and_a_part_of_it_is_not(make, monkeypatch):
    monkeypatch.setattr(layout, "MAX_FRAMES", 20)
    with pytest.raises(Sim2RealError, match="Name fewer episodes"):
        Photos.open(root := make())
    assert Photos.open(root / "0-1").count == 16


def test_thinning_skips_idling_and_haste_and_covers_every_episode():
    """Each episode idles at home for 8 s, and then goes to a pose of its own in fits and starts."""
    progress = np.r_[np.zeros(8 * FPS), np.cumsum(np.tile([0, 0, 0, 0, 0, 1, 1, 1, 1, 1], 6)) / 30]
    joints = (np.random.default_rng(0).normal(size=(10, 1, 7)) * progress[:, None]).reshape(-1, 7)
    episodes = np.repeat(np.arange(10), len(progress))
    kept = varied_frames(joints, episodes, np.arange(len(joints)), FPS, 30)
    assert len(np.unique(joints[kept], axis=0)) > 20  # evenly spaced, 7 would differ
    assert len(set(episodes[kept])) == 10
    assert np.array_equal(joints[kept[1:]], joints[kept[1:] - 3])


def test_thinning_leaves_out_frames_that_may_carry_something():
    openings = np.array([0.9] * 5 + [0.4] * 5 + [0, 0.89])
    assert empty_handed(openings).tolist() == [0, 1, 2, 3, 4, 10, 11]


def test_the_commands_read_a_set_as_they_do_photos_and_a_log(tmp_path, rig, translator, reacher):
    truth = read_table(REACH / "val.csv", rig).states[[0, 0, 1]]
    photos = Photos.open(REACH / "val").load(rig.camera, rig.camera.size, 99)[1][[0, 0, 1]]
    cameras = {"other": photos[:, ::-1], "camera": photos}
    root = write_set(tmp_path / "set", truth.joints, NAMES, [2, 1], cameras, codec=None)
    (root / "meta/sim2real.yaml").write_text("angles: radians")
    places = truth.planar[..., :2]
    estimates = predict(reacher, root)
    found = np.array([each.state.planar[0, :, :2] for each in estimates.values()])
    assert np.nanmedian(np.abs(found - places)) < 0.002
    located = locate(rig, root / "1", translator)
    assert located.photos == ["episode0001_000000"]
    np.testing.assert_allclose(located.states.joints, truth.joints[2:], atol=1e-6)
    assert np.nanmedian(np.abs(located.states.planar[0, :, :2] - places[2])) < 0.002
    tracked = track(rig, root, translator)
    assert np.nanmax(np.abs(tracked.objects[..., :2] - places)) < 0.01
    assert np.nanmin(tracked.numbers[2]) > np.nanmax(tracked.numbers[1])
