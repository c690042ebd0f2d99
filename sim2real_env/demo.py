"""The shipped pick-and-place policy at work in the shipped environment."""

from dataclasses import dataclass, replace

import cv2
import gymnasium
import numpy as np
from PIL import Image

from sim2real_env.control import Observation
from sim2real_env.drawing import caption, outline, scene_picture
from sim2real_env.envs import CellEnv
from sim2real_env.files import PathLike, atomic, check_output, shipped
from sim2real_env.perception.verification import CONFIDENT
from sim2real_env.policies import load_policy, predict
from sim2real_env.policies.scoring import errors_against
from sim2real_env.render import Renderer
from sim2real_env.rig import States, read_table


@dataclass(frozen=True)
class DemoResult:
    episodes: int
    successes: int
    photos: int
    error_mm: float  # over the objects that it was confident of
    declined: int  # sightings that it would not act on, such as objects behind the arm


def run_demo(out: PathLike, *, overwrite: bool = False) -> DemoResult:
    """Pick and place each object in turn, write a GIF, and score the policy on held-out photos."""
    path = check_output(out, overwrite)
    policy = load_policy(shipped("policies/pick-place.safetensors"))
    rig, panels, successes = policy.rig, [], 0
    with gymnasium.make("TritonXArmPickPlace-v0", image_size=rig.camera.size, light="usual") as env:
        cell, renderer = env.unwrapped, Renderer(rig)
        assert isinstance(cell, CellEnv)
        for target in range(len(rig.objects)):
            observation, info = env.reset(seed=target, options={"target": target})
            memory, over = None, False
            while True:
                action, memory = policy.predict(observation, memory)
                panels.append(_panel(renderer, cell.current_state(), observation, memory[0]))
                if over:
                    break
                observation, _, terminated, truncated, info = env.step(action)
                over = terminated or truncated
            successes += info["is_success"]
            panels += panels[-1:] * 4
    palette = Image.fromarray(
        np.vstack([np.array(panel) for panel in panels[::8]])[::2, ::2]
    ).quantize(255, Image.Quantize.MEDIANCUT, 60)
    first, *rest = (panel.quantize(palette=palette, dither=Image.Dither.NONE) for panel in panels)
    with atomic(path) as partial:
        first.save(partial, "GIF", save_all=True, append_images=rest, duration=100, loop=0)
    estimates = predict(policy, shipped("assets/grasp/val"))
    errors = errors_against(policy, estimates, read_table(shipped("assets/grasp/val.csv"), rig))
    sure = np.stack([each.confidence for each in estimates.values()]) >= CONFIDENT
    return DemoResult(
        len(rig.objects), successes, len(estimates), float(errors[sure].mean()), int((~sure).sum())
    )


def _panel(
    renderer: Renderer, state: States, observation: Observation, believed: np.ndarray
) -> Image.Image:
    """The scene, its fake photo, and the outlines of the (1, K, 4, 4) poses that are believed."""
    rig, photo = renderer.rig, observation["image"]
    labels = renderer.labels(replace(state, object_poses=believed))[0]
    belief = outline(photo, labels * (labels > len(rig.links)))
    x, y, _ = rig.camera.project(np.append(observation["place"], 0)).round().astype(int).tolist()
    cv2.drawMarker(belief, (x, y), (255, 255, 255), cv2.MARKER_TILTED_CROSS, 9)
    row = [scene_picture(renderer.scenes(state)[0], len(rig.parts)), photo.copy(), belief]
    for picture, title in zip(row, ("UVL", "fake photo", "belief and goal"), strict=True):
        caption(picture, title)
    return Image.fromarray(np.hstack(row))
