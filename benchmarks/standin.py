"""The shipped policies and translators against the path-traced stand-in camera.

    python -m benchmarks.standin [PART ...]

The parts are episodes, reach-loop, pose-loop, robustness and tracking.
"""

import sys
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np

import sim2real_env
from harness.cells import POSE, REACH
from harness.fake_controller import FakeController
from sim2real_env.drawing import VideoFile
from sim2real_env.perception.verification import CONFIDENT
from sim2real_env.photos import Photos
from sim2real_env.rig.sampling import sample_objects


def policy_for(task: str) -> sim2real_env.Policy:
    return sim2real_env.load_policy(sim2real_env.shipped(f"policies/{task}.safetensors"))


def episodes() -> None:
    """50 episodes a task. Pose episodes run their full length, so that the final error is told."""
    for task, folder, size in (
        ("reach", REACH, 128),
        ("pose", POSE, 128),
        ("pose", POSE, (320, 240)),
    ):
        plain = gymnasium.make(
            f"XArm{task.title()}UVL-v0", image_size=size, tolerance=0 if task == "pose" else None
        )
        camera = sim2real_env.StandInCamera(folder / "rig.yaml", plain.unwrapped.size)
        env, policy, successes, errors = (
            sim2real_env.CameraObservation(plain, camera),
            policy_for(task),
            0,
            [],
        )
        for episode in range(50):
            observation, memory, over = env.reset(seed=1000 + episode)[0], None, False
            while not over:
                action, memory = policy.predict(observation, memory)
                observation, _, terminated, truncated, info = env.step(action)
                over = terminated or truncated or (task == "pose" and np.abs(action).max() < 0.01)
            successes += info["is_success"]
            if task == "pose":
                errors.append(
                    np.degrees(observation["joints"] - plain.unwrapped.current_state().joints[0])
                )
        if task == "reach":
            print(f"reach at {size}: {successes} of 50", flush=True)
        else:
            six, seven = (np.linalg.norm(np.array(errors)[:, :count], axis=1) for count in (6, 7))
            print(
                f"pose at {size}: {six.mean():.1f}° over joints 1 to 6, "
                f"{seven.mean():.1f}° over all,",
                end=" ",
            )
            print(f"{(seven < 15).sum()} of 50 within 15°", flush=True)


def reach_loop() -> None:
    """Stand-in camera, `deploy`, the real SDK and a fake controller, in real time."""
    policy, rng = policy_for("reach"), np.random.default_rng(0)
    rig, camera = policy.rig, sim2real_env.StandInCamera(REACH / "rig.yaml", samples=4)
    errors_mm = []
    with FakeController(rig) as controller:
        for episode, objects in enumerate(sample_objects(rig, 50, rng)):
            controller.place(rig.home)
            run = sim2real_env.deploy(
                policy,
                lambda objects=objects: camera(rig.states(controller.joints[None], objects[None]))[
                    0
                ],
                arm=controller.address,
                target=rig.objects[episode % 5].name,
                seconds=20,
                on_step=lambda run: run.resting,
            )
            tool = rig.arm.tool_pose(controller.joints)[:3, 3]
            errors_mm.append(1000 * np.linalg.norm(tool - rig.hover_points(objects[episode % 5])))
            if errors_mm[-1] > 10:
                print(f"  episode {episode}: {errors_mm[-1]:.0f} mm, {dict(run.holds)}", flush=True)
    print(
        f"reach loop: {np.less(errors_mm, 10).sum()} of 50 within 1 cm; "
        f"median {np.median(errors_mm):.1f} mm"
    )


def pose_loop() -> None:
    """A video holds each of 20 stand-in photos, with fresh sensor noise, for eight seconds."""
    policy, rng, hold = policy_for("pose"), np.random.default_rng(0), 80
    truth = sim2real_env.read_table(POSE / "val.csv", policy.rig).states.joints[:20]
    photos = [photo for _, photo in Photos.open(POSE / "val").raw()][:20]
    trace = []
    with tempfile.TemporaryDirectory() as folder, FakeController(policy.rig) as controller:
        with VideoFile(video := Path(folder) / "poses.mp4", 10) as film:
            for photo in np.repeat(photos, hold, axis=0):
                film.write(np.clip(photo + rng.normal(0, 2, photo.shape), 0, 255).astype(np.uint8))
        frames = [
            frame
            for index, (_, frame) in enumerate(Photos.open(video).raw())
            if index % hold == hold - 10
        ]
        run = sim2real_env.deploy(
            policy,
            video,
            arm=controller.address,
            on_step=lambda _: trace.append((time.monotonic(), controller.joints)),
        )
    times, joints = np.array([t for t, _ in trace]) - trace[0][0], np.array([q for _, q in trace])
    early, late = (
        joints[np.searchsorted(times, (np.arange(20) + share) * hold / 10)] for share in (0.7, 0.92)
    )

    def degrees(gaps: np.ndarray) -> float:
        return float(np.degrees(np.linalg.norm(gaps[:, :6], axis=1)).mean())

    own = degrees(np.array([policy.estimate(frame).state.joints[0] for frame in frames]) - truth)
    print(f"pose loop: settled {degrees(late - truth):.2f}°, the policy's own {own:.2f}°,", end=" ")
    print(f"moved {degrees(late - early):.2f}° in the last 1.8 s; holds {dict(run.holds)}")


