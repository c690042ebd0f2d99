"""Laying the evidence and the verdict out as a page."""

import base64
import io
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import cv2
import jinja2
import numpy as np
from PIL import Image

from sim2real_env.drawing import outline
from sim2real_env.files import PathLike, atomic, check_output
from sim2real_env.perception.camera_photos import photos_of
from sim2real_env.perception.closeups import closeup
from sim2real_env.perception.initialiser import fixed_view
from sim2real_env.policies import Policy, load_policy
from sim2real_env.progress import progress
from sim2real_env.render import Renderer
from sim2real_env.report.evidence import Evidence, PolicyScore, gather, gathering_plan
from sim2real_env.report.verdict import LIMITS, Verdict, judge
from sim2real_env.rig import Rig
from sim2real_env.rig.camera import resize
from sim2real_env.rig.state_columns import joint_columns
from sim2real_env.rig.table import known_states
from sim2real_env.translate import TextureTranslator, Translator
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
    states: PathLike | Literal[False] | None = None,
    overwrite: bool = False,
) -> Verdict:
    """Judge on `photos`. `states` is their true states, or else a joint log beside them is read."""
    path = check_output(out, overwrite)
    fitted, rig = fixed_view(translator, rig, "A report")
    record = fitted.record
    agent = None if policy is None else load_policy(policy, rig)
    source = photos_of(rig, photos)
    table = known_states(states, rig, photos, source)
    names, images = source.load(rig.camera, fitted.size, _MOST_PHOTOS)
    with progress("judging", gathering_plan(rig, fitted, len(names), table, agent is not None)):
        evidence = gather(rig, fitted, names, images, table, agent)
    verdict, score = judge(rig, record, evidence), evidence.score

    ranked = evidence.residuals.argsort()
    shown = list(
        dict.fromkeys(ranked[np.linspace(0, len(ranked) - 1, 4).round().astype(int)].tolist())
    )
    fakes = fitted.still_camera(fitted.size)(evidence.states[shown])
    curves = {f"translator: {k}": v for k, v in record["curves"].items()}
    curves |= {f"policy: {k}": v for k, v in (agent.record["curves"] if agent else {}).items()}
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["embedded"] = _embedded
    page = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8")).render(
        held_out=evidence.new.sum(),
        closeups=_closeups(rig, names, images, evidence),
        fitted_on=len(record["photos"]) - len(record["set_aside"]),
        residual=evidence.residuals.mean(),
        pairs=[
            (
                names[i],
                evidence.residuals[i],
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
        unit=score and LIMITS[score.unknown][1],
        verdict=verdict,
    )
    with atomic(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")
    return verdict


def _embedded(image: np.ndarray) -> str:
    data = io.BytesIO()
    Image.fromarray(image).save(data, "JPEG", quality=90)
    return f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"


def _closeups(
    rig: Rig, names: list[str], photos: np.ndarray, evidence: Evidence
) -> list[tuple[str, str, np.ndarray]]:
    """Each object's name, a caption, and the photo where it shows best, bare and with its outline.

    The arm comes last.
    """
    labels = Renderer(rig, rig.camera.size_of_at_most(160 * 120)).labels(evidence.states)
    size = rig.camera.size_of_at_most(1280 * 960)
    large, pictures = Renderer(rig, (2 * size[0], 2 * size[1]) if size[0] < 640 else size), []

    def outlined(row: int) -> np.ndarray:
        return outline(resize(photos[row], large.size), large.labels(evidence.states[row])[0])

    for k, part in enumerate(rig.objects):
        index, error = len(rig.links) + k, evidence.outline_errors[k]
        row = int((labels == index + 1).sum((1, 2)).argmax())
        pair = [
            closeup(rig, each, evidence.states[row], index) for each in (photos[row], outlined(row))
        ]
        said = f"found in {evidence.found[:, k].mean():.0%} of the photos"
        said += "" if np.isnan(error) else f", outline wrong by {error:.0%}"
        pictures.append((part.name, said, np.hstack(pair)))
    row = int(((labels > 0) & (labels <= len(rig.links))).sum((1, 2)).argmax())
    return [*pictures, ("The arm", f"as the rig puts it in {names[row]}", outlined(row))]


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
        if score.unknown == "objects"
        else [c.split("_")[0] for c in joint_columns(rig)]
    )
    errors = np.where(score.confident.reshape(len(score.errors), -1), score.errors, np.nan)
    columns = [column[np.isfinite(column)] for column in errors.T]
    return [
        (name, c.mean(), np.median(c), c.max())
        for name, c in zip(names, columns, strict=True)
        if len(c)
    ]
