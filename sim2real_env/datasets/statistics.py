"""The statistics that LeRobot's policies normalise by."""

import numpy as np

_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_LEVELS = np.arange(256) / 255

Statistics = dict[str, list]


def of_vectors(values: np.ndarray) -> Statistics:
    """Of each column of (N,) or (N, D) values."""
    values = values.reshape(len(values), -1).astype(float)
    found = {name: getattr(values, name)(0) for name in ("min", "max", "mean", "std")}
    found |= {name: np.quantile(values, share, axis=0) for name, share in _QUANTILES.items()}
    return {name: each.tolist() for name, each in found.items()} | {"count": [len(values)]}


def histograms(photo: np.ndarray) -> np.ndarray:
    """(3, 256) of one (H, W, 3) uint8 photo. They add up, so no photo has to be kept."""
    return np.stack([np.bincount(photo[..., c].ravel(), minlength=256) for c in range(3)])


def of_photos(counts: np.ndarray, frames: int) -> Statistics:
    """Of each channel, from 0 to 1, in the shape (3, 1, 1)."""
    shares, below = counts / counts.sum(1, keepdims=True), counts.cumsum(1)
    mean = shares @ _LEVELS
    found = {"mean": mean, "std": np.sqrt((shares * (_LEVELS - mean[:, None]) ** 2).sum(1))}
    for name, share in ({"min": 0, "max": 1} | _QUANTILES).items():
        found[name] = _LEVELS[(below >= np.maximum(share * below[:, -1:], 1)).argmax(1)]
    return {name: each[:, None, None].tolist() for name, each in found.items()} | {
        "count": [frames]
    }
