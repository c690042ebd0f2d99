import csv

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from harness.cells import REACH, random_states
from sim2real_env import Sim2RealError, read_table, write_table
from sim2real_env.drawing import VideoFile
from sim2real_env.files import atomic
from sim2real_env.photos import Photos, read_photo, write_picture
from sim2real_env.translate.scene_files import read_scene, relabelled, write_scene

HEADER = "photo," + ",".join(f"joint{j}_rad" for j in range(1, 8))
CLEAN = f"{HEADER}\na.jpg,0.1,-0.2,0.3,0.4,0.5,0.6,0.7\nb.jpg,0,0,0,1.5,0,0,-1\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace("0.", "0,").replace("1.5", "1,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "\ufeff" + CLEAN.upper().replace("\n", "\r\n"),
        "Joint log, Tuesday\n\n" + CLEAN.replace("\n", "\n,,,,,,,\n"),
        CLEAN.replace("\n", ",note\n").replace("a.jpg", "C:\\shots\\a.jpg"),
    ],
)
def test_tables_as_spreadsheets_save_them(rig, tmp_path, text):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8", newline="")
    table = read_table(tmp_path / "t.csv", rig)
    joints = table.states.joints[table.rows_for(["b.jpg", "a.png"])]
    assert joints.tolist() == [[0, 0, 0, 1.5, 0, 0, -1], [0.1, -0.2, 0.3, 0.4, 0.5, 0.6, 0.7]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.5", "86", "line 3: joint4_rad .* degrees"),
        ("1.5", "abc", "line 3: joint4_rad is 'abc'"),
        ("1.5", "inf", "line 3: joint4_rad is 'inf'"),
        ("1.5", "", "line 3: joint4_rad is empty"),
        ("1.5", "1,5", "line 3 has 9 cells"),
        ("b.jpg", "A.JPG", "repeated"),
        ("joint7_rad", "joint7_mm", "no joint7_mm"),
        ("joint7_rad", "other", "joint7_rad is missing"),
        ("photo", "file", "no header"),
    ],
)
def test_a_bad_table_names_its_fault(rig, tmp_path, old, new, message):
    (tmp_path / "t.csv").write_text(CLEAN.replace(old, new))
    with pytest.raises(Sim2RealError, match=message):
        read_table(tmp_path / "t.csv", rig)


@given(name=st.text("=+-@'\",;é a1", min_size=1, max_size=8), seed=st.integers(0, 99))
def test_tables_round_trip_and_names_stay_text(rig, tmp_path_factory, name, seed):
    path, states = tmp_path_factory.mktemp("table") / "t.csv", random_states(rig, 1, seed)
    states.object_poses[0, seed % 5] = np.nan
    name = name.strip() + ".jpg"
    write_table(path, rig, [name], states.joints, states.planar)
    assert list(csv.reader(path.read_text("utf-8").splitlines()))[1][0][0] not in "=+-@"
    table = read_table(path, rig)
    assert table.photos == [name]
    np.testing.assert_allclose(table.states.planar, states.planar, atol=1e-6)
    np.testing.assert_allclose(table.states.joints, states.joints, atol=1e-6)


def test_every_photo_format_reads_as_upright_rgb(data):
    photos = dict(Photos.open(data / "photo_formats").raw())
    assert len(photos) == 14
    assert all(p.dtype == np.uint8 and p.shape[2] == 3 and p.std() > 10 for p in photos.values())
    pairs = [("Landscape_1.jpg", f"Landscape_{n}.jpg") for n in (2, 6)]
    for a, b in [*pairs, ("pil_sample_rgb.jpg", "pil_sample_cmyk.jpg")]:
        assert cv2.absdiff(photos[a], photos[b]).mean() < 25


def test_a_folder_as_a_camera_leaves_it(rig, tmp_path):
    photo = read_photo(REACH / "val/000.jpg")
    Image.fromarray(photo).resize((1280, 960)).save(tmp_path / "café 10.JPG", quality=95)
    write_picture(tmp_path / "café 9.png", photo)
    for junk in (".DS_Store", "._café 9.png", "notes.txt"):
        (tmp_path / junk).write_text("junk")
    names, images = Photos.open(tmp_path).load(rig.camera, rig.camera.size, 10)
    assert names == ["café 9.png", "café 10.JPG"]
    assert cv2.absdiff(*images).mean() < 3


