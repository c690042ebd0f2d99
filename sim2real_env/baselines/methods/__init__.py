"""Translators that learn from unpaired scenes and photos, one file a method."""

from sim2real_env.baselines.methods.base import Method
from sim2real_env.baselines.methods.casnet import CasNet
from sim2real_env.baselines.methods.cut import Cut
from sim2real_env.baselines.methods.cyclegan import CycleGan
from sim2real_env.baselines.methods.triton_paper import TritonPaper

METHODS: dict[str, type[Method]] = {
    "triton-paper": TritonPaper,
    "cyclegan": CycleGan,
    "cut": Cut,
    "casnet": CasNet,
}

__all__ = ["METHODS", "Method"]
