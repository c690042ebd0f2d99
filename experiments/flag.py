"""A deformable object: a waving flag, learned from photos that come with no shapes.

    python -m experiments.flag WORK

The simulator's flag has four numbers: the wind's direction, and the wave's phase, height and slant.
Self-pairing finds them for each photo: first by outline, then by the learned appearance.
"""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import least_squares

import sim2real_env
from experiments.common import (
    DeformingCamera,
    deformed,
    grid_mesh,
    options,
    photographed,
    with_last_mesh,
)
from sim2real_env import Renderer, Rig, States
from sim2real_env.photos import contact_sheet, write_picture
from sim2real_env.render import Painter
from sim2real_env.rig.surface import TEXTURE_SIZE
from sim2real_env.training import Run
from sim2real_env.translate.backdrop import median_backdrop
from sim2real_env.translate.lamp import find_lamp
from sim2real_env.translate.paired import PairedFit
from sim2real_env.translate.translator import FakeCamera

FLAG = 3  # its label, after the foot's and the pole's
LOW, HIGH = np.array([[-np.pi, -np.pi, 0.015, -6], [np.pi, np.pi, 0.045, 6]])
STEPS = np.array([0.02, 0.12, 0.002, 0.7])  # each moves the flag about a pixel


def wave(shape: np.ndarray, points: np.ndarray) -> np.ndarray:
    _, phase, height, slant = shape
    x, _, z = points.T
    swing = height * x / 0.3 * np.sin(30 * x + slant * (z - 0.3) * 2 - phase)
    return points + np.column_stack([-height * x * 3, swing, -0.3 * x**2])


def paint(points: np.ndarray) -> np.ndarray:
    """Stripes, a canton with dots, and a ring."""
    x, z = points[:, 0], points[:, 2] - 0.19
    colours = np.where((z // 0.029 % 2)[:, None], [0.75, 0.75, 0.7], [0.02, 0.25, 0.55])
    canton = (x < 0.12) & (z > 0.087)
    colours[canton] = [0.55, 0.03, 0.03]
    colours[canton & (np.hypot(x % 0.04 - 0.02, z % 0.04 - 0.025) < 0.009)] = [0.8, 0.7, 0.05]
    colours[np.abs(np.hypot(x - 0.21, z - 0.1) - 0.045) < 0.01] = [0.02, 0.3, 0.04]
    return colours


given, rng = options(__doc__), np.random.default_rng(0)
rig = sim2real_env.load_rig(Path(__file__).with_suffix(".yaml"))
sheet = np.stack(
    np.broadcast_arrays(np.linspace(0.006, 0.3, 31), 0, np.linspace(0.19, 0.39, 11)[:, None]), -1
)
rig = with_last_mesh(rig, grid_mesh(sheet))


def rig_of(shape: np.ndarray) -> Rig:
    return deformed(rig, partial(wave, shape))


def states_of(shapes: np.ndarray) -> States:
    return rig.states(np.reshape(shapes, (-1, 4))[:, :1])


def draw(renderer: Renderer, how: FakeCamera, shape: np.ndarray) -> np.ndarray:
    renderer.reshape(rig_of(shape))
    return how(states_of(shape))[0]


def small(images: Iterable[np.ndarray]) -> np.ndarray:
    return np.stack([cv2.resize(i, (48, 36), interpolation=cv2.INTER_AREA).ravel() for i in images])


def nearest(photos: np.ndarray, fakes: Iterable[np.ndarray]) -> np.ndarray:
    """For each photo, the number of the fake that is most like it."""
    wanted, offered = small(photos).astype("f4"), small(fakes).astype("f4")
    return ((offered**2).sum(1) - 2 * wanted @ offered.T).argmin(1)


def refined(
    fake: Callable[[np.ndarray], np.ndarray], photo: np.ndarray, shape: np.ndarray
) -> tuple[float, np.ndarray]:
    def residuals(shape: np.ndarray) -> np.ndarray:
        difference = (fake(shape) - photo.astype("f4")) / 255
        return cv2.GaussianBlur(difference, (5, 5), 1)[::2, ::2].ravel()

    def jacobian(shape: np.ndarray) -> np.ndarray:
        ahead, here = (
            np.stack([residuals(shape + step) for step in np.diag(STEPS)]),
            residuals(shape),
        )
        return (ahead - here).T / STEPS

    best = least_squares(residuals, shape, jacobian, x_scale=STEPS, max_nfev=5)
    return best.cost, best.x


def fitted(photos: np.ndarray, shapes: np.ndarray, steps: int, texels: int = 128) -> Painter:
    states, rigs = states_of(shapes), [rig_of(shape) for shape in shapes]
    job = PairedFit(rig, photos, states, find_lamp(rig, photos, states), rigs=rigs)
    Run().train("fitting", job, given.some(steps))
    return Painter(rig, job.appearance(texels))


camera = DeformingCamera(rig, paint, given.some(16, 4))
hidden, true = (rng.uniform(LOW, HIGH, (given.some(count), 4)) for count in (80, 20))
photos, tests = (
    photographed(
        given.work / name,
        lambda s: camera.shoot(rig.poses(states_of(s))[0], partial(wave, s)),
        each,
    )
    for name, each in (("train", hidden), ("test", true))
)

bank, renderer = rng.uniform(LOW, HIGH, (given.some(2000), 4)), Renderer(rig)
moving = np.abs(photos.astype(int) - median_backdrop(photos)).max(-1) > 40
outlines = ((draw(renderer, renderer.labels, shape) == FLAG).astype("f4") for shape in bank)
shapes, costs = bank[nearest(moving.astype("f4"), outlines)], np.zeros(len(photos))
for keep, steps in ((1, 150), (0.6, 300), (0.8, 400))[: given.some(3, 1)]:
    best = costs.argsort()[: round(keep * len(photos))]
    painter = fitted(photos[best], shapes[best], steps)
    fake = partial(draw, painter.renderer, painter)
    starts = zip(photos, shapes, bank[nearest(photos, map(fake, bank))], strict=True)
    found = [
        min((refined(fake, photo, s) for s in both), key=lambda r: r[0]) for photo, *both in starts
    ]
    costs, shapes = (np.array(column) for column in zip(*found, strict=True))
best = costs <= 3 * np.median(costs)
painter = fitted(photos[best], shapes[best], 1200, TEXTURE_SIZE)

fakes = np.stack([draw(painter.renderer, painter.smooth, shape) for shape in true])
on_flag = np.stack([draw(renderer, renderer.labels, shape) == FLAG for shape in true])
errors = ((fakes / 255 - tests / 255) ** 2).mean(-1)
print(f"MSE {errors.mean():.2e}; on the flag alone, {errors[on_flag].mean():.2e}")
print(f"The flag covers {on_flag.mean():.0%} of a frame. {best.sum()} photos were paired.")
shown = on_flag.sum((1, 2)).argsort()[::-3][:5]
write_picture(given.work / "flag.jpg", contact_sheet([tests[shown], fakes[shown]]))
