"""Learning the objects' true shapes, starting from those that the rig declares."""

from dataclasses import dataclass, replace

import numpy as np

from sim2real_env.fitting.carving import Carving, SizeFit
from sim2real_env.fitting.outlines import Outlines
from sim2real_env.perception.foreground import MIN_CLEAR
from sim2real_env.rig import Part, Rig
from sim2real_env.rig.meshes import Mesh
from sim2real_env.rig.surface import Surface, prepare_surface
from sim2real_env.training import Run

MAX_RESCALE = 0.1  # a declared size is believed to within this share
_MAX_RESHAPE = 0.6  # a shape whose size changes by more than this is not the declared thing
_MIN_SIGHTINGS = 10
_MAX_UNSEEN_RAD = np.radians(100)  # between the sides that the photos show
_DEPARTS_PX = 0.75  # noise and shadows alone move an outline by about half a pixel
_TOLERANCE_M = 6e-4
_MOST_CARVINGS = 2
_SIZE_STEPS, _CARVING_STEPS = 100, 200
SHAPE_PLAN = {SizeFit.work: 1.5 * _SIZE_STEPS + _CARVING_STEPS}


@dataclass(frozen=True, eq=False)
class Shape:
    surface: Surface
    carved: bool  # else it is the declared shape, perhaps resized
    motions: np.ndarray  # (S, 4, 4) each sighting's new pose, in the frame of its old one
    is_resized: bool = False  # by more than render-and-compare would measure better


def shows_shape(outlines: Outlines | None) -> bool:
    """Whether an object stands out from the backdrop, and was seen from enough sides."""
    if outlines is None or len(outlines.eyes) < _MIN_SIGHTINGS or outlines.contrast < MIN_CLEAR:
        return False
    bearings = np.sort(np.arctan2(outlines.eyes[:, 1], outlines.eyes[:, 0]) % np.pi)
    return bool(np.diff(bearings, append=bearings[0] + np.pi).max() < _MAX_UNSEEN_RAD)


def _trained(job: SizeFit, steps: int) -> None:
    Run().train("learning a shape", job, steps)


def carved_size(part: Part, outlines: Outlines) -> np.ndarray:
    """(3,) the sides of what the outlines make of the declared `part`."""
    _trained(carving := Carving(part, outlines, posed=False, symmetric=True), _CARVING_STEPS)
    mesh = carving.mesh()
    return np.zeros(3) if mesh is None else np.ptp(mesh.bounds, axis=0)


def learn_shape(part: Part, outlines: Outlines, posed: bool, symmetric: bool) -> Shape:
    """The declared `part` resized or, if its outlines are plainly of another shape, that shape."""
    resized, carving = SizeFit(part, outlines, posed), Carving(part, outlines, posed, symmetric)
    _trained(resized, _SIZE_STEPS)
    _trained(carving, _CARVING_STEPS)
    mesh, scale = carving.mesh(), resized.scale()
    departs = (
        carving.departure_px(resized) > _DEPARTS_PX or np.abs(scale - 1).max() > 1.5 * MAX_RESCALE
    )
    if mesh is None or not departs or np.abs(stretch_of(part, mesh) - 1).max() > _MAX_RESHAPE:
        scale = scale.clip(1 - MAX_RESCALE, 1 + MAX_RESCALE)
        return Shape(
            part.surface.scaled(scale),
            False,
            resized.motions(),
            bool(np.abs(scale - 1).max() > 0.04),
        )
    if posed:
        return Shape(prepare_surface(mesh, _TOLERANCE_M), True, carving.motions())
    # Outlines seen from above overstate a top by about a pixel.
    ruler_m = part.declared_bounds[1, 2] + outlines.pixel_m
    highest_m = min((1 + 1.5 * MAX_RESCALE) * ruler_m, 0.8 * outlines.eyes[:, 2].min())
    for left in range(_MOST_CARVINGS)[::-1]:
        height_m = mesh.bounds[1, 2]
        if ruler_m < height_m < highest_m:
            mesh = carving.lowered(mesh, ruler_m)
        surface = prepare_surface(_to_the_ruler(part, mesh), _TOLERANCE_M)
        placed = SizeFit(replace(part, source=surface), outlines, posed, resizes=False)
        placed.start_from(carving)
        _trained(placed, _SIZE_STEPS // 2)
        if not (left and ruler_m + outlines.pixel_m / 2 < height_m < highest_m):
            break
        # It stood too near, so a part of its foot was carved away. From farther back, less is.
        carving = Carving(part, outlines, posed, symmetric)
        carving.start_from(placed)
        _trained(carving, _CARVING_STEPS)
        mesh = carving.mesh() or mesh
    return Shape(surface, True, placed.motions())


def stretch_of(part: Part, mesh: Mesh) -> np.ndarray:
    return np.ptp(mesh.bounds, axis=0) / np.ptp(part.declared_bounds, axis=0)


def _to_the_ruler(part: Part, mesh: Mesh) -> Mesh:
    """Outlines give a shape, but not its origin, and its size less exactly than a ruler does.

    So each side that is about as long as declared is put just where it was declared. A side that
    has grown more, as by a handle, keeps its place.
    """
    (low, _), stretch = mesh.bounds, stretch_of(part, mesh)
    fitted = part.declared_bounds[0] + (mesh.vertices - low) / stretch
    kept = mesh.vertices - [0, 0, low[2]]
    return Mesh(np.where(np.abs(stretch - 1) < 1.5 * MAX_RESCALE, fitted, kept), mesh.faces)


def with_object_surfaces(rig: Rig, surfaces: list[Surface]) -> Rig:
    return rig.with_surfaces([link.surface for link in rig.links] + surfaces)
