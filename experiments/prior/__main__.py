"""Tracking bottles that were never seen, with a generative prior and with the class's mean.

python -m experiments.prior WORK
"""

import time
from dataclasses import replace

import numpy as np

from experiments.common import options
from experiments.prior.bottles import Member, random_bottle
from experiments.prior.inverse import InverseRenderer, Settings
from experiments.prior.model import Model, bottle_model
from experiments.prior.scenes import Sequence, crossing, scan
from experiments.prior.scoring import Score
from experiments.prior.tracker import Tracker
from sim2real_env.drawing import caption
from sim2real_env.photos import contact_sheet, write_picture

IN_VIEW = 4
PRIOR, MEAN_SHAPE, TRUE = "generative prior", "mean shape, fitted texture", "true meshes"

given, prior = options(__doc__), bottle_model()
mean_shape = replace(prior, shape=prior.shape.only_mean())
mean = replace(mean_shape, texture=prior.texture.only_mean())
trackers: dict[str, tuple[Model, Settings]] = {
    "mean shape and texture": (mean, Settings(colour=0.3)),  # its colours say little
    MEAN_SHAPE: (mean_shape, Settings()),
    "stretched mean shape, fitted texture": (prior.stretched_mean(), Settings()),
    PRIOR: (prior, Settings()),
    TRUE: (prior, Settings()),
}


def sequence_of(world: int, others: list[Member]) -> Sequence:
    """With those `others` first, and then new bottles."""
    rng, count = np.random.default_rng([3, world]), given.some(IN_VIEW)
    members = others + [random_bottle(rng) for _ in range(count - len(others))]
    planar = crossing(count, given.some(24, 3), rng)
    return Sequence.shot(given.work / f"sequence{world}", members, planar, world, given.some(16, 9))


def measure(group: str, sequences: list[Sequence], scored: range, names: list[str]) -> np.ndarray:
    """Prints each tracker's score, and returns a picture of the first sequence."""
    photos = sequences[0].photos
    shown = np.linspace(0, len(photos) - 1, 4).astype(int)
    pictures = {"photo": photos[shown]}
    for name in names:
        (model, settings), score = trackers[name], Score()
        for sequence in sequences:
            own = model.knowing(sequence.members) if name == TRUE else model
            inverse, started = InverseRenderer(own, settings), time.process_time()
            frames = list(map(Tracker(inverse, sequence.backdrop).step, sequence.photos))
            score.seconds.append((time.process_time() - started) / len(frames))
            score.add(sequence, inverse, frames, scored)
            if name in (MEAN_SHAPE, PRIOR) and sequence is sequences[0]:
                drawings = [inverse.draw(np.stack([*frames[row].values()])) for row in shown]
                pictures[name] = np.stack([each.over(sequence.backdrop) for each in drawings])
        print(f"{group}, {name}: {score}", flush=True)
    for name, row in pictures.items():
        caption(row[0], name)
    return contact_sheet([pictures[name] for name in ("photo", PRIOR, MEAN_SHAPE)])


unseen = [sequence_of(world, []) for world in range(given.some(4, 1))]
sheet = measure("unseen bottles", unseen, range(len(unseen[0].members)), list(trackers))
write_picture(given.work / "prior.jpg", sheet)
if mustard := scan("mustard"):
    sheet = measure(
        "scanned mustard", [sequence_of(10, [mustard] * 2)], range(2), list(trackers)[:-1]
    )
    write_picture(given.work / "mustard.jpg", sheet)
