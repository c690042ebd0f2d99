"""How far a policy's estimates are from a state table."""

from collections.abc import Mapping

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.perception.estimator import Estimate
from sim2real_env.policies.policy import Policy
from sim2real_env.rig import StateTable


def errors_against(
    policy: Policy, estimates: Mapping[str, Estimate], table: StateTable
) -> np.ndarray:
    """(N, K) millimetres where it estimates objects, else (N, J) degrees."""
    if not (table.has_objects if policy.unknown == "objects" else table.has_joints):
        raise Sim2RealError(f"The table has no columns to score a {policy.task} policy against.")
    truth = table.states[table.rows_for(list(estimates))]
    found = np.stack([policy.sought(each) for each in estimates.values()])
    if policy.unknown == "joints":
        return np.degrees(np.abs(found - truth.joints))
    return 1000 * np.linalg.norm(found[..., :3, 3] - truth.positions, axis=-1)
