"""The real cell: cameras, the arm's driver and its guard, capturing photos and deploying."""

from sim2real_env.real.capturing import capture
from sim2real_env.real.checkup import doctor
from sim2real_env.real.deploying import deploy
from sim2real_env.real.env import RealCellEnv
from sim2real_env.real.outlining import overlay

__all__ = ["RealCellEnv", "capture", "deploy", "doctor", "overlay"]
