"""Wrappers that put a photo, fake or path-traced, in an observation."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs

from sim2real_env.control import DEFAULT_IMAGE_SIZE, Observation, as_size, image_key, photo_space
from sim2real_env.envs.cell import CellEnv
from sim2real_env.envs.layouts import given_light
from sim2real_env.envs.views import Names, View, Views, camera_names, given_camera
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.rig import Rig, States
from sim2real_env.rig.camera import Size
from sim2real_env.rig.light import sample_lights
from sim2real_env.sim import Simulator
from sim2real_env.sim.adapters.binding import AdaptedSimulator
from sim2real_env.sim.adapters.finding import may_simulate
from sim2real_env.sim.adapters.given import GivenSimulator, StateOf
from sim2real_env.translate import Translator, load_translator
from sim2real_env.translate.translator import FakeCamera


class _Photographing(gymnasium.ObservationWrapper):
    """Puts pictures in an observation: in place of its UVL scene, or else beside the rest."""

    def __init__(
        self,
        env: gymnasium.Env,
        key: str,
        rig: Rig | None,
        state: StateOf | None,
        leave_out: Collection[str],
    ) -> None:
        super().__init__(env)
        space, inner = env.observation_space, env.unwrapped
        scene = space.spaces.get(key) if isinstance(space, spaces.Dict) else space
        self._key, self._is_dict = key, isinstance(space, spaces.Dict)
        self._uvl_size: Size | None = None
        if isinstance(scene, spaces.Box) and scene.shape[2:] == (3,) and scene.dtype != np.uint8:
            self._uvl_size = scene.shape[1], scene.shape[0]
        self.simulator: Simulator | None = None
        if rig is None:
            return
        if state is not None:
            if not callable(state):
                raise Sim2RealError(f"state= is a function of the environment, not {state!r}.")
            self.simulator = GivenSimulator(inner, rig, state)
        elif isinstance(inner, Simulator):
            self.simulator = inner
        elif self._uvl_size is None and may_simulate(inner):
            self.simulator = AdaptedSimulator(inner, rig, leave_out)
        elif self._uvl_size is None:
            raise Sim2RealError(
                f"{inner} has no PyBullet or MuJoCo simulation to read, and no float (H, W, 3) UVL "
                f"observation, alone or under {key!r}. Pass state=, a function that returns its "
                "state."
            )
        if self.simulator is not None:
            self.rig = self.simulator.rig

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        if isinstance(self.simulator, AdaptedSimulator):
            self.simulator.refresh()
        return self.observation(observation), info

    def observation(self, observation: Any) -> Any:
        scene = None
        if self._uvl_size is not None:
            scene = observation[self._key] if self._is_dict else observation
        return self._joined(observation, self._pictures(scene))

    def set_state(self, *state: Any) -> Any:
        """The environment's own. If that returns an observation, it is as this wrapper shows it."""
        observation = self.env.get_wrapper_attr("set_state")(*state)
        return None if observation is None else self.observation(observation)

    def current_state(self) -> States:
        """What the pictures are drawn from, as a batch of one."""
        if self.simulator is None:
            raise Sim2RealError(f"{self.env.unwrapped} yields only UVL, and no state.")
        return self.simulator.current_state()

    def _own_cameras(self, cameras: Names) -> Names:
        """Over one of our environments, all its UVL scenes become photos unless some are named."""
        inner = self.env.unwrapped
        return inner.views.cameras if cameras is None and isinstance(inner, CellEnv) else cameras

    def _add_spaces(self, pictures: Mapping[str, spaces.Box]) -> None:
        space = self.env.observation_space
        kept = dict(space.spaces) if isinstance(space, spaces.Dict) else space
        if self._uvl_size is None and self._is_dict:
            for name in self._joined({}, pictures).keys() & kept.keys():  # type: ignore[union-attr]
                advice = " Give the photo another name with key=." * (name == self._key)
                raise Sim2RealError(f"The observation has {name!r} already.{advice}")
        joined = self._joined(kept, pictures)
        self.observation_space = spaces.Dict(joined) if isinstance(joined, dict) else joined

    def _joined(self, own: Any, pictures: Mapping[str, Any]) -> Any:
        """An observation with its pictures, or the same of their spaces."""
        named = {self._key if name == "image" else name: each for name, each in pictures.items()}
        if self._is_dict:
            return {**own, **named}
        if self._uvl_size is None:
            return {"state": own, **named}
        return named if len(named) > 1 else named[self._key]

    def _pictures(self, scene: np.ndarray | None) -> Observation:
        raise NotImplementedError


