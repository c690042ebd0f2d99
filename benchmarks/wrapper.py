"""Public environments, unchanged, from `init --env` to a policy that sees the path-traced camera.

    python -m benchmarks.wrapper FOLDER [PART ...]

The parts are labels; translated and own, which clone on those frames; and pick-and-place, stack,
pusher and unlabelled, which fit, locate and report.

Photos, translators and agents are kept in the folder. Speeds are in `benchmarks.speed`.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from tqdm import tqdm

import sim2real_env
from harness.peers import PUBLIC_ENVS, label_overlaps, own_view
from sim2real_env.photos import Photos
from sim2real_env.rig.camera_schema import CameraSpec
from sim2real_env.rig.editing import write_camera
from sim2real_env.sim.adapters.binding import AdaptedSimulator

MARKERS = ("target", "target1", "target2", "goal")
SIZE, STEPS, EPISODES, EPISODE_STEPS = (128, 128), 800, 100, 20
# Pick-and-place's camera is moved closer, so that the cube is some pixels wide at 128².
CLOSE = {
    "size": [256, 256],
    "matrix": [[300, 0, 127.5], [0, 300, 127.5], [0, 0, 1]],
    "pose": {"position": [1.15, -0.12, 0.52], "looking_at": [0.58, 0, 0.1]},
}
SMALL = {
    "size": np.array([320, 240]),
    "matrix": np.array([[300, 0, 159.5], [0, 300, 119.5], [0, 0, 1]]),
}


def labels(folder: Path) -> None:
    """At 640×480 through the camera that `init` chose, over 20 states under random actions."""
    for name, env_id in PUBLIC_ENVS.items():
        env = gymnasium.make(env_id)
        path = sim2real_env.init_rig_from_env(
            folder / "labels" / f"{name}.yaml", env, overwrite=True
        )
        rig = sim2real_env.load_rig(path)
        ours, simulator = sim2real_env.Renderer(rig), AdaptedSimulator(env.unwrapped, rig)
        theirs, counts = own_view(env, rig, rig.camera.size), 0
        for seed in range(20):
            env.reset(seed=100 + seed)
            action = env.action_space.sample()
            for _ in range(seed):
                env.step(action)
            drawn = ours.labels(simulator.current_state())[0]
            counts += label_overlaps(rig, drawn, theirs.segmentation(), MARKERS)
        both, either = np.transpose(counts)
        each = {p.name: a / b for p, a, b in zip(rig.parts, both, either, strict=True) if b >= 2000}
        worst = min(each, key=each.get)
        print(
            f"{name}: IoU {both.sum() / either.sum():.3f} over all parts' pixels, "
            f"{np.mean([*each.values()]):.3f} as a mean over the {len(each)} parts with 100 pixels "
            f"a frame, and {each[worst]:.3f} for {worst}; objects "
            f"{(both / either.clip(1))[len(rig.links) :].round(3)}",
            flush=True,
        )


def photographed(folder: Path, name: str) -> Path:
    """A rig beside folders of stand-in photos to fit on, and to judge by."""
    rig, is_close = folder / f"{name}.yaml", name == "pick-and-place"
    if not (folder / f"{name}-val.csv").exists():
        sim2real_env.init_rig_from_env(rig, PUBLIC_ENVS[name], overwrite=True)
        close = {key: np.array(CLOSE[key]) for key in SMALL}
        write_camera(
            rig, rig, close | {"pose": CameraSpec(**CLOSE).rigid_pose()} if is_close else SMALL
        )
        sim2real_env.photograph(rig, folder / name, 100 if is_close else 30, overwrite=True)
        sim2real_env.photograph(rig, folder / f"{name}-val", 12, seed=1, overwrite=True)
    return rig


def fitted(folder: Path, name: str, labelled: bool = True) -> sim2real_env.Translator:
    """From the photos' true states, or else from their joint log alone."""
    rig, path = (
        photographed(folder, name),
        folder / f"{name if labelled else 'unlabelled'}.safetensors",
    )
    if not path.exists():
        sim2real_env.fit(
            rig, folder / name, path, states=folder / f"{name}.csv" if labelled else None
        )
    return sim2real_env.load_translator(path)


def judge(folder: Path, name: str, labelled: bool = True) -> None:
    translator = fitted(folder, name, labelled)
    rig, val = folder / f"{name}.yaml", folder / f"{name}-val"
    truth = sim2real_env.read_table(f"{val}.csv", translator.rig).states
    photos = Photos.open(val).load(translator.rig.camera, translator.size, len(truth))[1]
    page = folder / f"{name if labelled else 'unlabelled'}.html"
    if labelled:  # photos alone do not say which way a cube's true frame is turned
        mse = np.mean((translator.still_camera()(truth) / 255 - photos / 255) ** 2)
        print(f"{page.stem}: mse {mse:.1e}", flush=True)
    found = sim2real_env.locate(rig, val, translator).states
    errors = 1000 * np.linalg.norm(found.positions - truth.positions, axis=-1)
    print(
        f"{page.stem}: located {np.isfinite(errors).sum()} of {errors.size}, median "
        f"{np.nanmedian(errors):.1f} mm, worst {np.nanmax(errors):.1f} mm",
        flush=True,
    )
    verdict = sim2real_env.write_report(rig, val, translator, page, overwrite=True)
    print(verdict.headline, *verdict.reasons, flush=True)