def robustness() -> None:
    """The stray object has the shape of one of the five, and other paint."""
    policy = policy_for("reach")
    rig, truth = policy.rig, sim2real_env.read_table(REACH / "val.csv", policy.rig).states
    photos, rng = (
        np.stack([photo for _, photo in Photos.open(REACH / "val").raw()]),
        np.random.default_rng(0),
    )
    elsewhere, renderer, strayed = (
        sim2real_env.StandInCamera(REACH / "rig.yaml", world=1),
        sim2real_env.Renderer(rig),
        [],
    )
    for photo, state in zip(photos, map(truth.__getitem__, range(len(truth))), strict=True):
        places = rng.uniform(*rig.object_area, (50, 2))
        stray, k = state.copy(), int(rng.integers(5))
        stray.positions[0, k, :2] = places[
            (
                np.linalg.norm(places[:, None] - state.planar[0, :, :2], axis=2).min(1) > 0.09
            ).argmax()
        ]
        shown = renderer.labels(stray)[0, ..., None] == len(rig.links) + 1 + k
        strayed.append(np.where(shown, elsewhere(stray)[0], photo))
    gains = {
        "as taken": 1,
        "30% darker": 0.7,
        "30% brighter": 1.3,
        "warm": [1.15, 1, 0.8],
        "cold": [0.85, 1, 1.2],
    }
    sets = {
        name: np.clip(photos * np.array(gain), 0, 255).astype(np.uint8)
        for name, gain in gains.items()
    }
    for name, images in (sets | {"stray object": strayed}).items():
        estimates = list(map(policy.estimate, images, truth.joints))
        errors = 1000 * np.linalg.norm(
            (np.array([e.state.planar[0] for e in estimates]) - truth.planar)[..., :2], axis=-1
        )
        sure = np.array([e.confidence for e in estimates]) >= CONFIDENT
        print(
            f"{name}: {errors[sure].mean():.2f} mm, worst {errors[sure].max():.1f}; "
            f"declines {(~sure).sum()} of {sure.size}"
        )


def tracking() -> None:
    """300 frames in which objects cross, and two leave the view and return."""
    rig, phase = sim2real_env.load_rig(REACH / "rig.yaml"), np.linspace(0, 2 * np.pi, 300)[:, None]
    lanes, swings = np.array([0.53, 0.44, 0.62, 0.35, 0.71]), np.array([0.2, 0.2, 0.55, 0.2, 0.4])
    sideways = swings * np.sin(phase * [2, 1, 1, 3, 1] + [0, 2, 0, 4, 3])
    truth = np.dstack([lanes + 0 * phase, sideways, phase * [1, -1, 2, 0.5, 1]])
    camera, states = sim2real_env.StandInCamera(rig, samples=4), rig.states(objects=truth)
    with tempfile.TemporaryDirectory() as folder:
        with VideoFile(video := Path(folder) / "moving.mp4", 30) as film:
            for index in range(300):
                film.write(camera(states[index])[0])
        started = time.perf_counter()
        tracked = sim2real_env.track(rig, video, REACH / "translator.safetensors")
        rate = 300 / (time.perf_counter() - started)
    in_view = rig.camera.sees(
        np.dstack([truth[..., :2], [[part.centroid[2] for part in rig.objects]] * 300])
    )
    errors = 1000 * np.linalg.norm((tracked.objects[..., :2] - truth[..., :2]), axis=-1)
    numbers = np.where(in_view, tracked.numbers, np.nan)
    visits = in_view[0].astype(int) + (np.diff(in_view.astype(int), axis=0) > 0).sum(0)
    print(
        f"tracking: {np.nanmean(errors):.2f} mm, worst {np.nanmax(errors):.1f}; "
        f"{rate:.1f} frames/s;",
        end=" ",
    )
    print(f"tracked in {np.isfinite(numbers).sum() / in_view.sum():.1%} of sightings;", end=" ")
    print("tracks", [len(set(n[np.isfinite(n)])) for n in numbers.T], "for visits", visits.tolist())


if __name__ == "__main__":
    parts = [episodes, reach_loop, pose_loop, robustness, tracking]
    for part in parts:
        if part.__name__.replace("_", "-") in sys.argv[1:] or len(sys.argv) == 1:
            part()
