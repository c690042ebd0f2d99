"""Each experiment, with so little effort that only its working is tested."""

import re
import runpy
from dataclasses import replace

import mitsuba
import numpy as np
import pytest
import trimesh

from experiments.common import DeformingCamera
from sim2real_env import fit, load_rig, write_table
from sim2real_env.photos import read_photo


@pytest.fixture
def figures(tmp_path, monkeypatch, capsys):
    """Runs an experiment, and returns the numbers on each line that it prints and its folder."""
    monkeypatch.delenv("SIM2REAL_DATA", raising=False)

    def run(name, *options):
        monkeypatch.setattr("sys.argv", [name, str(tmp_path), "--effort", "0.005", *options])
        runpy.run_module(f"experiments.{name}", run_name="__main__")
        lines = capsys.readouterr().out.splitlines()
        numbers = [list(map(float, re.findall(r" (\d+\.\d+(?:e-\d+)?)", line))) for line in lines]
        work = tmp_path / "effort-0.005"
        assert list(work.glob("*.jpg"))
        return numbers, work

    return run


@pytest.fixture
def half_size(monkeypatch):
    """Pictures so small that compiling the path tracer would take longer than running it."""

    def small(path):
        rig = load_rig(path)
        cameras = {n: c.resized((c.size[0] // 2, c.size[1] // 2)) for n, c in rig.cameras.items()}
        return replace(rig, cameras=cameras)

    monkeypatch.setattr("sim2real_env.load_rig", small)
    monkeypatch.setattr("sim2real_env.standin.camera._OLDEST_LLVM", np.inf)
    variant = mitsuba.variant()
    yield
    mitsuba.set_variant(variant or "scalar_rgb")


def test_textures(figures):
    ([paint], _), work = figures("textures")
    assert paint > 0.4
    assert len(trimesh.load(work / "cell.glb").geometry) == 13


def test_flag(figures, half_size):
    ([mse, _], _), _ = figures("flag")
    assert mse < 0.03


def test_viewpoint(figures, half_size):
    (seen, unseen), _ = figures("viewpoint")
    assert max(seen[-1], unseen[-1]) < 0.005


def test_dents(figures, half_size, small_vgg, monkeypatch):
    """A random backbone classifies by chance, so the frames that it is trained on are judged.

    Self-pairing is slow and has tests of its own, so `fit` is told where the cans stood.
    """
    poses, shoot = [], DeformingCamera.shoot

    def noting(camera, own, warp):
        poses.append(own[-1:])
        return shoot(camera, own, warp)

    def told(rig, folder, steps):
        names, table = sorted(path.name for path in folder.iterdir()), folder.parent / "cans.csv"
        write_table(table, rig, names, None, np.stack(poses[: len(names)]))
        return fit(rig, folder, states=table, steps=30)

    monkeypatch.setattr(DeformingCamera, "shoot", noting)
    monkeypatch.setattr("sim2real_env.fit", told)
    monkeypatch.setattr("sim2real_env.fitting.reshaping.shows_shape", lambda outlines: False)
    scores, work = figures("dents", "--backbone", str(small_vgg))
    assert np.shape(scores) == (3, 2)
    _, plain, ours, _ = np.split(read_photo(work / "dents.jpg").astype(int), 4)
    cans, learned_red = plain[..., 1] < 45, ours[..., 0] - ours[..., 1] > 38
    assert 0.05 < cans.mean() < 0.2
    assert 0.6 < learned_red[cans].mean() < 0.9  # the lid and the ribbon are not red
    assert learned_red[~cans].mean() < 0.05


def test_the_prior_tracks_unseen_bottles_better_than_their_mean(figures):
    rows, _ = figures("prior")
    position_mm, _, overlap, surface_mm = np.transpose(rows)
    *means, prior, true = range(len(rows))
    assert position_mm[true] < 3 and position_mm[prior] < 8
    assert overlap[prior] > max(0.9, *overlap[means] + 0.01)
    assert surface_mm[prior] < surface_mm[means].min()
