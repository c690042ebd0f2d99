"""Each experiment, with so little effort that only its working is tested."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import trimesh

from sim2real_env.photos import read_photo


def figures(name, work, *options):
    command = [sys.executable, "-m", f"experiments.{name}", work, "--effort", "0.02", *options]
    result = subprocess.run(
        command, cwd=Path(__file__).parent.parent, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert list(work.glob("*.jpg"))
    return [float(number) for number in re.findall(r" (\d+\.\d+(?:e-\d+)?)", result.stdout)]


def test_textures(tmp_path):
    paint, _ = figures("textures", tmp_path)
    assert paint > 0.4
    assert len(trimesh.load(tmp_path / "cell.glb").geometry) == 13


def test_flag(tmp_path):
    assert figures("flag", tmp_path)[0] < 0.03


def test_viewpoint(tmp_path):
    assert max(figures("viewpoint", tmp_path)[2::3]) < 0.005


def test_dents(tmp_path, small_vgg):
    """A random backbone classifies by chance, so the frames that it is trained on are judged."""
    assert len(figures("dents", tmp_path, "--backbone", small_vgg)) == 6
    _, plain, _, ours = np.split(read_photo(tmp_path / "dents.jpg").astype(int), 4)
    cans, learned_red = plain[..., 1] < 45, ours[..., 0] - ours[..., 1] > 38
    assert 0.05 < cans.mean() < 0.2
    assert learned_red[cans].mean() > 0.8
    assert learned_red[~cans].mean() < 0.05
