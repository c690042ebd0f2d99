"""A first layout for any arm: a home, an object area, a table and a camera to suit its size."""

from dataclasses import dataclass

import numpy as np

from sim2real_env.rig.arm import DOWN, Arm
from sim2real_env.rig.sampling import sample_within
from sim2real_env.rig.states import transform
from sim2real_env.rig.urdf import Robot

# In the arm's reach, from its first joint, with x the way it faces.
_HOMES = np.array([[0.42, 0, 0.38], [0.52, 0, 0.34]])
_AREA = np.array([[0.38, -0.3, 0.2], [0.72, 0.3, 0.2]])  # at about the height of hovering
_TABLE = np.array([[-0.4, -0.8, 0], [1.3, 0.8, 0]])
_TO_CAMERA = np.array([0.72, -0.42, 0.55])
_HALF_VIEW_TANS = np.array([0.45, 0.33])  # the template's lens across and up, less a margin
_FACINGS = np.array(
    [[[c, -s, 0], [s, c, 0], [0, 0, 1]] for c, s in ((1, 0), (0, -1), (0, 1), (-1, 0))]
)
_STARTS = 32


@dataclass(frozen=True, eq=False)
class Layout:
    reach_m: float
    home: np.ndarray  # (J,)
    joint_range: np.ndarray  # (2, J) lowest and highest
    object_area: np.ndarray  # (2, 2) likewise, of x and y
    table: np.ndarray  # (2, 2)
    camera_position: np.ndarray
    looking_at: np.ndarray


def lay_out(robot: Robot, home: np.ndarray | None) -> Layout:
    """Without a `home`, one is found: elbow up, with the tool high and as near down as it goes."""
    arm, rng = robot.arm, np.random.default_rng(0)
    foot = arm.origins[0, :3, 3] * [1, 1, 0]
    anywhere = sample_within(arm.limits.T, (2000,), rng)
    reach = float(np.linalg.norm((arm.tool_pose(anywhere)[:, :3, 3] - foot)[:, :2], axis=1).max())
    reach = max(reach, robot.links[-1].mesh.area ** 0.5)  # a turntable's tool point stays put
    facing = _FACINGS[0]
    if home is None:
        goals = foot + reach * _HOMES @ _FACINGS.swapaxes(1, 2)
        home, best = _find_home(robot, goals, anywhere[:_STARTS], reach)
        facing = _FACINGS[best]

    def placed(box: np.ndarray) -> np.ndarray:
        return np.sort(foot + reach * box @ facing.T, axis=0)

    area = _reachable(arm, home, placed(_AREA), 0.01 * reach)
    joint_range = np.clip(home + np.radians([[-30], [30]]), *arm.working_limits.T)
    posed = arm.tool_pose(sample_within(joint_range, (16,), rng))[:, :3, 3]
    shown = np.vstack(
        [*_link_corners(robot, home), _corners(area) * [1, 1, 0], posed[posed[:, 2] > 0]]
    )
    camera = _framing(shown, facing @ _TO_CAMERA / np.linalg.norm(_TO_CAMERA))
    return Layout(reach, home, joint_range, area[:, :2], placed(_TABLE)[:, :2], *camera)


def lay_out_around(
    robot: Robot, joints: np.ndarray, objects: np.ndarray | None, table: np.ndarray
) -> Layout:
    """For a cell that exists: its arm was seen at (N, J) `joints`, from its home onwards.

    `objects` are the (2, 3) corners of where those stood. The (2, 2) `table` may be endless.
    """
    arm, home = robot.arm, joints[0]
    tools = arm.tool_pose(joints)[:, :3, 3]
    hand = np.percentile(tools, [20, 80], axis=0)
    area = hand + np.array([[-0.05], [0.05]]) if objects is None else objects
    moving = _link_corners(robot, home)[[link.body > 0 for link in robot.links]].reshape(-1, 3)
    shown = np.vstack([moving, _corners(area), *[_corners(hand)] * bool(len(arm))])
    shown[:, 2] = shown[:, 2].clip(0)
    facing = _FACINGS[(_FACINGS[:, :2, 0] @ area.mean(0)[:2]).argmax()]
    size = float(np.ptp(shown, axis=0).max())
    near = shown.mean(0)[:2] + np.array([[-1.5], [1.5]]) * size
    # It is cut down only where it is a floor, as shadows and the stand-in's planks go by it.
    table = np.where(np.ptp(table, axis=0) > 3 * size, np.clip(near, *table), table)
    slack = np.where(arm.prismatic, 0.05, np.radians(15))
    joint_range = np.clip([joints.min(0) - slack, joints.max(0) + slack], *arm.limits.T)
    camera = _framing(shown, facing @ _TO_CAMERA / np.linalg.norm(_TO_CAMERA))
    return Layout(size, home, joint_range, area[:, :2], table, *camera)


