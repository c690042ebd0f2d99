"""What registration must know of the shipped tasks before any of them is loaded."""

EPISODE_STEPS = 50
PLACING_STEPS = 100
