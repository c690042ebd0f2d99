"""`deploy` of the shipped pick-and-place policy, or of push with its estimator, judged by physics.

    python -m benchmarks.deployed [--task push] [--episodes 100] [--painted] [--lockstep]

Each episode is one call of `deploy`: from the path-traced stand-in camera, through the guard and
the real SDK, to the fake controller, whose arm acts on simulated objects. Their masses and friction
and the gripper's force vary, and the policy is not told.

It runs in real time, which the path tracer cannot keep up with on two cores. With --lockstep, the
controller's clock waits for every frame and command, and the camera gives five frames a second,
each 0.2 s late.
"""

import argparse
import time
from dataclasses import replace

import cv2
import numpy as np

import sim2real_env
from harness.fake_controller import FakeController
from harness.lockstep import LockstepCell
from sim2real_env.sim.physics import Physics
from sim2real_env.tasks import checks, task_class

FRAMES_PER_SECOND = 10
LAG_S = 0.2
PATIENCE_S = 30


def episode(task, seed):
    """The first scene, the goal and the physics."""
    rng = np.random.default_rng(seed)
    scene = task.reset(rng)
    goal = task.choose_goal(rng, scene, {})
    return scene, goal, replace(Physics.sample(rng), latency_s=0, gain=1)


def judged(task, goal, truth, contacts):
    """The distance from done, whether that is a success, and the forbidden contacts."""
    distance_m, success = checks.outcome(task, task.estimated_moment(truth.joints[0], truth, goal))
    return distance_m, success, contacts - checks.allowed_contacts(task, goal)


class LiveCamera:
    """A frame arrives as long after its moment as it takes to draw."""

    def __init__(self, draw, controller):
        self._draw, self._controller, self._due, self.lags_s = draw, controller, 0.0, []

    def __call__(self):
        time.sleep(max(0, self._due - time.monotonic()))
        started = time.monotonic()
        image = self._draw(self._controller.truth())[0]
        self.lags_s.append(time.monotonic() - started)
        self._due = started + 1 / FRAMES_PER_SECOND
        return cv2.add(image, (len(self.lags_s) % 2,) * 4)  # a painted scene would look frozen


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--task", default="pick-place", choices=["pick-place", "push"])
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--first", type=int, default=0, help="the first episode's seed")
    parser.add_argument("--painted", action="store_true", help="the translator's frames instead")
    parser.add_argument("--lockstep", action="store_true", help="not in real time")
    given = parser.parse_args()
    shipped = sim2real_env.load_policy(sim2real_env.shipped("policies/pick-place.safetensors"))
    policy = sim2real_env.Policy(given.task, shipped.views, shipped.record)
    kind = task_class(given.task)
    task = kind(rig := sim2real_env.load_rig(kind.cell / "rig.yaml"))
    if given.painted:
        draw = sim2real_env.load_translator(kind.cell / "translator.safetensors").camera()
    else:
        draw = sim2real_env.StandInCamera(rig, samples=4)
    rows = []
    controller = (
        LockstepCell(rig, LAG_S, 1 / LAG_S) if given.lockstep else FakeController(rig, physics=True)
    )
    live, clock = LiveCamera(draw, controller), controller if given.lockstep else time
    camera = (lambda state: draw(state)[0]) if given.lockstep else live
    with controller:
        for seed in range(given.first, given.first + given.episodes):
            scene, goal, physics = episode(task, seed)
            controller.place(rig.home, scene.object_poses[0], physics)
            name, started = rig.objects[task.target(goal)].name, clock.monotonic()
            try:
                run = sim2real_env.deploy(
                    policy,
                    camera,
                    arm=controller.address,
                    target=name,
                    place=goal["place"],
                    seconds=PATIENCE_S,
                )
                said, notes = run.done, [*run.mishaps, dict(run.holds)]
            except sim2real_env.Sim2RealError as error:
                said, notes, controller.error = False, [str(error)], 0
            distance_m, success, knocks = judged(
                task, goal, controller.truth(), controller.contacts
            )
            rows.append((success, bool(knocks), said, distance_m, clock.monotonic() - started))
            print(
                f"{seed} {name}: {'ok' if success else 'FAILED'}, {1000 * distance_m:.1f} mm, "
                f"{rows[-1][-1]:.1f} s, {'' if said else 'not '}said done",
                *map(sorted, knocks),
                *filter(None, notes),
                flush=True,
            )
    success, knocked, said, distances_m, seconds = np.transpose(rows)
    print(
        f"{given.task}: {success.sum():.0f} of {len(rows)} succeed, {knocked.sum():.0f} have a "
        f"forbidden contact; said done in {said.sum():.0f}, wrongly in {(said > success).sum()}; "
        f"median {1000 * np.median(distances_m):.1f} mm and {np.median(seconds):.1f} s; "
        f"frames lag by a median of {1000 * np.median(live.lags_s or LAG_S):.0f} ms"
    )


if __name__ == "__main__":
    main()
