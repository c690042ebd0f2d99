"""Mistakes in a user's task, and when a real cell's goal is settled."""

import time

import numpy as np
import pytest
from gymnasium import spaces

from examples.nudge_task import Nudge
from sim2real_env import (
    Envelope,
    JointTarget,
    Policy,
    RealCellEnv,
    Sim2RealError,
    ToolTarget,
    deploy,
    object_index,
)
from sim2real_env.envs import CellEnv
from sim2real_env.tasks.reach import Reach
from tests.test_monitors import HERE, THERE, YONDER, Scripted

BOX = spaces.Box(0, 1, (5,))
ATTRIBUTES = [
    ("options", "target", "a tuple of names"),
    ("options", None, "a tuple of names"),
    ("action_modes", ("tool",), "tool_displacement"),
    ("unknown", "object", "'objects' or 'joints'"),
    ("episode_steps", 0.5, "whole number"),
    ("tolerance", None, "a number"),
]
ANSWERS = [
    ("goal_space", spaces.Dict({"target": BOX}), "plain dict"),
    ("observation_space", {"joints": BOX}, "other keys"),
    ("envelope", Envelope(np.zeros(3), np.zeros(7)), r"\(2, 7\)"),
    ("reset", None, "one state"),
    ("choose_goal", {"taget": np.ones(5)}, r"\['target'\], not \['taget'\]"),
    ("choose_goal", {"target": "can"}, r"shape \(5,\) for 'target'"),
    ("choose_goal", None, "a dict"),
    ("observe", {}, "tool_position"),
    ("required_objects", np.ones(5, bool), "mask"),
    ("required_objects", [True], "mask"),
    ("required_objects", [5], "under 5"),
    ("allowed_contacts", ("link7", "can"), "pairs"),
    ("distance", np.ones(3), "one number"),
    ("success", np.ones(3, bool), "True or False"),
    ("reward", None, "one number"),
    ("expert", np.ones(3), "a ToolTarget or"),
    ("expert", ToolTarget(np.ones(2)), "3 numbers"),
    ("expert", ToolTarget(np.ones(3), np.ones(4)), "3×3"),
    ("expert", JointTarget(np.ones(6)), "7 numbers"),
]


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    ATTRIBUTES + [(name, lambda *_, given=given: given, cause) for name, given, cause in ANSWERS],
)
def test_a_mistake_names_the_task_and_the_cause(translator, name, value, cause):
    with pytest.raises(Sim2RealError, match=rf"Flawed\.{name} must .*{cause}"):
        env = CellEnv(type("Flawed", (Reach,), {name: value}), translator.rig, image_size=8)
        env.begin(0)
        env.step(env.expert_action())


def test_options_are_a_dict_and_objects_are_found_by_name(reacher):
    with pytest.raises(Sim2RealError, match="Reach takes a dict of options, not 'can'"):
        deploy(reacher, None, options="can")
    assert object_index(reacher.rig, "Mug") == 4


class Glimpsing(Scripted):
    """Reports the next of `layouts` at each frame, and the last for ever."""

    layouts = ()

    def estimate(self, image, *_):
        if self.layouts:
            self.report(*self.layouts.pop(0))
        return super().estimate(image)


def test_a_real_goal_rests_on_the_settled_scene_and_is_then_kept(reacher, monkeypatch):
    monkeypatch.setattr("sim2real_env.real.monitors.MAX_AGE_S", 60)
    backdrop, rng = reacher.estimator.backdrop, np.random.default_rng(0)
    estimator = Glimpsing(reacher.rig, backdrop)
    policy = Policy("nudge", estimator, reacher.record)
    assert policy.task_class is Nudge

    def camera():
        time.sleep(0.02)
        return backdrop ^ rng.integers(2, size=backdrop.shape, dtype=np.uint8)

    with RealCellEnv(policy, camera) as env:
        estimator.layouts = [[THERE], [], [], [HERE]]
        observation = env.reset(options={"target": "can"})[0]
        while np.isnan(env.now.goal["start"]).any():
            observation = env.step(np.zeros(3))[0]
        np.testing.assert_allclose(observation["start"], HERE[:2])
        estimator.layouts = [[YONDER]]
        while env.now.object_positions[0, 0] != YONDER[0]:
            observation = env.step(np.zeros(3))[0]
        np.testing.assert_allclose(observation["start"], HERE[:2])
