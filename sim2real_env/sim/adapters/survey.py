"""Watching an environment under random actions, to learn what moves in it and where."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import gymnasium
import numpy as np
from scipy.spatial.transform import Rotation

from sim2real_env.errors import Sim2RealError
from sim2real_env.rig.meshes import Mesh, join
from sim2real_env.rig.states import transform, wrap
from sim2real_env.sim.adapters.finding import scene_in
from sim2real_env.sim.adapters.roles import Piece, Roles, drawable, has_shape
from sim2real_env.sim.adapters.scene import Joint, Names, Scene, ball_angles, floating_joints

EPISODES, _STEPS = 16, 24
_REPEATS = 6  # an action that is kept up moves the robot farther than noise would
_GRAZING_M, _LEVEL_M = 0.001, 0.01
_STILL = 1e-4  # metres, or entries of a rotation matrix


@dataclass(frozen=True, eq=False)
class Moment:
    scene: Scene
    poses: np.ndarray  # (links, 4, 4) in the world, turned so that z is up
    positions: np.ndarray  # of the joints
    step: int  # since the reset


@dataclass(frozen=True, eq=False)
class Sighting:
    piece: Piece
    poses: np.ndarray  # (N, 4, 4) in the rig's frame
    at_reset: np.ndarray  # (N,) bool


class Survey:
    """Links are those of the first episode. Objects are gathered from all, by name and shape."""

    def __init__(self, env: gymnasium.Env, left_out: Collection[str]) -> None:
        self._left_out, self._turn = left_out, np.eye(4)
        self._moments = list(self._watch(env))
        self._roles = {
            each: Roles(each.links) for each in dict.fromkeys(m.scene for m in self._moments)
        }
        self.roles = self._roles[self._moments[0].scene]
        self._paths: dict[str, list[np.ndarray]] = {}
        for moment in self._moments:
            for link, pose in zip(moment.scene.links, moment.poses, strict=True):
                self._paths.setdefault(link.name, []).append(pose)
        if unknown := set(left_out) - set(self._paths):
            raise Sim2RealError(
                f"There is no {min(unknown)!r} to leave out. The simulator has "
                f"{', '.join(self._paths)}."
            )
        things = self._things(self.roles)
        self.markers = [i for i in self.roles.shown(left_out) if self.roles.is_marker(i)]
        self.fixtures = [i for i in self.roles.shown(left_out) if i not in (*things, *self.markers)]
        """The links of the robot and the furniture."""
        self._objects = self._gather_objects()
        for index in self.fixtures:
            drawable(self.roles.links[index])
        if not (self._objects or any(self.roles.mechanisms[i] is not None for i in self.fixtures)):
            raise Sim2RealError("Nothing that a camera would see moves in this simulator.")
        height, self._table = self._find_table()
        self._shift = np.eye(4)
        self._shift[:3, 3] = -np.round([*self._find_foot(), height], 4)

    @property
    def world_to_base(self) -> np.ndarray:
        return self._shift @ self._turn

    @property
    def table(self) -> np.ndarray:
        """(2, 2) its lowest and highest x and y in the rig's frame, which may be infinite."""
        return self._table + self._shift[:2, 3]

    @cached_property
    def objects(self) -> list[Sighting]:
        return [Sighting(s.piece, self._shift @ s.poses, s.at_reset) for s in self._objects]

    def path(self, link: int) -> np.ndarray:
        """(N, 4, 4) its poses in the rig's frame, from the first reset on."""
        return self._shift @ np.array(self._paths[self.roles.links[link].name])

    def joints_of(self, link: int) -> tuple[Joint, ...]:
        own = self.roles.links[link]
        return floating_joints(own) if own.free and link == self.roles.robot else own.joints

    @cached_property
    def positions(self) -> dict[str, np.ndarray]:
        """Each joint's (N,) positions by its name, from the first reset on."""
        found: dict[str, list[float]] = {}
        for moment in self._moments:
            for joint in (joint for link in moment.scene.links for joint in link.joints):
                found.setdefault(joint.name, []).append(moment.positions[joint.address])
        positions = {name: np.array(values) for name, values in found.items()}
        if (robot := self.roles.robot) is not None and self.roles.links[robot].free:
            path = self.path(robot)
            angles = ball_angles(path)
            angles = angles[0] + wrap(angles - angles[0])
            names = (joint.name for joint in self.joints_of(robot))
            positions.update(zip(names, np.hstack([path[:, :3, 3], angles]).T, strict=True))
        return positions

    def _watch(self, env: gymnasium.Env) -> Iterator[Moment]:
        scene: Scene | None = None
        env.action_space.seed(0)
        for seed in range(EPISODES):
            env.reset(seed=seed)
            for step in range(_STEPS):
                if not (step and scene and scene.is_current()):
                    scene = scene_in(env.unwrapped, scene)
                if seed == step == 0 and scene.gravity.any():
                    self._turn[:3, :3] = Rotation.align_vectors([0, 0, -1], scene.gravity)[
                        0
                    ].as_matrix()
                poses, positions = scene.read()
                yield Moment(scene, self._turn @ poses, positions, step)
                if step % _REPEATS == 0:
                    action = env.action_space.sample()
                if any(env.step(action)[2:4]):
                    break

    def _things(self, roles: Roles) -> list[int]:
        """The links of objects: those that roam, and fixed ones that the environment moves."""

        def is_thing(index: int) -> bool:
            if roles.mechanisms[index] is not None:
                return roles.is_loose(index)
            top = roles.lineages[index][0]
            path = self._paths[roles.links[top].name]
            is_put = len(path) < len(self._moments) or np.ptp(path, axis=0).max() > _STILL
            return is_put and not any(map(roles.can_move, roles.below(top)))

        return [i for i in roles.shown(self._left_out) if is_thing(i) and not roles.is_marker(i)]

    def _gather_objects(self) -> list[Sighting]:
        pieces = {scene: roles.pieces(self._things(roles)) for scene, roles in self._roles.items()}
        firsts: dict[Piece, Piece] = {}  # the same object when it was first seen
        for piece in (piece for each in pieces.values() for piece in each):
            same = (
                first
                for first in dict.fromkeys(firsts.values())
                if first.name == piece.name
                and has_shape(piece.mesh, first.mesh.bounds, first.mesh.area)
            )
            firsts[piece] = next(same, piece)
        seen: dict[Piece, list[tuple[np.ndarray, bool]]] = {}
        for moment in self._moments:
            for piece in pieces[moment.scene]:
                seen.setdefault(firsts[piece], []).append(
                    (moment.poses[piece.root], moment.step == 0)
                )
        names = Names()
        return [
            Sighting(
                replace(piece, name=names(piece.name)), *map(np.array, zip(*each, strict=True))
            )
            for piece, each in seen.items()
        ]

    def _placed(self, links: Collection[int]) -> list[Mesh]:
        poses = self._moments[0].poses
        return [s.mesh.moved(poses[index]) for index in links for s in self.roles.links[index].seen]

    def _find_table(self) -> tuple[float, np.ndarray]:
        """The height and outline of the fixed surface that most objects, or the robot, are over."""
        roles = self.roles
        fixed = [i for i in (*self.fixtures, *self.markers) if roles.mechanisms[i] is None]
        fixed = [
            i for i in fixed if not roles.links[i].is_ghostly and not roles.links[i].undrawable
        ]
        robot = self._placed([i for i in self.fixtures if roles.robot in roles.lineages[i]])
        things = [s.piece.mesh.moved(pose) for s in self._objects for pose in s.poses[s.at_reset]]
        above = things or robot[-1:] or self._placed(self.fixtures)
        centres = np.array([mesh.bounds.mean(0) for mesh in above])
        surfaces = self._placed(fixed)
        heights = np.array([_heights_under(centres, mesh) for mesh in surfaces])
        if np.isfinite(heights).any():
            tops = heights.argmax(0)[np.isfinite(heights).any(0)]
            top = np.bincount(tops).argmax()
            under = heights[top][np.isfinite(heights[top])]
            height = np.sort(under)[len(under) // 2]
            level = [s for s in surfaces if abs(s.bounds[1, 2] - height) < _LEVEL_M]
            outline = join([surfaces[top], *level]).bounds[:, :2]  # it may be made of several
        else:
            height = min(mesh.bounds[0, 2] for mesh in [*things, *robot] or above)
            outline = np.array([[-np.inf] * 2, [np.inf] * 2])
        if not things and robot:  # poses are drawn from those that keep the links off the table
            height -= _GRAZING_M * (abs(robot[-1].bounds[0, 2] - height) < _GRAZING_M)
        return float(height), outline

    def _find_foot(self) -> np.ndarray:
        """The x and y of the robot's base, or else of the objects' middle."""
        if (robot := self.roles.robot) is not None:
            return self._moments[0].poses[self.roles.lineages[robot][-2:][0], :2, 3]
        places = [transform(s.poses[0], s.piece.mesh.bounds.mean(0)) for s in self._objects]
        return np.median(places or [np.zeros(3)], axis=0)[:2].round(1)


def _heights_under(points: np.ndarray, mesh: Mesh) -> np.ndarray:
    """(N,) the height of the mesh straight under each of (N, 3) points, or else -inf."""
    import trimesh

    shape = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    down = np.tile([0.0, 0, -1], (len(points), 1))
    hits, rays, _ = shape.ray.intersects_location(points, down, multiple_hits=False)
    heights = np.full(len(points), -np.inf)
    heights[rays] = hits.reshape(-1, 3)[:, 2]
    return heights
