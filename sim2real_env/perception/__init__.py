"""Photos to states: estimators and their training, render-and-compare, and tracking."""

from sim2real_env.perception.locating import Located, locate
from sim2real_env.perception.tracking import track

__all__ = ["Located", "locate", "track"]
