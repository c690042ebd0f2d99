"""Full poses in state tables, and other tools' joint logs."""

import json
import os
import sys

import cv2
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from scipy.spatial.transform import Rotation

from harness.cells import random_states
from sim2real_env import Sim2RealError, load_rig, read_table, write_table
from sim2real_env.drawing import VideoFile
from sim2real_env.photos import Photos, write_picture

JOINTS = np.array([0.1, -0.2, 0.3, 0.4, 0.5, 0.6, 0.7])
NAMES = [f"joint{j}" for j in range(1, 8)]
POSE = "photo,tin_x_m,tin_y_m,tin_z_m,tin_qw,tin_qx,tin_qy,tin_qz,tin_yaw_rad\n"
START_S = 1_650_000_000


@pytest.fixture
def read(write_rig, tmp_path):
    """Reads a table's text for a rig with one tin."""
    rig = load_rig(write_rig("objects: {Tin: {cylinder: [0.03, 0.1]}}"))

    def read(text, *photos):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return read_table(tmp_path / "t.csv", rig, *photos)

    return read


def video(path, frames):
    with VideoFile(path, 10) as film:
        for _ in range(frames):
            film.write(np.zeros((24, 32, 3), np.uint8))
    return Photos.open(path)


def test_heights_and_quaternions_give_full_poses(read):
    rows = ["a,0.4,0.1,0.03,0.707,0.707,0,0,", "b,0.4,0.1,0.2,,,,,1.571", "c,,,,,,,,"]
    table = read(POSE + "\n".join([*rows, "d,0.4,0.1,,0.707,0,0,0.707,1.57", "Total,1.2,0.3"]))
    lying, raised, absent, standing = table.states.object_poses[:, 0, :3]
    np.testing.assert_allclose(lying, [[1, 0, 0, 0.4], [0, 0, -1, 0.1], [0, 1, 0, 0.03]], atol=1e-3)
    np.testing.assert_allclose(raised, [[0, -1, 0, 0.4], [1, 0, 0, 0.1], [0, 0, 1, 0.2]], atol=1e-3)
    np.testing.assert_allclose(standing[:, :3], raised[:, :3], atol=1e-3)
    assert standing[2, 3] == 0
    assert np.isnan(absent).all()
    assert table.has_yaws
    assert not read(POSE + "a,0.4,0.1,0,,,,,").has_yaws


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (POSE + "a,0.4,0,0,1,0,,0,", "line 2: tin_qy is empty, but not the rest"),
        (POSE + "a,0.4,0,0,1,1,0,0,", "line 2: tin_qw to _qz are not a unit"),
        (POSE + "a,0.4,0,0,1,0,0,0,0.5", "tin_yaw_rad disagrees"),
        (POSE + "a,0.4,0,,0.707,0.707,0,0,", "tin_z_m is needed"),
        (POSE + "a,0.4,0,30,1,0,0,0,", "tin_z_m .* millimetres"),
        (POSE.replace("tin_qw", "w") + "a,0.4,0,0,1,0,0,0,", "tin_qw is missing"),
        (POSE.replace("tin_qw", "tin_roll_rad") + "a,0.4,0,0,1,0,0,0,", "in place of tin_roll"),
        (POSE.replace("tin_z_m", "tin_yaw_deg") + "a,0.4,0,0,1,0,0,0,0", "both radians and"),
        (f"photo,{'_deg,'.join(NAMES)}_deg\na,{','.join(map(str, JOINTS))}", "look like radians"),
    ],
)
def test_a_bad_pose_names_its_fault(read, text, message):
    with pytest.raises(Sim2RealError, match=message):
        read(text)


@pytest.mark.parametrize("tilted", [False, True])
def test_written_poses_read_back_beside_other_columns(rig, tmp_path, tilted):
    poses, path = random_states(rig, 3, 0).object_poses, tmp_path / "t.csv"
    poses[0, 1] = np.nan
    if tilted:
        poses[2, :, :3, :3], poses[2, :, 2, 3] = Rotation.random(5, 0).as_matrix(), 0.04
    extra = {name: np.ones(3) for name in ("can_confidence", "can_track", "residual")}
    write_table(path, rig, list("abc"), objects=poses, extra=extra)
    assert ("can_qw" in path.read_text(), "can_yaw" in path.read_text()) == (tilted, True)
    np.testing.assert_allclose(read_table(path, rig).states.object_poses, poses, atol=1e-6)


@pytest.mark.parametrize("first", ["photo", "Frame"])
def test_degrees_and_frame_numbers(read, first):
    header = ",".join([first, *(f"{name} (deg)" for name in NAMES)])
    table = read(f"{header}\n10,90,0,0,0,0,0,0\n0,-45,0,0,0,0,0,0\n07.jpg,0,0,0,0,0,0,0")
    rows = table.rows_for(["000000", "000010", "010.png"])
    np.testing.assert_allclose(table.states.joints[rows, 0], [-np.pi / 4, np.pi / 2, np.pi / 2])
    with pytest.raises(Sim2RealError, match="no row for 000007"):  # that row is for a photo
        table.rows_for(["000007"])


def test_a_pasted_space_in_a_name_still_finds_its_photo(read):
    table = read("photo,tin_x_m,tin_y_m\nx.jpg,,\nshot\N{NO-BREAK SPACE}1.jpg,0.4,0")
    assert table.rows_for(["shot 1.jpg"]).tolist() == [1]


