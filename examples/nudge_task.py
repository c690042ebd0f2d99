"""A task of one's own: push one object 4 cm away from the robot, and touch nothing else.

Run this file to see the expert's score. `sim2real train --import nudge_task.py --task nudge ...`
clones a policy for it.
"""

import gymnasium
import numpy as np
from gymnasium import spaces

import sim2real_env
from sim2real_env import ToolTarget

PUSH_M = 0.04
PUSHING_HEIGHT_M = 0.03
ROOM_M = 0.07  # from the tool point to the object's side, as the tool comes down behind it


class Nudge(sim2real_env.TargetTask):
    tolerance = 0.005
    episode_steps = 60

    def reset(self, rng):
        """One object, of any kind, so that the arm has room around it."""
        objects = np.full((1, len(self.rig.objects), 3), np.nan)
        place = rng.uniform([0.42, -0.2, -np.pi], [0.55, 0.2, np.pi])
        objects[0, rng.integers(len(self.rig.objects))] = place
        return self.rig.states(objects=objects)

    def goal_space(self):
        return super().goal_space() | {"start": spaces.Box(-2, 2, (2,))}

    def choose_goal(self, rng, scene, options):
        goal = super().choose_goal(rng, scene, options)
        return goal | {"start": scene.positions[0, self.target(goal), :2]}

    def allowed_contacts(self, goal):
        """The last two links, because a tall object meets the wrist before the flange."""
        target = self.rig.objects[self.target(goal)]
        return [(link.name, target.name) for link in self.rig.links[-2:]]

    def distance(self, now):
        pushed = now.object_positions[self.target(now.goal), 0] - now.goal["start"][0]
        return np.maximum(PUSH_M - pushed, 0)

    def expert(self, now):
        """Go behind the object, come down, and push along x."""
        k, tool = self.target(now.goal), now.tool_position
        x, y, _ = now.object_positions[k]
        if self.success(now):
            return ToolTarget(tool)
        if tool[2] < PUSHING_HEIGHT_M + 0.005:
            return ToolTarget(np.array([min(tool[0] + 0.01, x), y, PUSHING_HEIGHT_M]))
        behind = np.array([x - self.rig.objects[k].footprint_m - ROOM_M, y])
        lined_up = np.linalg.norm(tool[:2] - behind) < 0.015
        return ToolTarget(np.append(behind, PUSHING_HEIGHT_M if lined_up else self.rig.hover_m))

    def envelope(self):
        box = (above := super().envelope()).tool_box.copy()
        box[0, 2] = PUSHING_HEIGHT_M - 0.01
        return sim2real_env.Envelope(box, above.joint_range)


sim2real_env.register_task("nudge", Nudge)

if __name__ == "__main__":
    with gymnasium.make("TritonXArmNudge-v0") as env:
        successes = 0
        for seed in range(20):
            env.reset(seed=seed)
            over = False
            while not over:
                _, _, terminated, truncated, info = env.step(env.unwrapped.expert_action())
                over = terminated or truncated
            successes += info["is_success"]
    print(f"The expert nudged {successes} of 20 objects.")
