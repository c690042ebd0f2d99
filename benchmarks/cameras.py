"""Two fixed cameras and one on the wrist, against path-traced photos.

    python -m benchmarks.cameras WORK [PART ...]

The parts are mount, refusals, fakes, wrist-alone and together. What WORK holds is not made again.
"""

import itertools
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import sim2real_env
from sim2real_env import Rig, Sim2RealError, StandInCamera, States, Translator
from sim2real_env.fitting.calibration.hand_eye import fit_mount, moved
from sim2real_env.perception.camera_photos import photos_of
from sim2real_env.perception.verification import CONFIDENT
from sim2real_env.photos import contact_sheet, write_picture
from sim2real_env.rig.camera import pose_distance
from sim2real_env.rig.camera_poses import with_wrist_turned
from sim2real_env.rig.sampling import sample_hovering, sample_objects, sample_within

WORK = Path(sys.argv[1])
RIG = sim2real_env.load_rig(Path(__file__).with_suffix(".yaml"))
WRIST = replace(RIG, cameras={"wrist": RIG.cameras["wrist"]})


def taken(name: str, rig: Rig, count: int, **options: Any) -> tuple[dict[str, np.ndarray], States]:
    """Each camera's photos, and their true states."""
    if not (WORK / f"{name}.csv").exists():
        sim2real_env.photograph(rig, WORK / name, count, overwrite=True, **options)
    photos = {
        each: photos_of(rig.through(each), WORK / name).load(camera, camera.size, count)[1]
        for each, camera in rig.cameras.items()
    }
    return photos, sim2real_env.read_table(WORK / f"{name}.csv", rig).states


def fitted(name: str, rig: Rig, photos: str, **options: Any) -> Translator:
    if not (WORK / name).exists():
        started = time.process_time()
        sim2real_env.fit(rig, WORK / photos, WORK / name, **options)
        print(f"{name}: fitted in {time.process_time() - started:.0f} s")
    return sim2real_env.load_translator(WORK / name)


def calibrated(photos: np.ndarray, states: States, seed: int) -> str:
    """From 2 cm and 5° off, in directions that `seed` draws, with the joint log alone."""
    ways = np.random.default_rng(seed).normal(size=(2, 3))
    start = moved(WRIST.camera, (ways / np.linalg.norm(ways, axis=1, keepdims=True)).ravel())
    poses, started = (
        RIG.poses(RIG.states(states.joints, None, states.openings)),
        time.process_time(),
    )
    try:
        found = fit_mount(WRIST.with_camera(start), photos, poses)
    except Sim2RealError as error:
        return f"refused: {error}"
    metres, radians = pose_distance(found.camera.camera_to_base, WRIST.camera.camera_to_base)
    off = f"{1000 * metres:.2f} mm and {np.degrees(radians):.3f}° off"
    return f"{off} in {time.process_time() - started:.0f} s" + f", refused: {found.fault}" * bool(
        found.fault
    )


def mount() -> None:
    first, states = taken("train", RIG, 80)
    worlds = [(first["wrist"][:40], states[:40])]
    second, states = taken("world1", WRIST, 40, world=1, seed=2)
    for world, (photos, own) in enumerate([*worlds, (second["wrist"], states)]):
        for seed in range(5 * world, 5 * world + 5):
            print(f"world {world}: {calibrated(photos, own, seed)}", flush=True)
        noise = np.random.default_rng(0).normal(0, np.radians(0.05), own.joints.shape)
        noisy = replace(own, joints=own.joints + noise)
        print(f"world {world}, joints 0.05° off: {calibrated(photos, noisy, 0)}")


class PlainTable(StandInCamera):
    def _room(self, rng: np.random.Generator) -> dict[str, Any]:
        room = super()._room(rng)
        room["table"]["bsdf"]["reflectance"] = {"type": "rgb", "value": [0.4, 0.4, 0.4]}
        return room


def refusals() -> None:
    """The objects stay put, so that they and their shadows could mislead."""
    rng = np.random.default_rng(3)
    goals = RIG.hover_points(sample_within(RIG.object_area, (30,), rng))
    objects = sample_objects(RIG, 1, rng).repeat(30, 0)
    turned = RIG.states(with_wrist_turned(RIG, sample_hovering(RIG, goals, rng), rng), objects)
    joints = RIG.arm.inverse_kinematics(goals, np.tile(RIG.home, (30, 1)), iterations=30)
    ahead = RIG.arm.tool_pose(joints)[:, :2, 0]
    joints[:, -1] += np.arctan2(ahead[:, 1], ahead[:, 0])
    wood = StandInCamera(WRIST, samples=4)
    for case, camera, states in (
        ("wood", wood, turned),
        ("a plain table", PlainTable(WRIST, samples=4), turned),
        ("no turn of the wrist", wood, RIG.states(joints, objects)),
    ):
        print(f"{case}: {calibrated(camera(states), states, 0)}", flush=True)


