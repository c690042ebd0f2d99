"""Following objects through a video by inverse rendering.

The rig's meshes and the learned textures stand in for the generative prior of Ost et al.
"""

from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from sim2real_env.drawing import VideoFile, caption, outline
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, check_output
from sim2real_env.perception.estimator import CONFIDENT
from sim2real_env.perception.initialiser import initialiser_of, need_textures
from sim2real_env.perception.photometric import PhotometricObjective, pixel_costs
from sim2real_env.perception.refine_objects import evidence, masks_of, poses_of, refine_objects
from sim2real_env.perception.tracks import Detection, Tracks
from sim2real_env.photos import Photos
from sim2real_env.render import Renderer
from sim2real_env.rig import Rig, load_rig, read_table, write_table
from sim2real_env.rig.camera import resize
from sim2real_env.rig.states import wrap
from sim2real_env.translate import TextureTranslator, Translator, load_translator

_MIN_EVIDENCE = 0.35
_SAME_PLACE_M = 0.02


@dataclass(frozen=True, eq=False)
class Tracked:
    frames: list[str]
    objects: np.ndarray  # (N, K, 4): x, y, yaw and scale, NaN while an object is not tracked
    numbers: np.ndarray  # (N, K): each birth starts a new number


class Tracker:
    def __init__(self, rig: Rig, translator: TextureTranslator) -> None:
        self._rig, self._tracks = rig, Tracks(rig)
        self._initialiser = initialiser_of(translator, rig, "objects")
        self._objective = PhotometricObjective(rig, translator.appearance)

    def step(self, photo: np.ndarray, joints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """This frame's (K, 4) poses and (K,) track numbers."""
        rig, objective, target = self._rig, self._objective, self._objective.target(photo)
        expected = self._tracks.predict()
        starts = self._starts(photo, target, joints, expected)
        fitted = refine_objects(objective, target, joints, starts, (0.8,))
        drawing = objective.draw(poses_of(rig, joints, fitted))
        image, codes = drawing.image.copy(), []
        for mask in masks_of(rig, drawing.labels):
            drawn, seen = image[mask], target[mask]
            gain = ((drawn * seen).sum(0) + 1) / ((drawn * drawn).sum(0) + 1)  # pulled towards 1
            image[mask] *= gain.clip(0.75, 1.3)
            codes.append(image[mask].sum(0) / max(mask.sum(), 1) - 0.4)
        support = evidence(objective, target, replace(drawing, image=image))
        found = [
            Detection(int(k), fitted[k], codes[k]) for k in np.flatnonzero(support > _MIN_EVIDENCE)
        ]
        centres = np.column_stack([expected[:, :2], [part.centre[2] for part in rig.objects]])
        self._tracks.update(found, np.isnan(support) & rig.camera.sees(centres))
        poses, numbers = np.full_like(expected, np.nan), np.full(len(expected), np.nan)
        for each in self._tracks.live:
            if not each.misses:
                poses[each.object], numbers[each.object] = each.pose, each.number
        poses[:, 2] = wrap(poses[:, 2])
        return poses, numbers

    def _starts(
        self, photo: np.ndarray, target: np.ndarray, joints: np.ndarray, expected: np.ndarray
    ) -> np.ndarray:
        """For each object, its track's prediction or a new guess, whichever fits better."""
        estimate = self._initialiser.estimate(resize(photo, self._initialiser.camera.size))
        guesses = np.column_stack([estimate.state.planar[0], np.nan_to_num(expected[:, 3], nan=1)])
        starts = expected.copy()
        tracked = np.isfinite(expected[:, 0])
        for k in np.flatnonzero(estimate.confidence > CONFIDENT):
            apart = np.linalg.norm(expected[:, :2] - guesses[k, :2], axis=1)
            if apart[k] < 0.003 or (np.delete(apart, k) < _SAME_PLACE_M).any():
                continue
            trial = starts.copy()
            trial[k] = guesses[k]
            if apart[k] < _SAME_PLACE_M:
                trial[k, 2] = expected[k, 2]
            if tracked[k]:
                poses = poses_of(self._rig, joints, np.stack([starts, trial]))
                lowest, cost = pixel_costs(target, self._objective.sketch(poses)).sum((1, 2))
                if cost >= lowest:
                    continue
            starts = trial
        return starts


def track(
    rig: Rig | PathLike,
    video: PathLike,
    translator: Translator | PathLike,
    out: PathLike | None = None,
    *,
    states: PathLike | None = None,
    overlay: PathLike | None = None,
    overwrite: bool = False,
) -> Tracked:
    """Track the rig's objects through a video or a folder of frames.

    The arm is taken to be at home, unless the table `states` logs its joints for each frame.
    """
    path, overlay_path = (None if p is None else check_output(p, overwrite) for p in (out, overlay))
    fitted, source = need_textures(load_translator(translator)), Photos.open(video)
    rig = fitted.adopt(load_rig(rig))
    if not rig.objects:
        raise Sim2RealError("This rig has no objects to track.")
    table = None if states is None else read_table(states, rig, source)
    tracker, renderer, rows = Tracker(rig, fitted), Renderer(rig, fitted.size), []
    with ExitStack() as stack:
        film = overlay_path and stack.enter_context(
            VideoFile(overlay_path, source.frames_per_second or 10)
        )
        for name, photo in tqdm(
            source.prepared(rig.camera, fitted.size), "tracking", source.count, disable=None
        ):
            joints = rig.home if table is None else table.states.joints[table.rows_for([name])[0]]
            objects, numbers = tracker.step(photo, joints)
            rows.append((name, objects, numbers, joints))
            if film:
                picture = outline(photo, renderer.labels(poses_of(rig, joints, objects)[None])[0])
                for part, pose, number in zip(rig.objects, objects, numbers, strict=True):
                    if np.isfinite(number):
                        top = renderer.camera.project(np.array([*pose[:2], part.bounds[1, 2]]))
                        caption(picture, f"{part.name} {number:.0f}", top[:2] - [15, 8])
                film.write(picture)
    names, *columns = zip(*rows, strict=True)
    objects, numbers, joints = map(np.stack, columns)
    if path is not None:
        extra = {
            f"{part.name}_{kind}": values[:, k]
            for k, part in enumerate(rig.objects)
            for kind, values in (("scale", objects[..., 3]), ("track", numbers))
        }
        write_table(path, rig, names, joints if table else None, objects[..., :3], extra)
    return Tracked(list(names), objects, numbers)
