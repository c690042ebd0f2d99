"""Copy the pose of a demonstrator. The camera sees it, and never the arm under control."""

import math

import numpy as np
from gymnasium import spaces

from sim2real_env.control import Observation
from sim2real_env.control.modes import JOINT_STEP_RAD, JointTarget
from sim2real_env.files import shipped
from sim2real_env.rig import States
from sim2real_env.rig.envelope import Envelope
from sim2real_env.rig.sampling import sample_joints
from sim2real_env.tasks.task import Moment, Task


class Pose(Task):
    unknown = "joints"
    action_modes = ("joint_displacement", "joint_position")  # a tool's pose leaves the elbow free
    desired_keys = ("demonstrator",)
    cell = shipped("assets/pose")
    tolerance = math.radians(15)
    step_size = JOINT_STEP_RAD

    def reset(self, rng: np.random.Generator) -> States:
        return self.rig.states(sample_joints(self.rig, 1, rng))

    def observation_space(self) -> dict[str, spaces.Box]:
        return {}

    def observe(self, now: Moment) -> Observation:
        return {}

    def distance(self, now: Moment) -> float:
        return math.dist(now.scene.joints[0].tolist(), now.joints.tolist())

    def achieved_and_desired(self, now: Moment) -> tuple[np.ndarray, np.ndarray]:
        return now.joints, now.scene.joints[0]

    def expert(self, now: Moment) -> JointTarget:
        return JointTarget(now.scene.joints[0])

    def envelope(self) -> Envelope:
        return Envelope.within_joint_range(self.rig)
