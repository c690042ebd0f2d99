"""A path-traced stand-in for a real camera. It shares no rendering code with the shader."""

from sim2real_env.standin.camera import StandInCamera
from sim2real_env.standin.photographing import photograph

__all__ = ["StandInCamera", "photograph"]
