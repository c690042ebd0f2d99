"""A rig's arm, table and objects in a PyBullet client of their own, stepped in time."""

import itertools
from typing import Any

import numpy as np

from sim2real_env.control import CONTROL_HZ
from sim2real_env.errors import Sim2RealError
from sim2real_env.rig import Rig, States
from sim2real_env.rig.states import is_upright
from sim2real_env.sim.bullet import add_arm, add_table, connect, silenced
from sim2real_env.sim.fingers import FingerDrive
from sim2real_env.sim.joints import JointDrive
from sim2real_env.sim.objects import Objects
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
        with silenced():
            self.arm, joint_ids, link_ids = add_arm(client, rig, self._table)
            self._objects = Objects(client, rig.objects if objects else ())
        self.objects, count = self._objects.bodies, len(rig.arm)
        self._joints = JointDrive(client, self.arm, joint_ids[:count], rig)
        self._fingers = rig.gripper and FingerDrive(
            client, self.arm, joint_ids[count:], rig.gripper
        )
        ids = [(self.arm, link) for link in link_ids] + [(body, -1) for body in self.objects]
        self._names = dict(zip(ids, (part.name for part in rig.parts), strict=False))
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
        self._check_open()
        return self._client

    def _check_open(self) -> None:
        if self._client is None:
            raise Sim2RealError("This environment is closed. Make a new one.")

    def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            client.disconnect()

    def joints(self) -> np.ndarray:
        return np.array(self._joints.positions)

    def current_state(self) -> States:
        lights, openings = self._start.state.lights.copy(), np.array([self.opening])
        return States(self.joints()[None], self._objects.poses[None].copy(), lights, openings)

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
        still = (0.0,) * len(self.rig.arm)
        self._begin(Start(state.copy(), physics, still, frozenset(np.flatnonzero(loose).tolist())))

    def snapshot(self) -> Snapshot:
        return Snapshot(self._start, tuple(self._log), self.current_state())

    def restore(self, snapshot: Snapshot) -> None:
        self._begin(snapshot.start)
        for velocities, fingers in snapshot.commands:
            self.drive(np.array(velocities), fingers)

    __setstate__ = restore

    def place_objects(self, poses: np.ndarray) -> None:
        """At rest at (K, 4, 4) poses. A snapshot knows only of `reset` and `drive`."""
        self._check_open()
        self._objects.place(poses)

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
        self._check_open()
        if len(self._log) >= _LONGEST_LOG and not self._objects.loose:
            command = self._fingers.command if self._fingers else 0
            state, speeds = self.current_state(), tuple(self._joints.speeds)
            self._begin(Start(state, self._start.physics, speeds, fingers=command))
        self._log.append((velocities.tolist(), int(fingers)))
        velocities, fingers = self._controller(self.joints(), velocities, int(fingers))
        if self._fingers:
            self._fingers.command = fingers or self._fingers.command
        self._joints.run(velocities.tolist())
        self.contacts: frozenset[Contact] = frozenset()
        if self._objects.loose or not self._step_freely():
            self._step_in_contact()

    def _begin(self, start: Start) -> None:
        state, physics, client = start.state, start.physics, self.client
        self._start, self._log = start, list[tuple[list[float], int]]()
        self._controller = Controller(physics, self._period_s, state.joints[0])
        self._objects.set_physics(physics)
        if self._fingers:
            self._fingers.command, self._fingers.grip = start.fingers, physics.grip
            self._fingers.place(float(state.openings[0]))
        self._set_rate(self._period_s, _FREE_HZ)
        self._joints.place(state.joints[0].tolist(), list(start.joint_speeds))
        self._objects.place(state.object_poses[0])
        self.contacts, self._pressing_n = frozenset(), 0.0
        for body in (self._table, *self.objects):
            # This drops the contacts and pairs of an earlier episode, which would sway the solver.
            client.setCollisionFilterGroupMask(
                body, -1, *(_STATIC if body == self._table else _DYNAMIC)
            )
        for k in sorted(start.loose):
            self._objects.loosen(k)

    def _step_freely(self) -> bool:
        """Take the period in long substeps, or take nothing if the arm may meet an object."""
        joints, speeds = self._joints.positions, self._joints.speeds
        opening = self.opening
        if self._fingers:
            self._fingers.advance(self._period_s)
        self.client.stepSimulation()
        self._joints.read()
        woken = self._objects.restore_resting()
        if not woken:
            return True
        # Nothing that the arm touched on its way is farther from it than it has travelled.
        near_m = _NEAR_M + self._joints.travel_m(joints)
        if self.rig.gripper is not None:
            near_m += float(np.ptp(self.rig.gripper.gap_m(np.array([opening, self.opening]))))
        if not any(self.client.getClosestPoints(self.arm, body, near_m) for body in woken):
            return True
        self._joints.place(joints, speeds)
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
                if len(touched) == 1 or touched & self._objects.loose:
                    seen.add(pair)
                    contacts.add(frozenset((self._names[a, link_a], self._names[b, link_b])))
                    pushed |= len(touched) == 1
                    for k in sorted(touched - self._objects.loose):
                        self._objects.loosen(k)
        self._set_rate(self._period_s, _FREE_HZ)
        self._joints.read()
        self._objects.restore_resting()
        self.contacts = frozenset(contacts)
        self._objects.read_loose(may_rest=not pushed)

    def _set_rate(self, step_s: float, substep_hz: float) -> None:
        substeps = max(1, round(step_s * substep_hz))
        iterations = _FREE_ITERATIONS if substep_hz == _FREE_HZ else _CONTACT_ITERATIONS
        self.client.setPhysicsEngineParameter(
            fixedTimeStep=step_s, numSubSteps=substeps, numSolverIterations=iterations
        )
