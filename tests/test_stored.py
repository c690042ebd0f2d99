from pathlib import Path

import numpy as np
import pytest

from harness.cells import REACH
from sim2real_env import Sim2RealError, load_policy, load_rig, load_translator, read_table, stored
from sim2real_env.photos import read_photo
from sim2real_env.rig import rig as cell

RELEASED = Path(__file__).with_name("formats")
TRANSLATOR = REACH / "translator.safetensors"


@pytest.mark.parametrize("folder", sorted(RELEASED.glob("v*")), ids=lambda folder: folder.name)
def test_files_of_every_released_format_still_mean_the_same(folder):
    rig = load_rig(folder / "rig.yaml")
    states = read_table(folder / "states.csv", rig).states
    pictures = sorted(folder.glob("*.png"))
    assert len(pictures) == 2  # by the default method, and by a network
    for picture in pictures:
        translator = load_translator(picture.with_suffix(".safetensors"))
        translator.adopt(rig)
        assert (
            np.abs(translator.camera()(states[0])[0] - read_photo(picture).astype(int)).mean() < 1
        )
    estimate = load_policy(folder / "policy.safetensors", rig).estimate(
        read_photo(folder / "texture.png")
    )
    np.testing.assert_allclose(estimate.state.positions, states.positions, atol=0.01)


def test_version_2_keeps_cameras_walls_alike_objects_lights_and_a_policys_check():
    folder = RELEASED / "v2"
    translator = load_translator(folder / "texture.safetensors")
    policy, photo = load_policy(folder / "policy.safetensors"), read_photo(folder / "texture.png")
    for rig in (translator.rig, policy.rig):
        assert (rig.assets, rig.arm.names) == ([[0], [1], [2, 3]], ("turn", "tilt"))
        assert (list(rig.cameras), rig.walls.shape) == (["front", "wrist"], (1, 3, 3))
        np.testing.assert_allclose(rig.cameras["wrist"].mount.camera_to_part[:3, 3], [0.21, 0, 0])
    assert translator.record["states"]["lights"].shape == (24, 17)
    estimate = policy.estimate(photo)
    assert estimate.confidence.min() > 0.5
    np.testing.assert_allclose(
        estimate.comparison.state.lights[0, :3], [0, -0.05, -0.15], atol=0.03
    )


def test_a_translator_keeps_its_own_uv_layout(monkeypatch):
    monkeypatch.setattr(cell, "surface_of", None)
    translator = load_translator(TRANSLATOR)
    adopted = translator.adopt(load_rig(REACH / "rig.yaml"))
    np.testing.assert_array_equal(adopted.parts[3].surface.uv, translator.rig.parts[3].surface.uv)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda d: d[: len(d) // 2],
        lambda d: d[:-9] + bytes([d[-9] ^ 1]) + d[-8:],
        lambda d: b"",
        lambda d: b"\x80\x04pickle",
    ],
)
def test_a_damaged_file_is_refused(tmp_path, spoil):
    (tmp_path / "t").write_bytes(spoil(TRANSLATOR.read_bytes()))
    with pytest.raises(Sim2RealError, match="damaged"):
        load_translator(tmp_path / "t")


def test_a_newer_file_or_another_kind_is_refused(tmp_path, monkeypatch):
    with pytest.raises(Sim2RealError, match="is a translator, where a policy is needed"):
        load_policy(TRANSLATOR)
    stored.save_tree(tmp_path / "t", "translator", {}, version=99)
    with pytest.raises(Sim2RealError, match="Upgrade"):
        load_translator(tmp_path / "t")
