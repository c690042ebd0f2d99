"""From the ruler to the photos."""

import itertools
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import sim2real_env
from benchmarks.pictures.sheets import FONT, Panel, Sheet, right, wrong
from benchmarks.pictures.stage import (
    BOARD,
    LAYOUT,
    RIG,
    RIG_FILE,
    forearm,
    laid_out,
    moved,
    placed,
    refusal,
    stage,
)
from harness.cells import GRASP
from sim2real_env.photos import read_photo, write_picture
from sim2real_env.rig import Camera
from sim2real_env.rig.states import transform

_AXES = {"x": "#ff5252", "y": "#69f06e", "z": "#64b5ff"}
_RULER = "#ffe14d"


class _Sketch:
    """Lines and words over a photo, at points in the base frame."""

    def __init__(self, position: list[float], target: list[float], focal_px: float) -> None:
        forward = np.subtract(target, position) / np.linalg.norm(np.subtract(target, position))
        across = np.cross(forward, [0, 0, 1]) / np.hypot(*forward[:2])
        pose = placed(position)
        pose[:3, :3] = np.column_stack([across, np.cross(forward, across), forward])
        matrix = np.array([[focal_px, 0, 239.5], [0, focal_px, 189.5], [0, 0, 1]])
        self._camera = Camera((480, 380), matrix, np.zeros(8), pose)

    def over(self, state: sim2real_env.States) -> "_Sketch":
        self.image = Image.fromarray(stage().seen_by(self._camera).shoot(state))
        self._pen = ImageDraw.Draw(self.image)
        return self

    def _pixels(self, points: object) -> list[tuple[float, float]]:
        return [(x, y) for x, y, _ in self._camera.project(np.array(points, float))]

    def line(self, points: object, colour: str) -> None:
        self._pen.line(self._pixels(points), colour, 2)

    def word(self, point: object, text: str, colour: str, anchor: str = "mm") -> None:
        (pixel,) = self._pixels([point])
        self._pen.text(pixel, text, colour, FONT, anchor, stroke_width=2, stroke_fill="black")

    def dot(self, point: object, colour: str) -> None:
        self._pen.circle(self._pixels([point])[0], 4, colour, "black")


def measure(_: Path) -> Sheet:
    cell = _Sketch([0.95, -1.35, 0.95], [0.48, 0, 0.2], 560).over(laid_out())
    for axis, (name, colour) in zip(np.eye(3), _AXES.items(), strict=True):
        cell.line([0 * axis, 0.17 * axis], colour)
        cell.word(0.2 * axis, name, colour)
    cell.dot([0, 0, 0], "white")
    cell.word([-0.03, -0.11, 0], "0, 0, 0", "white")
    (x0, y0), (x1, y1) = RIG.object_area
    cell.line([[x0, y0, 0], [x1, y0, 0], [x1, y1, 0], [x0, y1, 0], [x0, y0, 0]], "white")
    cell.word([(x0 + x1) / 2, y0 - 0.06, 0], "object_area", "white")
    eye, forward = RIG.camera.position, RIG.camera.camera_to_base[:3, 2]
    middle = eye - forward * eye[2] / forward[2]
    cell.line([eye * [1, 1, 0], eye, middle], _RULER)
    for point, name, anchor in ((eye, "camera: position  ", "rs"), (middle, "looking_at  ", "rt")):
        cell.dot(point, _RULER)
        cell.word(point, name, _RULER, anchor)

    state = laid_out(np.array([[np.nan] * 3, [0.545, 0.045, 0], [0.46, -0.01, 0]]))
    things = _Sketch([0.62, -0.27, 0.2], [0.506, 0.017, 0.022], 840).over(state)
    for k in (1, 2):
        things.dot(state.positions[0, k], "white")
        things.word(state.positions[0, k], "  origin", "white", "lm")
    low, high = transform(state.object_poses[0, 2], RIG.objects[2].declared_bounds)
    corner = np.array([low[0], low[1], high[2]])
    for axis, name in enumerate(_AXES):
        end = corner.copy()
        end[axis] = (low + high)[axis] - corner[axis]
        things.line([corner, end], _RULER)
        things.word((corner + end) / 2, name, _RULER)
    low, high = transform(state.object_poses[0, 1], RIG.objects[1].declared_bounds)
    top, across = np.append((low + high)[:2] / 2, high[2]), np.array([0.96, 0.28, 0]) * 0.025
    things.line([top - across, top + across, (top + across) * [1, 1, 0]], _RULER)
    things.word(top + np.array([0, 0, 0.006]), "diameter", _RULER)
    things.word((top + across) * [1, 1, 0.5], " height", _RULER, "lm")
    return [
        [
            Panel(np.asarray(cell.image), "Places, from the middle of the base's underside"),
            Panel(np.asarray(things.image), "Sizes. An origin is the middle of the underside"),
        ]
    ]


