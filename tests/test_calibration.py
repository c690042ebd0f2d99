import shutil

import cv2
import numpy as np
import pytest

from harness.cells import POSE, REACH
from sim2real_env import (
    Board,
    Renderer,
    Sim2RealError,
    calibrate_board,
    calibrate_intrinsics,
    calibrate_pose,
    init_rig,
    load_rig,
    read_table,
)
from sim2real_env.photos import write_picture
from sim2real_env.rig.camera import pose_distance
from sim2real_env.rig.editing import write_camera


def knocked(source, out, metres=0.1, degrees=10):
    pose = load_rig(source).camera.camera_to_base.copy()
    pose[:3, 3] += metres * np.array([0.6, -0.48, 0.64])
    pose[:3, :3] = (
        cv2.Rodrigues(np.radians(degrees) * np.array([0.48, 0.6, -0.64]))[0] @ pose[:3, :3]
    )
    write_camera(source, out, {"pose": pose})
    return out


def off_by(path, true):
    metres, radians = pose_distance(
        load_rig(path).camera.camera_to_base, true.camera.camera_to_base
    )
    return 1000 * metres, np.degrees(radians)


def test_intrinsics_from_chessboard_photos_keep_the_rigs_comments(data, tmp_path):
    path = init_rig(tmp_path / "rig.yaml")
    comments = [line for line in path.read_text().splitlines() if "#" in line]
    result = calibrate_intrinsics(path, data / "chessboard", Board(9, 6, 0.025))
    assert load_rig(path).camera.matrix[0, 0] == pytest.approx(535.9, rel=0.005)
    assert result.error_px < 0.3
    write_camera(path, path, {"pose": load_rig(path).camera.camera_to_base})
    assert [line for line in path.read_text().splitlines() if "#" in line] == comments


def test_views_from_one_angle_are_refused(data, tmp_path):
    path = init_rig(tmp_path / "rig.yaml")
    before = path.read_text()
    with pytest.raises(Sim2RealError, match="Tilt the board"):
        calibrate_intrinsics(path, data / "charuco", Board(5, 7, 0.04, 0.02))
    assert path.read_text() == before


@pytest.mark.parametrize(
    ("name", "fx"),
    [
        ("real_xarm7/camera_info.yaml", 908.3),
        ("chessboard/left_intrinsics.yml", 535.9),
        ("charuco/tutorial_camera_charuco.yml", 452.5),
    ],
)
def test_intrinsics_from_ros_and_opencv_files(data, tmp_path, name, fx):
    calibrate_intrinsics(REACH / "rig.yaml", data / name, out=tmp_path / "rig.yaml")
    moved = load_rig(tmp_path / "rig.yaml")  # whose meshes lie in another folder
    assert moved.camera.matrix[0, 0] == pytest.approx(fx, abs=0.05)


def board_photo(camera, board, placed):
    """A board whose centre and axes are `placed`, as `camera` sees it."""
    if board.marker_m:
        markers = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_6X6_250)
        squares = np.array([board.columns, board.rows])
        pattern = cv2.aruco.CharucoBoard(
            squares, board.square_m, board.marker_m, markers
        ).generateImage(squares * 80)
    else:
        pattern = np.kron(
            np.indices((board.rows + 1, board.columns + 1)).sum(0) % 2, np.full((80, 80), 255)
        )
    pattern = cv2.GaussianBlur(
        np.pad(pattern.astype(np.uint8), 80, constant_values=255), (0, 0), 1.2
    )
    origin = (camera.position - placed[:3, 3]) @ placed[:3, :3]
    rays = camera.pixel_rays @ placed[:3, :3]
    hits = (origin - rays * origin[2] / rays[..., 2:])[..., :2] / board.square_m * 80
    where = np.float32(hits + np.array(pattern.shape[::-1]) / 2 - 0.5)
    return cv2.remap(pattern, where, None, cv2.INTER_LINEAR, borderValue=120)


def flat_at(x, y, spin):
    placed = np.eye(4)
    placed[:3] = np.column_stack(
        [cv2.Rodrigues(np.array(spin, float))[0] @ np.diag([1, -1, -1]), [x, y, 0]]
    )
    return placed


@pytest.mark.parametrize("board", [Board(7, 5, 0.04), Board(7, 5, 0.05, 0.035)])
def test_pose_from_a_board_on_the_table(rig, tmp_path, board):
    camera = rig.camera.resized((960, 720))
    write_camera(
        REACH / "rig.yaml",
        tmp_path / "big.yaml",
        {"size": np.array(camera.size), "matrix": camera.matrix},
    )
    write_picture(
        tmp_path / "board.png", board_photo(camera, board, flat_at(0.55, 0.05, [0, 0, 2]))
    )
    path = knocked(tmp_path / "big.yaml", tmp_path / "rig.yaml")
    result = calibrate_board(path, tmp_path / "board.png", board, (0.55, 0.05, 0), np.degrees(2))
    assert np.less(off_by(path, rig), [3, 0.2]).all()
    assert result.overlay.exists()


