"""What `--logdir` writes, read back by TensorBoard itself."""

import io
import sys

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from harness.cells import REACH
from harness.events import read_events
from sim2real_env import Sim2RealError, load_policy, load_translator
from sim2real_env.cli import app
from sim2real_env.photos import read_photo
from sim2real_env.training import Run

TRAIN = "train", REACH / "rig.yaml", "--task", "reach", "--look", "plain"
FIT = "fit", REACH / "rig.yaml", REACH / "val", "--method", "cut", "--width", 4, "--height", 64


@pytest.mark.parametrize(("command", "load"), [(TRAIN, load_policy), (FIT, load_translator)])
def test_a_job_logs_its_losses_and_its_preview(command, load, tmp_path, monkeypatch):
    monkeypatch.setattr("sim2real_env.baselines.unpaired._SCENES", 8)
    out = tmp_path / "out"
    arguments = *command, "--steps", 2, "--out", out, "--logdir", tmp_path / "logs"
    CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    events, curves = read_events(tmp_path / "logs"), load(out).record["curves"]
    (preview,) = events.Tags()["images"]
    assert curves
    for name, curve in curves.items():
        logged = events.Scalars(preview.replace("preview", name))
        assert [each.step for each in logged] == [1, 2]
        assert [each.value for each in logged] == pytest.approx(curve)
    picture = Image.open(io.BytesIO(events.Images(preview)[-1].encoded_image_string))
    assert np.array_equal(picture, read_photo(tmp_path / "out.preview.png"))


def test_a_logdir_that_cannot_be_used_is_refused_before_the_work(tmp_path, monkeypatch):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(Sim2RealError, match="Cannot write logs"):
        Run(logdir=tmp_path / "file")
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", None)
    with pytest.raises(Sim2RealError, match=r"pip install '\.\[tensorboard\]'"):
        Run(logdir=tmp_path / "logs")
