"""The shipped cells, and random states of any."""

import numpy as np

import sim2real_env
from sim2real_env.rig.sampling import sample_hovering, sample_objects

REACH = sim2real_env.shipped("assets/reach")
POSE = sim2real_env.shipped("assets/pose")


def random_states(rig, count, seed=0):
    rng = np.random.default_rng(seed)
    objects = sample_objects(rig, count, rng)
    return rig.states(sample_hovering(rig, rig.hover_points(objects[:, 0]), rng), objects)
