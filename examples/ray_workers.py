"""Run the translated environment, by its id, in Ray workers. Needs the `ray` extra.

This starts a local Ray. To use a cluster, set RAY_ADDRESS and install the package on its machines.
"""

import gymnasium
import ray


@ray.remote
def expert_successes(seed: int, episodes: int = 10) -> int:
    # The prefix makes Gymnasium import the package, which registers the id in this worker.
    with gymnasium.make("sim2real_env:TritonXArmReach-v0") as env:
        env.reset(seed=seed)
        count = 0
        while episodes:
            _, _, terminated, truncated, info = env.step(env.unwrapped.expert_action())
            if terminated or truncated:
                count, episodes = count + info["is_success"], episodes - 1
                env.reset()
    return count


if __name__ == "__main__":
    ray.init(include_dashboard=False)
    print(
        "Successes in each worker:", ray.get([expert_successes.remote(seed) for seed in range(2)])
    )
