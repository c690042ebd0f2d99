"""Each experiment, with so little effort that only its working is tested."""

import re
import runpy

import numpy as np
import pytest
import trimesh

from sim2real_env.photos import read_photo


@pytest.fixture
def figures(tmp_path, monkeypatch, capsys):
    """Runs an experiment in `tmp_path`, and returns the numbers that it prints."""

    def run(name, *options):
        monkeypatch.setattr("sys.argv", [name, str(tmp_path), "--effort", "0.02", *options])
        runpy.run_module(f"experiments.{name}", run_name="__main__")
        assert list(tmp_path.glob("*.jpg"))
        printed = capsys.readouterr().out
        return [float(number) for number in re.findall(r" (\d+\.\d+(?:e-\d+)?)", printed)]

    return run


def test_textures(figures, tmp_path):
    paint, _ = figures("textures")
    assert paint > 0.4
    assert len(trimesh.load(tmp_path / "cell.glb").geometry) == 13


def test_flag(figures):
    assert figures("flag")[0] < 0.03


def test_viewpoint(figures):
    assert max(figures("viewpoint")[2::3]) < 0.005


def test_dents(figures, tmp_path, small_vgg, monkeypatch):
    """A random backbone classifies by chance, so the frames that it is trained on are judged."""
    monkeypatch.setattr("sim2real_env.fitting.self_pairing.shows_shape", lambda outlines: False)
    assert len(figures("dents", "--backbone", str(small_vgg))) == 6
    _, plain, _, ours = np.split(read_photo(tmp_path / "dents.jpg").astype(int), 4)
    cans, learned_red = plain[..., 1] < 45, ours[..., 0] - ours[..., 1] > 38
    assert 0.05 < cans.mean() < 0.2
    assert 0.6 < learned_red[cans].mean() < 0.9  # the lid and the ribbon are not red
    assert learned_red[~cans].mean() < 0.05
