"""A task in our simulator, seen as the UVL scene or as a fake photo."""

import copy
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from sim2real_env.control import CONTROL_HZ, DEFAULT_IMAGE_SIZE, Observation, as_size
from sim2real_env.control.modes import ActionMode
from sim2real_env.drawing import Window
from sim2real_env.envs.episode import EnvState, Episode, Info, advance
from sim2real_env.envs.views import Names, View, Views, camera_names, false_colour_camera
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.rig import Rig, States, load_rig
from sim2real_env.rig.camera import Size
from sim2real_env.tasks import checks, task_class
from sim2real_env.tasks.task import Task
from sim2real_env.translate import Translator, load_translator


class CellEnv(gymnasium.Env[Observation, np.ndarray]):
    """The plain environment, whose image is the UVL scene. docs/environments.md has the options."""

    metadata = {"render_modes": ["rgb_array", "human"], "render_fps": CONTROL_HZ}  # noqa: RUF012

    def __init__(
        self,
        task: str | type[Task],
        rig: Rig | PathLike | None = None,
        image_size: int | Size = DEFAULT_IMAGE_SIZE,
        reward: str = "dense",
        tolerance: float | None = None,
        render_mode: str | None = None,
        action_mode: str | None = None,
        control_hz: float | None = None,
        camera: str | None = None,
        light: Any = "varied",
        cameras: Names = None,
        modalities: Names = None,
        physics: Any = None,
        observation: str = "image",
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise Sim2RealError(f"render_mode is 'rgb_array' or 'human', not {render_mode!r}.")
        kind = task_class(task)
        self.render_mode, self.size = render_mode, as_size(image_size)
        self.rig = _through(load_rig(rig or kind.cell / "rig.yaml"), camera, cameras)
        self._window = Window(kind.__name__) if render_mode == "human" else None
        self.task = checks.instance(kind, self.rig)
        if tolerance is not None:
            self.tolerance = tolerance
        self.episode = Episode(
            self.task, action_mode, control_hz, reward, light, physics, observation
        )
        self.metadata = self.metadata | {"render_fps": self.episode.control_hz}
        self.views, self._full_view = self._cameras(cameras, modalities)
        self.observation_space = self.episode.observer.space(self.views.spaces)
        self.action_space = self.action_mode.space

    @property
    def action_mode(self) -> ActionMode:
        return self.episode.mode

    @property
    def tolerance(self) -> float:
        """For success. It may be set at any time, as a curriculum does."""
        return self.task.tolerance

    @tolerance.setter
    def tolerance(self, value: float) -> None:
        if not (isinstance(value, int | float | np.number) and value >= 0):
            raise Sim2RealError(f"tolerance is a number from 0 up, not {value!r}.")
        self.task.tolerance = float(value)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        """`options` are the task's own, and those of docs/environments.md."""
        info = self.begin(seed, options)
        return self._observe(), info

    def begin(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Info:
        """A reset that draws nothing."""
        super().reset(seed=seed)
        return self.episode.reset(self.np_random, options or {})

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, Info]:
        ((reward, terminated, info),) = advance([self.episode], np.asarray(action)[None])
        return self._observe(), reward, terminated, False, info

    def expert_action(self) -> np.ndarray:
        """What the scripted expert, who knows the true state, would do now."""
        return self.episode.expert_action()

    @property
    def compute_reward(self) -> Callable[[np.ndarray, np.ndarray, Any], np.ndarray]:
        """From achieved goals, desired goals and infos to rewards, with `observation="goal"`.

        Otherwise it is absent, because stable-baselines3 knows a goal environment by it.
        """
        if self.episode.observer.kind != "goal":
            raise AttributeError("compute_reward needs the option observation='goal'.")
        return self.episode.goal_rewards

    def current_state(self) -> States:
        """What the camera sees. This makes the environment a `Simulator`."""
        return self.episode.now.scene.copy()

    def get_state(self) -> EnvState:
        """All that decides what later steps and resets give."""
        return self.episode.get_state(self.np_random)

    def set_state(self, state: EnvState) -> Observation:
        """Go back to a state of this environment, or of another with its task, rig and rate."""
        self.restore(state)
        return self._observe()

    def restore(self, state: EnvState) -> None:
        """A `set_state` that draws nothing."""
        self.episode.set_state(state)
        self.np_random = copy.deepcopy(state.rng)

    def image(self) -> np.ndarray:
        """The observation's image of the present state."""
        return self.views.image(self.episode.now.scene)

    def render(self) -> Any:
        """The camera's view at its own size."""
        if self.render_mode is None:
            return None
        picture = self._full_view(self.episode.now.scene)[0]
        if self._window is None:
            return picture
        self._window.show(picture, round(1000 / self.episode.control_hz))
        return None

    def close(self) -> None:
        self.episode.world.close()
        if self._window is not None:
            self._window.close()

    def _cameras(self, cameras: Names, modalities: Names) -> tuple[Views, View]:
        """What draws the observation's pictures, and what `render` draws with."""
        views = Views(self.rig, self.size, None, cameras, modalities)
        return views, View(false_colour_camera, self.rig)

    def _observe(self) -> Observation:
        if self._window is not None:
            self.render()
        told, has_pictures = self.episode.observe(), self.episode.observer.kind == "image"
        return told | self.views.one(self.episode.now.scene) if has_pictures else told


class TranslatedEnv(CellEnv):
    """The same, but its image is a fake photo. No UVL scene is read back on the way."""

    def __init__(
        self,
        task: str | type[Task],
        rig: Rig | PathLike | None = None,
        translator: Translator | PathLike | None = None,
        camera: str | None = None,
        cameras: Names = None,
        **options: Any,
    ) -> None:
        rig, self.translator = rig_and_translator(task, rig, translator, camera, cameras)
        super().__init__(task, rig, cameras=cameras, **options)

    def _cameras(self, cameras: Names, modalities: Names) -> tuple[Views, View]:
        views = Views(self.rig, self.size, self.translator, cameras, modalities)
        return views, View(self.translator.camera)


def rig_and_translator(
    task: str | type[Task],
    rig: Rig | PathLike | None,
    translator: Translator | PathLike | None,
    camera: str | None,
    cameras: Names,
) -> tuple[Rig, Translator]:
    """The task's own translator stands in for a missing one, and the translator's rig likewise."""
    fitted = load_translator(translator or task_class(task).cell / "translator.safetensors")
    rig = _through(load_rig(rig or fitted.rig), camera, cameras)
    if translator is None and (found := fitted.rig.differences(rig)):
        raise Sim2RealError(
            f"The shipped translator does not fit this rig: {'; '.join(found)}. Make one with "
            "`sim2real fit`, and pass it as translator=."
        )
    fitted = fitted.facing(rig)
    return fitted.adopt(rig), fitted


def _through(rig: Rig, camera: str | None, cameras: Names) -> Rig:
    if camera is not None and cameras is not None:
        raise Sim2RealError("Give camera or cameras, not both.")
    return rig.through(camera_names(rig, cameras if camera is None else camera)[0])
