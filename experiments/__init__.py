"""The papers' other experiments, photographed by the stand-in camera. See docs/experiments.md."""
