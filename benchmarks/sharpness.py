"""Frames painted at 640×480 by the 320×240 reach translator, and the same frames enlarged, against
path-traced photos of that size.

python -m benchmarks.sharpness [PICTURE.jpg]
"""

import sys

import cv2
import numpy as np

import sim2real_env
from harness.cells import REACH
from sim2real_env.photos import contact_sheet, write_picture
from sim2real_env.render import Shading
from sim2real_env.rig import States
from sim2real_env.rig.camera import resize
from sim2real_env.rig.states import turned
from sim2real_env.standin import StandInCamera
from sim2real_env.translate import Translator

SIZE, PHOTOS = (640, 480), 2


def turned_to_match(translator: Translator, states: States, photos: np.ndarray) -> States:
    """A translator's zero of yaw is its own, so each object's is searched for, in small frames."""
    rig, paint, planar = translator.rig, translator.camera(), states.planar
    small = np.stack([resize(photo, rig.camera.size) for photo in photos])
    pivots = np.array([part.centroid for part in rig.objects])
    for one in np.eye(len(pivots)):
        for half_range, count in ((np.pi, 13), (0.25, 7), (0.04, 5)):
            angles = np.linspace(-half_range, half_range, count)
            planar = min(
                (turned(planar, angle * one[None], pivots) for angle in angles),
                key=lambda each: ((paint(rig.states(states.joints, each)) - small) ** 2).mean(),
            )
    return rig.states(states.joints, planar)


def regions(shading: Shading, states: States) -> dict[str, np.ndarray]:
    """(N, H, W) masks. An outline is two pixels wide on each side."""
    scenes, _, floor = shading.features(states)
    square = np.ones((5, 5), np.uint8)
    high, low = (
        np.stack([spread(labels.copy(), square) for labels in scenes[..., 2]])
        for spread in (cv2.dilate, cv2.erode)
    )
    shadowed = floor[..., :2].sum(-1) > 0.05
    return {
        "All": high >= 0,
        "Outlines": high != low,
        "Parts": (high == low) & (low > 0),
        "Shadows": (high == 0) & shadowed,
        "Backdrop": (high == 0) & ~shadowed,
    }


if __name__ == "__main__":
    rig = sim2real_env.load_rig(REACH / "rig.yaml")
    translator = sim2real_env.load_translator(REACH / "translator.safetensors")
    true = sim2real_env.read_table(REACH / "val.csv", rig).states[:PHOTOS]
    photos = StandInCamera(rig, SIZE)(true).astype(np.float32)
    states = turned_to_match(translator, true, photos)
    small = translator.camera()(states)
    frames = {
        "Enlarged, bilinear": np.stack([resize(each, SIZE) for each in small]),
        "Enlarged, Lanczos": np.stack(
            [cv2.resize(each, SIZE, interpolation=cv2.INTER_LANCZOS4) for each in small]
        ),
        "Painted at 640×480": translator.camera(SIZE)(states),
    }
    masks = regions(Shading(translator.rig, SIZE, translator.appearance.lamp), states)
    print("Root mean square error in levels of 255, at each photo's own exposure.")
    print(f"| Frames | {' | '.join(masks)} |\n" + "|---" * (len(masks) + 1) + "|")
    for name, fakes in frames.items():
        seen, drawn = (
            (each * masks["Backdrop"][..., None]).sum((1, 2), float, keepdims=True)
            for each in (photos, fakes)
        )
        squares = ((fakes * seen / drawn - photos) ** 2).mean(-1)
        print(
            f"| {name} | {' | '.join(f'{squares[m].mean() ** 0.5:.2f}' for m in masks.values())} |"
        )
    if sys.argv[1:]:
        rows = np.stack([photos.astype(np.uint8), *frames.values()], 1)
        write_picture(sys.argv[1], contact_sheet(list(rows)))
