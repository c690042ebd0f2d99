"""Scoring tracks against the truth, with the matching rule of CLEAR MOT."""

from dataclasses import dataclass, field

import numpy as np
import trimesh
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from experiments.prior.inverse import InverseRenderer
from experiments.prior.scenes import Sequence, as_surface, rig_of
from sim2real_env import Renderer
from sim2real_env.rig.meshes import Mesh
from sim2real_env.rig.states import upright_poses

_GATE_M = 0.05
_SURFACES_EVERY = 6  # frames


def surface_distance_m(a: Mesh, b: Mesh) -> float:
    """The mean distance from each surface to the other's nearest tangent plane, bases aside."""
    clouds = []
    for mesh in (a, b):
        shape = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
        points, faces = trimesh.sample.sample_surface(shape, 4000, seed=0)
        above = points[:, 2] > 0.002
        clouds.append((points[above], shape.face_normals[faces[above]]))
    gaps = []
    for (points, _), (others, normals) in (clouds, clouds[::-1]):
        nearest = KDTree(others).query(points[:1000])[1]
        gaps.append(np.abs(((points[:1000] - others[nearest]) * normals[nearest]).sum(1)).mean())
    return float(np.mean(gaps))


def true_labels(sequence: Sequence) -> np.ndarray:
    rig = rig_of([as_surface(each.mesh) for each in sequence.members])
    return Renderer(rig).labels(upright_poses(sequence.planar))


@dataclass
class Score:
    """Errors are those of the sightings that some track was within 5 cm of."""

    position_mm: list[float] = field(default_factory=list)
    overlaps: list[float] = field(default_factory=list)  # of the outlines of what shows
    surface_mm: list[float] = field(default_factory=list)
    missed: int = 0
    false: int = 0
    switches: int = 0
    seconds: list[float] = field(default_factory=list)

    def add(
        self,
        sequence: Sequence,
        inverse: InverseRenderer,
        frames: list[dict[int, np.ndarray]],
        scored: range,
    ) -> None:
        """`frames` are the tracker's answers, and only the `scored` members count."""
        last: dict[int, int] = {}
        for row, (tracks, true, labels) in enumerate(
            zip(frames, sequence.planar, true_labels(sequence), strict=True)
        ):
            if not tracks:
                self.missed += len(scored)
                continue
            numbers, found = list(tracks), np.stack(list(tracks.values()))
            gaps = np.linalg.norm(true[:, None, :2] - found[:, :2], axis=-1)
            kept = np.array([[last.get(k) == n for n in numbers] for k in range(len(true))])
            pairs = zip(*linear_sum_assignment((gaps < _GATE_M) * (gaps - 1 - kept)), strict=True)
            matches = {k: j for k, j in pairs if gaps[k, j] < _GATE_M}
            self.false += len(found) - len(matches)
            self.missed += len({*scored} - {*matches})
            drawn = inverse.draw(found).labels
            for k, j in matches.items():
                before, last[k] = last.get(k, numbers[j]), numbers[j]
                if k not in scored:
                    continue
                self.switches += before != numbers[j]
                self.position_mm.append(1000 * gaps[k, j])
                a, b = labels == k + 1, drawn == j + 1
                self.overlaps.append((a & b).sum() / max(1, (a | b).sum()))
                if row % _SURFACES_EVERY == 0:
                    fitted = inverse.mesh(found[j]).moved(upright_poses(found[j, :3]))
                    actual = sequence.members[k].mesh.moved(upright_poses(true[k]))
                    self.surface_mm.append(1000 * surface_distance_m(fitted, actual))

    def __str__(self) -> str:
        return (
            f"position {np.mean(self.position_mm):.1f} mm "
            f"(median {np.median(self.position_mm):.1f}), "
            f"outline IoU {np.mean(self.overlaps):.3f}, surface {np.mean(self.surface_mm):.1f} mm, "
            f"missed {self.missed} of {self.missed + len(self.overlaps)}, false {self.false}, "
            f"switches {self.switches}, {1000 * np.mean(self.seconds):.0f} ms a frame"
        )
