"""UFACTORY's gripper as the fake controller's Modbus slave, with its manual's registers."""

import struct

ERROR, ENABLE, MODE, CLEAR_ERROR, SPEED = 0x000F, 0x0100, 0x0101, 0x0109, 0x0303
TARGET, POSITION = 0x0700, 0x0702
OPEN_PULSES = 850
_SLAVE, _READ = 8, 3
_PULSES_PER_TURN = 32  # which makes a stroke take 0.8 s at 2000 turns a minute


class FakeGripper:
    """It starts disabled and in another mode, so that a driver has to set it up."""

    def __init__(self):
        self.opening = 1.0
        self.blocked_at = 0.0  # the opening at which the fingers meet something, without physics
        self.registers = {ERROR: 0, ENABLE: 0, MODE: 1, SPEED: 0, TARGET: None}
        self.writes = []  # (register, value) of every write

    @property
    def goal(self):
        """The opening that the servo strives for, or None if it does not."""
        told = self.registers
        obeys = told[ENABLE] and told[SPEED] and not (told[MODE] or told[ERROR])
        return told[TARGET] / OPEN_PULSES if obeys and told[TARGET] is not None else None

    def advance(self, seconds):
        if self.goal is not None:
            most = seconds * self.registers[SPEED] / 60 * _PULSES_PER_TURN / OPEN_PULSES
            self.opening += min(max(max(self.goal, self.blocked_at) - self.opening, -most), most)

    def answer(self, request):
        """Both are Modbus RTU frames without their checksums, which the controller deals with."""
        slave, function, address, count = struct.unpack(">BBHH", request[:6])
        assert slave == _SLAVE
        if function == _READ:
            known = self.registers | {POSITION: round(self.opening * OPEN_PULSES)}
            value = known[address].to_bytes(2 * count, signed=True)
            return bytes([slave, function, len(value)]) + value
        self.registers[address] = int.from_bytes(request[7:], signed=True)
        self.writes.append((address, self.registers[address]))
        return request[:6]
