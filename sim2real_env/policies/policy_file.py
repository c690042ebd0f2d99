"""A policy's file: its task's name, its estimator and the record of its cloning."""

from sim2real_env.files import PathLike
from sim2real_env.formats.files import POLICY
from sim2real_env.formats.trees import (
    appearance_from_tree,
    appearance_to_tree,
    rig_from_tree,
    rig_to_tree,
)
from sim2real_env.perception.estimator import Estimator
from sim2real_env.perception.training import build_estimator
from sim2real_env.stored import Tree
from sim2real_env.training import load_weights, seeded, weights_of


def write_policy(path: PathLike, task: str, estimator: Estimator, record: Tree) -> None:
    tree = {
        "task": task,
        "unknown": estimator.unknown,
        "architecture": record["architecture"],
        "rig": rig_to_tree(estimator.rig),
        "backdrop": estimator.backdrop,
        "weights": weights_of(estimator),
        "appearance": estimator.appearance and appearance_to_tree(estimator.appearance),
        "record": record,
    }
    POLICY.save(path, tree)


def read_policy(path: PathLike) -> tuple[str, Estimator, Tree]:
    tree = POLICY.load(path)
    arguments = tree["architecture"], rig_from_tree(tree["rig"]), tree["unknown"], tree["backdrop"]
    estimator = seeded(0, lambda: build_estimator(*arguments))
    load_weights(estimator, tree["weights"])
    estimator.appearance = tree["appearance"] and appearance_from_tree(tree["appearance"])
    return tree["task"], estimator, tree["record"]