class Proprioception(gymnasium.ObservationWrapper):
    """Keeps only what a real cell knows without a camera, in the rig's frame."""

    def __init__(self, env: gymnasium.Env, rig: sim2real_env.Rig) -> None:
        super().__init__(env)
        self._shift = rig.world_to_base[:3, 3].astype(np.float32)
        lengths = {"tool_position": 3, "goal": 3, "fingers": 1}
        self.observation_space = spaces.Dict(
            {k: spaces.Box(-9, 9, (n,)) for k, n in lengths.items()}
        )

    def observation(self, observation: dict) -> dict:
        return {
            "tool_position": observation["observation"][:3] + self._shift,
            "goal": observation["desired_goal"] + self._shift,
            "fingers": observation["observation"][6:7],
        }


def expert(env: gymnasium.Env) -> np.ndarray:
    robot, task = env.unwrapped.robot, env.unwrapped.task
    tool, width = robot.get_ee_position(), robot.get_fingers_width()
    to_cube = task.get_achieved_goal() - tool
    aside = np.linalg.norm(to_cube[:2])
    if np.linalg.norm(to_cube) < 0.035 and 0.025 < width < 0.055:
        move, fingers = task.get_goal() - task.get_achieved_goal(), -1
    elif aside < 0.015 and to_cube[2] > -0.015 and width > 0.03:
        move, fingers = to_cube, -1
    else:
        move, fingers = np.add(to_cube, [0, 0, np.clip(3 * (aside - 0.012), 0, 0.06)]), 1
    return np.append(np.clip(move / 0.07, -1, 1), fingers)


class OwnCamera:
    """panda-gym's own frames through the rig's camera, made as like the photos as they can be.

    The goal marker is hidden, and the cube, table and floor have their colours in the photos.
    """

    def __init__(self, env: gymnasium.Env, translator: sim2real_env.Translator) -> None:
        self.rig, self.size = translator.rig, SIZE
        self._view, sim = own_view(env, self.rig, SIZE), env.unwrapped.sim
        env.reset(seed=0)
        state = AdaptedSimulator(env.unwrapped, self.rig).current_state()
        fake, names = translator.camera(SIZE)(state)[0], self._view.segmentation()
        for name in ("object", "table", "plane"):
            shown, body = names == name, sim._bodies_idx[name]
            sim.physics_client.changeVisualShape(body, -1, rgbaColor=[1, 1, 1, 1])
            colour = fake[shown].mean(0) / self._view.frame()[shown].mean(0)
            sim.physics_client.changeVisualShape(body, -1, rgbaColor=[*colour.clip(0, 1), 1])
        sim.physics_client.changeVisualShape(sim._bodies_idx["target"], -1, rgbaColor=[0, 0, 0, 0])

    def __call__(self, _: sim2real_env.States) -> np.ndarray:
        return self._view.frame()[None]


def successes(env: gymnasium.Env, act: Callable[[dict], np.ndarray]) -> int:
    won = 0
    for episode in (progress := tqdm(range(EPISODES), leave=False, mininterval=5)):
        observation, over = env.reset(seed=episode)[0], False
        while not over:
            observation, _, terminated, truncated, info = env.step(act(observation))
            over = terminated or truncated
        won += bool(info["is_success"])
        progress.set_postfix(won=won, refresh=False)
    return won


def policy(folder: Path, frames: str) -> None:
    """Both agents have the same network, labels, augmentation, expert and number of steps."""
    translator = fitted(folder, "pick-and-place")

    def blind() -> gymnasium.Env:
        env = gymnasium.make(PUBLIC_ENVS["pick-and-place"], max_episode_steps=EPISODE_STEPS)
        return Proprioception(env, translator.rig)

    def translated() -> gymnasium.Env:
        return sim2real_env.TranslateObservation(blind(), translator, image_size=SIZE)

    def own() -> gymnasium.Env:
        env = blind()
        return sim2real_env.CameraObservation(env, OwnCamera(env, translator))

    env = blind()
    print(f"The expert: {successes(env, lambda _: expert(env))} of {EPISODES}", flush=True)
    camera = sim2real_env.StandInCamera(folder / "pick-and-place.yaml", SIZE, seed=2)
    make = {"translated": translated, "own": own}[frames]
    path, started = folder / f"{frames}-agent.safetensors", time.process_time()
    if not path.exists():
        sim2real_env.clone_env(make, expert, path, steps=STEPS, episodes=32)
        print(f"Cloned in {(time.process_time() - started) / 60:.1f} min of one core")
    agent = sim2real_env.load_agent(path)
    first = translated().reset(seed=EPISODES)[0]["image"]
    frozen = successes(blind(), lambda seen: agent.predict(seen | {"image": first})[0])
    traced = successes(
        sim2real_env.CameraObservation(blind(), camera), lambda seen: agent.predict(seen)[0]
    )
    print(
        f"Cloned on {frames} frames: {agent.record['success_rate']:.2f} on those, "
        f"{traced} of {EPISODES} on path-traced ones, and {frozen} on one that never changes",
        flush=True,
    )


if __name__ == "__main__":
    parts = {"labels": labels}
    parts |= {frames: partial(policy, frames=frames) for frames in ("translated", "own")}
    parts |= {name: partial(judge, name=name) for name in PUBLIC_ENVS}
    parts["unlabelled"] = partial(judge, name="pick-and-place", labelled=False)
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))
