"""Would the prior give `fit`'s shape learning a better start than a box or a cylinder does?

python -m experiments.prior.carving WORK
"""

from dataclasses import replace

import numpy as np
import trimesh

from experiments.common import options
from experiments.prior.bottles import Member, random_bottle
from experiments.prior.inverse import InverseRenderer, Settings, cut_out
from experiments.prior.model import bottle_model
from experiments.prior.scenes import Sequence, rig_of, scan, side_by_side
from experiments.prior.scoring import surface_distance_m
from sim2real_env.fitting.outlines import outlines_of
from sim2real_env.fitting.shapes import learn_shape
from sim2real_env.perception.photometric import PhotometricObjective
from sim2real_env.rig.meshes import Mesh
from sim2real_env.solver import NormalEquations, gauss_newton
from sim2real_env.training import Run
from sim2real_env.translate.lamp import find_lamp
from sim2real_env.translate.paired import PairedFit

ROUGH = [0.003, 0.003, 0.1]  # the spread of the x, y and yaw that both start from


def to_bounds(mesh: Mesh, bounds: np.ndarray) -> Mesh:
    stretch = np.ptp(bounds, axis=0) / np.ptp(mesh.bounds, axis=0)
    return Mesh(bounds[0] + (mesh.vertices - mesh.bounds[0]) * stretch, mesh.faces).welded()


def as_declared(true: Mesh) -> Mesh:
    """The box or the cylinder that a ruler would give."""
    is_round = rig_of([true]).objects[0].is_round
    solid = trimesh.creation.cylinder(1, 1) if is_round else trimesh.creation.box()
    return to_bounds(Mesh.of(solid), true.bounds)


def fitted_to_all(sequence: Sequence, rough: np.ndarray, heights_m: np.ndarray) -> list[Mesh]:
    """One scale and code an object for all photos, whose poses a Schur complement removes."""
    targets = [cut_out(photo, sequence.backdrop) for photo in sequence.photos]
    start, blurs = np.tile(inverse.mean, (*rough.shape[:2], 1)), np.linspace(1.5, 0.8, 12)
    start[..., :3], start[..., 3] = rough, heights_m / inverse.model.shape.mean[..., 2].max()
    each: list[NormalEquations] = []

    def linearise(unknowns: np.ndarray, step: int) -> NormalEquations:
        each[:] = [
            inverse.equations(*one, blurs[step]) for one in zip(targets, unknowns, strict=True)
        ]
        hessians, gradients = zip(*(one.eliminated(3, 1) for one in each), strict=True)
        pull = ((inverse.mean - unknowns[0]) / inverse.spreads)[:, 3:]
        return NormalEquations(sum(hessians) + np.eye(pull.shape[1]), sum(gradients) + pull)

    def update(unknowns: np.ndarray, shared: np.ndarray) -> np.ndarray:
        steps = [
            NormalEquations(h[:, :3, :3], g[:, :3] - np.matvec(h[:, :3, 3:], shared)).step(1)
            for h, g in each
        ]
        return unknowns + np.stack([np.hstack([own, shared]) for own in steps]) * inverse.spreads

    return list(map(inverse.mesh, gauss_newton(start, linearise, update, len(blurs))[0]))


def compare(group: str, members: dict[str, Member], world: int) -> None:
    rng, count = np.random.default_rng(world), len(members)
    depths = rng.uniform(-0.18, 0.18, (given.some(20), count))
    places = [side_by_side(count, each) + rng.uniform(-0.06, 0.06) for each in depths]
    truth = np.stack([depths, places, rng.uniform(-np.pi, np.pi, depths.shape)], -1)
    sequence = Sequence.shot(given.work / group, list(members.values()), truth, world, 16)
    rough, meshes = rng.normal(truth, ROUGH), [each.mesh for each in members.values()]
    rig = rig_of(list(map(as_declared, meshes)))
    states = rig.states(objects=rough)
    job = PairedFit(rig, sequence.photos, states, find_lamp(rig, sequence.photos, states))
    Run().train("fitting", job, given.some(120))  # as in the first round of `fit`
    objective = PhotometricObjective(rig, job.appearance())
    fits = fitted_to_all(sequence, rough, np.array([mesh.bounds[1, 2] for mesh in meshes]))
    for name, true, part, fit, outlines in zip(
        members,
        meshes,
        rig.objects,
        fits,
        outlines_of(objective, sequence.photos, states),
        strict=True,
    ):
        assert outlines is not None
        seen = tuple(outlines.sightings.T)
        for kind, start in (("declared", part.mesh), ("prior", to_bounds(fit, true.bounds))):
            shape = learn_shape(replace(part, source=start), outlines, posed=False, symmetric=True)
            before, after = (
                1000 * surface_distance_m(m, true) for m in (start, shape.surface.mesh)
            )
            off = (states.object_poses[seen] @ shape.motions)[:, :2, 3] - truth[seen][:, :2]
            print(
                f"{name}, from the {kind} shape: surface {before:.1f} mm at the start and "
                f"{after:.1f} at the end ({'carved' if shape.carved else 'not carved'}), "
                f"position {1000 * np.linalg.norm(off, axis=1).mean():.1f} mm"
            )


given, inverse = options(__doc__), InverseRenderer(bottle_model(), Settings())
unseen = np.random.default_rng(2)
compare("still-bottles", {f"bottle {n}": random_bottle(unseen) for n in range(1, 5)}, 20)
if scans := {name: each for name in ("mustard", "soup", "meat", "sugar") if (each := scan(name))}:
    compare("still-scans", scans, 21)
