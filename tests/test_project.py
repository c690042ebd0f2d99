"""The commands, the manual, the examples and the wheel, as a user meets them."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import sim2real_env
from harness.cells import POSE, REACH
from sim2real_env.cli import app
from sim2real_env.photos import read_photo

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RIG, TRANSLATOR = REACH / "rig.yaml", REACH / "translator.safetensors"
POLICY = sim2real_env.shipped("policies/reach.safetensors")


def run(*arguments):
    result = CliRunner().invoke(
        app, [str(argument) for argument in arguments], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.output


def blocks(language):
    return [
        pytest.param(block, id=f"{page.stem}-{index}")
        for page in PAGES
        for index, block in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
        )
    ]


def test_render_writes_pictures_that_overlay_the_photos(tmp_path):
    run("render", RIG, "--states", REACH / "val.csv", "--out", tmp_path / "labels", "--labels")
    labels = Image.open(tmp_path / "labels/000.png")
    assert (labels.mode, labels.size, labels.getextrema()) == ("L", (320, 240), (0, 13))
    states = ["--states", POSE / "val.csv", "--translator", POSE / "translator.safetensors"]
    run("render", POSE / "rig.yaml", *states, "--out", tmp_path / "fakes")
    run("render", POSE / "rig.yaml", *states, "--out", tmp_path / "scenes", "--exr")
    run(
        "translate",
        POSE / "translator.safetensors",
        tmp_path / "scenes",
        "--out",
        tmp_path / "flat",
    )
    photo = read_photo(POSE / "val/000.jpg").astype(int)
    for folder in ("fakes", "flat"):
        assert np.abs(read_photo(tmp_path / folder / "000.png") - photo).mean() < 6


def test_bad_input_gets_one_line_and_loses_nothing(tmp_path):
    (tmp_path / "out.csv").write_text("mine")
    command = [
        sys.executable,
        "-m",
        "sim2real_env.cli",
        "predict",
        POLICY,
        REACH / "val",
        "--out",
        tmp_path / "out.csv",
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "--overwrite" in result.stderr
    assert (tmp_path / "out.csv").read_text() == "mine"


def test_overlay_doctor_and_deploy(tmp_path):
    run(
        "overlay",
        RIG,
        "--camera",
        REACH / "val/000.jpg",
        "--states",
        REACH / "val.csv",
        "--out",
        tmp_path / "o.png",
    )
    assert (read_photo(tmp_path / "o.png") == [40, 255, 60]).all(-1).sum() > 500
    assert "ok   OpenGL" in run("doctor", RIG)
    assert "Moving." in run(
        "deploy", POLICY, "--camera", REACH / "val/000.jpg", "--seconds", 0.5, "--no-window"
    )


@pytest.mark.parametrize("source", blocks("python"))
def test_the_manuals_python_runs(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(source, names)
    assert len(names) > 1


@pytest.mark.parametrize("source", blocks("sh"))
def test_the_manuals_commands_and_options_exist(source):
    for line in source.replace("\\\n", " ").splitlines():
        if line.startswith("sim2real "):
            words = line.partition("#")[0].split()[1:]
            listed = run(*words[: 2 if words[0] == "calibrate" else 1], "--help")
            assert [word for word in words if word.startswith("--") and word not in listed] == []


@pytest.mark.parametrize(
    ("example", "expected"),
    [
        ("train_ppo.py --steps 64", "total_timesteps"),
        ("clone_image_to_action.py --pairs 32 --steps 3 --episodes 1", "Through the translator"),
    ],
)
def test_the_examples_run(example, expected):
    result = subprocess.run(
        [sys.executable, *example.split()], cwd=ROOT / "examples", capture_output=True, text=True
    )
    assert expected in result.stdout, result.stderr


def test_the_stand_in_camera_agrees_with_the_shader_without_sharing_its_code(rig):
    state = sim2real_env.read_table(REACH / "val.csv", rig).states[0]
    photo = sim2real_env.StandInCamera(rig, samples=4)(state)[0]
    assert np.abs(photo.astype(int) - read_photo(REACH / "val/000.jpg")).mean() < 10


def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        assert sum(entry.file_size for entry in archive.infolist()) < 30e6
    script = "import sim2real_env.cli as c; assert 'site' in c.__file__; c.main()"
    result = subprocess.run(
        [sys.executable, "-c", script, "demo"],
        cwd=tmp_path / "site",
        capture_output=True,
        text=True,
    )
    assert "reached 5 of 5" in result.stdout, result.stderr
    assert Image.open(tmp_path / "site/demo.gif").n_frames > 20
