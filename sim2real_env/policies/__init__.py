"""The reacher and pose imitation, and how they are cloned."""

from sim2real_env.policies.cloning import train
from sim2real_env.policies.policy import Policy, PoseImitator, Reacher, load_policy, predict

__all__ = ["Policy", "PoseImitator", "Reacher", "load_policy", "predict", "train"]