def test_a_lerobot_episode_is_read_by_its_joints_names(rig, tmp_path):
    def read(state, names=None, **columns):
        path = tmp_path / "data/chunk-000/episode.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        columns |= {"observation.state": [state * 0, state], "frame_index": [0, 1]}
        pyarrow.parquet.write_table(pyarrow.table(columns), path)
        if names:
            (tmp_path / "meta").mkdir(exist_ok=True)
            info = {"features": {"observation.state": {"names": names}}}
            (tmp_path / "meta/info.json").write_text(json.dumps(info))
        table = read_table(path, rig)
        return table.states.joints[table.rows_for(["000001"])[0]]

    with_gripper = np.r_[50, JOINTS[::-1]]
    np.testing.assert_allclose(read(JOINTS, action=[[1], [2]], timestamp=[0, 0.1]), JOINTS)
    with pytest.raises(Sim2RealError, match="8 numbers for 7 joints"):
        read(with_gripper)
    with pytest.raises(Sim2RealError, match="2 episodes"):
        read(JOINTS, episode_index=[0, 1])
    names = ["gripper.pos", *(f"{name}.pos" for name in NAMES[::-1])]
    np.testing.assert_allclose(read(with_gripper, names), JOINTS)
    with pytest.raises(Sim2RealError, match="it logs x, y, z"):
        read(JOINTS, {"motors": ["x", "y", "z", "roll", "pitch", "yaw", "gripper"]})


def rostopic(times_s, names=NAMES):
    """Joints that grow by 0.1 rad/s, listed backwards, between a gripper's messages."""
    fields = [f"field.{kind}{n}" for kind in ("name", "position") for n in range(7)]
    lines = [",".join(["%time", "field.header.stamp", *fields])]
    for time in times_s:
        stamp = START_S * 10**9 + round(time * 1e9)
        cells = [stamp + 40_000_000, stamp, *names[::-1], *(JOINTS + 0.1 * time)[::-1]]
        lines += [",".join(map(str, cells)), f"{stamp},{stamp},drive_joint,0.85"]
    return "\n".join(lines)


def test_a_rostopic_log_is_matched_by_time_and_by_name(read, tmp_path):
    log = rostopic(np.arange(0, 1, 0.07), [f"left/{name}" for name in NAMES])
    write_picture(tmp_path / f"shots/{START_S}.25.png", np.zeros((24, 32, 3), np.uint8))
    for photos, name, time in (
        (video(tmp_path / "v.mp4", 5), "000003", 0.3),
        (video(tmp_path / f"cell_{START_S}.5.mp4", 5), "000003", 0.8),
        (Photos.open(tmp_path / "shots"), f"{START_S}.25.png", 0.25),
    ):
        table = read(log, photos)
        found = table.states.joints[table.rows_for([name])[0]]
        np.testing.assert_allclose(found, JOINTS + 0.1 * time, atol=1e-6)


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (rostopic([0, 0.1, 0.2]), "000003, taken 0.30 s .* is outside the log.* 2 of 5 frames"),
        (rostopic([0, 0.1, 0.4]), "000002, .* in a gap of 0.30 s"),
        (rostopic([0], [*NAMES[:6], "wrist"]), "it logs wrist, joint6"),
    ],
    ids=["span", "gap", "names"],
)
def test_frames_whose_joints_were_not_logged_are_refused(read, tmp_path, log, message):
    with pytest.raises(Sim2RealError, match=message):
        read(log, video(tmp_path / "v.mp4", 5))


@pytest.mark.parametrize("suffix", ["avi", "mkv", "ts"])
@pytest.mark.parametrize("share", [0.5, 0.95])
def test_a_video_that_is_cut_short_says_so(tmp_path, caplog, suffix, share):
    path = tmp_path / f"v.{suffix}"
    film = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, (64, 48))
    for frame in np.random.default_rng(0).integers(0, 256, (40, 48, 64, 3), np.uint8):
        film.write(frame)
    film.release()
    whole = dict(Photos.open(path).raw())
    assert (len(whole), caplog.text) == (40, "")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share) | 1])
    photos = Photos.open(path)
    kept = dict(photos.raw())
    assert f"v.{suffix} is cut short" in caplog.text
    assert 0 < len(kept) == photos.count < 40
    assert all(np.array_equal(frame, whole[name]) for name, frame in kept.items())


def test_an_mp4_that_is_cut_short_is_refused_as_such(tmp_path):
    path = video(tmp_path / "v.mp4", 5).path
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(Sim2RealError, match="is cut short"):
        Photos.open(path)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_names_in_latin_1(rig, tmp_path):
    folder, name = tmp_path / os.fsdecode(b"s\xe9rie"), os.fsdecode(b"caf\xe9.png")
    write_picture(folder / name, np.zeros((24, 32, 3), np.uint8))
    assert list(dict(Photos.open(folder).raw())) == ["café.png"]
    write_table(folder / "t.csv", rig, [name], JOINTS[None])
    table = read_table(folder / "t.csv", rig)
    assert (table.photos, table.rows_for([name]).tolist()) == (["café.png"], [0])
    assert len(list(video(folder / name.replace("png", "mp4"), 3).raw())) == 3


def test_an_object_that_is_upside_down_reads_back(rig, tmp_path):
    poses = random_states(rig, 20).object_poses @ np.diag([1, -1, -1, 1])
    poses[..., :3, :3] += np.random.default_rng(0).normal(0, 1e-10, poses[..., :3, :3].shape)
    write_table(tmp_path / "t.csv", rig, [f"{i}.jpg" for i in range(20)], objects=poses)
    assert np.allclose(read_table(tmp_path / "t.csv", rig).states.object_poses, poses, atol=1e-5)