def test_a_video_stands_for_a_folder(rig, tmp_path):
    with VideoFile(tmp_path / "v.mp4", 10) as film:
        for shade in (40, 120, 200):
            film.write(np.full((240, 320, 3), (shade, 0, 0), np.uint8))
    names, images = Photos.open(tmp_path / "v.mp4").load(rig.camera, (80, 60), most=2)
    assert names == ["000000", "000002"]
    np.testing.assert_allclose(images.mean((1, 2)), [[40, 0, 0], [200, 0, 0]], atol=6)


def test_a_wide_or_truncated_photo_is_named(rig, tmp_path):
    write_picture(tmp_path / "wide.png", np.zeros((180, 320, 3), np.uint8))
    with pytest.raises(Sim2RealError, match=r"wide\.png is 320×180, another aspect"):
        Photos.open(tmp_path).load(rig.camera, (80, 60), 10)
    (tmp_path / "cut.jpg").write_bytes((REACH / "val/000.jpg").read_bytes()[:4000])
    with pytest.raises(Sim2RealError, match=r"cut\.jpg"):
        read_photo(tmp_path / "cut.jpg")


def test_a_photo_is_read_by_its_content_and_floats_are_refused(tmp_path):
    Image.new("RGB", (64, 48), (200, 30, 30)).save(tmp_path / "phone.jpg", "HEIF")
    np.testing.assert_allclose(read_photo(tmp_path / "phone.jpg")[9, 9], [200, 30, 30], atol=6)
    Image.new("F", (64, 48), 0.5).save(tmp_path / "depth.tif")
    with pytest.raises(Sim2RealError, match=r"depth\.tif has floating-point"):
        read_photo(tmp_path / "depth.tif")


def test_too_many_photos_or_pixels_are_refused_before_decoding(tmp_path, monkeypatch):
    monkeypatch.setattr("sim2real_env.photos.MAX_PHOTOS", 2)
    monkeypatch.setattr("sim2real_env.photos.MAX_PIXELS", 320 * 239)
    for name in "abc":
        (tmp_path / f"{name}.jpg").write_bytes((REACH / "val/000.jpg").read_bytes()[:2000])
    with pytest.raises(Sim2RealError, match="has 3 photos; the limit is 2"):
        Photos.open(tmp_path)
    with pytest.raises(Sim2RealError, match=r"a\.jpg is over the limit"):
        read_photo(tmp_path / "a.jpg")


def test_scenes_read_alike_at_every_depth(tmp_path):
    scene = np.random.default_rng(0).integers(0, 256, (8, 9, 3)).astype(np.uint8)
    scene[..., 2] = np.array([0, 37, 255])[scene[..., 2] % 3]
    cv2.imwrite(str(tmp_path / "8.png"), scene[..., ::-1])
    cv2.imwrite(str(tmp_path / "16.png"), scene[..., ::-1] * np.uint16(257))
    write_scene(tmp_path / "32.exr", scene / np.float32(255))
    known = np.array([0, 37, 255])
    for name in ("8.png", "16.png", "32.exr"):
        read = relabelled(read_scene(tmp_path / name), known)
        np.testing.assert_allclose(read[..., :2], scene[..., :2] / 255, atol=1e-6)
        np.testing.assert_array_equal(known[read[..., 2].astype(int)], scene[..., 2])


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "result").write_text("old")
    with pytest.raises(OSError, match="full"), atomic(tmp_path / "result") as partial:
        partial.write_text("half")
        raise OSError("disk full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_video_without_a_length_and_with_a_colon_in_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "cell-14:25.mjpeg").open("wb") as stream:
        for shade in range(30):
            Image.new("RGB", (32, 24), (shade,) * 3).save(stream, "JPEG")
    video = Photos.open("cell-14:25.mjpeg")
    assert (video.count, len(list(video.thinned(5).raw()))) == (30, 5)
