"""A policy's file: its task's name, its estimators and the record of its cloning."""

from sim2real_env.files import PathLike
from sim2real_env.formats.files import POLICY
from sim2real_env.formats.trees import (
    appearance_from_tree,
    appearance_to_tree,
    rig_from_tree,
    rig_to_tree,
)
from sim2real_env.perception.estimator import Estimator
from sim2real_env.perception.multiview import MultiView
from sim2real_env.perception.training import build_estimator
from sim2real_env.stored import Tree
from sim2real_env.training import load_weights, seeded, weights_of


def write_policy(path: PathLike, task: str, views: MultiView, record: Tree) -> None:
    estimator = views.first
    tree = {
        "task": task,
        "unknown": estimator.unknown,
        "architecture": record["architecture"],
        "rig": rig_to_tree(estimator.rig),
        "backdrop": estimator.backdrop,
        "weights": weights_of(estimator),
        "appearance": estimator.appearance and appearance_to_tree(estimator.appearance),
        "others": {
            name: {"backdrop": each.backdrop, "weights": weights_of(each)}
            for name, each in views.fixed.items()
        },
        "record": record,
    }
    POLICY.save(path, tree)


def read_policy(path: PathLike) -> tuple[str, MultiView, Tree]:
    tree = POLICY.load(path)
    rig = rig_from_tree(tree["rig"])
    appearance = tree["appearance"] and appearance_from_tree(tree["appearance"])

    def estimator(name: str, node: Tree) -> Estimator:
        arguments = tree["architecture"], rig.through(name), tree["unknown"], node["backdrop"]
        built = seeded(0, lambda: build_estimator(*arguments))
        load_weights(built, node["weights"])
        built.appearance = appearance and appearance.through(name, rig.camera_name)
        return built

    others = {name: estimator(name, node) for name, node in tree["others"].items()}
    return tree["task"], MultiView(estimator(rig.camera_name, tree), others), tree["record"]
