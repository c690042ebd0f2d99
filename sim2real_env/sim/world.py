"""A rig's arm, table and objects in a PyBullet client of their own."""

import itertools
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from sim2real_env.control import CONTROL_HZ
from sim2real_env.errors import Sim2RealError
from sim2real_env.rig import Rig, States
from sim2real_env.rig.states import is_upright, transform
from sim2real_env.sim.bullet import add_arm, add_object, add_table, connect, silenced
from sim2real_env.sim.fingers import FingerDrive
from sim2real_env.sim.physics import NOMINAL, Controller, Physics
from sim2real_env.sim.snapshots import Snapshot, Start
from sim2real_env.sim.zero_pages import zero_pages_returned

Contact = frozenset[str]
"""The names of two parts that touch."""

_FREE_HZ = 30  # enough for an arm that touches nothing
# Bullet finds one new contact point a substep. At the rate above, a box tips into the table before
# it has the points to stand on, and is then pushed out underneath.
_CONTACT_HZ = 240
_GRASP_HZ = 120  # enough for the iterative solver
_FREE_ITERATIONS, _CONTACT_ITERATIONS = 150, 50  # with fewer, joints lag where two axes line up
_NEAR_M = 0.005
_STILL_M_PER_S, _STILL_RAD_PER_S = 0.001, 0.02
_PEAK_EFFORT = 8  # a URDF gives a joint's continuous effort; starting and stopping take more
_LONGEST_LOG = 256
_DYNAMIC, _STATIC = (1, -1), (2, ~2)  # Bullet's own collision groups and masks