def _framing(points: np.ndarray, back: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The position and aim of the nearest level camera that looks along -`back` at all points."""
    right = np.cross(back, DOWN) / np.linalg.norm(back[:2])
    axes = np.stack([right, np.cross(back, right)])
    slack = (points @ back)[:, None] * _HALF_VIEW_TANS
    high, low = (points @ axes.T + slack).max(0), (points @ axes.T - slack).min(0)
    middle = (high + low) / 2 @ axes
    distance = ((high - low) / 2 / _HALF_VIEW_TANS).max()
    return middle + distance * back, middle + (points @ back).mean() * back


def _find_home(
    robot: Robot, goals: np.ndarray, starts: np.ndarray, reach_m: float
) -> tuple[np.ndarray, int]:
    """The best pose that inverse kinematics finds for (facings, N, 3) goals, and its facing."""
    arm, middle = robot.arm, robot.arm.limits.mean(1)
    points = goals.repeat(len(starts), axis=1)
    joints = arm.inverse_kinematics(points, np.tile(starts, (goals.shape[1], 1)), iterations=40)
    for _ in range(8):  # draw spare joints to the middle of their travel
        turns = np.round((joints - middle) / (2 * np.pi)) * ~arm.prismatic
        joints = joints - 2 * np.pi * turns
        joints = arm.inverse_kinematics(points, joints + 0.3 * (middle - joints), iterations=10)
    joints[..., -1] = np.where(_only_spins(arm), middle[-1], joints[..., -1])
    tools = arm.tool_pose(joints)
    frames, corners = np.array([link.body for link in robot.links]), _link_corners(robot, joints)
    lowest = corners[..., 2][:, :, frames > 1].min((2, 3), initial=np.inf)
    centres = corners.mean(-2)
    to_hand = centres[:, :, frames < len(arm) - 2] - tools[..., None, :3, 3]
    room = np.linalg.norm(to_hand, axis=-1).min(-1, initial=reach_m)
    half_travel = np.clip(np.ptp(arm.limits, axis=1) / 2, 1e-9, np.pi)
    faults = (
        10 * np.linalg.norm(tools[..., :3, 3] - points, axis=-1) / reach_m
        + 10 * (lowest < 0)
        + 2 * np.linalg.norm(tools[..., :3, 2] - DOWN, axis=-1)
        - 2 * arm.forward_kinematics(joints)[..., 2, 3].mean(-1) / reach_m
        - 3 * room / reach_m
        + (((joints - middle) / half_travel) ** 2).mean(-1)
        + 0.05 * (np.arange(len(goals)) > 0)[:, None]  # x is forward, unless the joints object
    )
    facing, start = np.unravel_index(faults.argmin(), faults.shape)
    return joints[facing, start], int(facing)


def _only_spins(arm: Arm) -> bool:
    """Whether the last joint turns the tool about the way it points."""
    return bool(not arm.prismatic[-1] and abs(arm.axes[-1] @ arm.tool_to_last[:3, 2]) > 0.99)


def _reachable(arm: Arm, home: np.ndarray, box: np.ndarray, tolerance_m: float) -> np.ndarray:
    """The box, shrunk until the tool reaches its corners. If it never does, the box as it is."""
    for share in np.linspace(1, 0.4, 7):
        smaller = box.mean(0) + share * (box - box.mean(0))
        corners = _corners(smaller)
        reached = arm.tool_pose(arm.inverse_kinematics(corners, home))[:, :3, 3]
        if np.linalg.norm(reached - corners, axis=1).max() < tolerance_m:
            return smaller
    return box


def _corners(box: np.ndarray) -> np.ndarray:
    """(8, 3) from the (2, 3) lowest and highest."""
    return np.stack(np.meshgrid(*box.T), axis=-1).reshape(8, 3)


def _link_corners(robot: Robot, joints: np.ndarray) -> np.ndarray:
    """(..., links, 8, 3) corners of the links' boxes in the base frame."""
    poses = robot.arm.forward_kinematics(joints)[
        ..., [link.body for link in robot.links], None, :, :
    ]
    return transform(
        poses, np.reshape([_corners(link.mesh.bounds) for link in robot.links], (-1, 8, 3))
    )
