"""A trained encoder or agent, as users hold it, and their files."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch

from sim2real_env.control import image_key
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.formats.agents import AGENT, ENCODER
from sim2real_env.formats.trees import rig_from_tree, rig_to_tree
from sim2real_env.learning.networks import AgentNet, Batch, EncoderNet, Layout
from sim2real_env.rig import Rig
from sim2real_env.stored import Tree
from sim2real_env.training import best_device, load_weights, seeded, weights_of


class Encoder:
    """Turns an observation into a flat vector of features, for a policy to learn on.

    `record` holds the settings that it was trained with, and its loss curves.
    """

    def __init__(self, network: EncoderNet, record: Tree) -> None:
        self.network, self.record = network.eval(), record

    def __call__(self, observation: Mapping[str, Any]) -> np.ndarray:
        """(F,) features of one observation, or (N, F) of a batch."""
        return _run(self.network, self.network, observation)

    def save(self, path: PathLike) -> None:
        ENCODER.save(path, _tree(self.network, self.network.layout, self.record))


@dataclass(frozen=True)
class Cell:
    """What an agent for one of our tasks was cloned in. A real cell must match it."""

    task: str
    action_mode: str
    control_hz: float
    rig: Rig
    look: str


class Agent:
    """One network from the observation to the action.

    `record` holds the settings that it was cloned with, its loss curves and its success rate.
    """

    def __init__(self, network: AgentNet, record: Tree, cell: Cell | None = None) -> None:
        self.network, self.record, self.cell = network.eval(), record, cell

    def predict(
        self,
        observation: Mapping[str, Any],
        state: None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, None]:
        """Actions for one observation or a batch, as in stable-baselines3. It has no memory."""
        return _run(self.network, self.network.encoder, observation), None

    def env_options(self, task: str, rig: Rig, cameras: Sequence[str] = ()) -> dict[str, Any]:
        """Those that make that task's environment suit it, or an error that says why none can."""
        if self.cell is None or self.cell.task != task:
            made_for = "another environment" if self.cell is None else self.cell.task
            raise Sim2RealError(f"This agent was cloned for {made_for}, and the task is {task}.")
        images = self.network.encoder.layout.images
        names = {image_key(name, rig.camera_name): name for name in cameras or [rig.camera_name]}
        if missing := [key for key in images if key not in names]:
            raise Sim2RealError(
                f"This agent reads {missing[0]}, and the policy's cameras give {', '.join(names)}."
            )
        others = [names[key] for key in images if key != "image"]
        for own, here in [
            (self.cell.rig, rig),
            *((self.cell.rig.through(n), rig.through(n)) for n in others),
        ]:
            if found := own.differences(here):
                raise Sim2RealError(
                    f"The agent was cloned for another rig. Here, {'; '.join(found)}."
                )
        size = next(iter(images.values()))
        return {
            "image_size": size,
            "action_mode": self.cell.action_mode,
            "control_hz": self.cell.control_hz,
        }

    def save(self, path: PathLike) -> None:
        tree = _tree(self.network, self.network.encoder.layout, self.record)
        cell = self.cell and vars(self.cell) | {"rig": rig_to_tree(self.cell.rig)}
        AGENT.save(path, tree | {"actions": len(self.network.actor.scale), "cell": cell})


def load_encoder(path: PathLike) -> Encoder:
    """Open an encoder's file, which runs no code."""
    tree = ENCODER.load(path)
    return Encoder(_restored(tree, EncoderNet), tree["record"])


def load_agent(agent: Agent | PathLike) -> Agent:
    """Open an agent's file, which runs no code."""
    if isinstance(agent, Agent):
        return agent
    tree = AGENT.load(agent)
    cell = tree["cell"] and Cell(**tree["cell"] | {"rig": rig_from_tree(tree["cell"]["rig"])})
    return Agent(_restored(tree, AgentNet, tree["actions"]), tree["record"], cell)


def _tree(network: torch.nn.Module, layout: Layout, record: Tree) -> Tree:
    return {"layout": asdict(layout), "weights": weights_of(network), "record": record}


def _restored(tree: Tree, kind: Any, *arguments: Any) -> Any:
    network = seeded(0, lambda: kind(Layout(**tree["layout"]), *arguments))
    load_weights(network, tree["weights"])
    return network.to(best_device(), memory_format=torch.channels_last)


@torch.no_grad()
def _run(network: torch.nn.Module, encoder: EncoderNet, given: Mapping[str, Any]) -> np.ndarray:
    layout = encoder.layout
    keys = [*layout.images, *layout.vectors]
    if not isinstance(given, Mapping) or not all(key in given for key in keys):
        raise Sim2RealError(f"This network needs an observation with {', '.join(keys)}.")
    single = np.ndim(given[keys[0]]) == 3
    batch: Batch = {}
    for key in keys:
        values = np.asarray(given[key])[None] if single else np.asarray(given[key])
        if key in layout.images:
            values = _images(key, values, layout.images[key])
        else:
            values = _vectors(key, values, len(batch[keys[0]]), layout.vectors[key])
        batch[key] = torch.tensor(np.ascontiguousarray(values), device=encoder.mean.device)
    outputs = network(batch).cpu().numpy()
    return outputs[0] if single else outputs


def _images(key: str, images: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """stable-baselines3 may have put the channels first."""
    if images.shape[1:] == (3, *size[::-1]):
        images = images.transpose(0, 2, 3, 1)
    if images.shape[1:] != (*size[::-1], 3) or images.dtype != np.uint8:
        raise Sim2RealError(
            f"This network needs {key!r} as {size[0]}×{size[1]} uint8 RGB, "
            f"not {images.shape[1:]} {images.dtype}."
        )
    return images


def _vectors(key: str, values: np.ndarray, count: int, length: int) -> np.ndarray:
    if values.size != count * length or not np.isfinite(values).all():
        raise Sim2RealError(
            f"This network needs {length} finite numbers in each {key!r}, not {values.tolist()}."
        )
    return values.astype(np.float32).reshape(count, length)
