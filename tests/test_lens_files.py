"""Other tools' calibration files: each is read whole, or refused with the rig untouched."""

import json

import numpy as np
import pytest

from sim2real_env import Sim2RealError, calibrate_intrinsics, load_rig
from tests.test_rig_file import bomb

K, D = [[140, 0, 82], [0, 141, 59], [0, 0, 1]], [-0.2, 0.05, 0.001, -0.002, 0]
PARTS = {"fx": 140, "fy": 141, "ppx": 82, "ppy": 59}
KALIBR = {"intrinsics": [140, 141, 82, 59], "distortion_coeffs": D[:4], "resolution": [164, 118]}
XML = f"""<opencv_storage><imageSize>164 118</imageSize>
<K><rows>3</rows><cols>3</cols><data>140 0 82 0 141 59 0 0 1</data></K>
<D><rows>1</rows><cols>5</cols><data>{" ".join(map(str, D))}</data></D></opencv_storage>"""


def saved(folder, suffix, content):
    path = folder / f"lens.{suffix}"
    if suffix == "npz":
        np.savez(path, **content)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


@pytest.mark.parametrize(
    ("suffix", "content", "size"),
    [
        ("yaml", {"cameraMatrix": K, "Dist_Coeff": [D], "board": {"width": 9}}, (160, 120)),
        ("yaml", {"cam0": KALIBR | {"distortion_model": "radtan"}}, (164, 118)),
        (
            "yaml",
            f"K: {K}\nD: {D}\nroi: {{width: 0}}\nwidth: 164\nheight: 118\n---\n" * 2,
            (164, 118),
        ),
        ("json", PARTS | {"model": "distortion.brown_conrady", "coeffs": D}, (160, 120)),
        ("json", {"intrinsic_matrix": np.ravel(K, "F").tolist(), "d": D}, (160, 120)),
        (
            "yml",
            {
                f"Camera.{k}": v
                for k, v in zip(
                    [*PARTS, "k1", "k2", "p1", "p2"], [*PARTS.values(), *D], strict=False
                )
            },
            (160, 120),
        ),
        ("xml", XML, (164, 118)),
        ("npz", {"mtx": K, "dist": [D], "ret": 0.2, "rvecs": np.array([None])}, (160, 120)),
    ],
    ids=["tutorial", "kalibr", "rostopic", "realsense", "open3d", "orb-slam", "xml", "npz"],
)
def test_a_calibration_file_is_read_whole(write_rig, tmp_path, suffix, content, size):
    calibrate_intrinsics(rig := write_rig(), saved(tmp_path, suffix, content))
    camera = load_rig(rig).camera
    assert (camera.size, camera.matrix.tolist(), camera.distortion[:5].tolist()) == (size, K, D)


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        ("yaml", {"K": K, "D": D[:4], "camera_model": "FishEye"}, "for a fisheye"),
        ("yaml", {"cam0": KALIBR | {"distortion_model": "equidistant"}}, "for a fisheye"),
        ("yaml", {"K": K, "D": D, "is_fisheye": True}, "for a fisheye"),
        ("yaml", PARTS | {"Camera.type": "KannalaBrandt8"}, "for a fisheye"),
        ("yaml", PARTS | {"k1": 0.1, "k2": 0, "k3": 0, "k4": 0.01}, "fisheye"),
        ("npz", {"K": K, "D": D[:4]}, "four distortion terms"),
        ("json", PARTS | {"model": 5, "coeffs": D}, "for a fisheye"),
        ("json", PARTS | {"model": "Inverse Brown Conrady", "coeffs": D}, "do not mean what"),
        ("yaml", {"K": K, "D": D, "distortion_model": "division"}, "'division', not OpenCV's"),
        ("yaml", {"K": K, "RadialDistortion": D[:2]}, "`RadialDistortion` may be"),
        ("yaml", {"K": K, "verzeichnung": D}, "`verzeichnung` may be"),
        ("yaml", {"K": K, "D": [0.01] * 12}, "12 distortion terms"),
        ("yaml", PARTS | {"ppx": 106}, r"centre \(106, 59\) does not suit the rig's 160×120"),
        ("yaml", {"K": K, "size": [118, 164]}, "height, width"),
        ("yaml", {"K": K, "binning_x": 2}, "binned or cropped"),
        ("yaml", {"left": PARTS, "right": PARTS | {"fx": 139}}, "several cameras"),
        ("yaml", {"M1": K, "M2": np.add(K, 1).tolist()}, "several cameras"),
        ("npz", {"mtx": K, "dist": np.array(D, object)}, "`dist` is 'pickled"),
        ("pkl", "", "ends in .yaml"),
        pytest.param("yaml", bomb("{<<: [?]}"), "limit of 100,000 values", id="merges"),
    ],
)
def test_a_file_that_cannot_be_read_whole_is_refused(write_rig, tmp_path, suffix, content, message):
    before = (rig := write_rig()).read_text()
    with pytest.raises(Sim2RealError, match=message):
        calibrate_intrinsics(rig, saved(tmp_path, suffix, content))
    assert rig.read_text() == before


def test_without_a_size_the_centre_must_fit_just_one_video_mode(write_rig, tmp_path):
    lens = {"fx": 1400, "fy": 1400, "cx": 968, "cy": 531}
    calibrate_intrinsics(rig := write_rig(), saved(tmp_path, "json", lens))
    assert load_rig(rig).camera.size == (1920, 1080)
    with pytest.raises(Sim2RealError, match="does not give the image size"):  # 1080 or 1200 rows
        calibrate_intrinsics(write_rig(), saved(tmp_path, "json", lens | {"cy": 570}))


def test_a_lens_calibrated_on_huge_photos_is_scaled_to_what_can_be_drawn(write_rig, tmp_path):
    lens = {"size": [8000, 6000], "fx": 7000, "fy": 7000, "cx": 3999.5, "cy": 2999.5}
    calibrate_intrinsics(rig := write_rig(), saved(tmp_path, "json", lens))
    camera = load_rig(rig).camera
    assert (camera.size, camera.matrix[0].tolist()) == ((4000, 3000), [3500, 0, 1999.5])
