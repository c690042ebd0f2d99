"""A task with a goal and options of its own: hover midway between two objects.

Run this file to try the expert. To deploy a policy for it, give
`--import between_task.py --option first=can --option second=mug`.
"""

import gymnasium
import numpy as np
from gymnasium import spaces

import sim2real_env


class Between(sim2real_env.Task):
    options = ("first", "second")
    tolerance = 0.01

    def goal_space(self):
        return {"pair": spaces.Box(0, 1, (len(self.rig.objects),))}

    def choose_goal(self, rng, scene, options):
        """An option that is left out is drawn. A camera may not have seen any object yet."""
        count = len(self.rig.objects)
        names = [options[key] for key in self.options if key in options]
        named = [sim2real_env.object_index(self.rig, name) for name in names]
        if len(set(named)) < len(named):
            raise sim2real_env.Sim2RealError("first and second must be different objects.")
        others = [k for k in rng.permutation(count) if k not in named]
        others.sort(key=lambda k: not scene.present[0, k])
        return {"pair": np.eye(count)[(named + others)[:2]].sum(0)}

    def required_objects(self, goal):
        return np.flatnonzero(goal["pair"])

    def midpoint(self, now):
        """Indexed, because multiplying by the goal would let in the NaN of any absent object."""
        x, y, _ = now.object_positions[self.required_objects(now.goal)].mean(0)
        return np.array([x, y, self.rig.hover_m])

    def distance(self, now):
        return np.linalg.norm(self.midpoint(now) - now.tool_position)

    def expert(self, now):
        return sim2real_env.ToolTarget(self.midpoint(now))


sim2real_env.register_task("between", Between)

if __name__ == "__main__":
    with gymnasium.make("TritonXArmBetween-v0") as env:
        env.reset(seed=0, options={"first": "can", "second": "mug"})
        over = False
        while not over:
            _, _, terminated, truncated, info = env.step(env.unwrapped.expert_action())
            over = terminated or truncated
    print(f"The expert stopped {1000 * info['distance']:.0f} mm from the midpoint.")
