"""Wrappers that put a photo, fake or path-traced, in an observation."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs

from sim2real_env.control import photo_space
from sim2real_env.envs.cell import CellEnv
from sim2real_env.envs.views import View, given_camera
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.rig import Rig
from sim2real_env.sim import Simulator
from sim2real_env.translate import Translator, load_translator
from sim2real_env.translate.translator import FakeCamera


class _Photographing(gymnasium.ObservationWrapper):
    """Puts a photo where the observation has a UVL scene, alone or under `key`."""

    def __init__(self, env: gymnasium.Env, key: str) -> None:
        super().__init__(env)
        space = env.observation_space
        self._key = key if isinstance(space, spaces.Dict) else None
        scene = space.spaces.get(key) if isinstance(space, spaces.Dict) else space
        if not (
            isinstance(scene, spaces.Box) and scene.shape[2:] == (3,) and scene.dtype != np.uint8
        ):
            raise Sim2RealError(
                f"Expected a float (H, W, 3) UVL observation, alone or under {key!r}; got {space}."
            )
        self._size = scene.shape[1], scene.shape[0]
        photo = photo_space(self._size)
        self.observation_space = (
            spaces.Dict({**space, key: photo}) if isinstance(space, spaces.Dict) else photo
        )
        self._simulator = env.unwrapped if isinstance(env.unwrapped, Simulator) else None

    def observation(self, observation: Any) -> Any:
        if self._key is None:
            return self._photo(observation)
        return {**observation, self._key: self._photo(observation[self._key])}

    def set_state(self, state: Any) -> Any:
        """The environment's own, with the observation as this wrapper shows it."""
        return self.observation(self.env.get_wrapper_attr("set_state")(state))

    def _photo(self, scene: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _through(self, view: View) -> np.ndarray:
        assert self._simulator is not None
        return view(self._simulator.current_state())[0]


class TranslateObservation(_Photographing, RecordConstructorArgs):
    """Turns the UVL in an observation, alone or under `key`, into a uint8 fake photo.

    Over a `Simulator` it paints the state, with light and shadows. Over any other environment it
    has only the UVL, which must be in the translator's layout.
    """

    def __init__(
        self, env: gymnasium.Env, translator: Translator | PathLike, key: str = "image"
    ) -> None:
        RecordConstructorArgs.__init__(self, translator=translator, key=key, _disable_deepcopy=True)
        _Photographing.__init__(self, env, key)
        self.translator = load_translator(translator)
        if not self.translator.has_rig:
            self._simulator = None
        if self._simulator is not None:
            self.translator.adopt(self._simulator.rig)  # refuses another rig
        self._view = View(self.translator.camera, self._size)
        self._full_view = View(self.translator.camera)

    def render(self) -> Any:
        if self._simulator is None or self.render_mode != "rgb_array":
            return super().render()
        return self._through(self._full_view)

    def _photo(self, scene: np.ndarray) -> np.ndarray:
        cell = self._simulator
        if cell is None:
            return self.translator.translate(scene)
        # A wrapper in between may have changed the scene, and then the state no longer tells it.
        if not isinstance(cell, CellEnv) or np.array_equal(scene, cell.image()):
            return self._through(self._view)
        if not _same_layout(cell.rig, self.translator.rig):
            raise Sim2RealError(
                "Another wrapper changes the UVL, so that must be drawn in the translator's "
                "layout. Make the environment with rig=translator.rig."
            )
        return self.translator.translate(scene)


class CameraObservation(_Photographing, RecordConstructorArgs):
    """Shows a `Simulator`'s UVL environment through another camera, such as a `StandInCamera`."""

    def __init__(self, env: gymnasium.Env, camera: FakeCamera) -> None:
        RecordConstructorArgs.__init__(self, camera=camera, _disable_deepcopy=True)
        _Photographing.__init__(self, env, "image")
        if self._simulator is None:
            raise Sim2RealError(f"{env.unwrapped} has no `rig` and `current_state` to photograph.")
        self._view = View(given_camera, camera)

    def _photo(self, scene: np.ndarray) -> np.ndarray:
        return self._through(self._view)


def _same_layout(rig: Rig, other: Rig) -> bool:
    pairs = zip(rig.parts, other.parts, strict=True)
    return all(np.array_equal(a.surface.uv, b.surface.uv) for a, b in pairs)
