"""Translators, which turn scenes into fake photos, and the ways to fit them.

Only fitting needs torch, so it is not imported here.
"""

from sim2real_env.translate.translator import TextureTranslator, Translator, load_translator

__all__ = ["TextureTranslator", "Translator", "load_translator"]
