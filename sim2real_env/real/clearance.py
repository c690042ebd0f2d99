"""How much room an arm pose leaves: to the table, to the arm itself and to the objects."""

import itertools

import numpy as np

from sim2real_env.rig import Rig
from sim2real_env.rig.hulls import hull_of
from sim2real_env.rig.sampling import sample_within
from sim2real_env.rig.states import upright_poses
from sim2real_env.sim.world import World

_LOOK_M = 0.05  # distances beyond this are all alike


class Clearance:
    def __init__(self, rig: Rig) -> None:
        self._rig, self._world = rig, World(rig)
        moving = [link for link in rig.links if link.body > 1]
        self._hulls = [
            (link.body, np.vstack([hull_of(link).T, np.ones(len(hull_of(link)))]))
            for link in moving
        ]
        self._pairs = [
            (self._world.link_ids[i], self._world.link_ids[j])
            for (i, a), (j, b) in itertools.combinations(enumerate(rig.links), 2)
            if abs(a.body - b.body) > 1
        ]
        # Hulls of neighbouring links can overlap where the links do not. Such pairs touch in nearly
        # every pose, so they say nothing.
        poses = sample_within(rig.arm.limits.T, (30,), np.random.default_rng(0))
        touching = np.array([self._own_gaps(joints) for joints in poses]).reshape(30, -1) < 0.012
        self._pairs = list(itertools.compress(self._pairs, touching.mean(0) < 0.9))
        # An object that was never located may stand anywhere in the object area.
        widest = max((part.footprint_m for part in rig.objects), default=-np.inf)
        self._area = rig.object_area + np.array([[-widest], [widest]])
        self._tallest = max((part.bounds[1, 2] for part in rig.objects), default=0.0)

    def along(self, path: np.ndarray, objects: np.ndarray) -> dict[str, np.ndarray]:
        """Metres to each kind of obstacle at each of (N, J) poses, with (K, 3) objects."""
        frames, world = self._rig.arm.forward_kinematics(path), self._world
        points = np.dstack(
            [frames[:, frame, :3] @ hull for frame, hull in self._hulls]
            or [np.ones((len(path), 3, 1))]
        )
        outside = np.maximum(
            self._area[0, :, None] - points[:, :2], points[:, :2] - self._area[1, :, None]
        ).max(1)
        world.place_objects(upright_poses(objects))
        located = list(itertools.compress(world.objects, np.isfinite(objects[:, 0])))
        own, others = [], []
        for joints in path:
            own.append(min(self._own_gaps(joints), default=_LOOK_M))
            others.append(min((self._gap(body) for body in located), default=_LOOK_M))
        return {
            "the table": points[:, 2].min(1),
            "the arm itself": np.array(own),
            "an object": np.array(others),
            "the space where objects stand": np.maximum(outside, points[:, 2] - self._tallest).min(
                1
            ),
        }

    def close(self) -> None:
        self._world.close()

    def _own_gaps(self, joints: np.ndarray) -> list[float]:
        self._world.place_arm(joints)
        return [self._gap(self._world.arm, linkIndexA=a, linkIndexB=b) for a, b in self._pairs]

    def _gap(self, body: int, **links: int) -> float:
        world = self._world
        points = world.client.getClosestPoints(world.arm, body, _LOOK_M, **links)
        return min((point[8] for point in points), default=_LOOK_M)
