"""An expert's translated episodes, written for other tools to train on."""

from sim2real_env.datasets.features import LeRobotObservation
from sim2real_env.datasets.recording import Recorded, record

__all__ = ["LeRobotObservation", "Recorded", "record"]
