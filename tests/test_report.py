"""The verdict, on a good cell and on each kind of bad one."""

import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from harness.cells import POSE, REACH, random_states
from sim2real_env import read_table, shipped
from sim2real_env.cli import app
from sim2real_env.perception.arm_outline import arm_offset
from sim2real_env.photos import Photos
from sim2real_env.report.evidence import _outline_errors, gather
from sim2real_env.report.verdict import judge
from sim2real_env.rig import StateTable
from sim2real_env.translate import TextureTranslator


def some(folder, rig, split="val", table="val.csv", count=10):
    names, photos = Photos.open(folder / split).load(rig.camera, rig.camera.size, count)
    log = read_table(folder / table, rig)
    return photos, log.states.joints[log.rows_for(names)]


def verdict_on(translator, photos, joints, policy=None):
    rig, names = translator.rig, [f"{n}.png" for n in range(len(photos))]
    log = StateTable(names, rig.states(joints), True, False)
    return judge(
        rig, translator.record, gather(rig, translator, names, np.array(photos), log, policy)
    )


def test_a_good_cell_is_ready_and_says_what_it_could_not_check(translator, reacher):
    verdict = verdict_on(translator, *some(REACH, translator.rig), reacher)
    assert verdict.ready, verdict
    assert "against a ruler" in verdict.unchecked[0]


def test_photos_after_a_bump_are_not_ready(translator, reacher):
    photos, joints = some(REACH, translator.rig, count=3)
    verdict = verdict_on(translator, np.roll(photos, 6, 2), joints, reacher)
    assert not verdict.ready
    assert "realign" in verdict.reasons[0]


def test_copies_are_not_new_photos_however_they_were_saved(translator):
    def resaved(photos):
        return [
            cv2.imdecode(cv2.imencode(".jpg", p, [cv2.IMWRITE_JPEG_QUALITY, 80])[1], 1)
            for p in photos
        ]

    old, old_joints = some(REACH, translator.rig, "train", "joints.csv", 3)
    new, new_joints = some(REACH, translator.rig, count=1)
    photos = resaved([*old, new[0], new[0], new[0] // 10 * 9])
    verdict = verdict_on(translator, photos, np.vstack([old_joints, *[new_joints] * 3]))
    assert verdict.headline.startswith("Not known")
    assert re.search("^1 of these .* 3 show what a training .* 2 repeat", verdict.reasons[0])


@pytest.mark.parametrize("shift", [[0, 0.025, 0], [0, 0, 0.025], [0.018, 0, -0.018]])
def test_a_wrong_camera_pose_shows_in_the_arms_outline_whatever_was_fitted(translator, shift):
    rig = translator.rig
    photos, joints = some(REACH, rig, count=6)
    pose = rig.camera.camera_to_base.copy()
    pose[:3, 3] += shift
    wrong = rig.with_camera(replace(rig.camera, camera_to_base=pose))
    right, off = (arm_offset(each, photos, rig.states(joints)) for each in (rig, wrong))
    assert (right.across_m, right.along_m) == (0, 0)
    assert np.hypot(off.across_m, off.along_m) == pytest.approx(0.025, abs=0.013)


def test_an_object_that_is_in_no_photo_is_named(translator):
    states = random_states(translator.rig, 3)
    states.object_poses[:, 3] = np.nan
    (reason,) = verdict_on(translator, translator.camera()(states), states.joints).reasons
    assert reason.startswith("'bottle' was found in 0%")


def test_a_shape_that_the_texture_disguises_is_named(translator):
    rig, states = translator.rig, random_states(translator.rig, 4)
    poses = rig.poses(states)
    poses[:, len(rig.links), :3, 2] *= 0.8  # the real can is shorter than the translator's
    verdict = verdict_on(
        TextureTranslator(rig, translator.appearance, translator.record),
        translator.camera()(poses),
        states.joints,
    )
    assert not verdict.ready
    assert "'can'" in verdict.reasons[0]


def test_the_page_starts_with_the_verdict_only_ready_exits_with_zero_and_names_stay_text(tmp_path):
    name = "<img src=x onerror=alert(1)>"
    (tmp_path / "val").mkdir()
    for photo in sorted((POSE / "val").iterdir())[:10]:
        (tmp_path / "val" / f"{name}{photo.name}").write_bytes(photo.read_bytes())
    (tmp_path / "val.csv").write_text(
        re.sub(r"(\d+\.jpg)", rf"{name}\1", (POSE / "val.csv").read_text())
    )

    def report(photos, *options):
        files = ["--translator", POSE / "translator.safetensors", "--out", tmp_path / "report.html"]
        arguments = ["report", POSE / "rig.yaml", photos, *files, "--overwrite", *options]
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return result.exit_code, result.output.split(". ")[1]

    assert report(tmp_path / "val", "--policy", shipped("policies/pose.safetensors"))[0] == 0
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.index("Ready") < page.index("<img")
    assert name not in page
    assert "&lt;img src=x" in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    for photo, start in (
        (POSE / "train/000.jpg", "Not known"),
        (POSE / "val/000.jpg", "Not ready"),
    ):
        code, said = report(photo, "--states", POSE / "joints.csv")
        assert (code, said[:9]) == (1, start)


def test_a_noisy_photos_specks_are_no_error_of_outline_but_a_lump_is(rig):
    labels = np.zeros((60, 60), np.uint8)
    labels[20:38, 20:38] = len(rig.links) + 1
    opacity = np.maximum(labels > 0, np.random.default_rng(0).random(labels.shape) < 0.2) * 1.0
    clear = np.ones(labels.shape, bool)
    assert _outline_errors(rig, labels, opacity, clear)[0] < 0.04
    opacity[20:38, 38:43] = 1
    assert _outline_errors(rig, labels, opacity, clear)[0] > 0.15
