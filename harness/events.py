"""Reading back what a job wrote for TensorBoard."""

from pathlib import Path

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def read_events(logdir: Path) -> EventAccumulator:
    return EventAccumulator(str(logdir)).Reload()
