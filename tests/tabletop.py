"""A small cell that is quick to draw, with objects of known shape and paint."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import sim2real_env
from harness.cells import REACH
from sim2real_env.perception.photometric import PhotometricObjective
from sim2real_env.photos import write_picture
from sim2real_env.rig.sampling import sample_objects
from sim2real_env.translate import TextureTranslator

RED, GREEN, BLUE = (200, 40, 40), (50, 180, 60), (40, 60, 200)
CELL = f"""\
robot: {{urdf: '{Path(__file__).parent / "formats/v1/pointer.urdf"}', home_deg: [0, 0]}}
camera:
  size: [200, 150]
  matrix: [[300, 0, 101], [0, 301, 73], [0, 0, 1]]
  distortion: [-0.1, 0.02, 0, 0, 0]
  pose: {{position: [0.95, 0.1, 0.42], looking_at: [0.42, 0, 0.05]}}
object_area: {{x: [0.36, 0.58], y: [-0.14, 0.14]}}
objects:
"""


def rig_with(folder, **objects):
    """Each object's entry in the rig file, without its braces."""
    path = folder / "rig.yaml"
    lines = "".join(f"  {name}: {{{entry}}}\n" for name, entry in objects.items())
    path.write_text(CELL + lines, "utf-8")
    return sim2real_env.load_rig(path)


def painted(rig, *colours):
    """A translator with one colour for each object, on a grey table under the shipped lamp."""
    textures = np.full((len(rig.parts), 2, 2, 4), 220, np.uint8)
    textures[len(rig.links) :, ..., :3] = np.reshape(colours, (-1, 1, 1, 3))
    appearance = replace(
        sim2real_env.load_translator(REACH / "translator.safetensors").appearance,
        textures=textures,
        backdrop=np.full((150, 200, 3), 120, np.uint8),
    )
    return TextureTranslator(rig, appearance, {})


def objective_of(rig, *colours):
    return PhotometricObjective(rig, painted(rig, *colours).appearance)


def layouts(rig, count, seed=0):
    return rig.states(objects=sample_objects(rig, count, np.random.default_rng(seed)))


def photos_of(translator, states):
    """With a camera's noise."""
    frames = translator.still_camera()(states)
    return np.random.default_rng(0).normal(frames, 1.5).clip(0, 255).astype(np.uint8)


def saved(folder, rig, photos, states):
    """Writes the sub-folder `photos`, and returns the path of their state table."""
    names = [f"{row}.png" for row in range(len(photos))]
    for name, photo in zip(names, photos, strict=True):
        write_picture(folder / "photos" / name, photo)
    sim2real_env.write_table(folder / "states.csv", rig, names, states.joints, states.object_poses)
    return folder / "states.csv"