def mse(fakes: np.ndarray, photos: np.ndarray) -> float:
    """At half the size, which discounts the sensor's noise."""
    errors = (each / 255 for each in fakes - photos.astype(float))
    halved = [cv2.resize(each, None, None, 0.5, 0.5, cv2.INTER_AREA) for each in errors]
    return float(np.mean(np.square(halved)))


def show(name: str, translator: Translator, photos: dict[str, np.ndarray], states: States) -> None:
    rows = []
    for camera, own in photos.items():
        fakes = translator.through(camera).still_camera()(states)
        mean = mse(own.mean(0)[None], own)
        print(f"{name}, {camera}: mse {mse(fakes, own):.1e}; the mean photo's is {mean:.1e}")
        rows += [own[:5], fakes[:5]]
    write_picture(WORK / f"{name}.jpg", contact_sheet(rows))


def fakes() -> None:
    """Only the joints are given. The objects are found through the first camera."""
    taken("train", RIG, 80)
    translator, (photos, states) = (
        fitted("all", RIG, "train", steps=1200),
        taken("val", RIG, 25, seed=1),
    )
    # It is free to choose which way each object faces, so their poses are found as well.
    found = sim2real_env.locate(RIG, WORK / "val", translator).states
    whole = found.present.all(1)
    print(f"all: every object was found in {whole.sum()} of {len(whole)} held-out moments")
    located = replace(states, object_poses=found.object_poses)
    show("all", translator, {name: own[whole] for name, own in photos.items()}, located[whole])
    cameras = {name: translator.through(name).camera((128, 128)) for name in translator.cameras}
    times = np.zeros((100, len(cameras)))
    for step, (column, camera) in itertools.product(range(100), enumerate(cameras.values())):
        state = replace(states[0], joints=states.joints[:1] + step / 500)
        started = time.process_time()
        camera(state)
        times[step, column] = time.process_time() - started
    print(
        "ms a frame at 128²:",
        dict(zip(cameras, (1000 * np.median(times, 0)).round(1).tolist(), strict=True)),
    )


def wrist_alone() -> None:
    """With a full state table; then with no objects and the arm anywhere, which shows the room."""
    taken("train", RIG, 80)
    translator = fitted("wrist", WRIST, "train/wrist", states=WORK / "train.csv", steps=400)
    photos, states = taken("val", RIG, 25, seed=1)
    show("wrist", translator, {"wrist": photos["wrist"]}, states)
    bare = replace(WRIST, parts=WRIST.links)
    taken("roaming", bare, 70, seed=3)
    show(
        "room", fitted("room", bare, "roaming", steps=300), *taken("roaming-val", bare, 12, seed=4)
    )


def scenes(case: str, count: int) -> States:
    """The hand stands between the first camera and object 0, or that object floats."""
    rng = np.random.default_rng(5)
    states = RIG.states(objects=sample_objects(RIG, count, rng, 0.05))
    places = states.positions[:, 0]
    if case == "hidden":
        ways = RIG.camera.position - places
        goals = places + ways * (0.09 / ways[:, 2:]) - [0, 0, 0.03]
        states.joints[:] = RIG.arm.inverse_kinematics(goals, states.joints, iterations=30)
        states.openings[:] = 0
    else:
        places[:, 2] = rng.uniform(0.012, 0.03, count)
    return states


def together() -> None:
    """Right is confident and within 10 mm, and wrong is confident and farther off."""
    if not (path := WORK / "reacher").exists():
        sim2real_env.train(RIG, fitted("all", RIG, "train", steps=1200), "reach", path, steps=1200)
    policy, room = sim2real_env.load_policy(path), StandInCamera(RIG, samples=4)
    cases = {"held out": (*taken("val", RIG, 25, seed=1), slice(None))}
    for case in ("hidden", "floating"):
        states, path = scenes(case, 25), WORK / f"{case}.npz"
        if not path.exists():
            np.savez(path, **{name: room.through(name)(states) for name in RIG.cameras})
        cases[case] = dict(np.load(path)), states, slice(1)
    for case, (photos, states, judged) in cases.items():
        for names in (["front"], ["front", "wrist"], ["front", "side", "wrist"]):
            started = time.process_time()
            estimates = [
                policy.estimate({name: photos[name][row] for name in names}, joints, opening)
                for row, (joints, opening) in enumerate(
                    zip(states.joints, states.openings, strict=True)
                )
            ]
            ms = 1000 * (time.process_time() - started) / len(states)
            found = States.concatenate([each.state for each in estimates])
            mm = 1000 * np.linalg.norm(found.positions - states.positions, axis=-1)[:, judged]
            sure = np.array([each.confidence[judged] >= CONFIDENT for each in estimates])
            print(
                f"{case}, {'+'.join(names)}: {(sure & (mm <= 10)).sum()} right and "
                f"{(sure & (mm > 10)).sum()} wrong of {sure.size}; median "
                f"{np.median(mm[sure]) if sure.any() else np.nan:.2f} mm; {ms:.0f} ms",
                flush=True,
            )


if __name__ == "__main__":
    for part in (mount, refusals, fakes, wrist_alone, together):
        if part.__name__.replace("_", "-") in sys.argv[2:] or len(sys.argv) == 2:
            part()
