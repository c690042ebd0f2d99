"""Policies, which are a task's expert on an estimated state, and how they are cloned."""

from sim2real_env.policies.cloning import train
from sim2real_env.policies.policy import Policy, load_policy, predict

__all__ = ["Policy", "load_policy", "predict", "train"]
