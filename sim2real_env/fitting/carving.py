"""Shape from silhouettes: a signed distance field, bent from the declared shape to fit outlines.

A ray's opacity is set by the least distance along it, so outlines pull on the field only where they
graze it. What no outline shows, such as a top or a hollow, stays as it was declared.
"""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree
from torch import Tensor, nn
from torch.nn import functional

from sim2real_env.fitting.outlines import Outlines, search_box
from sim2real_env.progress import Work
from sim2real_env.rig import Part
from sim2real_env.rig.meshes import Mesh
from sim2real_env.rig.states import upright_poses
from sim2real_env.training import Job, descend

_MOST_VOXELS = 56  # along the longest side
_CELLS = (8, 3.5, 1.6)  # voxels to a cell, in each layer of the correction
_POOL, _RAYS = 60_000, 1200
# Samples along a ray, in ever shorter stretches. A rough search is enough to choose among rays.
_SEARCH, _ROUGH_SEARCH = (16, 6, 5), (12,)
_SPARSE = 16  # away from the surface, one sample in this many gives the distance
_SOFTNESS_PX = (2.5, 0.6)  # of an outline, at the first step and from the middle on
_SMOOTHNESS, _FIDELITY, _SYMMETRY, _STIFFNESS = 0.15, 0.06, 0.05, 0.3
_GROWING = 4  # people declare a shape that holds the object, so growing costs more than carving
_CREASE = 0.15  # bending beyond this, in voxels, costs only linearly, so that edges stay sharp
_STAGES = 6
# No half turn: among equal sides, outlines would choose the one that best mimics a shadow.
_TURNS = np.radians([0, -15, 15, -30, 30, -45, 45, -60, 60, -75, 75, 90]).tolist()


def _signed_distances(mesh: Mesh, points: np.ndarray) -> np.ndarray:
    """From the shape joined to its mirror image under the table.

    A base that smoothing had rounded off would let the whole shape sink and slide to the camera.
    """
    import trimesh

    shape = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    samples, faces = trimesh.sample.sample_surface(shape, 20_000, seed=0)
    shown = (samples[:, 2] > 1e-3) | (shape.face_normals[faces, 2] > -0.9)
    samples, faces = samples[shown], faces[shown]
    points = np.concatenate([points[..., :2], np.abs(points[..., 2:])], -1)
    distances, nearest = KDTree(samples[::_SPARSE]).query(points, 4, eps=0.3)
    near, nearest = (
        distances[..., 0] < 2 * np.sqrt(_SPARSE * mesh.area / len(samples)),
        nearest * _SPARSE,
    )
    distances[near], nearest[near] = KDTree(samples).query(points[near], 4, eps=0.3)
    heights = ((points[..., None, :] - samples[nearest]) * shape.face_normals[faces[nearest]]).sum(
        -1
    )
    close = distances[..., 0] < np.sqrt(mesh.area / len(samples))  # samples are too sparse here
    return np.where(close, heights[..., 0], np.sign(heights.sum(-1)) * distances[..., 0])


