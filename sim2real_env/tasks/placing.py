"""What pick-and-place and push share: one object, and a place on the table to bring it to."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from sim2real_env.control.modes import MODES, Fingers, ToolTarget, pointing_down
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import shipped
from sim2real_env.rig import Rig, States
from sim2real_env.rig.envelope import Envelope
from sim2real_env.rig.grasps import hand_of
from sim2real_env.rig.sampling import sample_objects, sample_within
from sim2real_env.tasks.defaults import PLACING_STEPS
from sim2real_env.tasks.task import Goal, Moment, TargetTask

CLEARANCE_M = 0.025  # from all that must not be touched; the guard asks for less
TIP_CLEARANCE_M = 0.01  # from the table
_NEAREST_PLACE_M = 0.08
_PLACES_TRIED = 64
_FIRST_MODE = "tool_displacement_yaw"


class Placing(TargetTask):
    """The goal adds `place`, the x and y that the target's origin should stand at."""

    options: ClassVar[tuple[str, ...]] = ("target", "place")
    action_modes = tuple(dict.fromkeys((_FIRST_MODE, *MODES)))
    episode_steps = PLACING_STEPS
    cell = shipped("assets/grasp")
    desired_keys = ("place",)
    grips = True
    physics = "varied"

    def __init__(self, rig: Rig) -> None:
        super().__init__(rig)
        self.hand = hand_of(rig)
        self.footprints_m = np.array([part.footprint_m for part in rig.objects])
        self.home_yaw = math.atan2(*rig.arm.tool_pose(rig.home)[[1, 0], 0])
        if not self.hand.parts:
            raise Sim2RealError("The arm's last link has no shape to touch an object with.")
        if (height := rig.arm.tool_pose(rig.home)[2, 3]) < self.over_m - CLEARANCE_M:
            raise Sim2RealError(
                f"At home the tool is {height:.2f} m above the table, which is among the objects. "
                f"Give robot.home_deg a pose at least {self.over_m:.2f} m up."
            )

    @abstractmethod
    def room_m(self, scene: States, k: int, places: np.ndarray) -> np.ndarray:
        """(P,) how much room there is to spare in bringing object k to each of (P, 2) places."""

    @cached_property
    def tips_m(self) -> float:
        """How far the closed hand reaches past the tool point."""
        return max(float(points[:, 2].max()) for points in self.hand.points(0))

    @cached_property
    def over_m(self) -> float:
        """The tool's height at which the hand passes over every object."""
        return self.rig.tallest_m + self.tips_m + CLEARANCE_M

    def half_sides_m(self, opening: float, depth_m: float) -> np.ndarray:
        """(2,) the hand's reach along the tool's x and y, within `depth_m` of its tips."""
        points = np.concatenate(self.hand.points(opening))
        return np.abs(points[points[:, 2] > self.tips_m - depth_m, :2]).max(0, initial=0)

    def reset(self, rng: np.random.Generator) -> States:
        """With room for the hand between the objects, as far as the area allows."""
        for gap_m in self._gap_m * np.array([1, 0.75, 0.5, 0.25]):
            with suppress(Sim2RealError):
                return self.rig.states(objects=sample_objects(self.rig, 1, rng, gap_m))
        return super().reset(rng)

    def goal_space(self) -> dict[str, spaces.Box]:
        return super().goal_space() | {"place": spaces.Box(*self.rig.object_area.astype("f4"))}

    def choose_goal(
        self, rng: np.random.Generator, scene: States, options: Mapping[str, Any]
    ) -> Goal:
        """A place with room to spare or, failing that, the one with the most."""
        goal = super().choose_goal(rng, scene, options)
        k, places = self.target(goal), sample_within(self.rig.object_area, (_PLACES_TRIED,), rng)
        if options.get("place") is not None:
            return goal | {"place": self._given_place(options["place"])}
        if not scene.present[0, k]:
            return goal | {"place": np.full(2, np.nan)}
        far_m = np.linalg.norm(places - scene.positions[0, k, :2], axis=1) - _NEAREST_PLACE_M
        merit = np.minimum(self.room_m(scene, k, places), 0) + 10 * np.minimum(far_m, 0)
        return goal | {"place": places[merit.argmax()]}

    def achieved_and_desired(self, now: Moment) -> tuple[np.ndarray, np.ndarray]:
        return now.object_positions[self.target(now.goal)], np.array(
            [*now.goal["place"].tolist(), 0]
        )

    def distance(self, now: Moment) -> float:
        return math.dist(*(each.tolist() for each in self.achieved_and_desired(now)))

    def reward(self, before: Moment, now: Moment) -> float:
        """For bringing the object to its place and, half as much, the tool to the object."""
        nearer_m = self._apart_m(before) - self._apart_m(now)
        return super().reward(before, now) + 0.05 * nearer_m / self.step_size

    def allowed_contacts(self, goal: Goal) -> Iterable[tuple[str, str]]:
        return [(part.name, self.rig.objects[self.target(goal)].name) for part in self.hand.parts]

    def envelope(self) -> Envelope:
        """Down to where the fingertips just clear the table."""
        envelope = super().envelope()
        envelope.tool_box[0, 2] = self.tips_m + TIP_CLEARANCE_M / 2
        envelope.tool_box[1, 2] = max(envelope.tool_box[1, 2], self.over_m + self.rig.tallest_m)
        return envelope

    def others(self, scene: States, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The (N, 2) places and (N,) footprints of the objects that are there, but for k."""
        there = scene.present[0] & (np.arange(len(self.footprints_m)) != k)
        return scene.positions[0, there, :2], self.footprints_m[there]

    def lost(self, now: Moment) -> ToolTarget:
        """With the target not known, the hand gets out of the camera's way, straight up."""
        low = now.tool_position[2] < self.over_m and not now.gripping
        return ToolTarget(np.append(now.tool_position[:2], 2 * self.over_m if low else np.nan))

    def heading(
        self, now: Moment, xy: np.ndarray, z: float, yaw: float, over_m: float, fingers: Fingers
    ) -> ToolTarget:
        """For a pose, but straight up first if that is far off and the tool is under `over_m`."""
        tool = now.tool_position
        if tool[2] < over_m - CLEARANCE_M / 2 and math.dist(xy, tool[:2]) > CLEARANCE_M:
            return ToolTarget(np.append(tool[:2], over_m + CLEARANCE_M / 2), None, fingers)
        return ToolTarget(np.append(xy, z), pointing_down(np.array(yaw)), fingers)

    @cached_property
    def _gap_m(self) -> float:
        reach_m = np.hypot(*self.half_sides_m(1, self.rig.tallest_m + CLEARANCE_M / 2))
        return max(reach_m - self.footprints_m.min(), 0) + CLEARANCE_M

    def _apart_m(self, now: Moment) -> float:
        k = self.target(now.goal)
        centre = now.object_poses[k, :3] @ [*self.rig.objects[k].centroid, 1]
        return math.dist(centre.tolist(), now.tool_position.tolist())

    def _given_place(self, given: Any) -> np.ndarray:
        (low, high), place = self.rig.object_area, np.empty(0)
        with suppress(TypeError, ValueError):
            place = np.array(given.split(",") if isinstance(given, str) else given, float)
        if place.shape != (2,) or not (np.abs(place - place.clip(low, high)) < 1e-6).all():
            raise Sim2RealError(
                f"The option place is x and y in metres, in the object area: {low[0]:g} to "
                f"{high[0]:g}, and {low[1]:g} to {high[1]:g}. It cannot be {given!r}."
            )
        return place.clip(low, high)
