"""Simulators, which yield states: our own PyBullet world."""
