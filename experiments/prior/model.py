"""The generative model: probabilistic PCA of shapes, and another of textures."""

from dataclasses import dataclass, replace

import numpy as np

from experiments.prior.bottles import Member, as_grid, random_bottle


@dataclass(frozen=True, eq=False)
class Linear:
    """Decodes L latents, each a unit Gaussian in the population, to a value at each vertex."""

    mean: np.ndarray  # (rows, columns, 3)
    modes: np.ndarray  # (rows, columns, 3, L)

    @classmethod
    def learned(cls, examples: np.ndarray, latents: int) -> "Linear":
        mean = examples.mean(0)
        flat = (examples - mean).reshape(len(examples), -1)
        mixes = np.linalg.eigh(flat @ flat.T)[1][:, : -latents - 1 : -1]
        modes = flat.T @ mixes / np.sqrt(len(examples))
        return cls(mean.astype("f4"), modes.reshape(*mean.shape, latents).astype("f4"))

    def __len__(self) -> int:
        return self.modes.shape[-1]

    def __call__(self, latents: np.ndarray) -> np.ndarray:
        flat = self.modes.reshape(self.mean.size, len(self)) @ latents.astype("f4")
        return self.mean + flat.reshape(self.mean.shape)

    def only_mean(self) -> "Linear":
        return replace(self, modes=self.modes[..., :0])


@dataclass(frozen=True, eq=False)
class Model:
    """An object's *code* is its shape latents and then its texture latents."""

    shape: Linear  # metres, at a scale of one
    texture: Linear  # sRGB
    scale_spread: float  # the scale's standard deviation
    is_given: bool = False  # see `knowing`

    @classmethod
    def learned(cls, members: list[Member], shapes: int = 12, textures: int = 24) -> "Model":
        """With that many latents. Height is left to the scale."""
        grids = np.stack([as_grid(each) for each in members])
        scales = grids[:, -1, 0, 2] / grids[:, -1, 0, 2].mean()
        paints = np.stack([each.paint(each.mesh.vertices) for each in members]) ** (1 / 2.2)
        return cls(
            Linear.learned(grids / scales[:, None, None, None], shapes),
            Linear.learned(paints.reshape(grids.shape), textures),
            float(scales.std()),
        )

    def stretched_mean(self) -> "Model":
        """The mean shape, whose width and depth may change about as much as the members' do."""
        mean = self.shape.mean
        stretches = mean[..., None] * np.eye(3, 2, dtype="f4")
        sizes = np.linalg.norm(self.shape.modes[..., :2, :], axis=-1) ** 2
        spreads = np.sqrt(sizes.sum((0, 1)) / (mean[..., :2] ** 2).sum((0, 1)))
        return replace(self, shape=Linear(mean, stretches * spreads))

    def knowing(self, members: list[Member]) -> "Model":
        """With these very shapes. Its shape latents pick one of them, and are not optimised."""
        grids = np.stack([as_grid(each) for each in members], -1).astype("f4")
        return Model(Linear(0 * self.shape.mean, grids), self.texture, 1e-3, is_given=True)


def bottle_model(population: int = 600) -> Model:
    """Bottles to test on must come from another seed than this."""
    rng = np.random.default_rng(0)
    return Model.learned([random_bottle(rng) for _ in range(population)])
