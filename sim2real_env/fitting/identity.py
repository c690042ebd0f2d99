"""Deciding which object is which where their declared shapes do not: by colour, size, or asking."""

import itertools

import numpy as np
from scipy.optimize import linear_sum_assignment

from sim2real_env.errors import Sim2RealError
from sim2real_env.fitting.outlines import Outlines, outlines_of
from sim2real_env.fitting.shapes import carved_size, shows_shape
from sim2real_env.fitting.yaw import SAME_OUTLINE, shape_distances
from sim2real_env.perception.photometric import PhotometricObjective
from sim2real_env.rig import Part, Rig, States
from sim2real_env.rig.states import upright_poses
from sim2real_env.training import Run
from sim2real_env.translate.backdrop import spread
from sim2real_env.translate.showcase import part_colours, showcase

_MIN_AGREEMENT = 0.65  # the share of photos whose shapes must vote for a pairing over its swap
_MIN_HINT_MARGIN = 0.1
_SIMILAR_SIZE = 0.3  # the most that a side differs, as a log ratio


def _sides(part: Part) -> np.ndarray:
    """Its length, width and height as declared."""
    x, y, z = np.ptp(part.declared_bounds, axis=0)
    return np.array([max(x, y), min(x, y), z])


def twins_of(rig: Rig, agreement: np.ndarray, carved: np.ndarray) -> list[list[int]]:
    """Groups of assets, each by its first object, that the declared shapes did not tell apart.

    Those shapes say little of an object that proved to have another and was `carved`, so it is
    a twin of any other of about its size.
    """
    from scipy.sparse.csgraph import connected_components

    alike = np.zeros_like(agreement, bool)
    for i, j in itertools.combinations([group[0] for group in rig.assets], 2):
        a, b = rig.objects[i], rig.objects[j]
        alike[i, j] = (
            agreement[i, j] < _MIN_AGREEMENT
            or (
                carved[[i, j]].any() and np.abs(np.log(_sides(a) / _sides(b))).max() < _SIMILAR_SIZE
            )
            or (
                abs(a.radius_m / b.radius_m - 1) < 0.3
                and shape_distances(a, b).min() < SAME_OUTLINE
            )
        )
    count, groups = connected_components(alike, directed=False)
    return [
        members for g in range(count) if len(members := np.flatnonzero(groups == g).tolist()) > 1
    ]


def order_by_size(rig: Rig, twins: list[int], outlines: list[Outlines | None]) -> list[int] | None:
    """Which twin's sightings each should have, if their sizes in the photos decide it.

    All are carved from the same start, the smallest, so that their errors are alike and cancel.
    """
    seen = [each for each in outlines if each is not None and shows_shape(each)]
    declared = np.array([_sides(rig.objects[k]) for k in twins])
    pairs = list(itertools.combinations(range(len(twins)), 2))
    if len(seen) < len(twins) or any(
        np.linalg.norm(declared[i] - declared[j]) < 3 * seen[0].pixel_m for i, j in pairs
    ):
        return None
    smallest = rig.objects[twins[declared.prod(1).argmin()]]
    sizes = np.array([carved_size(smallest, each) for each in seen])
    sizes[:, :2] = -np.sort(-sizes[:, :2])
    order = linear_sum_assignment(declared @ (sizes - sizes.mean(0)).T, maximize=True)[1]
    for i, j in pairs:
        expected = declared[i] - declared[j]
        length = np.linalg.norm(expected)
        if (sizes[order[i]] - sizes[order[j]]) @ expected / length < max(
            0.4 * length, 2 * seen[0].pixel_m
        ):
            return None
    return [twins[index] for index in order]


def order_by_colour(rig: Rig, twins: list[int], colours: np.ndarray) -> list[int] | None:
    """Which of the twins' recovered (K, 3) `colours` each should have, if their hints decide it."""
    hints = [rig.objects[k].colour for k in twins]

    def placed(rgb: np.ndarray) -> np.ndarray:
        """Hue and saturation say more than brightness, which depends on the light."""
        return np.append((rgb + 0.05) / (rgb.max() + 0.05), 0.7 * rgb.max())

    costs = np.array(
        [
            [
                np.linalg.norm(placed(np.array(hint)) - placed(colours[k])) if hint else 0
                for k in twins
            ]
            for hint in hints
        ]
    )
    order = linear_sum_assignment(costs)[1]
    for i, j in itertools.combinations(range(len(twins)), 2):
        swapped = costs[i, order[j]] + costs[j, order[i]]
        if swapped - costs[i, order[i]] - costs[j, order[j]] < _MIN_HINT_MARGIN:
            return None
    return [twins[index] for index in order]


def true_order(
    run: Run,
    rig: Rig,
    objective: PhotometricObjective,
    photos: np.ndarray,
    states: States,
    groups: list[list[int]],
) -> list[int]:
    """For each of the declared `rig`'s objects, the one whose sightings are really its own.

    Colour hints decide among twins if they can, and then sizes. Otherwise the user is asked.
    """
    first, order = len(rig.links), list(range(len(rig.objects)))
    colours = part_colours(objective.rig, objective.appearance, states)[first:]
    assets = {alike[0]: alike for alike in rig.assets}
    rows = spread(len(photos), 120)
    outlines = dict(zip(assets, outlines_of(objective, photos[rows], states[rows]), strict=True))
    for twins in groups:
        found = order_by_colour(rig, twins, colours) or order_by_size(
            rig, twins, [outlines[k] for k in twins]
        )
        if found is None or any(
            len(assets[k]) != len(assets[j]) for k, j in zip(twins, found, strict=True)
        ):
            raise _question(run, objective, twins, colours)
        for k, source in zip(twins, found, strict=True):
            for own, other in zip(assets[k], assets[source], strict=True):
                order[own] = other
    hinted = [k for k in assets if rig.objects[k].colour]
    for pair in itertools.combinations(hinted, 2):
        if order_by_colour(rig, list(pair), colours[order]) == list(pair[::-1]):
            a, b = (repr(rig.objects[k].name) for k in pair)
            raise Sim2RealError(
                f"By their shapes, {a} has the colour that the rig gives {b}, and the other way "
                "round. Check the rig's `colour` and size of each."
            )
    return order


def quarter_turns(rig: Rig, order: list[int]) -> np.ndarray:
    """(K, 4, 4) turns that lay each object's long side along that of the one it takes over from."""
    along_x = np.array(
        [np.ptp(part.declared_bounds, axis=0)[:2].argmax() == 0 for part in rig.objects]
    )
    return upright_poses(np.outer(along_x != along_x[order], [0, 0, np.pi / 2]))


def _question(
    run: Run, objective: PhotometricObjective, twins: list[int], colours: np.ndarray
) -> Sim2RealError:
    rig = objective.rig
    shown = run.show(showcase(rig, objective.appearance, [len(rig.links) + k for k in twins]))
    names = [rig.objects[k].asset or rig.objects[k].name for k in twins]
    found = ["#" + bytes((255 * colours[k]).astype(np.uint8)).hex() for k in twins]
    return Sim2RealError(
        f"Shape cannot tell {' from '.join(map(repr, names))}. In the photos there are "
        f"{' and '.join(found)} on average{f', as shown in {shown}' if shown else ''}. "
        f"Say in the rig which is which, such as `colour: '{found[0]}'` or `colour: red` under the "
        "right name; all but one of them need a hint that tells them apart. Then run the same "
        "command again, and it carries on from here. If they are alike in every way, give one "
        "a `count` instead."
    )
