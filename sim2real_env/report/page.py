"""Measuring on held-out photos, and laying the results out."""

import base64
import io
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np
from PIL import Image

from sim2real_env.files import PathLike, atomic, check_output
from sim2real_env.perception.estimator import CONFIDENT
from sim2real_env.perception.initialiser import need_textures
from sim2real_env.perception.locating import locate_photos
from sim2real_env.perception.photometric import PhotometricObjective, plainly_wrong
from sim2real_env.photos import Photos
from sim2real_env.policies import Policy, load_policy
from sim2real_env.policies.scoring import errors_against
from sim2real_env.report.verdict import LIMITS, PolicyScore, Verdict, judge_fit
from sim2real_env.rig import Rig, StateTable, load_rig, read_table
from sim2real_env.rig.state_columns import joint_columns
from sim2real_env.stored import fingerprint
from sim2real_env.translate import TextureTranslator, Translator, load_translator
from sim2real_env.translate.showcase import showcase

_MOST_PHOTOS = 100
_UNSEEN = (255, 0, 255, 0)


def write_report(
    rig: Rig | PathLike,
    photos: PathLike,
    translator: Translator | PathLike,
    out: PathLike,
    *,
    policy: Policy | PathLike | None = None,
    states: PathLike | None = None,
    overwrite: bool = False,
) -> Verdict:
    """Judge on `photos`, leaving out any that the translator was fitted on.

    What the table `states` does not give is found by render-and-compare.
    """
    path, fitted = check_output(out, overwrite), need_textures(load_translator(translator))
    rig, record = fitted.adopt(load_rig(rig)), fitted.record
    agent = None if policy is None else load_policy(policy, rig)
    source = Photos.open(photos)
    table = None if states is None else read_table(states, rig, source)
    names, images = source.load(rig.camera, fitted.size, _MOST_PHOTOS)
    fresh = [
        i for i, image in enumerate(images) if fingerprint(image)[:12] not in record["fingerprints"]
    ]
    names, images = ([names[i] for i in fresh], images[fresh]) if fresh else (names, images)
    # Self-pairing chose its own zero for each yaw, so the table's would turn the fakes' textures.
    posed = table and replace(
        table, has_objects=table.has_objects and "objects" not in record.get("initialisers", {})
    )
    located = locate_photos(rig, fitted, zip(names, images, strict=True), len(names), posed)

    objective, shares = PhotometricObjective(rig, fitted.appearance), []
    for image, poses in zip(images, rig.poses(located.states), strict=True):
        drawing = objective.draw(poses)
        wrong = plainly_wrong(objective.target(image), drawing)
        shares.append(wrong[drawing.owners > 0].sum() / max(np.count_nonzero(drawing.labels), 1))
    score = None
    if agent is not None:
        estimates = dict(zip(names, map(agent.estimate, images), strict=True))
        true = table is not None and (
            table.has_objects if agent.task == "reach" else table.has_joints
        )
        reference = table if table and true else StateTable(names, located.states, True, True)
        confident = np.stack([each.confidence >= CONFIDENT for each in estimates.values()])
        score = PolicyScore(
            agent.task, errors_against(agent, estimates, reference), confident, true
        )
    verdict = judge_fit(
        len(fresh),
        float(np.median(shares)),
        len(record["set_aside"]) / len(record["photos"]),
        score,
    )

    ranked = located.residuals.argsort()
    shown = list(
        dict.fromkeys(ranked[np.linspace(0, len(ranked) - 1, 4).round().astype(int)].tolist())
    )
    fakes = fitted.still_camera(fitted.size)(located.states[shown])
    curves = {f"translator: {k}": v for k, v in record["curves"].items()}
    curves |= {f"policy: {k}": v for k, v in (agent.record["curves"] if agent else {}).items()}
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["embedded"] = _embedded
    page = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8")).render(
        held_out=len(fresh),
        fitted_on=len(record["photos"]) - len(record["set_aside"]),
        residual=located.residuals.mean(),
        pairs=[
            (
                names[i],
                located.residuals[i],
                images[i],
                fake,
                cv2.convertScaleAbs(cv2.absdiff(images[i], fake), alpha=4),
            )
            for i, fake in zip(shown, fakes, strict=True)
        ],
        parts=_parts(fitted),
        set_aside=record["set_aside"],
        curves=[_plot(name, values) for name, values in curves.items()],
        score=score,
        rows=score and _error_rows(rig, score),
        unit=score and LIMITS[score.task][1],
        verdict=verdict,
    )
    with atomic(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")
    return verdict


def _embedded(image: np.ndarray) -> str:
    data = io.BytesIO()
    Image.fromarray(image).save(data, "JPEG", quality=90)
    return f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"


def _parts(translator: TextureTranslator) -> list[tuple[str, float, np.ndarray]]:
    """Each part's name, its share never seen, and its texture from all around with that marked."""
    rig, appearance, coverage = translator.rig, translator.appearance, translator.record["coverage"]
    assert appearance.textures is not None
    scale = appearance.textures.shape[1] // coverage.shape[1]
    unseen = (coverage == 1).repeat(scale, 1).repeat(scale, 2)[..., None]
    marked = replace(
        appearance, textures=np.where(unseen, np.array(_UNSEEN, np.uint8), appearance.textures)
    )
    rows = np.split(showcase(rig, marked, list(range(len(rig.parts))), turns=4), len(rig.parts))
    shares = (coverage == 1).sum((1, 2)) / np.maximum((coverage > 0).sum((1, 2)), 1)
    return [
        (part.name, share, row) for part, share, row in zip(rig.parts, shares, rows, strict=True)
    ]


def _plot(name: str, values: list[float]) -> dict[str, Any]:
    """A curve in a 100 by 40 box. The first steps would flatten the rest, so they are cut off."""
    low, high = min(values), max(values[len(values) // 30 :])
    heights = 39 - 38 * ((np.array(values) - low) / (high - low + 1e-12)).clip(0, 1)
    points = zip(np.linspace(0, 100, len(values)), heights, strict=True)
    return {
        "name": name,
        "last": values[-1],
        "points": " ".join(f"{x:.1f},{y:.1f}" for x, y in points),
    }


def _error_rows(rig: Rig, score: PolicyScore) -> list[tuple[str, float, float, float]]:
    names = (
        [p.name for p in rig.objects]
        if score.task == "reach"
        else [c.split("_")[0] for c in joint_columns(rig)]
    )
    errors = np.where(score.confident.reshape(len(score.errors), -1), score.errors, np.nan)
    columns = [column[np.isfinite(column)] for column in errors.T]
    return [
        (name, c.mean(), np.median(c), c.max())
        for name, c in zip(names, columns, strict=True)
        if len(c)
    ]
