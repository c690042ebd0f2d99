"""The half of `lerobot_round_trip` that runs in LeRobot's own environment, without this package."""

import json
import sys
from pathlib import Path

import lerobot
import numpy as np
from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset


def write(folder: Path) -> dict:
    """Three episodes from `given.npz`, once as videos and once as images."""
    given = np.load(folder / "given.npz")
    photos, degrees = given["photos"], given["degrees"].astype(np.float32)
    names = [f"joint{j}.pos" for j in range(degrees.shape[1], 0, -1)]
    for kind in ("video", "image"):
        camera = {
            "dtype": kind,
            "shape": photos.shape[1:],
            "names": ["height", "width", "channels"],
        }
        features = {f"observation.images.{name}": dict(camera) for name in ("above", "camera")}
        features["observation.state"] = {"dtype": "float32", "shape": (len(names),), "names": names}
        root = folder / f"{CODEBASE_VERSION}-{kind}"
        made = LeRobotDataset.create("local/cell", 30, features=features, root=root)
        for episode in np.array_split(np.arange(len(photos)), 3):
            for n in episode:
                frame = {
                    "observation.images.above": photos[n, ::-1].copy(),
                    "observation.images.camera": photos[n],
                    "observation.state": degrees[n, ::-1].copy(),
                }
                if CODEBASE_VERSION == "v2.1":
                    made.add_frame(frame, task="Look")
                else:
                    made.add_frame(frame | {"task": "Look"})
            made.save_episode()
        if CODEBASE_VERSION != "v2.1":
            made.finalize()
    return {"release": lerobot.__version__, "format": CODEBASE_VERSION}


def load(folder: Path) -> dict:
    """Leaves every frame in `loaded.npz`, and has LeRobot's own tool drop an episode."""
    from lerobot.datasets.dataset_tools import delete_episodes

    loaded = LeRobotDataset("local/ours", root=folder / "ours", video_backend="pyav")
    items = [loaded[n] for n in range(len(loaded))]
    arrays = {key: np.array([np.asarray(item[key]) for item in items]) for key in items[0]}
    np.savez(folder / "loaded.npz", **arrays)
    fewer = delete_episodes(loaded, [1], folder / "fewer", "local/fewer")
    return {
        "release": lerobot.__version__,
        "episodes_after_deleting": fewer.num_episodes,
        "statistics_error": max(
            float(np.abs(loaded.meta.stats[key][name].ravel() - found).max())
            for key in ("observation.state", "observation.environment_state", "action")
            for name, found in (("mean", arrays[key].mean(0)), ("std", arrays[key].std(0)))
        ),
    }


if __name__ == "__main__":
    job, folder = {"write": write, "load": load}[sys.argv[1]], Path(sys.argv[2])
    (folder / "answer.json").write_text(json.dumps(job(folder)))
