"""The fixed background: what the camera would see with every part and shadow gone."""

import cv2
import numpy as np
from scipy.fft import dctn, idctn

from sim2real_env.rig.light import falloff_basis
from sim2real_env.solver import NormalEquations

LOG_OUTLIER = 0.12  # a log ratio beyond which a pixel shows something else
_MEDIAN_OF = 61
_GHOST = 0.06  # a difference from what the still edges imply
OUTLIER = 0.12  # a difference from the backdrop beyond this is something passing by


def spread(count: int, most: int) -> np.ndarray:
    """At most `most` evenly spaced indices."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def grown(mask: np.ndarray) -> np.ndarray:
    """An (H, W) mask with a margin for blur and for a mesh that is a little off."""
    side = 2 * max(1, round(mask.shape[1] / 130)) + 1
    return cv2.dilate(mask.astype(np.uint8), np.ones((side, side), np.uint8)) > 0


def fill_unseen(backdrop: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    image = backdrop.clip(0, 255).round().astype(np.uint8)
    return cv2.inpaint(image, unseen.astype(np.uint8), 3, cv2.INPAINT_TELEA)


def _median(values: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """Over the (N, H, W, 3) values that are not (N, H, W) `hidden`, and 0 where all are."""
    values = np.where(hidden[..., None], np.int16(999), values.astype(np.int16))
    values.sort(axis=0, kind="stable")
    seen = (~hidden).sum(0)[None, ..., None]
    return (np.take_along_axis(values, np.maximum(seen - 1, 0) // 2, 0) * (seen > 0))[0]


def _middle(values: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """Halfway between the lower and upper medians. Either alone would integrate to a ramp."""
    return (_median(values, hidden) - _median(-values, hidden)) / 2


def _still_edges(photos: np.ndarray, hidden: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A small image with only the edges that stay put, and where the median differs from it.

    A thing that seldom moves far stays in a median. Its edges do not, so the median gradients are
    integrated instead (Weiss, 2001), held to the median wherever the two agree.
    """
    step = max(1, photos.shape[2] // 160)
    small = np.stack([cv2.blur(each, (step, step))[::step, ::step] for each in photos]).astype("i2")
    hidden = hidden[:, ::step, ::step]
    median = fill_unseen(_median(small, hidden), np.asarray(hidden.all(0))).astype(np.float32)
    down = _middle(np.diff(small, axis=1), hidden[:, 1:] | hidden[:, :-1])
    across = _middle(np.diff(small, axis=2), hidden[:, :, 1:] | hidden[:, :, :-1])
    divergence = np.diff(down, axis=0, prepend=0, append=0) + np.diff(
        across, axis=1, prepend=0, append=0
    )
    rows, columns = (2 - 2 * np.cos(np.pi * np.arange(n) / n) for n in median.shape[:2])
    image, ghost = median, np.zeros(median.shape[:2], bool)
    for hold in np.geomspace(3e-4, 3e-2, 24):
        spectrum = dctn(hold * np.where(ghost[..., None], image, median) - divergence, axes=(0, 1))
        image = idctn(spectrum / (hold + rows[:, None] + columns)[..., None], axes=(0, 1))
        ghost = np.abs(image - median).max(-1) > 255 * _GHOST
    return image.astype(np.float32), cv2.medianBlur(ghost.astype(np.uint8), 5) > 0


def median_backdrop(photos: np.ndarray, covered: np.ndarray | None = None) -> np.ndarray:
    """Each pixel's median over the (N, H, W, 3) photos in which it is not `covered`, less the
    ghosts of things that seldom move."""
    chosen = spread(len(photos), _MEDIAN_OF)
    photos, size = photos[chosen], photos.shape[2:0:-1]
    hidden = np.zeros(photos.shape[:3], bool) if covered is None else covered[chosen]
    still, ghost = _still_edges(photos, hidden)
    median = fill_unseen(_median(photos, hidden), np.asarray(hidden.all(0)))
    if not ghost.any():
        return median
    share = cv2.resize(cv2.blur(grown(grown(ghost)).astype(np.float32), (3, 3)), size)[..., None]
    return (median + share * (cv2.resize(still, size).clip(0, 255) - median)).round().astype("u1")


def exposure(photo: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The (3,) gain from `expected` to `photo`, judged by the majority of their pixels."""
    step = max(1, photo.shape[1] // 48)
    seen, model = (
        image[::step, ::step].reshape(-1, 3).astype(np.float32) for image in (photo, expected)
    )
    usable = (model.min(1) > 20) & (np.maximum(model, seen).max(1) < 250)
    if usable.sum() < 30:
        return np.ones(3, np.float32)
    ratios = np.sort(seen[usable] / model[usable], axis=0)
    return ratios[len(ratios) // 3 : -len(ratios) // 3].mean(0).clip(0.2, 5)


def regress(features: np.ndarray, values: np.ndarray, ridge: float) -> np.ndarray:
    """(D,) robust least squares of (P,) log ratios on (D, P) features, the first a constant."""
    found = np.zeros(len(features), np.float32)
    if values.size < 20:
        return found
    found[0] = np.median(values)
    for scale in (3, 1.5, 1):
        residuals = values - found @ features
        weights = 1 / (1 + (residuals / (scale * LOG_OUTLIER)) ** 2)
        hessian, gradient = NormalEquations.of(features, residuals, weights)
        found += NormalEquations(hessian, gradient - ridge * found).step(ridge)
    return found


def _falloff(photo: np.ndarray, expected: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The (5,) `FALLOFF` of a light, from `expected` to `photo`."""
    step = max(1, photo.shape[1] // 40)
    seen, model = (image[::step, ::step].mean(-1).ravel() for image in (photo, expected))
    usable = (model > 20) & (seen < 248)
    features = np.vstack([np.ones(len(seen)), basis[::step, ::step].reshape(len(seen), -1).T])
    return regress(features[:, usable], np.log((seen + 8) / (model + 8))[usable], 0.5)[1:]


def explain(
    features: np.ndarray, darkening: np.ndarray, usable: np.ndarray
) -> tuple[np.ndarray, float]:
    """Regress how (N, P, C) pixels darken on their (N, P, F) features, each with an offset.

    Returns the (F, C) weights, none negative, and the sum of squares that they explain.
    """
    from scipy.optimize import nnls

    weight = usable[..., None].astype(np.float32)
    centred = (features - (features * weight).sum(0) / np.maximum(weight.sum(0), 1)) * weight
    flat = centred.reshape(-1, features.shape[-1])
    gram = (flat.T @ flat).astype(float) + 1e-3 * np.eye(flat.shape[1])
    moments = (flat.T @ darkening.reshape(len(flat), -1)).astype(float)
    root = np.linalg.cholesky(gram)
    weights = np.stack([nnls(root.T, side)[0] for side in np.linalg.solve(root, moments).T], 1)
    return weights, float((weights * moments).sum())


def floor_tint_of(
    features: np.ndarray, ratios: np.ndarray, usable: np.ndarray | None = None
) -> np.ndarray:
    """The (F, 3) tint, from (N, P, F) uint8 features and (N, P, 3) ratios to the bare table."""
    usable = np.ones(ratios.shape[:2], bool) if usable is None else usable
    darkening = (1 - ratios).clip(-0.3, 0.8)
    tint = explain(features / np.float32(255), darkening, usable)[0].astype(np.float32)
    return tint / max(1.0, float((tint[:2].max(0) + tint[2:].sum(0)).max()) / 0.95)  # never black


def fit_backdrop(
    photos: np.ndarray, shown: np.ndarray, floor_features: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The backdrop, the floor's tint under each feature, and each photo's exposure and falloff.

    `shown` is (N, H, W), true on parts; `floor_features` is (N, H, W, features) uint8.
    """
    near = np.stack([grown(mask) for mask in shown])
    # The rim of a fixed part is as good as backdrop. That of one which only sways is in its shadow.
    always_near, always_shown = np.asarray(near.all(0)), np.asarray(shown.all(0))
    sways = grown(grown(always_near & shown.any(0) & ~always_shown))
    unseen = always_shown | always_near & sways
    backdrop = median_backdrop(photos, near & ~always_near | shown | unseen)
    tint = np.zeros((floor_features.shape[-1], 3), np.float32)
    basis = falloff_basis(*shown.shape[:0:-1])
    some = np.ix_(
        spread(len(photos), 100), *(np.arange(0, n, 1 + n // 120) for n in shown.shape[1:])
    )
    for _ in range(2):
        exposures = np.stack(
            [
                exposure(p, backdrop * (1 - features @ (tint / 255)))
                for p, features in zip(photos, floor_features, strict=True)
            ]
        )
        exposures /= exposures.mean(0)
        falloffs = np.stack([_falloff(photo, backdrop, basis) for photo in photos])
        falloffs -= falloffs.mean(0)
        across = np.exp(basis[some[1][0], some[2][0]] @ falloffs[some[0].ravel()].T).transpose(
            2, 0, 1
        )
        ratio = (
            photos[some]
            / (exposures[some[0]] * across[..., None])
            / np.maximum(backdrop[some[1][0], some[2][0]], 8)
        )
        count = len(ratio)
        tint = floor_tint_of(
            floor_features[some].reshape(count, -1, len(tint)),
            ratio.reshape(count, -1, 3),
            ~near[some].reshape(count, -1),
        )
        total, weights = np.zeros(backdrop.shape, np.float32), np.zeros(backdrop.shape, np.float32)
        for index, photo in enumerate(photos):
            gain = exposures[index] * (1 - floor_features[index] @ (tint / 255))
            gain *= np.exp(basis @ falloffs[index])[..., None]
            residual = (photo - gain * backdrop) / (255 * OUTLIER)
            trust = (
                np.where(near[index], 1e-3, 1)
                * ~shown[index]
                / (1 + np.einsum("yxc,yxc->yx", residual, residual)) ** 2
            )
            weight = trust.astype(np.float32)[..., None] * gain
            total += weight * photo
            weights += weight * gain
        backdrop = fill_unseen(total / np.maximum(weights, 1e-20), unseen)
    return backdrop, tint, exposures, falloffs
