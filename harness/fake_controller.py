"""An xArm controller on loopback, backed by PyBullet, for the real SDK to talk to.

It shows what the SDK sends. It says nothing of how real firmware behaves.
"""

import contextlib
import os
import socket
import struct
import tempfile
import threading
import time
from unittest import mock

import numpy as np
from scipy.spatial.transform import Rotation

from harness.fake_gripper import FakeGripper
from sim2real_env.sim.world import NOMINAL, World

VERSION, ENABLE, SET_STATE, GET_STATE, GET_ERROR, CLEAR_ERROR, SET_MODE = 1, 11, 12, 13, 15, 16, 19
MOVE, HOME, POSE, JOINTS, KINEMATICS = 23, 25, 41, 42, 44
TOOL_SPEED, JOINT_SPEED, REDUCED, BOX, GET_REDUCED, FENCED = 47, 48, 50, 52, 53, 59
MODBUS, WRITE_TOOL, READ_TOOL = 124, 127, 128
PERIOD_S = 0.02
_CONTACT_HZ = 250  # at the usual rate, a light object that is held for seconds creeps out
_TOOL_HOST, _NO_ANSWER = b"\x09", 19


@contextlib.contextmanager
def sdk_ports(control, report):
    from xarm.core.config.x_config import XCONF
    from xarm.x3.report import ReportDataStructure

    create = ReportDataStructure.create
    with (
        mock.patch.object(XCONF.SocketConf, "TCP_CONTROL_PORT", control),
        mock.patch.object(XCONF.SocketConf, "TCP_REPORT_REAL_PORT", report),
        mock.patch.object(ReportDataStructure, "create", lambda _, **kw: create(30003, **kw)),
    ):
        yield


def offset(x_mm=0, y_mm=0, z_mm=0, roll=0, pitch=0, yaw=0):
    """(4, 4) in metres, from the six numbers that UFACTORY Studio takes."""
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("xyz", [roll, pitch, yaw]).as_matrix()
    pose[:3, 3] = np.array([x_mm, y_mm, z_mm]) / 1000
    return pose


