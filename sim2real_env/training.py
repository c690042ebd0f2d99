"""The one training loop, for translators and policies alike: progress, previews and resuming."""

import math
import re
import shutil
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout
from torch import nn

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.photos import write_picture
from sim2real_env.progress import ITEM, Work, counted, skip
from sim2real_env.stored import Tree, fingerprint, load_tree, save_tree

SAVE_EVERY_S = 30.0
_CURVE_POINTS = 100

Curves = dict[str, list[float]]


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def half_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def seeded(seed: int, build: Callable[[], Any]) -> Any:
    """Build networks reproducibly, without disturbing the caller's random numbers."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return build()


def weights_of(module: nn.Module) -> dict[str, np.ndarray]:
    return {name: value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def load_weights(module: nn.Module, weights: dict[str, np.ndarray]) -> None:
    module.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})


class Job(ABC):
    """What the loop trains. A step depends only on the weights and on the generator it is given."""

    model: nn.Module
    optimisers: list[torch.optim.Optimizer]
    work: Work = ITEM  # a step, as a progress bar counts it

    @abstractmethod
    def step(self, progress: float, rng: np.random.Generator) -> dict[str, torch.Tensor]:
        """Update the weights once, and return named losses. `progress` runs from 0 to 1."""

    def minimise(self, losses: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """One step of every optimiser on the sum of the losses, which are passed on."""
        self.model.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        for optimiser in self.optimisers:
            optimiser.step()
        return losses

    def rate(self, progress: float) -> float:
        """The factor on each learning rate: a short warm-up, then a straight line down."""
        return min(progress / 0.03 + 0.02, 1.0, (1 - progress) / 0.7 + 0.005)

    def preview(self) -> np.ndarray | None:
        return None


def descend(
    optimiser: torch.optim.Optimizer, loss: torch.Tensor, clip: float | None = None
) -> None:
    optimiser.zero_grad()
    loss.backward()
    if clip is not None:
        parameters = [p for group in optimiser.param_groups for p in group["params"]]
        nn.utils.clip_grad_norm_(parameters, clip, foreach=True)
    optimiser.step()


class Run:
    """A long job's scratch folder, `OUT.resume`. Run again with the same inputs, it carries on.

    One process at a time may work on an `out`. Without `out`, no such folder is made.
    TensorBoard's events go in `logdir`: each stage's losses and previews, under the stage's name.
    """

    def __init__(
        self,
        out: Path | None = None,
        inputs: Any = None,
        seed: int = 0,
        logdir: PathLike | None = None,
    ) -> None:
        self.seed, self._board = seed, None if logdir is None else _open_board(logdir)
        self._folder = self._preview = None
        if out is not None:
            self._folder = out.with_name(f"{out.name}.resume") / fingerprint([inputs, seed])[:16]
            self._preview = out.with_name(f"{out.name}.preview.png")
            # A singleton, so that a notebook can start again a run that it interrupted.
            self._lock = FileLock(self._folder.parent.resolve() / "lock", is_singleton=True)
            try:
                self._lock.acquire(blocking=False)
            except Timeout:
                raise Sim2RealError(
                    f"Another run is working on {out}. Wait for it, or choose another name."
                ) from None

    def remember(self, name: str, compute: Callable[[], Tree]) -> Tree:
        """A stage's result, computed unless an interrupted run left it."""
        result = self._load(name)
        if result is None:
            self._save(name, result := compute())
        return result

    def seed_for(self, name: str) -> int:
        """A seed of its own for each stage."""
        return int(fingerprint([self.seed, name])[:8], 16)

    def log(self, name: str, values: dict[str, float], step: int) -> None:
        if self._board is not None:
            for key, value in values.items():
                self._board.add_scalar(f"{name}/{key}", value, step)
            self._board.flush()

    def show(self, picture: np.ndarray | None, name: str = "result", step: int = 0) -> Path | None:
        """Write `OUT.preview.png`, and return its path."""
        if self._board is not None and picture is not None:
            self._board.add_image(f"{name}/preview", picture, step, dataformats="HWC")
            self._board.flush()
        if self._preview is not None and picture is not None:
            write_picture(self._preview, picture)
        return self._preview

    def finish(self) -> None:
        """Call once the result is safely written. What a run with other inputs left is kept."""
        if self._board is not None:
            self._board.close()
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)
            with suppress(OSError):  # Windows removes no open file; there, releasing does it
                Path(self._lock.lock_file).unlink()
            self._lock.release(force=True)
            with suppress(OSError):
                self._folder.parent.rmdir()

    def train(self, name: str, job: Job, steps: int) -> Curves:
        """Train for `steps`, and return each loss's mean over a hundred equal stretches."""
        if steps < 1:
            raise Sim2RealError(f"The number of steps must be at least 1, not {steps}.")
        start, curves = self._restore(name, job)  # first, because it replaces the groups
        groups = [group for each in job.optimisers for group in each.param_groups]
        rates = [group.setdefault("initial_lr", group["lr"]) for group in groups]
        recent: list[torch.Tensor] = []
        saved_at, seed = time.monotonic(), self.seed_for(name)
        job.model.train()
        skip({job.work: start})
        title = re.sub(r" \([0-9a-f]{4,}\)", "", name)  # a digest only tells checkpoints apart
        for step in counted(range(start, steps), title, work=job.work):
            for group, rate in zip(groups, rates, strict=True):
                group["lr"] = rate * job.rate(step / steps)
            losses = job.step(step / steps, np.random.default_rng([seed, step]))
            recent.append(torch.stack([loss.detach().float() for loss in losses.values()]))
            last, due = step + 1 == steps, time.monotonic() - saved_at > SAVE_EVERY_S
            if last or due or (step + 1) % math.ceil(steps / _CURVE_POINTS) == 0:
                means = dict(zip(losses, torch.stack(recent).mean(0).tolist(), strict=True))
                recent.clear()
                self.log(name, means, step + 1)
                self._check(name, step, job, means)
                for key, mean in means.items():
                    curves[key].append(mean)
            if (last or due) and self._folder is not None:
                self._save(name, _state(job) | {"step": step + 1, "curves": curves})
            if (last or due) and (self._folder or self._board):
                self.show(job.preview(), name, step + 1)
                job.model.train()
            saved_at = time.monotonic() if due else saved_at
        job.model.eval()
        return dict(curves)

    def _check(self, name: str, step: int, job: Job, losses: dict[str, float]) -> None:
        sizes = torch.stack([weight.detach().sum() for weight in job.model.parameters()])
        if not (np.isfinite(list(losses.values())).all() and sizes.isfinite().all()):
            kept = f" The last good state is in {self._folder}." if self._folder else ""
            raise Sim2RealError(f"Training ({name}) diverged by step {step + 1}: {losses}.{kept}")

    def _restore(self, name: str, job: Job) -> tuple[int, Curves]:
        saved = self._load(name)
        if saved is None:
            return 0, defaultdict(list)
        load_weights(job.model, saved["weights"])
        for optimiser, state in zip(job.optimisers, saved["optimisers"], strict=True):
            tensors = {int(i): {k: torch.tensor(v) for k, v in s.items()} for i, s in state.items()}
            optimiser.load_state_dict(optimiser.state_dict() | {"state": tensors})
            for weight, moments in optimiser.state.items():  # fused steps need matching layouts
                alike = {key: value for key, value in moments.items() if value.ndim == 4}
                moments.update({k: torch.empty_like(weight).copy_(v) for k, v in alike.items()})
        return saved["step"], defaultdict(list, saved["curves"])

    def _load(self, name: str) -> Tree | None:
        if self._folder is None or not (self._folder / name).exists():
            return None
        return load_tree(self._folder / name, "checkpoint")

    def _save(self, name: str, tree: Tree) -> None:
        if self._folder is not None:
            save_tree(self._folder / name, "checkpoint", tree)


def _open_board(logdir: PathLike) -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        raise Sim2RealError(
            "--logdir needs TensorBoard: `pip install '.[tensorboard]'` in the checkout."
        ) from None
    folder = Path(logdir).absolute()  # TensorBoard would take "s3://..." for an address
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return SummaryWriter(str(folder))
    except OSError as error:
        raise Sim2RealError(f"Cannot write logs in {logdir}: {error.strerror}.") from None


def _state(job: Job) -> Tree:
    optimisers = [
        {
            index: {key: value.cpu().numpy() for key, value in state.items()}
            for index, state in optimiser.state_dict()["state"].items()
        }
        for optimiser in job.optimisers
    ]
    return {"weights": weights_of(job.model), "optimisers": optimisers}
