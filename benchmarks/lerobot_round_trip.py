"""Our data sets in the real LeRobot, and LeRobot's in our commands.

    python -m benchmarks.lerobot_round_trip ENV/bin/python [--older OLD/bin/python]

ENV has `lerobot[training,diffusion]`, and OLD has lerobot 0.3.3, the last release to write v2.1.
Nothing is downloaded: the policies' backbones start from random weights.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np

import sim2real_env
from harness.cells import REACH
from harness.lerobot_sets import write_set
from sim2real_env.photos import Photos

ENV = "TritonXArmPickPlace-v0"
POLICIES = {
    "act": "--policy.chunk_size=10 --policy.n_action_steps=5 --policy.optimizer_lr=1e-4",
    "diffusion": "--policy.horizon=8 --policy.n_action_steps=4 --policy.drop_n_last_frames=3 "
    "--policy.down_dims=[64,128] --policy.scheduler_warmup_steps=0",
}


def in_lerobot(python: str, folder: Path, *arguments: object) -> str:
    variables = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder / "cache")}
    variables.pop("PYTHONPATH", None)
    done = subprocess.run(
        [python, *map(str, arguments)], env=variables, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(done.stderr[-3000:])
    return done.stdout + done.stderr


def ask(python: str, job: str, folder: Path) -> dict:
    in_lerobot(python, folder, Path(__file__).with_name("lerobot_side.py"), job, folder)
    return json.loads((folder / "answer.json").read_text())


def theirs_reading_ours(python: str, folder: Path, episodes: int, steps: int) -> None:
    started = time.process_time()
    done = sim2real_env.record(ENV, ours := folder / "ours", episodes)
    size = sum(path.stat().st_size for path in ours.rglob("*") if path.is_file())
    print(f"Recorded {done} in {time.process_time() - started:.1f} s, {size / 1e6:.1f} MB.")
    print("LeRobot loaded it:", ask(python, "load", folder))

    loaded, errors = dict(np.load(folder / "loaded.npz")), []
    env = sim2real_env.LeRobotObservation(gymnasium.make(ENV))
    for n, seed in enumerate(
        json.loads((ours / "sim2real_record.json").read_text())["reset_seeds"]
    ):
        seen, _ = env.reset(seed=seed)
        for row in np.flatnonzero(loaded["episode_index"] == n):
            photo = loaded["observation.images.camera"][row].transpose(1, 2, 0) * 255
            errors.append(np.abs(photo - seen["observation.images.camera"]).mean())
            assert np.array_equal(loaded["observation.state"][row], seen["observation.state"])
            seen, *_, info = env.step(loaded["action"][row])
        assert info["is_success"]
    print(f"Its actions replay to success. Its frames are {np.mean(errors):.2f} grey levels off.")
    print("Its first task:", loaded["task"][0])

    for policy, options in POLICIES.items() if steps else ():
        log = in_lerobot(
            python,
            folder,
            *("-m", "lerobot.scripts.lerobot_train", f"--policy.type={policy}", *options.split()),
            *("--dataset.repo_id=local/ours", f"--dataset.root={ours}", f"--steps={steps}"),
            *("--dataset.video_backend=pyav", "--policy.pretrained_backbone_weights=null"),
            *("--policy.device=cpu", "--policy.push_to_hub=false", "--save_checkpoint=false"),
            *("--batch_size=8", "--num_workers=0", "--log_freq=5", "--trackio.enable=false"),
            f"--output_dir={folder / policy}",
        )
        print(
            f"lerobot-train, {policy}: the loss every 5 steps is", *re.findall(r" loss:(\S+)", log)
        )


def ours_reading_theirs(pythons: list[str], folder: Path) -> None:
    """The shipped reacher on its 30 held-out photos, as JPEGs and as LeRobot stores them."""
    policy = sim2real_env.load_policy(sim2real_env.shipped("policies/reach.safetensors"))
    rig = policy.rig
    truth = sim2real_env.read_table(REACH / "val.csv", rig).states
    photos = Photos.open(REACH / "val").load(rig.camera, rig.camera.size, len(truth))[1]
    np.savez(folder / "given.npz", photos=photos, degrees=np.degrees(truth.joints))
    sources = {"JPEGs": (REACH / "val", REACH / "val.csv")}
    for python in pythons:
        answer = ask(python, "write", folder)
        for kind in ("video", "image"):
            root = folder / f"{answer['format']}-{kind}"
            (root / "meta/sim2real.yaml").write_text("angles: degrees")
            assert np.allclose(
                sim2real_env.read_table(root, rig).states.joints, truth.joints, atol=1e-6
            )
            sources[f"{answer['release']}, {root.name}"] = root, None
    print("| Source | Grey levels off | Median error, mm | Right | Wrong |\n" + "|---" * 5 + "|")
    for name, (source, states) in sources.items():
        read = np.array([image for _, image in Photos.open(source, rig).raw()])
        estimates = sim2real_env.predict(policy, source, states=states).values()
        places = np.concatenate([each.state.positions for each in estimates])
        mm = 1000 * np.linalg.norm(places - truth.positions, axis=-1)[truth.present]
        sure = np.array([each.confidence >= 0.5 for each in estimates])[truth.present]
        print(
            f"| {name} | {np.abs(read - photos.astype(int)).mean():.1f} | {np.nanmedian(mm):.2f} "
            f"| {(sure & (mm <= 10)).mean():.2f} | {(sure & (mm > 10)).mean():.2f} |"
        )


def thinning(folder: Path) -> None:
    """An hour at 30 frames a second. Every video holds the same two episodes, to save encoding."""
    rig = sim2real_env.load_rig(REACH / "rig.yaml")
    photos = Photos.open(REACH / "val").load(rig.camera, rig.camera.size, 30)[1]
    lengths, names = [600] * 180, list(rig.arm.names)
    walks = np.random.default_rng(0).normal(0, 0.005, (180, 600, 7)).cumsum(1).reshape(-1, 7)
    joints, frames = rig.home + walks, {"camera": photos.repeat(40, axis=0)}
    short = write_set(folder / "short", joints[:1200], names, lengths[:2], frames)
    tiny = {"camera": np.zeros((len(joints), 2, 2, 3), np.uint8)}
    root = write_set(folder / "long", joints, names, lengths, tiny, codec="h264")
    for path in root.rglob("*.mp4"):
        path.write_bytes(next(short.rglob("*.mp4")).read_bytes())
    for most in (100, 1000):
        started = time.process_time()
        chosen, _ = Photos.open(root, rig).load(rig.camera, rig.camera.size, most)
        sim2real_env.read_table(root, rig).rows_for(chosen)
        seconds = time.process_time() - started
        print(f"{len(chosen)} of {len(joints):,} AV1 frames, with joints: {seconds:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("--older")
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--steps", type=int, default=30)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        theirs_reading_ours(given.python, Path(scratch), given.episodes, given.steps)
        ours_reading_theirs(list(filter(None, [given.python, given.older])), Path(scratch))
        thinning(Path(scratch))
