"""Carrying a translator or a policy over to a camera that has been bumped."""

from sim2real_env.realigning.realign import Realigned, realign

__all__ = ["Realigned", "realign"]
