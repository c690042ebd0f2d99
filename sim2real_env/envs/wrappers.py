"""Wrappers that put a photo, fake or path-traced, where an observation had a scene."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs

from sim2real_env.control import photo_space
from sim2real_env.envs.cell import CellEnv
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, shipped
from sim2real_env.rig import Rig, load_rig
from sim2real_env.translate import Translator, load_translator
from sim2real_env.translate.translator import FakeCamera


class _Photographing(gymnasium.ObservationWrapper):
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
        self._camera: FakeCamera | None = None
        self._last: tuple[np.ndarray, np.ndarray] | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self._unseen(lambda: super(_Photographing, self).reset(seed=seed, options=options))

    def step(self, action: Any) -> Any:
        return self._unseen(lambda: super(_Photographing, self).step(action))

    def _unseen(self, call: Callable[[], Any]) -> Any:
        """Spare the environment drawing a scene that nothing would look at."""
        if self._camera is None or not isinstance(self.env, CellEnv):
            return call()
        self.env.draws_scenes = False
        try:
            return call()
        finally:
            self.env.draws_scenes = True

    def _photograph(self, cell: CellEnv) -> np.ndarray:
        assert self._camera is not None
        poses = cell.simulation.shown
        if self._last is None or self._last[0] is not poses:
            self._last = poses, self._camera(poses[None])[0]
        return self._last[1].copy()


class TranslateObservation(_Photographing, RecordConstructorArgs):
    """Turns the UVL in an observation, alone or under `key`, into a uint8 fake photo.

    Over this package's environments it knows the geometry, and draws light and shadows. Over any
    other it has only the UVL, which must be in the translator's layout.
    """

    def __init__(
        self, env: gymnasium.Env, translator: Translator | PathLike, key: str = "image"
    ) -> None:
        RecordConstructorArgs.__init__(self, translator=translator, key=key, _disable_deepcopy=True)
        _Photographing.__init__(self, env, key)
        self.translator, cell = load_translator(translator), env.unwrapped
        if isinstance(cell, CellEnv) and self.translator.has_rig:
            cell.draw_as(self.translator.adopt(cell.rig))
            cell.film, self._camera = self.translator.camera(), self.translator.camera(cell.size)

    def observation(self, observation: Any) -> Any:
        scene, cell = observation.get(self._key) if self._key else observation, self.unwrapped
        # A wrapper in between may have changed the scene, and then the state no longer tells it.
        if (
            self._camera
            and isinstance(cell, CellEnv)
            and (scene is None or scene is cell.last_scene)
        ):
            photo = self._photograph(cell)
        else:
            photo = self.translator.translate(scene)
        return {**observation, self._key: photo} if self._key else photo


class CameraObservation(_Photographing, RecordConstructorArgs):
    """Shows a UVL environment of this package through another camera, such as a `StandInCamera`."""

    def __init__(self, env: gymnasium.Env, camera: FakeCamera) -> None:
        RecordConstructorArgs.__init__(self, camera=camera, _disable_deepcopy=True)
        _Photographing.__init__(self, env, "image")
        self._camera = camera

    def observation(self, observation: Any) -> Any:
        assert isinstance(self.unwrapped, CellEnv)
        return {**observation, "image": self._photograph(self.unwrapped)}


def _shipped_translator(task: str) -> str:
    return str(shipped(f"assets/{task}/translator.safetensors"))


def rig_and_translator(
    task: str, rig: Rig | PathLike | None, translator: Translator | PathLike | None
) -> tuple[Rig, Translator]:
    """The shipped translator stands in for a missing one, and the translator's rig likewise."""
    fitted = load_translator(translator or _shipped_translator(task))
    if rig is None:
        return fitted.rig, fitted
    rig = load_rig(rig)
    if translator is None and (found := fitted.rig.differences(rig)):
        raise Sim2RealError(
            f"The shipped translator does not fit this rig: {'; '.join(found)}. Make one with "
            "`sim2real fit`, and pass it as translator=."
        )
    return fitted.adopt(rig), fitted


def make_translated(
    task: str,
    rig: Rig | PathLike | None = None,
    translator: Translator | PathLike | None = None,
    **options: Any,
) -> gymnasium.Env:
    cell = CellEnv(task, rig_and_translator(task, rig, translator)[0], **options)
    # Gymnasium remakes an environment from the wrapper's argument, so that must be as it was given.
    return TranslateObservation(cell, translator or _shipped_translator(task))


make_translated.metadata = CellEnv.metadata  # type: ignore[attr-defined]
