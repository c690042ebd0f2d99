"""The plain environment, whose image is the UVL scene."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from sim2real_env.control import CONTROL_HZ, DEFAULT_IMAGE_SIZE, Observation, as_size
from sim2real_env.drawing import Window, scene_picture
from sim2real_env.envs.tasks import advance, simulate
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, shipped
from sim2real_env.render import Renderer
from sim2real_env.rig import Rig, load_rig
from sim2real_env.rig.camera import Size


class CellEnv(gymnasium.Env[Observation, np.ndarray]):
    metadata = {"render_modes": ["rgb_array", "human"], "render_fps": CONTROL_HZ}  # noqa: RUF012

    def __init__(
        self,
        task: str = "reach",
        rig: Rig | PathLike | None = None,
        image_size: int | Size = DEFAULT_IMAGE_SIZE,
        reward: str = "dense",
        tolerance: float | None = None,
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise Sim2RealError(f"render_mode is 'rgb_array' or 'human', not {render_mode!r}.")
        self.render_mode, self.size = render_mode, as_size(image_size)
        self.rig = load_rig(rig or shipped(f"assets/{task}/rig.yaml"))
        self._window = Window(task) if render_mode == "human" else None
        (self.simulation,) = simulate(self.rig, task, 1, reward, tolerance)
        high = np.broadcast_to(
            np.array([1, 1, len(self.rig.parts)], np.float32), (*self.size[::-1], 3)
        )
        self.observation_space = self.simulation.controls.observation_space(
            spaces.Box(0 * high, high)
        )
        self.action_space = self.simulation.controls.action_space()
        self.draws_scenes = True  # a wrapper that paints the image itself turns this off meanwhile
        self.last_scene: np.ndarray | None = None
        self.film: Callable[[np.ndarray], np.ndarray] = self._false_colour  # what `render` shows
        self.draw_as(self.rig)

    def draw_as(self, rig: Rig) -> None:
        """Draw scenes in the UV layout of `rig`, which is otherwise the same."""
        self._renderer, self._full_view = Renderer(rig, self.size), Renderer(rig)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """For reaching, `options={"target": NAME}` chooses the object."""
        super().reset(seed=seed)
        info = self.simulation.reset(self.np_random, options)
        return self._observe(), info

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        ((reward, terminated, info),) = advance([self.simulation], np.asarray(action)[None])
        return self._observe(), reward, terminated, False, info

    def expert_action(self) -> np.ndarray:
        """What the scripted expert, who knows the true state, would do now."""
        return self.simulation.expert_action()

    def render(self) -> Any:
        """The camera's view at its own size."""
        if self.render_mode is None:
            return None
        picture = self.film(self.simulation.shown[None])[0]
        if self._window is None:
            return picture
        self._window.show(picture, 1000 // CONTROL_HZ)
        return None

    def close(self) -> None:
        self.simulation.world.close()
        if self._window is not None:
            self._window.close()

    def _false_colour(self, poses: np.ndarray) -> np.ndarray:
        return scene_picture(self._full_view.scenes(poses), len(self.rig.parts))

    def _observe(self) -> Observation:
        observation = self.simulation.observe()
        if self.draws_scenes:
            observation["image"] = self.last_scene = self._renderer.scenes(
                self.simulation.shown[None]
            )[0]
        if self._window is not None:
            self.render()
        return observation