class TranslateObservation(_Photographing, RecordConstructorArgs):
    """Adds a uint8 fake photo to an environment's observations, under `key`.

    It is painted, with light and shadows, from the state of the PyBullet or MuJoCo simulation in
    the environment, of a `Simulator`, or that `state(env.unwrapped)` returns. An observation that
    is no `Dict` moves under "state". A UVL scene is replaced; if there is no state beside it, it
    must be in the translator's layout.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        translator: Translator | PathLike,
        key: str = "image",
        *,
        image_size: int | Size | None = None,
        cameras: Names = None,
        modalities: Names = None,
        light: Any = None,
        state: StateOf | None = None,
        leave_out: Collection[str] = (),
    ) -> None:
        painting: dict[str, Any]
        painting = {"image_size": image_size, "cameras": cameras, "modalities": modalities}
        painting |= {"light": light, "state": state}
        RecordConstructorArgs.__init__(
            self,
            translator=translator,
            key=key,
            leave_out=leave_out,
            **painting,
            _disable_deepcopy=True,
        )
        self.translator = load_translator(translator)
        rig = self.translator.rig if self.translator.has_rig else None
        _Photographing.__init__(self, env, key, rig, state, leave_out)
        if self.simulator is None:
            if self._uvl_size is None:
                raise Sim2RealError(
                    f"This translator has no rig, so it needs a float (H, W, 3) UVL observation, "
                    f"alone or under {key!r}; got {env.observation_space}."
                )
            if given := [name for name, value in painting.items() if value is not None]:
                raise Sim2RealError(f"{given[0]}= needs a state and a rig, and here is only UVL.")
            self._add_spaces({"image": photo_space(self._uvl_size)})
            return
        size = as_size((self._uvl_size or DEFAULT_IMAGE_SIZE) if image_size is None else image_size)
        rig, cameras = self.simulator.rig, self._own_cameras(cameras)
        self.views = Views(rig, size, self.translator, cameras, modalities)
        self._add_spaces(self.views.spaces)
        self._full_view = View(self.translator.facing(rig.through(self.views.cameras[0])).camera)
        if light is None and isinstance(self.simulator, AdaptedSimulator):
            light = "varied"
        self._light = None if light is None else given_light(light)
        self._varies = light is not None and self._light is None
        self._light_rng = np.random.default_rng()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if self.simulator is not None and self._varies:
            if seed is not None:  # a stream apart, or the light would tell where things start
                self._light_rng = np.random.default_rng(seed).spawn(1)[0]
            self._light = sample_lights(1, self._light_rng)[0]
        return super().reset(seed=seed, options=options)

    def current_state(self) -> States:
        state = super().current_state()
        return state if self._light is None else replace(state, lights=self._light[None])

    def render(self) -> Any:
        if self.simulator is None or self.render_mode != "rgb_array":
            return super().render()
        return self._full_view(self.current_state())[0]

    def _pictures(self, scene: np.ndarray | None) -> Observation:
        cell = self.simulator
        if cell is None:
            assert scene is not None
            return {"image": self.translator.translate(scene)}
        pictures = self.views.one(self.current_state())
        # A wrapper in between may have changed the scene, and then the state no longer tells it.
        if scene is None or not isinstance(cell, CellEnv) or np.array_equal(scene, cell.image()):
            return pictures
        if (
            not _same_layout(cell.rig, self.translator.rig)
            or scene.shape != pictures["image"].shape
        ):
            raise Sim2RealError(
                "Another wrapper changes the UVL, so that must be drawn in the translator's "
                "layout, at the photo's size. Make the environment with rig=translator.rig."
            )
        return pictures | {"image": self.translator.translate(scene)}


class CameraObservation(_Photographing, RecordConstructorArgs):
    """As `TranslateObservation`, but through another camera than a translator.

    A `StandInCamera` does for any environment, and for several `cameras`. Any other function of
    states does for a `Simulator` with a UVL scene.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        camera: FakeCamera,
        key: str = "image",
        *,
        cameras: Names = None,
        state: StateOf | None = None,
        leave_out: Collection[str] = (),
    ) -> None:
        options = {"key": key, "cameras": cameras, "state": state, "leave_out": leave_out}
        RecordConstructorArgs.__init__(self, camera=camera, **options, _disable_deepcopy=True)
        rig = getattr(camera, "rig", getattr(env.unwrapped, "rig", None))
        _Photographing.__init__(self, env, key, rig, state, leave_out)
        size = getattr(camera, "size", self._uvl_size)
        if self.simulator is None or size is None:
            raise Sim2RealError(
                f"{env.unwrapped} has no `rig` and `current_state` to photograph, or the camera "
                "has no `rig` and `size`."
            )
        names = camera_names(self.simulator.rig, self._own_cameras(cameras))
        self._views = {} if cameras else {"image": View(given_camera, camera)}  # as it is aimed
        for name in names[len(self._views) :]:
            if not hasattr(camera, "through"):
                raise Sim2RealError(f"Only a StandInCamera can look through {name!r} as well.")
            self._views[image_key(name, names[0])] = View(given_camera, camera.through(name, size))
        self._add_spaces(dict.fromkeys(self._views, photo_space(size)))

    def _pictures(self, scene: np.ndarray | None) -> Observation:
        state = self.current_state()
        return {key: view(state)[0] for key, view in self._views.items()}


def _same_layout(rig: Rig, other: Rig) -> bool:
    pairs = zip(rig.parts, other.parts, strict=True)
    return all(np.array_equal(a.surface.uv, b.surface.uv) for a, b in pairs)