class FakeController(contextlib.ExitStack):
    """Its arm is `rig`'s without a tool. `joints` are measured, and `sag` beyond the commanded.

    Its tool pose is `world_offset @ flange @ tcp_offset`, and that is what its fence acts on.
    A rig with a gripper has `gripper` behind the tool connector. With `physics`, the hand acts on
    the objects that `place` lays out, and `contacts` gathers every pair of parts that has touched.
    """

    address = "127.0.0.1"

    def __init__(self, rig, joints=None, device_type=None, physics=False):
        super().__init__()
        self._arm, self._device_type = rig.arm, device_type or len(rig.arm)
        self.tcp_offset, self.world_offset, self.sag = offset(), offset(), 0.0
        self.coasting = 0.0  # rad/s at which the joints keep turning after a stop
        # The driver keeps a note and a lock for each arm, which must not be the user's own.
        state_home = self.enter_context(tempfile.TemporaryDirectory())
        self.enter_context(mock.patch.dict(os.environ, XDG_STATE_HOME=state_home))
        self._world, self._physics = World(rig, physics, PERIOD_S, _CONTACT_HZ), physics
        self.baud_index = 11  # 2 Mbaud
        self._lock, self._done = threading.RLock(), threading.Event()
        self.place(rig.home if joints is None else joints)
        self.state, self.mode, self.error, self.deaf = 4, 0, 0, False
        self.settings = {
            REDUCED: b"\0",
            FENCED: b"\0",
            BOX: bytes(24),
            TOOL_SPEED: bytes(4),
            JOINT_SPEED: bytes(4),
        }
        self.registers = []  # of every request
        self.moves = []  # (time, joints then, goal, speed) of every move, obeyed or not
        servers = [self.enter_context(socket.create_server((self.address, 0))) for _ in range(2)]
        self.ports = [server.getsockname()[1] for server in servers]
        self.enter_context(sdk_ports(*self.ports))
        self.callback(self._done.set)
        for server, serve in zip(servers, (self._answer, self._report), strict=True):
            threading.Thread(target=self._accept, args=(server, serve), daemon=True).start()
        threading.Thread(target=self._simulate, daemon=True).start()

    def place(self, joints, object_poses=None, physics=NOMINAL):
        """With the gripper open, and as it is after switching on."""
        with self._lock:
            objects = None if object_poses is None else object_poses[None]
            self._world.reset(self._world.rig.states(np.array([joints]), objects), physics)
            self.joints, self._goal, self._speed = self._world.joints(), None, 0
            self.gripper, self.contacts = self._world.rig.gripper and FakeGripper(), set()

    def truth(self):
        """The state of the cell, as a batch of one."""
        with self._lock:
            state = self._world.current_state()
            state.joints[0], state.openings[0] = (
                self.joints,
                self.gripper.opening if self.gripper else 1,
            )
            return state

    def move_objects(self, object_poses):
        """As a person would, and even out of the fingers."""
        with self._lock:
            self._world.place_objects(object_poses)

    def fail(self, error):
        with self._lock:
            self.error, self.state, self._goal = error, 4, None

    def tool_pose(self, joints):
        return self.world_offset @ self._arm.forward_kinematics(joints)[-1] @ self.tcp_offset

    def fence_m(self):
        """(2, 3) lowest and highest corner."""
        return np.frombuffer(self.settings[BOX], "<i4").reshape(3, 2).T[::-1] / 1000

    def stands_still(self, seconds=0.25):
        before = self.joints
        time.sleep(seconds)
        return np.abs(self.joints - before).max() < 1e-4

    def _simulate(self):
        due = time.monotonic()
        while not self._done.wait((due := due + PERIOD_S) - time.monotonic()):
            self._tick()

    def _tick(self):
        with self._lock:
            if self.gripper and not self._physics:
                self.gripper.advance(PERIOD_S)
            if self._goal is not None and self.state == 1:
                wanted = (self._goal - self.joints) / PERIOD_S
                self._drive(wanted / max(1, np.abs(wanted).max() / self._speed))
                if np.abs(self._goal - self.joints).max() < 1e-4:
                    self._goal, self.state = None, 2
                tool, (low, high) = self.tool_pose(self.joints)[:3, 3], self.fence_m()
                if self.settings[FENCED] == b"\1" and ((tool < low) | (tool > high)).any():
                    self.fail(35)
            elif self.state == 4 and self.coasting:
                self.joints = self.joints + self.coasting * PERIOD_S
                self.sag = self.sag + self.coasting * PERIOD_S
            elif self._physics:
                self._drive(np.zeros_like(self.joints))

    def _drive(self, velocities):
        """Simulated fingers only open or close, at their own speed."""
        world, gripper = self._world, self.gripper if self._physics else None
        goal = gripper and gripper.goal
        world.drive(velocities, 0 if goal is None else 1 if goal > 0.5 else -1)
        self.joints = world.joints()
        self.contacts |= world.contacts
        if self._physics and world.touches_table():
            self.contacts.add(frozenset(("arm", "table")))
        if gripper:
            gripper.opening = world.opening

    def _accept(self, server, serve):
        def guarded(connection):
            with connection, contextlib.suppress(OSError, struct.error):
                connection.settimeout(None)
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                serve(connection)

        server.settimeout(0.2)
        while not self._done.is_set():
            with contextlib.suppress(OSError):
                threading.Thread(target=guarded, args=server.accept()[:1], daemon=True).start()

    def _report(self, connection):
        while not self._done.wait(PERIOD_S):
            head = struct.pack(">IBH", 87, self.state | self.mode << 4, 0)
            connection.sendall(head + _angles(self.joints) + bytes(52))

    def _pose(self, joints):
        pose = self.tool_pose(joints)
        turn = Rotation.from_matrix(pose[:3, :3]).as_euler("xyz")
        return struct.pack("<6f", *1000 * pose[:3, 3], *turn)

    def _answer(self, connection):
        stream = connection.makefile("rb")
        while not self._done.is_set():
            number, protocol, length = struct.unpack(">HHH", stream.read(6))
            register, *body = stream.read(length)
            if self.deaf:
                return
            with self._lock:
                self.registers.append(register)
                reply = self._obey(register, bytes(body))
                status = 0x40 * bool(self.error) | 0x10 * (self.state >= 4)
            connection.sendall(
                struct.pack(">HHHBB", number, protocol, len(reply) + 2, register, status) + reply
            )

    def _obey(self, register, body):
        count, settings = len(self.joints), self.settings
        commanded = self.joints - self.sag
        if register == KINEMATICS:
            return self._pose(np.array(struct.unpack("<7f", body)[:count]))
        if register == READ_TOOL:
            return struct.pack(">i", self.baud_index)
        if register == MODBUS:
            if not self.gripper:
                self.fail(_NO_ANSWER)
            return _TOOL_HOST + (self.gripper.answer(body[1:]) if self.gripper else b"")
        if register == POSE:
            return self._pose(commanded)
        if register == MOVE:
            *goal, speed, _, _ = struct.unpack("<10f", body)
            self.moves.append((time.monotonic(), self.joints, np.array(goal[:count]), speed))
            if self.state in (1, 2) and self.mode == 6:
                self._goal, self._speed, self.state = np.array(goal[:count]) + self.sag, speed, 1
        elif register == SET_STATE and not self.error:
            self.state, self._goal = body[0] or 2, None
        elif register == SET_MODE:
            self.mode, self.state = body[0], 5
        elif register == CLEAR_ERROR:
            self.error = 0
        elif register in settings:
            settings[register] = body
        box = struct.pack(">6h", *struct.unpack("<6i", settings[BOX]))
        limits = settings[REDUCED] + box + settings[TOOL_SPEED] + settings[JOINT_SPEED]
        return {
            VERSION: f"{count},{self._device_type},XS1305,AC1304,v2.5.0".encode().ljust(40, b"\0"),
            GET_STATE: bytes([self.state]),
            GET_ERROR: bytes([self.error, 0]),
            JOINTS: _angles(self.joints if body else commanded),
            GET_REDUCED: limits + bytes(56) + settings[FENCED] + b"\0",
            MOVE: bytes(2),
        }.get(register, b"")


def _angles(joints):
    return struct.pack("<7f", *np.pad(joints, (0, 7 - len(joints))))