def test_a_board_places_a_named_camera_on_the_wrist(write_rig, tmp_path):
    def rig_with(place):
        lens = "size: [640, 480], matrix: [[500, 0, 320], [0, 500, 240], [0, 0, 1]]"
        pose = f"pose: {{position: {place}, quaternion_wxyz: [1, 0, 0, 0]}}"
        return write_rig(f"other_cameras: {{wrist: {{{lens}, mount: link_eef, {pose}}}}}")

    board, true = Board(7, 5, 0.03, 0.022), load_rig(rig_with([0.07, 0, 0.02]))
    x, y, _ = true.cameras["wrist"].position
    photo = board_photo(true.cameras["wrist"], board, flat_at(x, y, [0, 0, 1]))
    write_picture(tmp_path / "board.png", photo)
    path = rig_with([0.03, 0.03, 0])
    result = calibrate_board(
        path, tmp_path / "board.png", board, (x, y, 0), np.degrees(1), camera="wrist"
    )
    np.testing.assert_allclose(result.values["pose"][:3, 3], [0.07, 0, 0.02], atol=3e-3)
    assert np.less(off_by(path, true), 1e-6).all()  # the first camera stays
    assert load_rig(path).cameras["wrist"].position == pytest.approx(
        true.cameras["wrist"].position, abs=3e-3
    )


def test_a_charuco_board_in_opencvs_older_layout_is_found():
    markers = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_6X6_250)
    pattern = cv2.aruco.CharucoBoard((7, 6), 0.04, 0.02, markers)
    pattern.setLegacyPattern(True)
    photo = np.dstack([pattern.generateImage((760, 660), marginSize=30)] * 3)
    assert len(Board(7, 6, 0.04, 0.02).find(photo)[0]) == 30


@pytest.mark.parametrize("suffix", ["yml", "json", "xml"])
def test_intrinsics_as_the_installed_opencv_writes_them(write_rig, tmp_path, suffix):
    file = cv2.FileStorage(str(path := tmp_path / f"lens.{suffix}"), cv2.FILE_STORAGE_WRITE)
    file.writeComment("a remark")
    file.write("image_width", 160)
    file.write("image_height", 120)
    file.write("camera_matrix", np.array([[140.0, 0, 80], [0, 140, 60], [0, 0, 1]]))
    file.write("distortion_coefficients", np.array([-0.2, 0, 0, 0, 0]))
    file.release()
    calibrate_intrinsics(rig := write_rig(), path)
    camera = load_rig(rig).camera
    assert (camera.matrix[0, 0], camera.distortion[0]) == (140, -0.2)


def test_intrinsics_from_charuco_photos(rig, tmp_path):
    board, camera = Board(7, 5, 0.06, 0.045), rig.camera.resized((960, 720))
    for index, spin in enumerate(
        [[0, 0, 0], [0.4, 0.3, 1], [-0.4, 0.6, 2], [0, 1, 0], [0.5, 0.9, -1]]
    ):
        write_picture(
            tmp_path / f"boards/{index}.png",
            board_photo(camera, board, flat_at(0.5, 0.08 * index - 0.15, spin)),
        )
    result = calibrate_intrinsics(
        REACH / "rig.yaml", tmp_path / "boards", board, tmp_path / "rig.yaml"
    )
    np.testing.assert_allclose(np.diag(result.values["matrix"]), np.diag(camera.matrix), rtol=0.01)


def test_markerless_pose_with_masks_and_a_wrong_log_refused(tmp_path):
    true = load_rig(POSE / "rig.yaml")
    table = read_table(POSE / "val.csv", true)
    for name, labels in zip(table.photos, Renderer(true).labels(table.states), strict=True):
        write_picture(tmp_path / "masks" / name.replace("jpg", "png"), np.uint8(labels > 0))
    start = knocked(POSE / "rig.yaml", tmp_path / "start.yaml")
    calibrate_pose(
        start, POSE / "val", POSE / "val.csv", tmp_path / "out.yaml", masks=tmp_path / "masks"
    )
    assert np.less(off_by(tmp_path / "out.yaml", true), [3, 0.3]).all()
    with pytest.raises(Sim2RealError, match="too poor"):
        calibrate_pose(
            start,
            POSE / "val",
            POSE / "joints.csv",
            tmp_path / "bad.yaml",
            masks=tmp_path / "masks",
        )
    assert not (tmp_path / "bad.yaml").exists()


def test_markerless_pose_without_masks(tmp_path):
    start = knocked(POSE / "rig.yaml", tmp_path / "rig.yaml")
    shutil.copytree(POSE / "val", tmp_path / "photos")
    calibrate_pose(start, tmp_path / "photos", POSE / "val.csv")
    assert np.less(off_by(start, load_rig(POSE / "rig.yaml")), [4, 0.3]).all()