def board(work: Path) -> Sheet:
    """The overlays of `calibrate intrinsics`."""
    camera, rng, sheet = RIG.camera.resized((640, 480)), np.random.default_rng(1), []
    half = np.array([BOARD.columns + 3, BOARD.rows + 3, 1]) * BOARD.square_m / 2
    corners = np.array(list(itertools.product((-1, 1), repeat=2)) * 2)[:, ::-1]
    for name, spread_m, tilt_deg in (("tilted", [0.065, 0.05], 32), ("facing", [0.006, 0.006], 0)):
        if not (work / name).exists():
            shoot = stage().seen_by(camera).shoot
            for index, corner in enumerate(corners):
                tilt = [*tilt_deg * corner[::-1] * rng.uniform(0.4, 1, 2), rng.uniform(-8, 8)]
                pose = placed([*corner * spread_m, 0.36], tilt) @ placed(0, (180, 0, 0), half)
                photo = shoot(RIG.states(), board=camera.camera_to_base @ pose)
                write_picture(work / name / f"{index}.jpg", photo)
        calibrate = partial(
            sim2real_env.calibrate_intrinsics,
            RIG_FILE,
            work / name,
            BOARD,
            work / f"{name}.yaml",
            overwrite=True,
        )
        if tilt_deg:
            print(calibrate().summary)
            panel = partial(right, caption="tilted, and out to the corners")
        else:
            refusal(calibrate, "Tilt the board more")
            panel = partial(wrong, caption="always facing the camera, in the middle")
        sheet.append([panel(read_photo(work / f"{name}.overlay.png"))])
    return sheet


def overlay(work: Path) -> Sheet:
    """`overlay --arm` knows the joints and not the objects, so the table is bare."""
    state, photo = RIG.states(), work / "photo.jpg"
    state.joints[:] = RIG.arm.inverse_kinematics(np.array([[0.47, -0.06, 0.06]]), RIG.home)
    large = RIG.with_camera(RIG.camera.resized((640, 480)))
    write_picture(photo, stage().seen_by(large.camera).shoot(state))
    (table := work / "joints.csv").unlink(missing_ok=True)
    sim2real_env.write_table(table, RIG, [photo.name], state.joints)
    guessed = large.with_camera(moved(large.camera, (0.02, 0, 0), (0, 0, 0)))
    true, off = (
        sim2real_env.overlay(rig, photo, work / "overlay.png", states=table, overwrite=True)
        for rig in (large, guessed)
    )
    return [[right(true, "the outline lies on the arm"), wrong(off, "the camera is 2 cm off")]]


def photos(_: Path) -> Sheet:
    shoot = stage().shoot
    good = [read_photo(GRASP / f"val/{row:03d}.jpg") for row in range(4)]
    lying, outside = laid_out(), LAYOUT.copy()
    lying.object_poses[0, 1] = placed([0.53, -0.01, 0.025], (-90, 0, 0))
    outside[2, :2] = 0.56, 0.3
    still = shoot(replace(laid_out(), joints=RIG.home[None] + 0.25 * np.eye(7)[0]))
    return [
        [right(np.hstack(good), "every object is moved and turned, and the arm moves too")],
        [
            wrong(shoot(laid_out(), **forearm([0.47, 0.15, 0.07])), "a hand in view"),
            wrong(shoot(lying), "the can lies down"),
            wrong(shoot(laid_out(outside)), "the brick is cut off"),
            wrong(still, "only the arm has moved"),
        ],
    ]
