"""Clone a stable-baselines3 policy, from image to action, on the expert's translated episodes.

With --standin, it is then tested on path-traced photos, which it has never seen.

The light is kept as it was in the photos, because this small network subtracts one usual image. A
larger one should be trained under the default, `light="varied"`.
"""

import argparse
import itertools

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn
from torch.utils.data import DataLoader

import sim2real_env


class Keypoints(BaseFeaturesExtractor):
    """Where the target is in the image, and where the tool is.

    A network this small cannot learn a position through fully connected layers, so each object
    gets a heatmap, and the target's is reduced to its mean. The usual image is subtracted first, or
    the heatmaps settle on the background and never learn.
    """

    def __init__(self, space: gymnasium.spaces.Dict) -> None:
        super().__init__(space, features_dim=5)
        self.register_buffer("usual", torch.zeros(space["image"].shape))
        layers: list[nn.Module] = []
        for inputs, kernel, stride, padding in ((3, 4, 4, 0), (24, 3, 1, 1), (24, 3, 1, 1)):
            convolution = nn.Conv2d(inputs, 24, kernel, stride, padding, bias=False)
            layers += [convolution, nn.BatchNorm2d(24), nn.ReLU()]
        self.heatmaps = nn.Sequential(*layers, nn.Conv2d(24, space["target"].shape[0], 1))

    def forward(self, observation: dict[str, Tensor]) -> Tensor:
        maps = self.heatmaps(observation["image"] - self.usual)
        chosen = torch.einsum("nkyx,nk->nyx", maps, observation["target"])
        weights = chosen.flatten(1).softmax(1)
        axes = [torch.linspace(-4, 4, side, device=maps.device) for side in chosen.shape[1:]]
        tool = 10 * (observation["tool_position"] - maps.new_tensor([0.45, 0, 0.22]))
        return torch.cat([weights @ torch.cartesian_prod(*axes), tool], 1)


def clone(pairs: int, steps: int) -> PPO:
    dataset = sim2real_env.ExpertDataset("TritonXArmReach-v0", pairs, light="usual")
    settings = {
        "features_extractor_class": Keypoints,
        "net_arch": [128, 128],
        "activation_fn": nn.SiLU,
    }
    agent = PPO(
        "MultiInputPolicy",
        "TritonXArmReach-v0",
        policy_kwargs=settings | {"ortho_init": False},
        n_steps=64,
        seed=0,
    )
    policy = agent.policy.train()
    usual = torch.from_numpy(dataset.observations["image"][:: 1 + pairs // 500]).median(0).values
    policy.features_extractor.usual.copy_(usual.permute(2, 0, 1) / 255)
    optimiser = torch.optim.Adam(policy.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 5e-3, total_steps=steps, pct_start=0.15
    )
    epochs = itertools.chain.from_iterable(itertools.repeat(DataLoader(dataset, 32, shuffle=True)))
    for step, (observation, action) in zip(range(steps), epochs, strict=False):
        gain = 1 + 0.02 * torch.randn(len(action), 3, 1, 1)  # a camera's exposure drifts
        observation["image"] = observation["image"].permute(0, 3, 1, 2) * gain
        observation = {key: value.to(policy.device) for key, value in observation.items()}
        predicted = policy.get_distribution(observation).mode()
        loss = nn.functional.smooth_l1_loss(predicted, action.to(policy.device), beta=0.1)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % 500 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    return agent


def successes(agent: PPO, env: gymnasium.Env, episodes: int) -> int:
    count = 0
    for episode in range(episodes):
        observation, info = env.reset(seed=1000 + episode)
        over = False
        while not over:
            action, _ = agent.predict(observation, deterministic=True)
            observation, _, terminated, truncated, info = env.step(action)
            over = terminated or truncated
        count += info["is_success"]
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=24_000)
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--standin", action="store_true")
    parser.add_argument("--out", help="where to save the agent")
    options = parser.parse_args()

    agent = clone(options.pairs, options.steps)
    if options.out:
        agent.save(options.out)
    cameras = {"translator": gymnasium.make("TritonXArmReach-v0", light="usual")}
    if options.standin:
        camera = sim2real_env.StandInCamera(
            sim2real_env.shipped("assets/reach/rig.yaml"), (128, 128)
        )
        cameras["stand-in camera"] = sim2real_env.CameraObservation(
            gymnasium.make("XArmReachUVL-v0"), camera
        )
    for name, env in cameras.items():
        print(
            f"Through the {name}: {successes(agent, env, options.episodes)} of {options.episodes}"
        )


if __name__ == "__main__":
    main()
