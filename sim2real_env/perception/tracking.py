"""Following objects through a video by inverse rendering.

The rig's meshes and the learned textures stand in for the generative prior of Ost et al.
"""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sim2real_env.drawing import VideoFile, caption, outline
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, check_output
from sim2real_env.perception.initialiser import fixed_view, initialiser_of, initialisers_plan
from sim2real_env.perception.locating import confidence_columns
from sim2real_env.perception.photometric import Comparison
from sim2real_env.perception.refine_objects import masks_of, refine_objects, step_units
from sim2real_env.perception.tracks import Detection, Tracks
from sim2real_env.perception.verification import CONFIDENT, Verifier
from sim2real_env.photos import Photos
from sim2real_env.progress import Work, counted, progress, together
from sim2real_env.render import Renderer
from sim2real_env.rig import Rig, write_table
from sim2real_env.rig.camera import resize
from sim2real_env.rig.states import wrap
from sim2real_env.rig.table import known_states
from sim2real_env.translate import TextureTranslator, Translator

_SAME_PLACE_M = 0.02
_TRACKING = Work(0.06)  # a frame


@dataclass(frozen=True, eq=False)
class Tracked:
    frames: list[str]
    objects: np.ndarray  # (N, K, 4): x, y, yaw and scale, NaN while an object is not tracked
    numbers: np.ndarray  # (N, K): each birth starts a new number
    confidences: (
        np.ndarray
    )  # (N, K): under one half for an object that is carried along while hidden


class Tracker:
    def __init__(self, rig: Rig, translator: TextureTranslator) -> None:
        self._rig, self._tracks = rig, Tracks(rig)
        self._initialiser = initialiser_of(translator, rig, "objects")
        self._verifier = Verifier(rig, translator.appearance)

    def step(
        self, photo: np.ndarray, joints: np.ndarray, opening: float = 1.0
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """This frame's (K, 4) x, y, yaw and scale, and (K,) track numbers and confidences."""
        rig, objective = self._rig, self._verifier.objective
        expected = self._tracks.predict()
        start = self._start(photo, joints, opening, expected[:, :3])
        comparison = refine_objects(objective, start, (0.8,))
        found = self._verifier.judge_objects(comparison)
        confidence = found.confidence * (not self._verifier.landmarks.moved(photo))
        units = step_units(objective, found.state.object_poses[0])[:, -1]
        fitted = np.column_stack([found.state.planar[0], 1 + found.growth_px * units])
        masks = masks_of(rig, comparison.drawing.labels)
        detections = [
            Detection(int(k), fitted[k], comparison.photo[masks[k]].mean(0) - 0.4)
            for k in np.flatnonzero(confidence >= CONFIDENT)
        ]
        centres = np.column_stack([expected[:, :2], [part.centre[2] for part in rig.objects]])
        hidden = np.minimum(found.margins["pixels"], found.margins["place"]) < 0
        self._tracks.update(detections, hidden & rig.camera.sees(centres))
        poses, numbers = np.full_like(expected, np.nan), np.full(len(expected), np.nan)
        for each in self._tracks.live:
            if not each.misses:
                poses[each.object], numbers[each.object] = each.pose, each.number
        poses[:, 2] = wrap(poses[:, 2])
        return poses, numbers, confidence

    def forget(self) -> None:
        """End every track, as the objects have been put elsewhere."""
        self._tracks.live.clear()

    def _start(
        self, photo: np.ndarray, joints: np.ndarray, opening: float, expected: np.ndarray
    ) -> Comparison:
        """For each object, its track's prediction or a new guess, whichever fits better."""
        objective = self._verifier.objective
        estimate = self._initialiser.guess(resize(photo, self._initialiser.camera.size))
        guesses, starts = estimate.state.planar[0], expected.copy()
        target, tracked = objective.target(photo), np.isfinite(expected[:, 0])

        def compared(planar: np.ndarray) -> Comparison:
            return objective.compare(
                target, self._rig.states(joints[None], planar[None], np.array([opening]))
            )

        best = None
        for k in np.flatnonzero(estimate.confidence > CONFIDENT):
            apart = np.linalg.norm(expected[:, :2] - guesses[k, :2], axis=1)
            if apart[k] < 0.003 or (np.delete(apart, k) < _SAME_PLACE_M).any():
                continue
            trial = starts.copy()
            trial[k] = guesses[k]
            if apart[k] < _SAME_PLACE_M:
                trial[k, 2] = expected[k, 2]
            if not tracked[k]:
                starts, best = trial, None
            elif (tried := compared(trial)).cost < (best := best or compared(starts)).cost:
                starts, best = trial, tried
        return best or compared(starts)


def track(
    rig: Rig | PathLike,
    video: PathLike,
    translator: Translator | PathLike,
    out: PathLike | None = None,
    *,
    states: PathLike | Literal[False] | None = None,
    overlay: PathLike | None = None,
    overwrite: bool = False,
) -> Tracked:
    """Track the rig's objects through a video or a folder of frames.

    The arm is taken to be at home, unless the table `states` logs its joints for each frame.
    """
    path, overlay_path = (None if p is None else check_output(p, overwrite) for p in (out, overlay))
    fitted, rig = fixed_view(translator, rig, "Tracking")
    source = Photos.open(video, rig)
    if not rig.objects:
        raise Sim2RealError("This rig has no objects to track.")
    table = known_states(states, rig, video, source)
    plan = together(initialisers_plan(fitted, ["objects"]), {_TRACKING: source.count})
    with progress("tracking", plan), ExitStack() as stack:
        tracker, renderer, rows = Tracker(rig, fitted), Renderer(rig, fitted.size), []
        film = overlay_path and stack.enter_context(
            VideoFile(overlay_path, source.frames_per_second or 10)
        )
        for name, photo in counted(
            source.prepared(rig.camera, fitted.size), "tracking", work=_TRACKING
        ):
            if source.follows_a_cut(name):
                tracker.forget()
            known = rig.states() if table is None else table.states[table.rows_for([name])]
            joints = known.joints[0]
            objects, numbers, confidence = tracker.step(photo, joints, known.openings[0])
            rows.append((name, objects, numbers, confidence, joints))
            if film:
                picture = outline(
                    photo,
                    renderer.labels(rig.states(joints[None], objects[None, :, :3], known.openings))[
                        0
                    ],
                )
                for part, pose, number in zip(rig.objects, objects, numbers, strict=True):
                    if np.isfinite(number):
                        top = renderer.camera.project(np.array([*pose[:2], part.bounds[1, 2]]))
                        caption(picture, f"{part.name} {number:.0f}", top[:2] - [15, 8])
                film.write(picture)
    names, *columns = zip(*rows, strict=True)
    objects, numbers, confidences, joints = map(np.stack, columns)
    if path is not None:
        extra = {
            f"{part.name}_{kind}": values[:, k]
            for k, part in enumerate(rig.objects)
            for kind, values in (("scale", objects[..., 3]), ("track", numbers))
        }
        write_table(
            path,
            rig,
            names,
            joints if table else None,
            objects[..., :3],
            extra | confidence_columns(rig, "objects", confidences),
        )
    return Tracked(list(names), objects, numbers, confidences)
