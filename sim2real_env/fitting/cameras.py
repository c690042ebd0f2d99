"""The photos of a rig's several cameras."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.photos import Photos, is_photo
from sim2real_env.rig import Camera, Rig, States, StateTable
from sim2real_env.rig.table import photo_stem
from sim2real_env.translate.backdrop import exposure, median_backdrop
from sim2real_env.translate.scenery import View, reproject


@dataclass(frozen=True, eq=False)
class Shots:
    """One camera's photos, all of one size."""

    camera: Camera
    names: list[str]
    photos: np.ndarray

    def view(self) -> View:
        backdrop = median_backdrop(self.photos)
        hidden = np.zeros(backdrop.shape[:2], bool)
        return View(self.camera.resized(backdrop.shape[1::-1]), backdrop, hidden)


def open_sources(rig: Rig, path: Path) -> list[tuple[Camera, Photos]]:
    """The main camera's photos if it took any, then each other camera's, from its sub-folder.

    A camera that rides on the arm has no backdrop, so it is left out.
    """
    if rig.camera.mount is not None:
        raise Sim2RealError("Fitting needs a fixed camera, listed first. This one is on the arm.")
    _, *named = ((name, each) for name, each in rig.cameras.items() if each.mount is None)
    for name, camera in named:
        if not (path / name).is_dir():
            raise Sim2RealError(f"The rig's camera {name!r} needs its photos in {path / name}.")
        if not rig.camera.has_aspect_of(camera.size):
            raise Sim2RealError(f"The camera {name!r} has another aspect than the main camera.")
    others = [(camera, Photos.open(path / name)) for name, camera in named]
    if others and not any(map(is_photo, path.iterdir())):
        return others
    return [(rig.camera, Photos.open(path)), *others]


def joined(
    rig: Rig, lead: Shots, states: States, others: list[Shots], table: StateTable | None
) -> tuple[np.ndarray, States, list[Rig]]:
    """All cameras' photos at the lead camera's exposure, with the state and rig of each.

    Without a full `table`, a photo has the state of the lead camera's photo of the same name.
    """
    photos, all_states = [lead.photos], [states]
    rigs = [rig.with_camera(lead.camera)] * len(states)
    rows = {photo_stem(name).casefold(): row for row, name in enumerate(lead.names)}
    lead_views = [lead.view()] if others else []
    for shots in others:
        stems = [photo_stem(name).casefold() for name in shots.names]
        kept = [index for index, stem in enumerate(stems) if table is not None or stem in rows]
        if not kept:
            raise Sim2RealError(
                "Without a full state table, the cameras must take their photos at the same "
                f"moments and give them the same names. No other has one like {shots.names[0]}."
            )
        all_states.append(
            states[[rows[stems[index]] for index in kept]]
            if table is None
            else table.states[table.rows_for(shots.names)]
        )
        own = shots.view()
        gain = exposure(own.backdrop, reproject(rig, lead_views, own.camera)[0])
        photos.append((shots.photos[kept] / gain).round().clip(0, 255).astype(np.uint8))
        rigs += [rig.with_camera(shots.camera)] * len(kept)
    return np.concatenate(photos) if others else lead.photos, States.concatenate(all_states), rigs
