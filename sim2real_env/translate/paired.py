"""Fitting textures and light to photos whose states are known, or believed."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor, nn
from torch.nn import functional

from sim2real_env.photos import contact_sheet
from sim2real_env.progress import Plan, Work, step
from sim2real_env.render import Appearance, Lamp, Painter
from sim2real_env.render.appearance import CameraLook
from sim2real_env.rig import Rig, States
from sim2real_env.rig.surface import TEXTURE_SIZE
from sim2real_env.stored import Tree
from sim2real_env.training import (
    Job,
    best_device,
    descend,
    load_weights,
    seeded,
    weights_of,
)
from sim2real_env.translate.appearance_model import AppearanceModel
from sim2real_env.translate.backdrop import spread
from sim2real_env.translate.losses import omega, unprojection_consistency
from sim2real_env.translate.observations import Pictures, gather

_PATCH = 10  # a patch's side; its rim only feeds the blur
_PATCHES = 192
_GATHERING = Work(0.25)  # a megapixel
_SAME_DETAIL = 1.25  # as a ratio of frequencies
_STILL = 0.1  # what a pixel of a part that never moves counts for
_OUTLIER = 0.25  # the scale of Cauchy's loss, which keeps a passing hand out of the textures
_CONSISTENCY_WEIGHT, _REALISM_WEIGHT = 1e-4, 4e-4


class PairedFit(Job):
    """Trains an `AppearanceModel` on patches of the photos. The backdrop is solved for first."""

    model: AppearanceModel
    work = Work(0.03)

    @classmethod
    def plan(cls, pixels: float, steps: float) -> Plan:
        """For photos with so many pixels in all."""
        return {_GATHERING: pixels / 1e6, cls.work: steps}

    def __init__(
        self,
        rig: Rig,
        photos: Pictures,
        states: States,
        lamp: Lamp,
        seed: int = 0,
        start: AppearanceModel | None = None,
        rigs: Sequence[Rig] | None = None,
    ) -> None:
        """`rigs` has one for each photo, which may have deformed surfaces or be seen through
        another camera. The appearance is for the first of those cameras."""
        self.rig, self.lamp, self.device = rig, lamp, best_device()
        self._photos, self._poses = photos, rig.poses(states)
        self._atlases: dict[tuple[int, int], tuple[Tensor, np.ndarray, np.ndarray]] = {}
        self._materials = list(range(len(rig.parts)))
        for alike in rig.assets:
            for k in alike:
                self._materials[len(rig.links) + k] = len(rig.links) + alike[0]
        self._gather(rigs or [rig] * len(photos))
        step("drawing the scenes", _GATHERING, sum(photo.size for photo in photos) / 3e6)
        tints, gains = (
            np.stack([getattr(each, name) for each in self.backgrounds])
            for name in ("floor_tint", "gain")
        )
        self.model = (
            start
            or seeded(seed, lambda: AppearanceModel(self._pixel_m, self._materials, len(gains)))
        ).to(self.device)
        # Solving for the backdrop left out the pixels closest to parts, so this is only a start.
        self.model.floor_tint.data.copy_(torch.from_numpy(tints))
        self.model.log_gains.data.copy_(torch.from_numpy(np.log(gains[1:])))
        self.model.shading = nn.Parameter(
            torch.zeros(len(self._data["view"]), 4, device=self.device)
        )
        self.optimisers = [
            torch.optim.AdamW(self.model.parameters(), 8e-3, (0.9, 0.99), 1e-12, 0.02, fused=True)
        ]

    def _gather(self, rigs: Sequence[Rig]) -> None:
        found = gather(self.rig, rigs, self._photos, self._poses, self.lamp)
        self.backgrounds, arrays, sizes = found.backgrounds, found.arrays, found.pixel_m
        self._names = list(dict.fromkeys(each.camera_name for each in rigs))
        self._first_view = np.flatnonzero([each.camera is rigs[0].camera for each in rigs])
        self._starts, self._sizes = arrays["starts"][:, 0], arrays.pop("size")
        arrays["means"] = np.eye(len(self._names), dtype=np.float32)[:, arrays["view"]]
        arrays["means"] /= arrays["means"].sum(1, keepdims=True)
        places, labels = np.flatnonzero(arrays["rows"]), arrays["uvl"][:, 2]
        by_part = [np.flatnonzero(labels == label + 1) for label in range(len(self.rig.parts))]
        usual = np.percentile(sizes, 20) if len(sizes) else 1.0
        self._pixel_m = [
            float(np.percentile(sizes[own], 20) if len(own) else usual) for own in by_part
        ]
        materials = np.take(self._materials, labels.astype(int) - 1)
        by_material = (np.flatnonzero(materials == own) for own in self._materials)
        self._seen = [arrays["points"][own[spread(len(own), 40_000)]] for own in by_material]
        ends = self._starts[np.flatnonzero(np.diff(arrays["view"])) + 1]
        by_camera = (np.split(places[own], np.searchsorted(places[own], ends)) for own in by_part)
        groups = [(part, each) for part, own in enumerate(by_camera) for each in own if len(each)]
        self._places = [each for _, each in groups]
        # Small parts and distant cameras get more than their share, and a part that never moves
        # shows the same in every photo.
        moves = ~(np.ptp(self._poses, axis=0) < 1e-6).all((1, 2))
        moves |= any(each is not rigs[0] for each in rigs)
        shares = np.sqrt([len(each) * (1 if moves[part] else _STILL) for part, each in groups])
        self._shares = shares / shares.sum()
        self._data = {name: torch.from_numpy(a).to(self.device) for name, a in arrays.items()}

    def resume_from(self, weights: Tree) -> bool:
        """Take over an earlier fit's weights, unless its photos had less detail."""
        own = weights_of(self.model)
        detail = [
            np.abs(own[name]).max() / np.abs(weights[name]).max()
            for name in own
            if name.endswith("frequencies")
        ]
        if np.median(detail) > _SAME_DETAIL:
            return False
        kept = {k: v for k, v in weights.items() if k != "shading" and v.shape == own[k].shape}
        load_weights(self.model, own | kept)
        return True

    @property
    def sees_parts(self) -> bool:
        """If not, there is nothing to train: a camera on the arm has only the room to learn."""
        return bool(self._places)

    @property
    def enough_steps(self) -> int:
        """Beyond this, a fit to few photos only learns their noise."""
        return 400 + len(self._data["points"]) // 500

    @property
    def _floor_tints(self) -> Tensor:
        """A room was solved for under its own tint, from whole photos, so that one stands."""
        return torch.stack(
            [
                learned if own.room is None else learned.new_tensor(own.floor_tint)
                for own, learned in zip(self.backgrounds, self.model.floor_tint, strict=True)
            ]
        )

    def _patches(self, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Each patch's photo, and its (side, side) flat pixel numbers in that photo."""
        counts = rng.multinomial(_PATCHES, self._shares)
        centres = np.concatenate(
            [rng.choice(p, n) for p, n in zip(self._places, counts, strict=True)]
        )
        frame = np.searchsorted(self._starts, centres, "right") - 1
        width, height = self._sizes[frame].T[..., None]
        y, x = np.divmod(centres - self._starts[frame], width[:, 0])
        offsets = np.arange(_PATCH) - rng.integers(1, _PATCH - 1, (2, _PATCHES, 1))
        ys, xs = (
            (y[:, None] + offsets[0]).clip(0, height - 1),
            (x[:, None] + offsets[1]).clip(0, width - 1),
        )
        flat = ys[:, :, None] * width[..., None] + xs[:, None]
        return torch.from_numpy(frame).to(self.device), torch.from_numpy(flat).to(self.device)

    def step(self, progress: float, rng: np.random.Generator) -> dict[str, Tensor]:
        data, (frames, own) = self._data, self._patches(rng)
        pixels, in_backdrop, in_basis = own + data["starts"][frames].T[..., None, None]
        view, rows = data["view"][frames], data["rows"][pixels].flatten()
        shown = rows.nonzero()[:, 0]
        rows = rows[shown] - 1
        uvl = data["uvl"][rows]
        texture, lit = self.model(
            data["points"][rows], uvl[:, 2].long(), data["features"][rows].float()
        )
        photo_of = frames[shown // _PATCH**2]
        shading = self.model.shading - (data["means"] @ self.model.shading)[data["view"]]
        shading = shading[photo_of]
        gain = (shading[:, :1] + (shading[:, 1:] * data["features"][rows, :3]).sum(1, True)).exp()
        if len(self._names) > 1:
            gain = gain * self.model.gains.index_select(0, data["view"][photo_of])

        layer = lit.new_zeros(pixels.numel(), 4).index_copy(
            0, shown, functional.pad(lit * gain, (0, 1), value=1)
        )
        layer, blur = layer.view(*pixels.shape, 4), self.model.blur[view, None, None, None]
        layer = torch.lerp(layer[:, 1:-1], (layer[:, 2:] + layer[:, :-2]) / 2, blur)
        layer = torch.lerp(layer[:, :, 1:-1], (layer[:, :, 2:] + layer[:, :, :-2]) / 2, blur)
        inner, in_backdrop, in_basis = (
            each[:, 1:-1, 1:-1] for each in (pixels, in_backdrop, in_basis)
        )
        shade = (data["floor"][inner] / 255).flatten(1, 2) @ self._floor_tints[view]
        behind = data["backdrops"][in_backdrop] / 255 * (1 - shade.view(*inner.shape, 3))
        parts, cover = layer[..., :3], layer[..., 3:]
        as_light = (parts**2 / cover.clamp(min=1e-3) + (1 - cover) * behind**2 + 1e-6).sqrt()
        optical = self.model.optical[view, None, None, None]
        fake = torch.lerp(parts + (1 - cover) * behind, as_light, optical)
        falloff = (data["falloff"][frames, None, None] * data["falloff_basis"][in_basis]).sum(
            -1, True
        )
        fake = fake * data["exposure"][frames, None, None] * falloff.exp()
        squares = ((fake - data["photo"][inner] / 255) ** 2).sum(-1)
        some = slice(None, None, 3)  # the two regularisers do as well on fewer pixels
        losses = {
            "photo": _OUTLIER**2 / 6 * (squares / _OUTLIER**2).log1p().mean(),
            "consistency": unprojection_consistency(lit[some], uvl[some], photo_of[some], size=32),
            "realism": omega(texture[some], lit[some]),
        }
        regularisers = (
            _CONSISTENCY_WEIGHT * losses["consistency"] + _REALISM_WEIGHT * losses["realism"]
        )
        descend(self.optimisers[0], losses["photo"] + regularisers)
        return losses

    def _atlas(self, index: int, size: int) -> tuple[Tensor, np.ndarray, np.ndarray]:
        """A part's texel points, which texels are on it, and how well the photos show each."""
        if (index, size) not in self._atlases:
            points, inside = self.rig.parts[index].surface.texel_points(size)
            reach = 6 * self._pixel_m[index]
            distance = KDTree(self._seen[index]).query(points, distance_upper_bound=reach)[0]
            seen = np.clip(1.5 - 1.5 * distance / reach, 0, 1)
            self._atlases[index, size] = torch.from_numpy(points).to(self.device), inside, seen
        return self._atlases[index, size]

    def coverage(self) -> np.ndarray:
        """(parts, T, T) uint8: 0 off the surface, 1 where no photo shows it, 2 where one does."""
        atlases = [self._atlas(index, TEXTURE_SIZE) for index in range(len(self.rig.parts))]
        return np.stack([inside * (1 + (seen > 0.5)) for _, inside, seen in atlases]).astype(
            np.uint8
        )[:, ::2, ::2]

    @torch.no_grad()
    def appearance(self, size: int = TEXTURE_SIZE) -> Appearance:
        """Bake the textures. Surface that no photo shows takes the mean colour of what does."""
        atlases = [self._atlas(index, size) for index in range(len(self.rig.parts))]
        baked = np.stack(
            [
                self.model.textures[m](atlas[0]).cpu().numpy()
                for m, atlas in zip(self._materials, atlases, strict=True)
            ]
        )
        seen = np.stack([atlas[2] for atlas in atlases])[..., None].astype(np.float32)
        sums, weights = (baked * seen).sum((1, 2)), seen.sum((1, 2))
        links = slice(len(self.rig.links))
        usual = (sums[links].sum(0) + 0.6) / (weights[links].sum() + 1)
        baked = seen * baked + (1 - seen) * ((sums + usual) / (weights + 1))[:, None, None]
        light = [
            [layer.weight.cpu().numpy().copy(), layer.bias.cpu().numpy().copy()]
            for layer in self.model.light
            if isinstance(layer, nn.Linear)
        ]
        textures = (255 * baked).round().astype(np.uint8)
        first, *others = map(self._look, range(len(self._names)))
        named = dict(zip(self._names[1:], others, strict=True))
        return Appearance(
            **vars(first), lamp=self.lamp, textures=textures, light=light, others=named
        )

    def _look(self, camera: int) -> CameraLook:
        model, own = self.model, self.backgrounds[camera]
        tint, gain = (
            each[camera].cpu().numpy().copy() for each in (self._floor_tints, model.gains)
        )
        lens = float(model.blur[camera]), float(model.optical[camera])
        return CameraLook(own.view.backdrop, tint, *lens, gain, own.room)

    def preview(self) -> np.ndarray:
        """Photos over their fakes."""
        chosen = self._first_view[spread(len(self._first_view), 4)]
        size, photos = self.backgrounds[0].view.camera.size, [self._photos[i] for i in chosen]
        painter = Painter(self.rig, self.appearance(TEXTURE_SIZE // 2), size)
        return contact_sheet([np.stack(photos), painter(self._poses[chosen])])
