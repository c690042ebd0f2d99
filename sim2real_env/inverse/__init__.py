"""Fitting states to photos by inverse rendering, one photo at a time or through a video."""

from sim2real_env.inverse.locating import Located, locate
from sim2real_env.inverse.tracking import track

__all__ = ["Located", "locate", "track"]