class World:
    """Links collide as their convex hulls, and objects as convex pieces. An object rests until
    something touches it, and only contact and friction ever hold one.

    `contacts` holds what touched an object in the last period, the table apart.
    """

    def __init__(
        self,
        rig: Rig,
        objects: bool = True,
        period_s: float = 1 / CONTROL_HZ,
        contact_hz: float | None = None,
    ) -> None:
        self.rig, self._period_s = rig, period_s
        with zero_pages_returned():
            self._client = client = connect()
        client.setGravity(0, 0, -9.81)
        client.setPhysicsEngineParameter(
            deterministicOverlappingPairs=1,
            contactERP=0.4,  # at the default, a sliding box rides 5 mm deep in the table
            enableFileCaching=0,
        )
        # The direct solver follows a command exactly, but a squeezed object shoots out of it.
        self._contact_hz = contact_hz or (_CONTACT_HZ if rig.gripper is None else _GRASP_HZ)
        if rig.gripper is None:
            with silenced():
                direct = client.CONSTRAINT_SOLVER_LCP_DANTZIG
                client.setPhysicsEngineParameter(constraintSolverType=direct, globalCFM=1e-6)
        self._table = add_table(client, rig)
        self._parts = rig.objects if objects else ()
        with silenced():
            self.arm, joint_ids, self.link_ids = add_arm(client, rig, self._table)
            self.objects = [add_object(client, part) for part in self._parts]
        self.joint_ids, finger_ids = joint_ids[: len(rig.arm)], joint_ids[len(rig.arm) :]
        self._fingers = rig.gripper and FingerDrive(client, self.arm, finger_ids, rig.gripper)
        self._centroids = np.array([part.centroid for part in self._parts]).reshape(-1, 3)
        ids = [(self.arm, link) for link in self.link_ids] + [(body, -1) for body in self.objects]
        self._names = dict(zip(ids, (part.name for part in rig.parts), strict=False))
        self._forces = (rig.arm.efforts * _PEAK_EFFORT).tolist()
        self._limits = rig.arm.limits.tolist()
        self._physics: Physics | None = None
        self.reset(rig.states())

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            World,
            (self.rig, bool(self.objects), self._period_s, self._contact_hz),
            self.snapshot(),
        )

    @property
    def client(self) -> Any:
        """The `BulletClient`."""
        if self._client is None:
            raise Sim2RealError("This environment is closed. Make a new one.")
        return self._client

    def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            client.disconnect()

    def joints(self) -> np.ndarray:
        return np.array(self._joints)

    def current_state(self) -> States:
        lights, openings = self._start.state.lights.copy(), np.array([self.opening])
        return States(np.array([self._joints]), self._poses[None].copy(), lights, openings)

    @property
    def opening(self) -> float:
        return self._fingers.opening if self._fingers else 1.0

    @property
    def gripping(self) -> bool:
        """Whether the fingers have stalled on something."""
        fingers, gripper = self._fingers, self.rig.gripper
        return bool(fingers and gripper and gripper.is_gripping(fingers.opening, fingers.rate))

    def touches_table(self) -> bool:
        """Whether the arm pressed on the table at the end of the last period."""
        return any(point[9] > 0 for point in self.client.getContactPoints(self.arm, self._table))

    def reset(self, state: States, physics: Physics = NOMINAL) -> None:
        """Forget all that happened. Objects that do not stand on the table start to fall."""
        poses = state.object_poses[0, : len(self.objects)]
        places, (low, high) = poses[:, :2, 3], self.rig.table
        loose = ~is_upright(poses) | ((places < low) | (places > high)).any(1)
        still = (0.0,) * len(self.joint_ids)
        self._begin(Start(state.copy(), physics, still, frozenset(np.flatnonzero(loose).tolist())))

    def snapshot(self) -> Snapshot:
        return Snapshot(self._start, tuple(self._log), self.current_state())

    def restore(self, snapshot: Snapshot) -> None:
        self._begin(snapshot.start)
        for velocities, fingers in snapshot.commands:
            self.drive(np.array(velocities), fingers)

    __setstate__ = restore

    def place_arm(self, joints: np.ndarray, opening: float = 1.0) -> None:
        """For distance queries. A snapshot knows only of `reset` and `drive`."""
        self._set_joints(joints.tolist(), [0.0] * len(joints))
        if self._fingers:
            self._fingers.place(opening)

    def place_objects(self, poses: np.ndarray) -> None:
        """Likewise, at rest at (K, 4, 4) poses. Absent objects are put far away."""
        self._poses, self._loose = poses.copy(), set[int]()
        shown = poses[: len(self.objects)].copy()
        for k in np.flatnonzero(np.isnan(shown[:, 0, 3])).tolist():
            shown[k] = np.eye(4)
            shown[k, 0, 3] = 100 + 10 * k
        turns = Rotation.from_matrix(shown[:, :3, :3]).as_quat().tolist() if self.objects else []
        self._rests = list(zip(transform(shown, self._centroids).tolist(), turns, strict=True))
        self._bodies: list[Any] = [None] * len(self.objects)
        for k in range(len(self.objects)):
            self._put_to_rest(k)

    def overlaps_m(self) -> dict[Contact, float]:
        """The objects that lie against each other now, and how deep each pair overlaps."""
        closest = self.client.getClosestPoints
        return {
            frozenset((self._names[a, -1], self._names[b, -1])): -min(point[8] for point in points)
            for a, b in itertools.combinations(self.objects, 2)
            if (points := closest(a, b, 0))
        }

    def drive(self, velocities: np.ndarray, fingers: int = 0) -> None:
        """Run the motors at (J,) speeds for one period.

        `fingers` is 1 to open, -1 to close, and 0 to keep their last command.
        """
        client = self.client
        if len(self._log) >= _LONGEST_LOG and not self._loose:
            command = self._fingers.command if self._fingers else 0
            state, speeds = self.current_state(), tuple(self._speeds)
            self._begin(Start(state, self._start.physics, speeds, fingers=command))
        self._log.append((velocities.tolist(), int(fingers)))
        velocities, fingers = self._controller(self.joints(), velocities, int(fingers))
        if self._fingers:
            self._fingers.command = fingers or self._fingers.command
        client.setJointMotorControlArray(
            self.arm,
            self.joint_ids,
            client.VELOCITY_CONTROL,
            targetVelocities=velocities.tolist(),
            forces=self._forces,
        )
        self.contacts: frozenset[Contact] = frozenset()
        if self._loose or not self._step_freely():
            self._step_in_contact()

    def _begin(self, start: Start) -> None:
        state, physics, client = start.state, start.physics, self.client
        self._start, self._log = start, list[tuple[list[float], int]]()
        self._controller = Controller(physics, self._period_s, state.joints[0])
        if physics != self._physics:
            self._physics = physics
            for body, part in zip(self.objects, self._parts, strict=True):
                mass, friction = part.mass_kg * physics.mass, part.friction * physics.friction
                client.changeDynamics(body, -1, mass=mass, lateralFriction=friction)
        if self._fingers:
            self._fingers.command, self._fingers.grip = start.fingers, physics.grip
            self._fingers.place(float(state.openings[0]))
        self._set_rate(self._period_s, _FREE_HZ)
        self._set_joints(state.joints[0].tolist(), list(start.joint_speeds))
        self.place_objects(state.object_poses[0])
        self.contacts, self._pressing_n = frozenset(), 0.0
        for body in (self._table, *self.objects):
            # This drops the contacts and pairs of an earlier episode, which would sway the solver.
            client.setCollisionFilterGroupMask(
                body, -1, *(_STATIC if body == self._table else _DYNAMIC)
            )
        for k in sorted(start.loose):
            self._loosen(k)

    def _step_freely(self) -> bool:
        """Take the period in long substeps, or take nothing if the arm may meet an object."""
        joints, speeds = self._joints, self._speeds
        opening = self.opening
        if self._fingers:
            self._fingers.advance(self._period_s)
        self.client.stepSimulation()
        self._read_joints()
        woken = self._restore_resting()
        if not woken:
            return True
        # Nothing that the arm touched on its way is farther from it than it has travelled.
        near_m = _NEAR_M + self._travel_m(joints, self._joints)
        if self.rig.gripper is not None:
            near_m += float(np.ptp(self.rig.gripper.gap_m(np.array([opening, self.opening]))))
        if not any(self.client.getClosestPoints(self.arm, self.objects[k], near_m) for k in woken):
            return True
        self._set_joints(joints, speeds)
        if self._fingers:
            self._fingers.place(opening)
        return False

    def _step_in_contact(self) -> None:
        client, arm, contacts, pushed = self.client, self.arm, set[Contact](), False
        substeps, seen = max(1, round(self._period_s * self._contact_hz)), set[tuple[int, ...]]()
        self._set_rate(self._period_s / substeps, self._contact_hz)
        for _ in range(substeps):
            if self._fingers:
                self._fingers.advance(self._period_s / substeps, self._pressing_n)
            client.stepSimulation()
            points = [
                p for p in client.getContactPoints() if p[9] > 0 and self._table not in p[1:3]
            ]
            self._pressing_n = sum(p[9] for p in points if arm in p[1:3]) / 2
            for pair in sorted({point[1:5] for point in points} - seen):
                a, b, link_a, link_b = pair
                touched = {self.objects.index(body) for body in (a, b) if body != arm}
                if len(touched) == 1 or touched & self._loose:
                    seen.add(pair)
                    contacts.add(frozenset((self._names[a, link_a], self._names[b, link_b])))
                    pushed |= len(touched) == 1
                    for k in sorted(touched - self._loose):
                        self._loosen(k)
        self._set_rate(self._period_s, _FREE_HZ)
        self._read_joints()
        self._restore_resting()
        self.contacts = frozenset(contacts)
        for k in self._loose:
            centre, turn = client.getBasePositionAndOrientation(self.objects[k])
            rotation = np.reshape(client.getMatrixFromQuaternion(turn), (3, 3))
            self._poses[k, :3, :3] = rotation
            self._poses[k, :3, 3] = centre - rotation @ self._centroids[k]
        if self._loose and not pushed and all(map(self._is_still, self._loose)):
            self.place_objects(self._poses)

    def _restore_resting(self) -> list[int]:
        """Bullet wakes what the arm merely passes, and a small hull then rocks by itself."""
        pose_of = self.client.getBasePositionAndOrientation
        woken = [
            k
            for k, body in enumerate(self.objects)
            if k not in self._loose and pose_of(body) != self._bodies[k]
        ]
        for k in woken:
            self._put_to_rest(k)
        return woken

    def _put_to_rest(self, k: int) -> None:
        client, body = self.client, self.objects[k]
        client.resetBasePositionAndOrientation(body, *self._rests[k])
        client.resetBaseVelocity(body, [0, 0, 0], [0, 0, 0])
        asleep = client.ACTIVATION_STATE_ENABLE_SLEEPING | client.ACTIVATION_STATE_SLEEP
        client.changeDynamics(body, -1, activationState=asleep)
        self._bodies[k] = client.getBasePositionAndOrientation(body)

    def _loosen(self, k: int) -> None:
        self._loose.add(k)
        awake = self.client.ACTIVATION_STATE_DISABLE_SLEEPING
        self.client.changeDynamics(self.objects[k], -1, activationState=awake)

    def _is_still(self, k: int) -> bool:
        speed, spin = np.linalg.norm(self.client.getBaseVelocity(self.objects[k]), axis=1)
        return speed < _STILL_M_PER_S and spin < _STILL_RAD_PER_S

    def _travel_m(self, before: list[float], after: list[float]) -> float:
        """The farthest that a corner of a link's bounding box has moved."""
        poses = self.rig.arm.forward_kinematics(np.array([before, after]))
        moves = (poses[1] - poses[0])[
            self.rig.part_bodies[: len(self.link_ids)], :3
        ] @ self._corners
        return float(np.sqrt((moves**2).sum(1).max()))

    @cached_property
    def _corners(self) -> np.ndarray:
        """(links, 4, 8) homogeneous."""
        boxes = [list(itertools.product(*link.bounds.T, [1])) for link in self.rig.links]
        return np.array(boxes, float).mT

    def _set_rate(self, step_s: float, substep_hz: float) -> None:
        substeps = max(1, round(step_s * substep_hz))
        iterations = _FREE_ITERATIONS if substep_hz == _FREE_HZ else _CONTACT_ITERATIONS
        self.client.setPhysicsEngineParameter(
            fixedTimeStep=step_s, numSubSteps=substeps, numSolverIterations=iterations
        )

    def _set_joints(self, joints: list[float], speeds: list[float]) -> None:
        self._joints, self._speeds, reset = joints, speeds, self.client.resetJointState
        for index, position, speed in zip(self.joint_ids, joints, speeds, strict=True):
            reset(self.arm, index, position, speed)

    def _read_joints(self) -> None:
        """Bullet's joints have no limits, so one that a contact or its own momentum took past
        its end stop is put back there."""
        states = self.client.getJointStates(self.arm, self.joint_ids)
        self._joints, self._speeds = [each[0] for each in states], [each[1] for each in states]
        for j, (low, high) in enumerate(self._limits):
            if not low <= self._joints[j] <= high:
                self._joints[j], self._speeds[j] = min(max(self._joints[j], low), high), 0.0
                self.client.resetJointState(self.arm, self.joint_ids[j], self._joints[j], 0)
