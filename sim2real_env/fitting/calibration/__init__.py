"""Measuring the camera, and writing it into the rig."""

from sim2real_env.fitting.calibration.boards import Board, calibrate_board
from sim2real_env.fitting.calibration.intrinsics import calibrate_intrinsics
from sim2real_env.fitting.calibration.poses import calibrate_pose

__all__ = ["Board", "calibrate_board", "calibrate_intrinsics", "calibrate_pose"]
