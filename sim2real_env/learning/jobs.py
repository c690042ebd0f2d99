"""Training on rollouts that go on meanwhile: an encoder from labels, or an agent by DAgger."""

from collections.abc import Callable, Mapping
from typing import Any

import cv2
import gymnasium
import numpy as np
import torch
from torch import Tensor, nn

from sim2real_env.errors import Sim2RealError
from sim2real_env.learning.networks import AgentNet, Batch, EncoderNet, Layout
from sim2real_env.learning.rollouts import Ring, Rollouts
from sim2real_env.perception.muon import optimisers_for
from sim2real_env.photos import contact_sheet
from sim2real_env.rig.camera import view_in
from sim2real_env.stored import fingerprint
from sim2real_env.training import Job, best_device, seeded

Expert = Callable[[gymnasium.Env], np.ndarray]

_FEWEST_FRAMES, _FIRST_FRAMES, _FRAMES_ON_RESUMING = 64, 1024, 16_000
_FRAMES_A_BATCH, _NEW_FRAMES_A_STEP = 16, 8
_REMEMBERED_A_BATCH = 240
_LABEL = "label"  # with an image's key, names its labels in a ring
_ACTION, _KEYPOINTS = ("action",), ("keypoints",)  # tuples, which no observation has for a key


class EncoderTraining(Job):
    """Keypoints from the simulator's labels, while the arm moves at random."""

    def __init__(self, rollouts: Rollouts, steps: int, seed: int) -> None:
        self._rollouts, self._device = rollouts, best_device()
        self._rng, self._owed = np.random.default_rng(seed), 0
        self._most = 2 * steps * _NEW_FRAMES_A_STEP + _FEWEST_FRAMES
        self._frames = Ring(self._most)
        self._progress: float | None = None
        self._held = np.zeros((rollouts.envs.num_envs, rollouts.bounds.shape[1]))
        self._start(min(max(steps * _NEW_FRAMES_A_STEP, _FEWEST_FRAMES), 8 * _FIRST_FRAMES), seed)
        self.optimisers = optimisers_for(self.model)

    def step(self, progress: float, rng: np.random.Generator) -> dict[str, Tensor]:
        if progress and self._progress is None:  # a checkpoint holds no frames
            self._owed = min(int(progress * self._most / 2), _FRAMES_ON_RESUMING)
        self._owed += _NEW_FRAMES_A_STEP
        self._rng, self._progress = rng, progress
        while self._owed > 0:
            self._collect()
            self._owed -= self._rollouts.envs.num_envs
        batch = self._tensors(self._frames[rng.integers(len(self._frames), size=_FRAMES_A_BATCH)])
        labels = {key: batch[_LABEL, key] for key in self._rollouts.images if self._labelled}
        losses = self._losses(batch, *self.encoder.see(batch, labels, rng))
        return self.minimise(losses)

    def preview(self) -> np.ndarray:
        """Frames being trained on, with a dot where the network puts each keypoint."""
        key, labeller = next(iter(self._rollouts.images)), self._rollouts.labeller
        batch = self._frames[np.linspace(0, len(self._frames) - 1, 8, dtype=int)]
        layout = self.encoder.layout
        images = batch[key][:, *view_in(layout.images[key], layout.views[key])].copy()
        if labeller is not None:
            pixels = labeller.cameras[key].project(self._look(batch)[:, 0, :, :3].cpu().numpy())
            for image, own in zip(images, pixels[..., :2].round().astype(int), strict=True):
                for pixel in own.tolist():
                    cv2.circle(image, pixel, 1, (255, 0, 0), -1)
        return contact_sheet([images[:4], images[4:]])

    @property
    def _labelled(self) -> bool:
        return self._rollouts.labeller is not None

    def _start(self, frames: int, seed: int) -> None:
        """Collect whole episodes, in at most `frames`, and build the network for what they show."""
        for done in range(0, frames, self._rollouts.envs.num_envs):
            if done >= _FIRST_FRAMES and self._rollouts.have_ended.all():
                break
            self._collect()
        seen = self._frames[: len(self._frames)]
        self.first_frames = fingerprint(list(seen.values()))  # tells one job from another
        layout = self._rollouts.layout(seen)
        self.model, self.encoder = seeded(seed, lambda: self._build(layout))
        self.model.to(self._device, memory_format=torch.channels_last)
        cameras = self._rollouts.labeller.cameras if self._rollouts.labeller else {}
        self.encoder.calibrate(
            self._tensors(seen), [(camera, seen[_LABEL, key]) for key, camera in cameras.items()]
        )

    def _build(self, layout: Layout) -> tuple[nn.Module, EncoderNet]:
        return (encoder := EncoderNet(layout)), encoder

    def _collect(self) -> None:
        """Each random action is held for a few steps, or the arm would stay near its start.

        Episodes are cut short, because a new layout teaches more than another frame of an old one.
        """
        self._keep({})
        fresh = (self._rng.random(len(self._held)) < 0.25) | ~self._held.any(1)
        low, high = np.nan_to_num(self._rollouts.bounds, posinf=1, neginf=-1)
        self._held[fresh] = self._rng.uniform(low, high, self._held.shape)[fresh]
        self._rollouts.step(self._held, cut=self._rng.random(len(self._held)) < 0.15)

    def _keep(self, more: dict[Any, np.ndarray]) -> None:
        labels = {(_LABEL, key): values for key, values in self._rollouts.labels().items()}
        self._frames.add(self._rollouts.observation | labels | more)

    def _losses(self, batch: Batch, keypoints: Tensor, own: dict[str, Tensor]) -> dict[str, Tensor]:
        return own

    @torch.no_grad()
    def _look(self, batch: Mapping[Any, np.ndarray]) -> Tensor:
        self.model.eval()
        keypoints = self.encoder.see(self._tensors(batch))[0]
        self.model.train()
        return keypoints

    def _tensors(self, batch: Mapping[Any, np.ndarray]) -> dict[Any, Tensor]:
        return {key: torch.from_numpy(values).to(self._device) for key, values in batch.items()}


