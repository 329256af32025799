"""The standards' conditions on an indent's shape and position."""

from collections.abc import Sequence

import numpy as np

from nital.analyses.hardness.indent import Indent

MAX_DIAGONAL_DIFFERENCE = 0.05
BRINELL_DIAMETER_RANGE = 0.24, 0.6
"""As shares of the ball's diameter."""

UNEQUAL = "diagonals differ by over 5%"
NEAR_INDENT = "too near another indent"
NEAR_EDGE = "too near the edge"
OUT_OF_RANGE = "diameter outside 0.24 to 0.6 of the ball's"
# Stage steps and rounding must not flag a spacing that was set to the limit.
_TOLERANCE = 0.98


def flag_indents(
    indents: Sequence[Indent], depths_px: Sequence[float | None], is_light_metal: bool, ball_px: float | None
) -> list[list[str]]:
    """For each indent, the conditions that it breaks."""
    spacing, edge_distance = (6, 3) if is_light_metal else (3, 2.5)
    centres, flags = np.array([indent.centre for indent in indents]), []
    lengths_px = np.array([indent.length_px for indent in indents])
    for index, (indent, depth_px) in enumerate(zip(indents, depths_px, strict=True)):
        offsets, size_px = centres - indent.centre, indent.length_px
        distances = np.hypot(*offsets.T) / np.maximum(lengths_px, size_px) / spacing
        if indent.shape == "knoop":  # two lengths apart end to end, and the usual multiple of its width side by side
            axes = indent.tips[:2] - indent.tips[2:]
            size_px = float(np.hypot(*axes[1]))
            normal = axes[0, ::-1] * (-1, 1) / indent.length_px
            distances = np.maximum(
                np.abs(offsets @ axes[0]) / indent.length_px**2 / 2, np.abs(offsets @ normal) / size_px / spacing
            )
        is_out_of_range = (
            bool(ball_px) and not BRINELL_DIAMETER_RANGE[0] <= size_px / (ball_px or 1) <= BRINELL_DIAMETER_RANGE[1]
        )
        conditions = {
            UNEQUAL: np.ptp(indent.diagonals_px) > MAX_DIAGONAL_DIFFERENCE * indent.length_px,
            NEAR_INDENT: np.delete(distances, index).min(initial=np.inf) < _TOLERANCE,
            NEAR_EDGE: depth_px is not None and depth_px < _TOLERANCE * edge_distance * size_px,
            OUT_OF_RANGE: is_out_of_range,
        }
        flags.append([text for text, is_broken in conditions.items() if is_broken])
    return flags
