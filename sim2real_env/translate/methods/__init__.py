"""Translators that learn from unpaired scenes and photos, one file a method."""

from sim2real_env.translate.methods.base import Method
from sim2real_env.translate.methods.triton_paper import TritonPaper

METHODS: dict[str, type[Method]] = {"triton-paper": TritonPaper}

__all__ = ["METHODS", "Method"]
