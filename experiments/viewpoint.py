"""An unseen viewpoint: fit from three cameras, then clone and test a reacher from a fourth.

python -m experiments.viewpoint WORK
"""

from pathlib import Path

import numpy as np

import sim2real_env
from experiments.common import options, photographed
from sim2real_env.photos import contact_sheet, write_picture
from sim2real_env.rig import Camera, States
from sim2real_env.rig.sampling import sample_hovering, sample_objects

given, rng = options(__doc__), np.random.default_rng(0)
work, rig = given.work, sim2real_env.load_rig(Path(__file__).with_suffix(".yaml"))
room = sim2real_env.StandInCamera(rig, samples=given.some(16, 4))


def shoot(folder: Path, camera: Camera, states: States) -> np.ndarray:
    room.aim(camera)
    return photographed(folder, lambda row: room(states[row])[0], range(len(states)))


def random_states(count: int) -> States:
    objects = sample_objects(rig, count, rng)
    return rig.states(sample_hovering(rig, rig.hover_points(objects[:, 0]), rng), objects)


train, test = random_states(given.some(30)), random_states(given.some(25))
for name, camera in list(rig.cameras.items())[1:]:
    shoot(work / "photos" / name, camera, train)
names = [f"{row:03d}.png" for row in range(len(train))]
sim2real_env.write_table(work / "states.csv", rig, names, train.joints, train.planar)

table, steps = work / "states.csv", given.some(1200, 20)
translator = sim2real_env.fit(rig, work / "photos", states=table, steps=steps)

rows = []
for view, name in {"seen": "middle", "unseen": rig.camera_name}.items():
    policy = sim2real_env.train(rig, translator, "reach", cameras=name, steps=given.some(1500))
    photos = shoot(work / f"{view}-test", rig.cameras[name], test)
    found = np.stack([policy.estimate(photo).state.planar[0] for photo in photos])
    mm = 1000 * np.linalg.norm((found - test.planar)[..., :2], axis=-1)
    fakes = translator.through(name).still_camera()(test)
    mse = np.mean((fakes / 255 - photos / 255) ** 2)
    print(f"{view}: reacher {mm.mean():.2f} mm (median {np.median(mm):.2f}), frames' MSE {mse:.1e}")
    rows.append([photos[0], fakes[0]])
write_picture(work / "viewpoint.jpg", contact_sheet([np.concatenate(rows)]))
