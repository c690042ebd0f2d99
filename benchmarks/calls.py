"""Rows of `benchmarks.commands` for what users call from Python, in CPU time a call."""

import copy
import itertools
import runpy
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import gymnasium
import numpy as np

import sim2real_env
from harness.cells import GRASP, POSE, cell_with, painted_at_random, with_wrist_view
from harness.fake_controller import FakeController
from harness.lerobot_sets import write_set
from harness.peers import PUBLIC_ENVS
from sim2real_env.photos import Photos
from sim2real_env.rig.camera import resize
from sim2real_env.tasks import task_class

Row = tuple[str, str, str]
"""A feature, and what it took on a small input and on a large one."""

PICK = "TritonXArmPickPlace-v0"
VGA = (640, 480)


def cpu_ms(call: Callable[[], object], repeats: int = 1) -> float:
    started = time.process_time()
    for _ in range(repeats):
        call()
    return 1000 * (time.process_time() - started) / repeats


def ms(value: float) -> str:
    return f"{value:.0f} ms" if value >= 10 else f"{value:.2g} ms"


def step(env: gymnasium.Env, steps: int = 200, expert: bool = True) -> str:
    """The mean, with the expert's own time and the resets. Without one, actions are random."""
    act = env.unwrapped.expert_action if expert else env.action_space.sample

    def play() -> None:
        if any(env.step(act())[2:4]):
            env.reset()

    with env:
        env.action_space.seed(0)
        env.reset(seed=0)
        return ms(cpu_ms(play, steps))


def crowded(work: Path, cell: Path, count: int) -> sim2real_env.Translator:
    return painted_at_random(sim2real_env.load_rig(cell_with(count, work, cell)))


def steps(work: Path) -> Iterator[Row]:
    runpy.run_path(str(Path(__file__).parent.parent / "examples/nudge_task.py"))
    for label, name, task in (
        ("A task of your own", "Nudge", "nudge"),
        ("Pick-and-place", "PickPlace", "pick-place"),
        ("Push", "Push", "push"),
    ):
        name, many = f"TritonXArm{name}-v0", crowded(work, task_class(task).cell, 8)
        yield (
            f"{label}, a step",
            f"128²: {step(gymnasium.make(name))}",
            f"8 objects, 640×480: {step(gymnasium.make(name, translator=many, image_size=VGA))}",
        )
    goals = [
        gymnasium.make(PICK, observation="goal", translator=each)
        for each in (None, crowded(work, GRASP, 8))
    ]
    yield "A step with no image", f"3 objects: {step(goals[0])}", f"8 objects: {step(goals[1])}"
    both = with_wrist_view(sim2real_env.load_translator(GRASP / "translator.safetensors"))
    options = {"translator": both, "cameras": [*both.cameras], "modalities": ["depth", "labels"]}
    yield (
        "A step with 2 cameras, depth and labels",
        f"128²: {step(gymnasium.make(PICK, **options))}",
        f"640×480: {step(gymnasium.make(PICK, image_size=VGA, **options), 60)}",
    )


def states(work: Path) -> Iterator[Row]:
    """`set_state` replays the episode, so it is timed early in one and at the end."""
    env, saved = gymnasium.make(PICK).unwrapped, []
    env.reset(seed=0)
    while not env.step(env.expert_action())[2]:
        saved.append(env.get_state())
    for label, call in (
        ("`set_state` in pick-and-place", env.set_state),
        ("`set_state`, then a copy of the environment", lambda state: copied(env, state)),
    ):
        early, late = (cpu_ms(lambda: call(state), 3) for state in (saved[0], saved[-1]))  # noqa: B023
        yield label, f"at step 1: {ms(early)}", f"at step {len(saved)}: {ms(late)}"


def copied(env: gymnasium.Env, state: object) -> None:
    env.set_state(state)
    copy.deepcopy(env).close()


def wrapped(work: Path) -> Iterator[Row]:
    def cell(name: str, size: object) -> str:
        path = sim2real_env.init_rig_from_env(work / f"{name}{size}.yaml", PUBLIC_ENVS[name])
        fitted, env = painted_at_random(sim2real_env.load_rig(path)), PUBLIC_ENVS[name]
        env = sim2real_env.TranslateObservation(gymnasium.make(env), fitted, image_size=size)
        return step(env, 100, expert=False)

    for label, name in (("MuJoCo's Pusher", "pusher"), ("panda-gym's Stack", "stack")):
        yield f"{label}, a wrapped step", f"128²: {cell(name, 128)}", f"640×480: {cell(name, VGA)}"


