"""From photos to a translator, finding the photos' states where no table gives them."""

from sim2real_env.fitting.fit import fit

__all__ = ["fit"]
