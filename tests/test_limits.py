"""Which motions pass, judged against the makers' full meshes."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from sim2real_env import load_rig
from sim2real_env.real import clearance, contacts
from sim2real_env.real.limits import Limits
from sim2real_env.rig.envelope import Envelope
from sim2real_env.rig.sampling import sample_joints, sample_objects
from sim2real_env.rig.states import transform

CUBE = np.stack(np.meshgrid(*[[-1.0, 1.0]] * 3), -1).reshape(8, 3)


@pytest.fixture(scope="module")
def limits(rig):
    return Limits(rig, Envelope.above_objects(rig))


class Trials:
    """Seeded motions towards every kind of harm, and the harm that each would really do."""

    def __init__(self, rig):
        self._rig, rng = rig, np.random.default_rng(0)
        self._meshes = [p.mesh.vertices[ConvexHull(p.mesh.vertices).vertices] for p in rig.parts]
        self._envelope = Envelope(
            np.array([[-1, -1, -1], [1, 1, 0.7]]), np.array([[-9] * 7, [2.5] + [9] * 6])
        )
        self.limits = Limits(rig, self._envelope)
        self.limits._clearance.along = self._remembered(self.limits._clearance.along)
        aside = np.radians([110, 0, 0, 20, 0, 20, 0])

        def at(*point):
            return rig.arm.inverse_kinematics(np.array(point), rig.home + np.eye(7)[0] * point[1])

        headings = [  # from a pose, and roughly where to
            (rig.home, rig.home + np.array([0, 0, 0, 0, 0, 0, np.nan])),
            (np.radians([110, 30, 0, 90, 0, -85, 0]), np.radians([110, 30, 0, 90, 0, -99, 0])),
            (aside + np.eye(7)[0] * 0.45, aside + np.eye(7)[0] * 0.7),
            (at(0.3, 0, 0.65), at(0.3, 0, 0.73)),
            (at(0.1, 0.45, 0.05), at(0.1, 0.45, -0.01)),
            (at(0.1, 0.45, 0.01), at(0.15, 0.45, 0.02)),
            (at(0.5, 0, 0.2), at(0.5, 0, 0.1)),
            (np.radians([110, -10, 0, 25, 0, 140, 0]), np.radians([110, -10, 0, 3, 0, 150, 0])),
        ]
        absent = rig.states().object_poses[0]
        self.cases = [
            (start, start + (end - start) * rng.uniform(0.1, 1.3), absent, ())
            for start, end in headings
            for _ in range(8)
        ]
        for _ in range(12):  # something lies in the air, near where the tool is going
            goal = aside + rng.uniform(0.1, 0.3) * np.eye(7)[0]
            poses, k = absent.copy(), rng.integers(len(absent))
            poses[k] = rig.arm.tool_pose(goal + 0.15 * np.eye(7)[0])
            poses[k, :3, :3] = Rotation.from_rotvec(rng.normal(0, 2, 3)).as_matrix()
            poses[k, :3, 3] += rng.normal(0, 0.03, 3)
            self.cases.append((aside, goal, poses, ()))
            self.cases.append((aside, goal, absent, [poses[k, :3, 3] + 0.03 * CUBE]))

    def harms_allowed(self):
        passed = (n for n, case in enumerate(self.cases) if self.limits.objection(*case) is None)
        return {harm for n in passed for harm in self.harms(n)}

    @staticmethod
    def _remembered(along):
        known = {}

        def remembering(path, *rest):
            key = path.joints.tobytes(), path.object_poses.tobytes()
            return known.get(key) or known.setdefault(key, along(path, *rest))

        return remembering

    @functools.cache  # noqa: B019 (there is one instance)
    def harms(self, n):
        rig, (start, goal, object_poses, obstacles) = self._rig, self.cases[n]
        if not np.isfinite(goal).all():
            return {"not finite"}
        poses = rig.poses(rig.states(np.linspace(start, goal, 4), np.stack([object_poses] * 4)))
        links = [transform(poses[:, i, None], self._meshes[i]) for i in range(len(rig.links))]
        arm, tools = np.concatenate(links[2:], 1), rig.arm.tool_pose(np.stack([start, goal]))
        objects = [
            transform(pose, mesh)
            for pose, mesh in zip(object_poses, self._meshes[len(links) :], strict=True)
            if np.isfinite(pose).all()
        ]
        over_area = ((rig.object_area[0] < arm[..., :2]) & (arm[..., :2] < rig.object_area[1])).all(
            2
        )
        lowest, shift = arm[..., 2].min(1), tools[1, :3, 3] - tools[0, :3, 3]

        def touches(points, others):
            planes = ConvexHull(others).equations
            points = points[(np.abs(points - others.mean(0)) < np.ptp(others, axis=0)).all(-1)]
            return ((points @ planes[:, :3].T + planes[:, 3]).max(1) < 0).any()

        found = {
            "joint limit": ((goal < rig.arm.limits[:, 0]) | (goal > rig.arm.limits[:, 1])).any(),
            "joint range": (goal > self._envelope.joint_range[1]).any(),
            "workspace": tools[1, 2, 3] > self._envelope.tool_box[1, 2],
            "table": lowest[1:].min() < min(lowest[0], 0.015),
            "dragged": lowest[0] < 0.015 and np.linalg.norm(shift[:2]) > shift[2],
            "object area": (over_area & (arm[..., 2] < rig.tallest_m + 0.015)).any(),
            "object": any(touches(arm, each) for each in objects),
            "obstacle": any(touches(arm, each) for each in obstacles),
            "itself": any(
                touches(links[i][-1], links[j][-1]) for i in (5, 6, 7) for j in (0, 1, 2)
            ),
        }
        return {name for name, happens in found.items() if happens}


@pytest.fixture(scope="module")
def trials(rig):
    return Trials(rig)


def test_no_motion_that_passes_does_any_harm_and_many_pass(trials):
    assert trials.harms_allowed() == set()
    assert sum(trials.limits.objection(*case) is None for case in trials.cases) > 15


CHECKS = {
    "_past_joint_limits": "joint limit",
    "_past_joint_range": "joint range",
    "_past_workspace": "workspace",
    "_not_rising": "dragged",
    contacts.TABLE: "table",
    contacts.ITSELF: "itself",
    contacts.OBJECT: "object",
    contacts.OBSTACLE: "obstacle",
    contacts.OBJECT_AREA: "object area",
}


@pytest.mark.parametrize("check", CHECKS, ids=CHECKS.values())
def test_the_property_fails_without_any_one_check(trials, monkeypatch, check):
    if isinstance(check, str):
        monkeypatch.setattr(Limits, check, lambda *_: None)
    else:
        along = trials.limits._clearance.along
        without = lambda *given: {k: v for k, v in along(*given).items() if k != check}  # noqa: E731
        monkeypatch.setattr(trials.limits._clearance, "along", without)
    assert CHECKS[check] in trials.harms_allowed()


def test_the_property_fails_without_the_check_of_the_goal_or_with_none(trials, monkeypatch):
    monkeypatch.setattr(Limits, "_malformed", lambda *_: None)
    with pytest.raises(ValueError, match="NaN"):
        trials.harms_allowed()
    monkeypatch.setattr(Limits, "objection", lambda *_: None)
    assert trials.harms_allowed() == {*CHECKS.values(), "not finite"}


def test_distances_are_to_the_real_meshes_and_never_longer(rig, monkeypatch, capfd):
    monkeypatch.setattr(clearance, "_MAX_SHAPES", 0)
    stored = rig.with_surfaces([part.surface for part in rig.parts])
    flange = transform(rig.poses(rig.states())[0, len(rig.links) - 1], rig.links[-1].mesh.vertices)
    lowest = flange[flange[:, 2].argmin()]
    slab = lowest - [0, 0, 0.03] + CUBE * [0.04, 0.04, 0.01]
    for each, loosest_m in ((rig, 0.001), (stored, 0.005)):
        room = clearance.Clearance(each)
        for obstacle in (slab, [lowest - [0, 0, 0.02]]):
            gaps = room.along(rig.states(), [obstacle], contacts.Contacts.named(rig))
            assert 0.02 - loosest_m < gaps[contacts.OBSTACLE].min() < 0.02 + 1e-6
    assert "b3Warning" not in capfd.readouterr().out


def test_being_close_to_one_thing_is_no_licence_to_touch_another(rig, limits):
    start, goal = rig.arm.inverse_kinematics(np.array([[0.45, 0, 0.3], [0.45, 0, 0.34]]), rig.home)
    under = np.array([0.45, 0, 0.28]) + 0.018 * CUBE
    highest = max(
        (
            transform(pose, link.mesh.vertices)
            for pose, link in zip(rig.poses(rig.states(goal[None]))[0], rig.links, strict=False)
        ),
        key=lambda points: points[:, 2].max(),
    )
    over = [highest[highest[:, 2].argmax()] + [0, 0, 0.012]]
    assert limits.objection(start, goal, obstacles=[under]) is None
    assert "close to an obstacle" in limits.objection(start, goal, obstacles=[under, over])


@pytest.mark.parametrize("obstacle", [np.full((4, 3), np.nan), np.ones((4, 2)), np.ones((0, 3))])
def test_a_malformed_obstacle_holds_the_arm(rig, limits, obstacle):
    assert "finite 3D points" in limits.objection(rig.home, rig.home, obstacles=[obstacle])


def test_the_shipped_cells_reach_their_whole_area_and_range(reacher, imitator):
    rig, rng = reacher.rig, np.random.default_rng(0)
    tight = replace(rig, hover_m=rig.tallest_m + 0.02)  # the lowest that a rig file allows
    grid = np.stack(np.meshgrid(*np.linspace(*rig.object_area, 3).T), -1).reshape(-1, 2)
    limits = Limits(tight, Envelope.above_objects(tight))
    for place, layout in zip(grid, sample_objects(rig, len(grid), rng), strict=True):
        layout[np.argmax([part.bounds[1, 2] for part in rig.objects]), :2] = place
        point = tight.hover_points(place)
        ends = rig.arm.inverse_kinematics(point + np.outer([0.03, 0], [0, 0, 1]), rig.home)
        assert limits.objection(*ends, rig.states(objects=layout[None]).object_poses[0]) is None
    rig = imitator.rig
    limits = Limits(rig, Envelope.within_joint_range(rig))
    goals = sample_joints(rig, 40, rng)
    assert [limits.objection(rig.home, goal) for goal in goals] == [None] * 40


def test_each_obstacle_is_named_even_when_only_the_middle_of_the_path_meets_it(write_rig):
    ranges = [[-170, 170], [-110, 110], [-170, 170], [0, 200], [-170, 170], [-90, 170], [-170, 170]]
    rig = load_rig(
        write_rig(
            f"robot: {{joint_range_deg: {ranges}}}\nobjects: {{post: {{box: [0.05, 0.05, 0.4]}}}}"
        )
    )
    limits = Limits(rig, Envelope.within_joint_range(rig))
    left, right = np.radians([[110, 0, 0, 20, 0, 20, 0], [170, 0, 0, 20, 0, 20, 0]])
    between = rig.states(
        objects=rig.arm.tool_pose((left + right) / 2)[None, None, :3, 3]
    ).object_poses[0]
    assert limits.objection(left, right) is None
    assert "an object" in limits.objection(left, right, between)
    assert "where objects stand" in limits.objection(left, left * [-1, 1, 1, 1, 1, 1, 1])
    assert "the table" in limits.objection(left, np.radians([110, 60, 0, 60, 0, 0, 0]))
    assert "itself" in limits.objection(left, np.radians([110, -10, 0, 3, 0, 150, 0]))
    assert "joint 4 would leave its limits" in limits.objection(left, left - np.eye(7)[3])


def test_an_arm_that_starts_too_low_may_only_rise(rig, limits):
    low, lower, higher = rig.arm.inverse_kinematics(
        np.array([[0.45, 0, z] for z in (0.09, 0.08, 0.11)]), rig.home
    )
    assert limits.objection(low, higher) is None
    across = rig.arm.inverse_kinematics(np.array([0.45, 0.2, 0.1]), rig.home)
    assert "but up" in limits.objection(low, across)
    assert limits.objection(low, lower) is not None
