"""Matching a rig's parts with a simulator's links, so that the simulator yields the rig's state."""

from collections.abc import Collection
from typing import Any

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.rig import Part, Rig
from sim2real_env.rig.gripper import OPENINGS
from sim2real_env.rig.meshes import Mesh
from sim2real_env.rig.states import PosedStates, wrap
from sim2real_env.sim.adapters.finding import scene_in
from sim2real_env.sim.adapters.roles import Piece, Roles, drawable, has_shape, is_backdrop, is_near
from sim2real_env.sim.adapters.scene import Scene, ball_angles, floating_joints

_TOOL = "tool"
_ABSENT = np.full((1, 4, 4), np.nan)  # the pose that a source of -1 picks
_ADVICE = (
    "Write a rig for this environment with `sim2real init --env`, and fit a translator on that."
)


def names_of(given: Collection[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


class AdaptedSimulator:
    """The PyBullet or MuJoCo simulation inside `env`, as a `Simulator` of `rig`.

    It follows the environment through new bodies, models and clients. A copy finds its own.
    """

    def __init__(self, env: Any, rig: Rig, leave_out: Collection[str] = ()) -> None:
        self.rig, self._env, self._leave_out = rig, env, names_of(leave_out)
        self._binding: Binding | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return AdaptedSimulator, (self._env, self.rig, self._leave_out)

    def refresh(self) -> "Binding":
        """Look for the simulator again, as a reset may have replaced it."""
        scene = scene_in(self._env, self._binding.scene if self._binding else None)
        if self._binding is None or scene is not self._binding.scene:
            self._binding = None  # so that a refusal leaves no stale scene behind
            self._binding = Binding(scene, self.rig, {*self.rig.left_out, *self._leave_out})
        return self._binding

    def current_state(self) -> PosedStates:
        binding = self._binding
        return (binding if binding and binding.scene.is_current() else self.refresh()).state()


class Binding:
    """Links are matched by name. Objects are matched by name, or else by shape, in order."""

    def __init__(self, scene: Scene, rig: Rig, left_out: Collection[str]) -> None:
        self.scene, self._rig, self._roles = scene, rig, Roles(scene.links)
        self._sources = np.full(len(rig.parts), -1)  # the link that places each part, if any does
        self._offsets = np.tile(np.eye(4), (len(rig.parts), 1, 1))  # each part in that link's frame
        self._find_links()
        self._find_joints()
        poses, positions = scene.read()
        self._to_base = rig.world_to_base
        if self._to_base is None:
            self._to_base = self._from_robot(poses, positions)
        poses = self._to_base @ poses
        for part, source in zip(rig.links, self._sources, strict=False):
            self._check_link(part, source)
        others = [index for index in self._roles.shown(left_out) if index not in self._sources]
        self._find_objects(others, poses)
        for row, part in enumerate(rig.links):
            link = scene.links[self._sources[row]]
            if link.name == part.name and not link.shows:
                self._sources[row] = -1
        self._centres = np.reshape([[*part.centre, 1] for part in rig.objects], (-1, 4))
        self._radii = np.array([part.radius_m for part in rig.objects])
        self._fingers = _Fingers(rig)

    def state(self) -> PosedStates:
        poses, positions = self.scene.read()
        poses = np.concatenate([self._to_base @ poses, _ABSENT])
        parts = poses[self._sources] @ self._offsets
        objects = parts[len(self._rig.links) :]
        # What has fallen off the table, or is parked under it, is out of sight.
        objects[(objects[:, 2] * self._centres).sum(1) < -self._radii] = np.nan
        return PosedStates(
            self._joints(poses, positions)[None],
            objects[None].copy(),
            openings=self._fingers.opening(parts),
            part_poses=parts[None],
        )

    def _find_links(self) -> None:
        links = self._rig.links
        names = {link.name: index for index, link in enumerate(self.scene.links)}
        for index, part in enumerate(links):
            carriers = [each for each in links[:index] if each.body == part.body]
            given = carriers[0] if part.name == _TOOL and _TOOL not in names and carriers else part
            if given.name not in names:
                raise Sim2RealError(
                    f"The rig's link {part.name!r} is not in the simulator, whose links are "
                    f"{', '.join(names) or 'none'}. {_ADVICE}"
                )
            self._sources[index] = names[given.name]
            self._offsets[index] = np.linalg.inv(given.own_frame)

    def _find_joints(self) -> None:
        links, self._floating = self.scene.links, None
        joints = [joint for link in links for joint in link.joints]
        for index, link in enumerate(links):
            if link.free and floating_joints(link)[0].name in self._rig.arm.names:
                self._floating, joints = index, [*joints, *floating_joints(link)]
        addresses = {joint.name: joint.address for joint in joints}
        for name in self._rig.arm.names:
            if name not in addresses:
                raise Sim2RealError(f"The rig's joint {name!r} is not in the simulator. {_ADVICE}")
        if len(self._rig.arm.names) < len(self._rig.arm):
            raise Sim2RealError(f"This file is too old to name its joints. {_ADVICE}")
        self._addresses = np.array([addresses[name] for name in self._rig.arm.names], int)
        self._turning = (self._addresses < 0) & ~self._rig.arm.prismatic

    def _joints(self, poses: np.ndarray, positions: np.ndarray) -> np.ndarray:
        if self._floating is None:
            return positions[self._addresses]
        base, home = poses[self._floating], self._rig.home
        joints = np.concatenate([positions, base[:3, 3], ball_angles(base)])[self._addresses]
        return np.where(self._turning, home + wrap(joints - home), joints)

    def _from_robot(self, poses: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """The world in the frame of a rig that does not say, by where the robot stands in both."""
        if not self._rig.links or self._floating is not None:
            return np.eye(4)
        in_rig = self._rig.poses(self._rig.states(positions[None, self._addresses]))[0, 0]
        return in_rig @ np.linalg.inv(poses[self._sources[0]] @ self._offsets[0])

    def _check_link(self, part: Part, source: int) -> None:
        link = self.scene.links[source]
        if link.name != part.name or not link.shows:
            return
        mesh = drawable(link).moved(part.own_frame)
        if not is_near(mesh.bounds, part.declared_bounds, np.ptp(mesh.bounds, axis=0).max()):
            raise _other_shape(part, mesh)

    def _find_objects(self, others: list[int], poses: np.ndarray) -> None:
        roles, first = self._roles, len(self._rig.links)
        wanted = dict(enumerate(self._rig.objects, first))
        named = {part.name for part in wanted.values()}
        links = self.scene.links

        def counts(index: int) -> bool:
            if any(links[each].name in named for each in roles.lineages[index]):
                return True
            if roles.is_marker(index):
                return False
            mesh = drawable(links[index])
            return roles.is_loose(index) or not is_backdrop(mesh.moved(poses[index]))

        pieces = roles.pieces(list(filter(counts, others)))
        for piece in sorted(pieces, key=lambda piece: piece.name not in named):
            fits = [row for row, part in wanted.items() if _has_shape(part, piece)]
            namesake = next((row for row in wanted if wanted[row].name == piece.name), None)
            if not fits and namesake is not None:
                raise _other_shape(wanted[namesake], piece.mesh.moved(wanted[namesake].own_frame))
            if not fits:
                raise _unknown(piece, self._rig)
            row = min(fits, key=lambda row: row != namesake)
            part = wanted.pop(row)
            to_part = part.own_frame.copy()
            centres = part.declared_bounds.mean(0), piece.mesh.moved(to_part).bounds.mean(0)
            to_part[:3, 3] += centres[0] - centres[1]
            self._sources[row], self._offsets[row] = piece.root, np.linalg.inv(to_part)


class _Fingers:
    """Finds the opening that puts a rig's fingers nearest to where a simulator has them."""

    def __init__(self, rig: Rig) -> None:
        on_hand = [row for row, part in enumerate(rig.links) if part.body == len(rig.arm)]
        self._rows = [row for row in on_hand if rig.links[row].finger is not None]
        self._palm = next((row for row in on_hand if row not in self._rows), None)
        if rig.gripper is not None:
            joints = np.array([part.finger for part in rig.fingers])
            self._moves = rig.gripper.motions(OPENINGS)[:, joints].reshape(len(OPENINGS), -1)

    def opening(self, parts: np.ndarray) -> np.ndarray:
        """(1,) from (parts, 4, 4) poses."""
        if self._palm is None or not self._rows:
            return np.ones(1)
        moves = np.linalg.inv(parts[self._palm]) @ parts[self._rows]
        return OPENINGS[[np.square(self._moves - moves.ravel()).sum(1).argmin()]]


def _has_shape(part: Part, piece: Piece) -> bool:
    return has_shape(piece.mesh.moved(part.own_frame), part.declared_bounds, part.area_m2)


def _sides(bounds: np.ndarray) -> str:
    return "×".join(f"{side:.0f}" for side in 1000 * np.ptp(bounds, axis=0)) + " mm"


def _other_shape(part: Part, mesh: Mesh) -> Sim2RealError:
    return Sim2RealError(
        f"{part.name!r} has another shape or place in the simulator ({_sides(mesh.bounds)}, "
        f"{mesh.area * 1e4:.0f} cm²) than in the rig ({_sides(part.declared_bounds)}, "
        f"{part.area_m2 * 1e4:.0f} cm²). {_ADVICE}"
    )


def _unknown(piece: Piece, rig: Rig) -> Sim2RealError:
    objects = ", ".join(f"{p.name} ({_sides(p.declared_bounds)})" for p in rig.objects)
    return Sim2RealError(
        f"The simulator's {piece.name!r} ({_sides(piece.mesh.bounds)}) is not in the rig, whose "
        f"objects are {objects or 'none'}. {_ADVICE} If no camera would see it, leave it out by "
        "name."
    )
