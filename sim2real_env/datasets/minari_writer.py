"""Writing a Minari data set, through Minari's own storage."""

import re
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from sim2real_env.datasets.episodes import Episode
from sim2real_env.errors import Sim2RealError


class MinariWriter:
    """`name` is that of the folder that it will end up in, by which Minari finds it."""

    def __init__(self, folder: Path, env: gymnasium.Env, name: str) -> None:
        try:
            import minari
            from minari.dataset.minari_storage import MinariStorage
        except ImportError:
            raise Sim2RealError("The format minari needs `pip install 'minari>=0.6'`.") from None
        self._storage: Any = MinariStorage.new(
            folder / "data",
            env.observation_space,
            env.action_space,
            env.spec,
            data_format="arrow",
            jpeg_encoding=False,
        )
        # Minari lists every file three times an episode to add up their sizes. Once is enough.
        self._size_mb, self._storage.get_size = self._storage.get_size, lambda: 0.0
        name = re.sub(r"[^-\w]", "_", name)
        self._storage.update_metadata(
            {
                "dataset_id": name if re.fullmatch(r".+-v\d+", name) else f"{name}-v0",
                "minari_version": minari.__version__,
                "algorithm_name": "an expert, recorded by sim2real-env",
            }
        )

    def observe(self, observation: Any) -> Any:
        return observation

    def add(self, episode: Episode) -> None:
        from minari.data_collector import EpisodeBuffer

        is_last = np.arange(len(episode.actions)) == len(episode.actions) - 1
        buffer = EpisodeBuffer(
            seed=episode.seed,
            observations=_stacked(episode.observations),
            actions=np.stack(episode.actions),
            rewards=episode.rewards,
            terminations=(is_last & episode.terminated).tolist(),
            truncations=(is_last & episode.truncated).tolist(),
            infos={"is_success": [False, *episode.successes]},  # the first is the reset's
        )
        self._storage.update_episodes([buffer])
        last = self._storage.total_episodes - 1
        self._storage.update_episode_metadata([{"task": episode.instruction}], [last])

    def finish(self) -> None:
        self._storage.update_metadata({"dataset_size": self._size_mb()})

    def close(self) -> None:
        """Minari keeps no file open."""


def _stacked(observations: list[Any]) -> Any:
    if isinstance(observations[0], dict):
        return {key: _stacked([each[key] for each in observations]) for key in observations[0]}
    return np.stack(observations)