def vectors(work: Path) -> Iterator[Row]:
    """On one core, for each environment."""

    def native(count: int) -> str:
        envs = gymnasium.make_vec(PICK, count, helpers=0)
        envs.reset(seed=0)
        each = cpu_ms(lambda: envs.step(envs.expert_action()), 40) / count
        envs.close()
        return f"of {count}: {ms(each)}"

    def sb3(count: int) -> str:
        envs = sim2real_env.make_sb3_vec(PICK, count, 0, helpers=0)
        envs.reset()
        each = cpu_ms(lambda: envs.step(np.array(envs.env_method("expert_action"))), 40) / count
        envs.close()
        return f"of {count}: {ms(each)}"

    yield "`make_vec`, a pick-and-place step", native(2), native(32)
    yield "`make_sb3_vec`, the same", sb3(2), sb3(32)


def recordings(work: Path) -> Iterator[Row]:
    """AV1 video, as LeRobot writes it."""
    rig, cells = sim2real_env.load_rig(POSE / "rig.yaml"), []
    photos = [photo for _, photo in Photos.open(POSE / "val").raw()]
    joints = sim2real_env.read_table(POSE / "val.csv", rig).states.joints
    names = [f"joint{j}.pos" for j in range(1, 8)]
    for lengths, size in (([30], (320, 240)), ([30] * 8, (1280, 960))):
        rows = np.arange(sum(lengths)) // 10 % len(photos)
        frames = {"front": np.stack([resize(photo, size) for photo in photos])[rows]}
        root = write_set(work / str(size[0]), joints[rows], names, lengths, frames)
        took = cpu_ms(lambda: Photos.open(root, rig).load(rig.camera, rig.camera.size, 30))  # noqa: B023
        cells.append(f"{len(rows)} of {size[0]}×{size[1]}: {ms(took)}")
    yield "Choosing and reading 30 frames of a LeRobot set", *cells


def latencies_ms(task: str, size: tuple[int, int], runs: int) -> np.ndarray:
    """From a frame's arrival to the controller's reply, by the clock, so leave the cores free.

    Frames that must show the moving arm in time are painted, on a core's time that is shared.
    """
    policy = sim2real_env.load_policy(sim2real_env.shipped(f"policies/{task}.safetensors"))
    rig = policy.rig.with_camera(policy.rig.camera.resized(size))
    kind, rng, found = task_class(task), np.random.default_rng(0), []
    paint = sim2real_env.load_translator(kind.cell / "translator.safetensors").camera()
    photos, numbers = [photo for _, photo in Photos.open(POSE / "val").raw()], itertools.count()

    def frame() -> np.ndarray:
        time.sleep(1 / 30)
        image = photos[run] if kind.unknown == "joints" else paint(controller.truth())[0]
        return cv2.add(resize(image, size), (next(numbers) % 3,) * 4)

    with FakeController(rig, physics=kind.grips) as controller:
        for run in range(runs):  # noqa: B007
            scene = replace(kind(rig).reset(rng), joints=rig.home[None])
            goal = kind(rig).choose_goal(rng, scene, {})
            options = {"target": kind(rig).target(goal)} if "target" in goal else {}
            options |= {"place": goal["place"]} if "place" in goal else {}
            controller.place(rig.home, scene.object_poses[0])
            found += sim2real_env.deploy(
                policy,
                frame,
                arm=controller.address,
                options=options,
                rig=rig,
                seconds=12 if kind.grips else 2,
            ).latencies_s
    return 1000 * np.array(found)


def latency(work: Path) -> Iterator[Row]:
    for task, runs in (("reach", 4), ("pose", 4), ("pick-place", 1)):
        cells = []
        for size in (VGA, (1920, 1440)):
            median, high = np.percentile(latencies_ms(task, size, runs), [50, 95])
            cells.append(f"{size[0]}×{size[1]}: {median:.0f} and {ms(high)}")
        yield f"`deploy` of {task}, frame to command: median and 95th percentile", *cells


PARTS = [steps, states, wrapped, vectors, recordings, latency]