class SizeFit(Job):
    """The declared shape's size along each axis, with each sighting's x, y and yaw.

    Lengths inside are in pixels.
    """

    work = Work(0.007)
    _voxel_px = 0.6  # fine enough to keep a box's edges

    def __init__(self, part: Part, outlines: Outlines, posed: bool, resizes: bool = True) -> None:
        """If `posed`, the sightings' poses are known and stay as they are."""
        self._posed = posed
        self._unit, box = outlines.pixel_m, search_box(part)
        voxel_m = max(
            self._voxel_px * self._unit, np.ptp(box, axis=0).max() / _MOST_VOXELS * self._voxel_px
        )
        self._axes = [np.linspace(a, b, round((b - a) / voxel_m) + 1) for a, b in box.T]
        points = np.stack(np.meshgrid(*self._axes, indexing="ij"), -1)
        self._declared = torch.tensor(
            _signed_distances(part.surface.mesh, points) / self._unit
        ).float()
        self._box, self._voxel = torch.tensor(box / self._unit).float(), voxel_m / self._unit
        self._scans = not (part.is_round or posed)
        self._lever = part.footprint_m / self._unit
        self._sides = torch.tensor(np.ptp(part.bounds, axis=0) / self._unit).float()
        self._eyes = torch.tensor(outlines.eyes / self._unit)
        self._owners, self._directions, self._opacity = map(
            torch.from_numpy, (outlines.owners, outlines.directions, outlines.opacity)
        )
        self._offsets = nn.Parameter(torch.zeros(len(self._eyes), 3))
        self._growth = nn.Parameter(torch.zeros(3))
        self._learn([self._growth] * resizes)

    def _learn(self, shape: list[nn.Parameter]) -> None:
        self.model, self._stage = nn.ParameterList(shape + [self._offsets] * (not self._posed)), -1
        self.optimisers = [torch.optim.Adam(self.model, 0.12, (0.8, 0.98), 1e-5, fused=True)]

    def _field(self) -> Tensor:
        return self._declared

    def _prior(self, field: Tensor) -> Tensor:
        return _STIFFNESS * (self._growth / self._sides).square().sum()

    def _read(self, field: Tensor, eyes: Tensor, directions: Tensor, lengths: Tensor) -> Tensor:
        """The field at (R, S) lengths along rays from (R, 3) eyes."""
        low, high = self._box
        scale = (2 / (high - low)).flip(0)[:, None, None]
        starts, along = (each.T.flip(0)[..., None] * scale for each in (eyes - low, directions))
        places = torch.addcmul(starts - 1, along, lengths).permute(1, 2, 0)
        return functional.grid_sample(
            field[None, None], places[None, None], "bilinear", "border", True
        )[0, 0, 0]

    def _clearances(
        self, rows: Tensor, field: Tensor, turn: float = 0.0, search: tuple[int, ...] = _SEARCH
    ) -> Tensor:
        """The least distance from each ray to the shape, negative where it passes through."""
        offsets, scale = self._offsets[self._owners[rows]], 1 + self._growth / self._sides
        yaw = offsets[:, 2] / self._lever + turn
        cos, sin = yaw.cos(), yaw.sin()

        def own(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
            return torch.stack([cos * x + sin * y, cos * y - sin * x, z], -1) / scale

        eyes = own(*(self._eyes[self._owners[rows]] - functional.pad(offsets[:, :2], (0, 1))).T)
        directions = own(*self._directions[rows].T)
        with torch.no_grad():
            crossings = (self._box[:, None] - eyes) / (directions + 1e-9)
            near, far = crossings.amin(0).amax(1), crossings.amax(0).amin(1)
            # Past the table a ray would meet the mirror image, and say nothing of the foot.
            far = torch.where(
                directions[:, 2] < 0, far.minimum(-eyes[:, 2] / directions[:, 2]), far
            )
            best, reach = (near.minimum(far) + far) / 2, (far - near).clamp(min=0) / 2
            for count in search:
                lengths = best[:, None] + reach[:, None] * torch.linspace(-1, 1, count)
                lengths = lengths.minimum(far[:, None])
                values = self._read(field, eyes, directions, lengths)
                best, reach = (
                    lengths.gather(1, values.argmin(1, True))[:, 0],
                    1.6 * reach / (count - 1),
                )
        return self._read(field, eyes, directions, best[:, None])[:, 0]

    def _errors(self, rows: Tensor, field: Tensor, softness: float, turn: float = 0.0) -> Tensor:
        """Each ray's chance of being drawn on the wrong side of the outline."""
        drawn = (-self._clearances(rows, field, turn) / softness).sigmoid()
        return torch.lerp(drawn, 1 - drawn, self._opacity[rows])

    @torch.no_grad()
    def _grazing(
        self, field: Tensor, within_px: float, rng: np.random.Generator
    ) -> tuple[Tensor, float]:
        """Rays that pass near the drawn outline, and their number over the object's area."""
        rows = torch.from_numpy(rng.integers(len(self._owners), size=_POOL))
        clearances = self._clearances(rows, field, search=_ROUGH_SEARCH)
        near = clearances.abs() < within_px
        return rows[near], float(near.sum() / (clearances < 0).sum().clamp(min=1))

    @torch.no_grad()
    def _scan_yaws(self, rows: Tensor, field: Tensor, softness: float) -> None:
        """Turn the sightings whose outlines fit better another way round."""
        turns = torch.tensor(_TURNS)
        costs = torch.zeros(len(turns), len(self._eyes))
        for cost, turn in zip(costs, turns.tolist(), strict=True):
            cost.index_add_(0, self._owners[rows], self._errors(rows, field, softness, turn))
        costs[0] *= 0.93
        self._offsets[:, 2] += turns[costs.argmin(0)] * self._lever

    def step(self, progress: float, rng: np.random.Generator) -> dict[str, Tensor]:
        softness = float(np.exp(np.interp(progress, [0, 0.5], np.log(_SOFTNESS_PX))))
        field = self._field()
        if (stage := int(progress * _STAGES)) != self._stage:
            if stage in (1, 3) and self._scans:
                self._scan_yaws(
                    self._grazing(field, 5, rng)[0][: 160 * len(self._eyes)], field, 0.8
                )
            self._stage, (self._pool, self._share) = (
                stage,
                self._grazing(field, 1.5 + 3 * softness, rng),
            )
        rows = self._pool[rng.integers(len(self._pool), size=_RAYS)]
        outline = self._share * self._errors(rows, field, softness).mean()
        descend(self.optimisers[0], outline + self._prior(field))
        return {"outline": outline}

    @torch.no_grad()
    def departure_px(self, other: "SizeFit") -> float:
        """The root mean square distance between the outlines that this fit and another draw."""
        rows = self._grazing(self._field(), 2, np.random.default_rng(0))[0]
        rows = rows[self._clearances(rows, self._field()).abs() < 1]
        gaps = self._clearances(rows, self._field()) - other._clearances(rows, other._field())
        squares = torch.bincount(self._owners[rows], gaps**2) / torch.bincount(
            self._owners[rows]
        ).clamp(min=1)
        return float(squares.median().sqrt())

    def start_from(self, other: "SizeFit") -> None:
        self._offsets.data.copy_(other._offsets * torch.tensor([1, 1, self._lever / other._lever]))
        self._scans = False

    def scale(self) -> np.ndarray:
        return (1 + self._growth / self._sides).detach().numpy().astype(float)

    def motions(self) -> np.ndarray:
        """(S, 4, 4): each sighting's new pose, in the frame of its old one."""
        offsets = self._offsets.detach().numpy().astype(float)
        return upright_poses(offsets * [self._unit, self._unit, 1 / self._lever])


class Carving(SizeFit):
    """The same with a free shape, which strays and bends no more than the outlines ask."""

    _voxel_px = 1.0

    def __init__(self, part: Part, outlines: Outlines, posed: bool, symmetric: bool) -> None:
        """A declared shape that a half turn leaves alone stays so if `symmetric`, which is right
        while its yaws are known only up to such a turn. Otherwise it only prefers to."""
        super().__init__(part, outlines, posed)
        self._declared = torch.from_numpy(
            gaussian_filter(self._declared.numpy(), 0.4, mode="nearest")
        )
        self._edges = [self._declared.diff(2, axis).abs() / self._voxel for axis in range(3)]
        near = self._declared.abs() < 2.2 * self._voxel  # farther out, distances are rough
        can_turn = bool((self._declared - self._declared.flip(0, 1))[near].abs().mean() < 0.2)
        self._band = float(near.sum())
        self._symmetric, self._symmetry = can_turn and symmetric, can_turn * _SYMMETRY
        sides = np.array(self._declared.shape)
        self._layers = [
            nn.Parameter(torch.zeros(1, 1, *(sides / cell).round().astype(int).clip(3)))
            for cell in _CELLS
        ]
        self._learn(self._layers)

    def _field(self) -> Tensor:
        total: Tensor = self._layers[0]
        for layer in [*self._layers[1:], self._declared[None, None]]:
            total = layer + functional.interpolate(
                total, layer.shape[2:], mode="trilinear", align_corners=True
            )
        return (total[0, 0] + total[0, 0].flip(0, 1)) / 2 if self._symmetric else total[0, 0]

    def _prior(self, field: Tensor) -> Tensor:
        field, bending = field / self._voxel, torch.zeros(())
        near = (-((field.detach() / 2.5) ** 2)).exp()
        for axis, edges in enumerate(self._edges):  # a declared edge is free to stay sharp
            excess = (field.diff(2, axis).abs() - edges).relu() * near.narrow(
                axis, 1, edges.shape[axis]
            )
            bending = bending + functional.huber_loss(excess, 0 * edges, "sum", _CREASE)
        outside = field.sigmoid()
        carved = outside - (self._declared / self._voxel).sigmoid()
        changed = (carved.relu() + _GROWING * (-carved).relu()).sum()
        lopsided = (outside - outside.flip(0, 1)).abs().sum()
        return (
            _SMOOTHNESS * bending + _FIDELITY * changed + self._symmetry * lopsided
        ) / self._band

    @torch.no_grad()
    def lowered(self, mesh: Mesh, height_m: float) -> Mesh:
        """Its `mesh` at a lower height, with each sighting moved back so that it looks the same.

        A shadow or a reflection at its foot passes for more of the object, which then seems taller
        and nearer. So the excess is cut from the foot.
        """
        eye_m = float(self._eyes[:, 2].median()) * self._unit
        scale = (eye_m - height_m) / (eye_m - mesh.bounds[1, 2])
        floor_m = eye_m - eye_m / scale
        cut = self.mesh(floor_m) or mesh
        self._offsets[:, :2] = torch.lerp(self._eyes[:, :2], self._offsets[:, :2], scale)
        return Mesh((cut.vertices - [0, 0, floor_m]) * scale, cut.faces)

    @torch.no_grad()
    def mesh(self, floor_m: float = 0.0) -> Mesh | None:
        """The largest piece of the zero level set, by marching cubes. None if nothing is left."""
        import trimesh
        from skimage.measure import marching_cubes

        distances = np.maximum(self._field().numpy() * self._unit, floor_m - self._axes[2])
        if distances.min() >= 0:
            return None
        voxel_m = np.array([axis[1] - axis[0] for axis in self._axes])
        vertices, faces = marching_cubes(np.pad(distances, 1, constant_values=self._unit), 0)[:2]
        vertices = (vertices - 1) * voxel_m + [axis[0] for axis in self._axes]
        pieces = trimesh.Trimesh(vertices, faces).split(only_watertight=False)
        return Mesh.of(max(pieces, key=lambda piece: piece.area))
