"""The shipped reacher at work in the shipped environment."""

from dataclasses import dataclass

import gymnasium
import numpy as np
from PIL import Image

from sim2real_env.drawing import caption, heat, scene_picture
from sim2real_env.envs import CellEnv
from sim2real_env.files import PathLike, atomic, check_output, shipped
from sim2real_env.perception.verification import CONFIDENT
from sim2real_env.policies import load_policy, predict
from sim2real_env.policies.scoring import errors_against
from sim2real_env.render import Renderer
from sim2real_env.rig import read_table


@dataclass(frozen=True)
class DemoResult:
    episodes: int
    successes: int
    photos: int
    error_mm: float  # over the objects that it was confident of
    declined: int  # sightings that it would not act on, such as objects behind the arm


def run_demo(out: PathLike, *, overwrite: bool = False) -> DemoResult:
    """Reach for each object in turn, write a GIF, and score the reacher on held-out photos."""
    path, policy = check_output(out, overwrite), load_policy(shipped("policies/reach.safetensors"))
    rig, panels, successes = policy.rig, [], 0
    with gymnasium.make("TritonXArmReach-v0", image_size=rig.camera.size) as env:
        cell, renderer = env.unwrapped, Renderer(rig)
        assert isinstance(cell, CellEnv)
        for target, part in enumerate(rig.objects):
            observation, info = env.reset(seed=target, options={"target": target})
            memory, over = None, False
            while True:
                photo, scene = observation["image"], renderer.scenes(cell.current_state())[0]
                heatmaps = policy.observe(photo).heatmaps
                assert heatmaps is not None
                row = [
                    scene_picture(scene, len(rig.parts)),
                    photo.copy(),
                    heat(photo, heatmaps[target]),
                ]
                for panel, title in zip(
                    row, ("UVL", "fake photo", f"heatmap: {part.name}"), strict=True
                ):
                    caption(panel, title)
                panels.append(Image.fromarray(np.hstack(row)))
                if over:
                    break
                action, memory = policy.predict(observation, memory)
                observation, _, terminated, truncated, info = env.step(action)
                over = terminated or truncated
            successes += info["is_success"]
            panels += panels[-1:] * 4
    palette = Image.fromarray(
        np.vstack([np.array(panel) for panel in panels[::8]])[::2, ::2]
    ).quantize(255, Image.Quantize.MEDIANCUT, 60)
    first, *rest = (panel.quantize(palette=palette, dither=Image.Dither.NONE) for panel in panels)
    with atomic(path) as partial:
        first.save(partial, "GIF", save_all=True, append_images=rest, duration=120, loop=0)
    estimates = predict(policy, shipped("assets/reach/val"))
    errors = errors_against(policy, estimates, read_table(shipped("assets/reach/val.csv"), rig))
    sure = np.stack([each.confidence for each in estimates.values()]) >= CONFIDENT
    return DemoResult(
        len(rig.objects), successes, len(estimates), float(errors[sure].mean()), int((~sure).sum())
    )
