"""Estimating through several cameras at once."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.perception.estimator import Estimate, Estimator
from sim2real_env.perception.fusion import Witness, fuse_joints, fuse_objects, less_denials
from sim2real_env.perception.verification import CONFIDENT
from sim2real_env.perception.wrist import WristView
from sim2real_env.rig.sampling import alike_by_y


@dataclass(frozen=True, eq=False)
class Fused(Estimate):
    """The state and the confidence are of all cameras together, and the rest is the first one's."""

    by_camera: dict[str, Estimate] = field(default_factory=dict)  # each fixed one's own


class MultiView:
    """The `first` camera's estimator, and by name each further fixed one's.

    A camera on the arm needs no estimator: each one that the first's appearance paints is used.
    """

    def __init__(self, first: Estimator, fixed: Mapping[str, Estimator] | None = None) -> None:
        self.first, self.fixed = (
            first.eval(),
            {name: own.eval() for name, own in (fixed or {}).items()},
        )
        self._wrists: dict[str, WristView] = {}
        rig, appearance = first.rig, first.appearance
        for name in appearance.others if appearance and first.unknown == "objects" else ():
            if appearance and rig.cameras[name].mount is not None:
                own = appearance.through(name, rig.camera_name)
                self._wrists[name] = WristView(rig.through(name), own)

    @property
    def cameras(self) -> tuple[str, ...]:
        """In the rig's order."""
        first, *others = self.first.rig.cameras
        return first, *(name for name in others if name in self.fixed or name in self._wrists)

    def estimate(
        self,
        image: np.ndarray,
        joints: np.ndarray | None = None,
        earlier: Estimate | None = None,
        wanted: Container[int] | None = None,
        opening: float = 1.0,
        expected: np.ndarray | None = None,
        others: Mapping[str, np.ndarray] | None = None,
    ) -> Estimate:
        """As `Estimator.estimate`. `others` has any of the further cameras' images, by name.

        Those are of the same moment, upright and of any size. One from the arm needs `joints`.
        """
        images = {name: self._prepared(name, each) for name, each in (others or {}).items()}
        first = self.first.estimate(image, joints, earlier, wanted, opening, expected)
        if not images:
            return first
        # A further camera searches only for what the first is not sure of.
        unsure = np.flatnonzero(first.confidence < CONFIDENT).tolist()
        sought = [k for k in unsure if wanted is None or k in wanted]
        before = earlier.by_camera if isinstance(earlier, Fused) else {}
        found = {
            name: each.estimate(images[name], joints, before.get(name), sought, opening, expected)
            for name, each in self.fixed.items()
            if name in images
        }
        pairs = [(self.first, first), *((self.fixed[name], own) for name, own in found.items())]
        witnesses = [
            Witness(each.verifier.objective, own.check)
            for each, own in pairs
            if each.verifier and own.check  # a camera that has moved makes no check
        ]
        fused = Fused(**vars(first), by_camera=found)
        if not witnesses:
            return fused
        if self.first.unknown == "joints":
            state, confidence = fuse_joints([each.check for each in witnesses])
            return replace(fused, state=state, confidence=confidence)

        rig, guessed = self.first.rig, first.state.object_poses[0]
        if joints is not None:
            # A mere guess is left out: from above, a thing in the air looks much as on the table.
            poses = _or_else(fuse_objects(rig, witnesses)[0], expected)
            start = rig.states(joints[None], poses[None], np.array([opening]))
            looks = (
                own.look(images[name], start)
                for name, own in self._wrists.items()
                if name in images
            )
            witnesses += filter(None, looks)
        poses, confidence = fuse_objects(rig, witnesses)
        confidence = less_denials(witnesses, poses, confidence)
        order = np.arange(len(poses))
        if expected is None:
            order = alike_by_y(
                rig, np.where(confidence >= CONFIDENT, poses[:, 1, 3], np.nan)[None]
            )[0]
        state = replace(first.state, object_poses=_or_else(poses, guessed)[None, order])
        return replace(fused, state=state, confidence=confidence[order])

    def _prepared(self, name: str, image: np.ndarray) -> np.ndarray:
        if name not in self.cameras[1:]:
            raise Sim2RealError(f"The cameras in use are {', '.join(self.cameras)}, not {name!r}.")
        camera = (self.fixed.get(name) or self._wrists[name]).camera
        return np.ascontiguousarray(camera.prepare(image, camera.size, f"The image of {name!r}"))


def _or_else(poses: np.ndarray, others: np.ndarray | None) -> np.ndarray:
    return poses if others is None else np.where(np.isnan(poses), others, poses)