class AgentTraining(EncoderTraining):
    """DAgger: the agent drives more and more of the time, and the expert says what it would do.

    An image costs a hundred times what the action head does. So besides the frames, through which
    the action's loss reaches the encoder, the head trains on keypoints kept from other frames.
    """

    model: AgentNet

    def __init__(self, rollouts: Rollouts, expert: Expert, steps: int, seed: int) -> None:
        self._expert = expert
        self._remembered: Ring | None = None
        self._boldness = np.zeros((rollouts.envs.num_envs, 2))  # the agent's share, and the noise
        super().__init__(rollouts, steps, seed)

    def _start(self, frames: int, seed: int) -> None:
        super()._start(frames, seed)
        seen = self._tensors(self._frames[: len(self._frames)])
        self.model.actor.calibrate(
            self.encoder.normalised(seen), seen[_ACTION], self._rollouts.bounds
        )
        self._remembered = Ring(self._most)

    def _build(self, layout: Layout) -> tuple[nn.Module, EncoderNet]:
        return (agent := AgentNet(layout, self._rollouts.bounds.shape[1])), agent.encoder

    def _collect(self) -> None:
        rollouts, rng = self._rollouts, self._rng
        actions = self._advice()
        self._keep({_ACTION: actions})
        if self._remembered is not None:
            actions = self._explore(actions)
        ended = rollouts.step(actions)
        trust = np.clip(4 * (self._progress or 0) - 0.4, 0, 1)  # whole from a third of the way on
        share = trust * rng.choice([0.3, 0.7, 1], len(ended))
        self._boldness[ended] = np.column_stack([share, 0.7 * rng.random(len(ended)) ** 2])[ended]

    def _advice(self) -> np.ndarray:
        (length,) = self._rollouts.bounds.shape[1:]
        actions = [np.asarray(self._expert(env), np.float32) for env in self._rollouts.envs.envs]
        for action in actions:
            if action.shape != (length,) or not np.isfinite(action).all():
                raise Sim2RealError(f"The expert must give {length} finite numbers, not {action}.")
        return np.stack(actions).clip(*self._rollouts.bounds)

    @torch.no_grad()
    def _explore(self, advice: np.ndarray) -> np.ndarray:
        """The actions to take: the expert's or the agent's, with noise and a rare wrong class."""
        observation, actor, rng = self._rollouts.observation, self.model.actor, self._rng
        keypoints, (share, noise) = self._look(observation), self._boldness.T[..., None]
        vectors = {key: observation[key] for key in self._rollouts.vectors}
        if self._labelled and (self._progress or 0) > 0.03:
            assert self._remembered is not None
            self._remembered.add(vectors | {_KEYPOINTS: keypoints.cpu().numpy(), _ACTION: advice})
        own = actor.act(self.encoder.relate(keypoints, self._tensors(observation))).cpu().numpy()
        actions = np.where(rng.random(share.shape) < share, own, advice)
        classes = actor.classes.cpu().numpy()
        slips = classes[np.arange(len(classes)), rng.integers(3, size=actions.shape)]
        slipped = (rng.random(actions.shape) < 0.1 * noise) & np.isfinite(slips)
        spread = noise * actor.scale.cpu().numpy() * np.isnan(classes[:, 0])
        return np.where(slipped, slips, actions + spread * rng.normal(size=actions.shape))

    def _losses(self, batch: Any, keypoints: Tensor, own: dict[str, Tensor]) -> dict[str, Tensor]:
        if self._remembered:
            # Later rows come from a better encoder, and from an agent that drives more.
            rows = len(self._remembered) * self._rng.random(_REMEMBERED_A_BATCH) ** 0.7
            more = self._tensors(self._remembered[rows.astype(int)])
            keypoints = torch.cat([keypoints, more.pop(_KEYPOINTS)])
            batch = {key: torch.cat([batch[key], values]) for key, values in more.items()}
        losses = self.model.actor.loss(self.encoder.relate(keypoints, batch), batch[_ACTION])
        return own | {"action": losses.mean()}
