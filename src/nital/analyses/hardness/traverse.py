"""A hardness profile, and the depth at which it falls to a limit (ISO 18203)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nital.measure.estimate import Estimate


@dataclass(frozen=True, eq=False)
class Profile:
    """Ascending depths, with the mean hardness and its half-width at each."""

    depths_um: np.ndarray
    hardness: np.ndarray
    half_widths: np.ndarray


def build_profile(indents: Sequence[Mapping[str, Any]]) -> Profile | None:
    """From entries of `indents` in the results. Those of parallel rows, at one depth, are averaged."""
    groups: list[list[Mapping[str, Any]]] = []
    for indent in sorted(
        (one for one in indents if one["depth_um"] is not None and one["hardness"]), key=lambda one: one["depth_um"]
    ):
        # A tenth of a Knoop indent's diagonal is less than its width.
        if not groups or indent["depth_um"] - groups[-1][0]["depth_um"] > min(0.1 * indent["diagonals_um"][0], 20):
            groups.append([])
        groups[-1].append(indent)
    if len(groups) < 2:
        return None
    keys = "depth_um", "hardness", "hardness_uncertainty"
    return Profile(*np.array([np.mean([[one[key] for key in keys] for one in group], axis=0) for group in groups]).T)


def find_crossings(depths_um: np.ndarray, hardness: np.ndarray, limit: float) -> np.ndarray:
    """The depths at which the profile falls through `limit`, interpolated between neighbouring indents."""
    index = np.flatnonzero((hardness[:-1] >= limit) & (hardness[1:] < limit))
    return depths_um[index] + np.diff(depths_um)[index] * (hardness[index] - limit) / -np.diff(hardness)[index]


def estimate_case_depth(profile: Profile, limit: float) -> Estimate:
    """The first crossing. Its interval spans the crossings of the profile raised and lowered by its uncertainty."""
    crossings = find_crossings(profile.depths_um, profile.hardness, limit)
    if not len(crossings):
        return Estimate(cause=f"The profile does not fall through {limit:.0f}, so it gives no depth.")
    lowered, raised = (
        find_crossings(profile.depths_um, profile.hardness + sign * profile.half_widths, limit) for sign in (-1, 1)
    )
    depth_um = float(crossings[0])
    # Where the shifted profile has no crossing on that side, the depth is unbounded there.
    low = min(depth_um, float(lowered[0])) if len(lowered) else 0.0
    high = max(float(crossings[-1]), float(raised[-1]) if len(raised) else math.inf)
    cause = (
        f"The profile falls through {limit:.0f} more than once; the first depth is given."
        if len(crossings) > 1
        else None
    )
    return Estimate(value=depth_um, interval=(low, high if high < math.inf else None), cause=cause)
