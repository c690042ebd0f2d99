"""Choosing a few frames that stand for a long recording, without decoding any."""

import numpy as np

_MOST_CANDIDATES = 20_000
_STRETCH_S = 0.5  # each stretch this long offers its stillest frame
_LAG_S = 0.1  # a camera shows the arm as it was up to this long ago
_OTHER_EPISODE_RAD = 0.3  # the objects lie elsewhere, which is worth this much of a new pose
_HOLDING_MARGIN = 0.03  # of the opening


def varied_frames(
    joints: np.ndarray, episodes: np.ndarray, usable: np.ndarray, fps: float, most: int
) -> np.ndarray:
    """At most `most` of the `usable` rows of (N, J) `joints`, in order.

    Slow frames are preferred, as they are sharp and agree with their joints whatever the lag.
    Among those, farthest-point sampling spreads the choice over poses, episodes and time.
    """
    if len(usable) <= most:
        return usable
    earlier = np.maximum(
        usable - max(round(_LAG_S * fps), 1), episodes.searchsorted(episodes[usable])
    )
    travel = np.linalg.norm(joints[usable] - joints[earlier], axis=1)
    length = max(min(round(_STRETCH_S * fps), len(usable) // (2 * most)), 1)
    stretches = np.arange(len(usable) // length) * length
    if len(stretches) > max(_MOST_CANDIDATES, most):
        some = np.random.default_rng(0).choice(
            stretches, max(_MOST_CANDIDATES, most), replace=False
        )
        stretches = np.sort(some)
    offered = usable[stretches + travel[stretches[:, None] + np.arange(length)].argmin(1)]

    points = np.column_stack([joints[offered], offered / len(joints)]).astype(np.float32)
    nearest, chosen, own = np.full(len(offered), np.inf), [0], episodes[offered]
    while len(chosen) < most:
        apart = points - points[last := chosen[-1]]
        distances = np.sqrt(np.einsum("nd,nd->n", apart, apart))
        nearest = np.minimum(nearest, distances + _OTHER_EPISODE_RAD * (own != own[last]))
        chosen.append(int(nearest.argmax()))
    return np.unique(offered[chosen])


def empty_handed(openings: np.ndarray) -> np.ndarray:
    """The rows in which the fingers are shut, or as wide as they usually go, unless few are.

    Anywhere between, they may be carrying an object, and fitting takes objects to be on the table.
    """
    wide = np.quantile(openings, 0.9) - _HOLDING_MARGIN
    rows = np.flatnonzero((openings < _HOLDING_MARGIN) | (openings > wide))
    return rows if len(rows) > len(openings) / 5 else np.arange(len(openings))
