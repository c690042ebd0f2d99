"""Many translated environments in one process, painted a batch at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from sim2real_env import EPISODE_STEPS
from sim2real_env.control import CONTROL_HZ, DEFAULT_IMAGE_SIZE, Observation, as_size, photo_space
from sim2real_env.envs.helpers import HelpedCamera, usual_helpers
from sim2real_env.envs.tasks import Simulation, advance, simulate
from sim2real_env.envs.wrappers import rig_and_translator
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.rig import Rig
from sim2real_env.rig.camera import Size
from sim2real_env.translate import Translator


class TranslatedVectorEnv(VectorEnv):
    """Gives what Gymnasium's `SyncVectorEnv` of the same environments would, from the same seed."""

    _simulations: Sequence[Simulation] = ()  # Gymnasium closes even one whose making failed

    def __init__(
        self,
        num_envs: int,
        task: str,
        max_episode_steps: int | None,
        rig: Rig | PathLike | None = None,
        translator: Translator | PathLike | None = None,
        image_size: int | Size = DEFAULT_IMAGE_SIZE,
        reward: str = "dense",
        tolerance: float | None = None,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        helpers: int | None = None,
        disable_env_checker: bool | None = None,
    ) -> None:
        """`make_vec` passes on the options of `make`, whose checker has no part here."""
        if render_mode not in (None, "rgb_array"):
            raise Sim2RealError(
                f"A vector environment renders only 'rgb_array', not {render_mode!r}."
            )
        rig, fitted = rig_and_translator(task, rig, translator)
        self.num_envs, self.render_mode, self._mode = (
            num_envs,
            render_mode,
            AutoresetMode(autoreset_mode),
        )
        self.metadata = {
            "render_modes": ["rgb_array"],
            "render_fps": CONTROL_HZ,
            "autoreset_mode": self._mode,
        }
        simulations, size = simulate(rig, task, num_envs, reward, tolerance), as_size(image_size)
        helpers = usual_helpers(fitted, num_envs) if helpers is None else helpers
        self._camera, self._film = HelpedCamera(fitted, size, helpers), fitted.camera()
        self._simulations, controls = simulations, simulations[0].controls
        self.single_observation_space = controls.observation_space(photo_space(size))
        self.single_action_space = controls.action_space()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._rngs = [seeding.np_random()[0] for _ in range(num_envs)]
        self._limit = np.inf if max_episode_steps == -1 else max_episode_steps or EPISODE_STEPS
        self._steps, self._ended = np.zeros(num_envs, int), np.zeros(num_envs, bool)
        self._images = np.zeros((num_envs, size[1], size[0], 3), np.uint8)
        self._painted: list[np.ndarray | None] = [None] * num_envs

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Observation, dict[str, Any]]:
        if isinstance(seed, int):
            super().reset(seed=seed)
        seeds = [None] * self.num_envs if seed is None else seed
        infos: dict[str, Any] = {}
        chosen = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        for i in np.flatnonzero(chosen).tolist():
            own = seeds[i] if isinstance(seeds, Sequence) else int(seeds) + i
            if own is not None:
                self._rngs[i] = seeding.np_random(own)[0]
            infos = self._add_info(infos, self._restart(i, options), i)
        return self._observe(), infos

    def step(
        self, actions: np.ndarray
    ) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if self._mode == AutoresetMode.DISABLED and self._ended.any():
            raise Sim2RealError("An episode has ended; reset it with options={'reset_mask': ...}.")
        rewards, terminated = np.zeros(self.num_envs), np.zeros(self.num_envs, bool)
        going, each_info = np.flatnonzero(~self._ended).tolist(), {}
        if going:
            outcomes = advance([self._simulations[i] for i in going], np.asarray(actions)[going])
            for i, outcome in zip(going, outcomes, strict=True):
                rewards[i], terminated[i], each_info[i] = outcome
        self._steps += 1
        for i in np.flatnonzero(self._ended).tolist():
            each_info[i] = self._restart(i)
        truncated = self._steps >= self._limit
        self._ended = terminated | truncated
        observations = self._observe()
        if self._mode == AutoresetMode.SAME_STEP and self._ended.any():
            for i in np.flatnonzero(self._ended).tolist():
                final = {key: values[i] for key, values in observations.items()}
                each_info[i] = {"final_obs": final, "final_info": each_info[i], **self._restart(i)}
            observations = self._observe()
        infos: dict[str, Any] = {}
        for i, info in each_info.items():
            infos = self._add_info(infos, info, i)
        return observations, rewards, terminated, truncated, infos

    def expert_action(self) -> np.ndarray:
        return np.stack([each.expert_action() for each in self._simulations])

    def render(self) -> tuple[Any, ...] | None:
        if self.render_mode is None:
            return None
        return tuple(self._film(np.stack([each.shown for each in self._simulations])))

    def close_extras(self, **_: Any) -> None:
        for each in self._simulations:
            each.world.close()
        if self._simulations:
            self._camera.close()

    def _restart(self, i: int, options: dict[str, Any] | None = None) -> dict[str, Any]:
        self._steps[i], self._ended[i] = 0, False
        return self._simulations[i].reset(self._rngs[i], options)

    def _observe(self) -> Observation:
        shown = [each.shown for each in self._simulations]
        moved = [i for i, poses in enumerate(shown) if poses is not self._painted[i]]
        if len(moved) == self.num_envs:
            self._images = self._camera(np.stack(shown))
        elif moved:
            self._images[moved] = self._camera(np.stack([shown[i] for i in moved]))
        self._painted = list(shown)
        rows = [each.observe() for each in self._simulations]
        return {"image": self._images.copy()} | {
            key: np.array([row[key] for row in rows]) for key in rows[0]
        }
