"""Starting an estimator from weights that were learned on other things."""

import numpy as np

from sim2real_env.files import shipped
from sim2real_env.perception.coarse_to_fine import CoarseToFine
from sim2real_env.stored import Tree, load_tree
from sim2real_env.training import load_weights, weights_of

PRETRAINED = "policies/pretrained.safetensors"
OWN_LAYERS = ("heatmap_net.head", "crop_net.head", "crop_net.which", "crop_net.place")
"""Those whose shapes depend on the anchors."""


def for_anchors(weights: Tree, origins: list[int | None]) -> Tree:
    """An estimator's weights for other anchors, by their old indices; new ones get the mean."""
    count = len(weights["crop_net.which.weight"])
    mixing = np.array(
        [np.full(count, 1 / count) if k is None else np.eye(count)[k] for k in origins]
    )

    def mixed(value: np.ndarray, groups: int = 1) -> np.ndarray:
        rows = mixing @ value.reshape(groups, count, -1)
        return rows.reshape(-1, *value.shape[1:]).astype(np.float32)

    groups = {"heatmap_net.head": 2, "crop_net.head": 1, "crop_net.which": 1}
    changed = {
        name: mixed(value, groups[layer])
        for name, value in weights.items()
        if (layer := name.rpartition(".")[0]) in groups
    }
    place = weights["crop_net.place.weight"]
    changed["crop_net.place.weight"] = np.hstack([place[:, :-count], mixed(place[:, -count:].T).T])
    return weights | changed


def load_pretrained(model: CoarseToFine) -> None:
    """The shipped weights, from random cells. A link's crop reports more, so it keeps its head."""
    own = weights_of(model)
    found = for_anchors(load_tree(shipped(PRETRAINED), "weights"), [None] * len(model.anchors))
    for name in ("crop_net.which.weight", "crop_net.place.weight"):  # these tell anchors apart
        found[name] = own[name]
    load_weights(
        model, {name: found[name] if found[name].shape == v.shape else v for name, v in own.items()}
    )
