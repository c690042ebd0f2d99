"""The commands, the manual, the examples and the wheel, as a user meets them."""

import re
import runpy
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.main import get_command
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


def python(*arguments, cwd):
    result = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def programs(page):
    return blocks(page, "python")


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [line for line in lines if line.startswith("sim2real ")]


def in_the_manual(find):
    found = [
        pytest.param(text, id=f"{page.stem}-{index}")
        for page in PAGES
        for index, text in enumerate(find(page))
    ]
    assert found  # pytest would skip a test without cases
    return found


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


@pytest.mark.parametrize("source", in_the_manual(programs))
def test_the_manuals_python_runs(source, tmp_path, monkeypatch):
    """Each block runs as a script, so that its `__main__` part and its own assertions count."""
    monkeypatch.chdir(tmp_path)
    Path("block.py").write_text(source, "utf-8")
    runpy.run_path("block.py", run_name="__main__")


@pytest.mark.parametrize("line", in_the_manual(commands))
def test_the_manuals_commands_parse(line, monkeypatch):
    """The real parser refuses unknown options, missing ones and bad values. Nothing is run."""
    monkeypatch.setattr("sim2real_env.cli.options.import_tasks", lambda module: None)
    command, words = get_command(app), shlex.split(line, comments=True)[1:]
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    command.make_context(command.name, words)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_the_manuals_links_lead_somewhere_and_reach_every_page_and_picture():
    broken, reached = [], set()
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = (page.parent / name).resolve() if name else page
            reached.add(target)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert not broken
    assert {path.resolve() for path in (ROOT / "docs").rglob("*.*")} <= reached


@pytest.mark.parametrize(
    ("example", "expected"),
    [
        ("train_ppo.py --encoder-steps 2 --steps 1 --episodes 1", r"frames: [01] of 1"),
        ("train_her.py --steps 620", r"n_updates"),
        ("nudge_task.py", r"nudged (19|20) of 20"),
        ("between_task.py", r"stopped \d mm from"),
    ],
)
def test_the_examples_run(example, expected):
    assert re.search(expected, python(*example.split(), cwd=ROOT / "examples"))


def test_a_new_task_deploys_behind_the_shipped_reachers_network(rig, tmp_path):
    runpy.run_path(ROOT / "examples/between_task.py")
    reacher, path = sim2real_env.load_policy(POLICY), tmp_path / "between.safetensors"
    sim2real_env.Policy("between", reacher.estimator, reacher.record).save(path)
    arrival = sim2real_env.deploy(
        path,
        REACH / "val/000.jpg",
        options={"first": "can", "second": "mug"},
        on_step=lambda progress: progress.resting or progress.steps > 200,
    )
    names = [part.name for part in rig.objects]
    positions = sim2real_env.read_table(REACH / "val.csv", rig).states.positions[0]
    x, y, _ = positions[[names.index("can"), names.index("mug")]].mean(0)
    tool = rig.arm.tool_pose(arrival.joints)[:3, 3]
    assert tool == pytest.approx([x, y, rig.hover_m], abs=0.01)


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
        assert sum(entry.file_size for entry in archive.infolist()) < 45e6
    script = "import sim2real_env.cli as c; assert 'site' in c.__file__; c.main()"
    assert "placed 3 of 3" in python("-c", script, "demo", cwd=tmp_path / "site")
    assert Image.open(tmp_path / "site/demo.gif").n_frames > 20
