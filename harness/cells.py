"""The shipped cells, and random states of any."""

import itertools
from dataclasses import replace

import cv2
import numpy as np

import sim2real_env
from sim2real_env.render import Lamp
from sim2real_env.render.room import Room
from sim2real_env.rig.camera import Mount
from sim2real_env.rig.meshes import Mesh
from sim2real_env.rig.sampling import sample_hovering, sample_objects
from sim2real_env.translate import TextureTranslator

REACH = sim2real_env.shipped("assets/reach")
GRASP = sim2real_env.shipped("assets/grasp")
POSE = sim2real_env.shipped("assets/pose")


def panda_cell(folder):
    """Writes the shipped grasping cell with a Panda in it, and returns the rig file's path."""
    robot = "robot: {model: panda, gripper: own, home_deg: [0, -12, 0, -161, 0, 150, 45]}\ncamera:"
    path = folder / "panda.yaml"
    path.write_text(robot + (GRASP / "rig.yaml").read_text().partition("\ncamera:")[2])
    return path


def cell_with(count, folder, cell=REACH):
    """Writes a shipped rig with `count` objects, whose meshes repeat, and returns its path."""
    names = itertools.cycle(["can", "block", "ball", "bottle", "mug"])
    scale = 0.5 if count > 5 else 1
    lines = [
        f"  o{k}: {{mesh: '{REACH}/meshes/{next(names)}.stl', scale: {scale}}}\n"
        for k in range(count)
    ]
    head, _, tail = (cell / "rig.yaml").read_text().partition("objects:\n")
    path = folder / f"{cell.name}{count}.yaml"
    path.write_text(f"{head}objects:\n{''.join(lines)}{tail[tail.index('object_area') :]}")
    return path


def random_states(rig, count, seed=0):
    rng = np.random.default_rng(seed)
    objects = sample_objects(rig, count, rng)
    return rig.states(sample_hovering(rig, rig.hover_points(objects[:, 0]), rng), objects)


def with_wrist(rig, lens=(-0.25, 0.08, 0.002, -0.001, 0, 0, 0, 0)):
    """A camera beside the flange that looks along the tool."""
    part, to_part = len(rig.links) - 1, np.eye(4)
    to_part[:3, :3], to_part[:3, 3] = cv2.Rodrigues(np.array([0.1, -0.2, 0.7]))[0], [0.07, 0, 0]
    wrist = replace(
        rig.camera.resized((160, 120)),
        matrix=np.array([[110, 0, 82], [0, 110, 57], [0, 0, 1.0]]),
        distortion=np.array(lens, float),
        camera_to_base=rig.poses(rig.states())[0, part] @ to_part,
        mount=Mount(part, to_part),
    )
    return replace(rig, cameras=rig.cameras | {"wrist": wrist})


def with_wrist_view(translator, table=(200, 40, 40), rest=(40, 40, 200)):
    """The translator, and a wrist camera that sees the table in one colour and the room in one."""
    textures = np.broadcast_to(np.uint8([table, rest])[:, None, None], (2, 8, 8, 3))
    room = Room(textures, np.array([0.4, 0, 0.4]), np.array([0.4, 0, 0.3]), -0.7, 2, np.zeros(2))
    others = {"wrist": replace(translator.appearance.look, room=room)}
    appearance = replace(translator.appearance, others=others)
    return TextureTranslator(with_wrist(translator.rig), appearance, {})


def painted_at_random(rig):
    """A translator for any rig, with the shipped one's light network, so that it is as quick."""
    shipped = sim2real_env.load_translator(REACH / "translator.safetensors").appearance
    textures = np.resize(shipped.textures, (len(rig.parts), *shipped.textures.shape[1:]))
    return TextureTranslator(rig, replace(shipped, textures=textures, lamp=Lamp.over(rig)), {})


def lightened(rig):
    """With a speck for each link, which is quick to paint."""
    speck = Mesh(np.eye(3) / 1000, np.array([[0, 1, 2]]))
    return replace(rig, parts=(*(replace(p, source=speck) for p in rig.links), *rig.objects))
