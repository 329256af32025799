"""The tools that draw a line across a row of arms, and that correct a line's arm marks."""

from dataclasses import replace

import numpy as np

from nital.analyses.dendrites.profiles import MIN_ARM_COUNT
from nital.analyses.dendrites.spectrum import count_periods
from nital.analyses.readings import ADD, DELETE, Reading, make_reading_tool
from nital.image.micrograph import Micrograph
from nital.runs.corrections import Correction

MAX_TYPED_ARM_COUNT = 40


def draw_line(image: Micrograph, correction: Correction) -> Reading:
    """With evenly spaced marks for the arm count that was typed, or else for the one that is counted."""
    start, end = np.array(correction.points, float)[[0, -1]]
    arm_count = int(correction.value) if correction.value else round(count_periods(image, start, end)) + 1
    return Reading("line", np.linspace(start, end, max(arm_count, 2)))


def _add_arm(line: Reading, correction: Correction) -> Reading:
    """On the line, next to the correction's last point. Beyond an end, it lengthens the line."""
    span = line.points[-1] - line.points[0]
    positions = (np.vstack([line.points, correction.points[-1]]) - line.points[0]) @ span / max(span @ span, 1e-9)
    return replace(line, points=line.points[0] + np.outer(np.sort(positions), span))


def _remove_arm(line: Reading, correction: Correction) -> Reading:
    """A line keeps its last two marks."""
    nearest = int(np.hypot(*(line.points - correction.points[0]).T).argmin())
    return replace(line, points=np.delete(line.points, nearest, 0)) if len(line.points) > 2 else line


def _move_arm(line: Reading, correction: Correction) -> Reading:
    return _add_arm(_remove_arm(line, correction), correction) if len(line.points) > 2 else line


EDITORS = {"add-arm": _add_arm, "move-arm": _move_arm, "remove-arm": _remove_arm}
TOOLS = (
    make_reading_tool(
        ADD,
        "Add line",
        "line",
        "Drag from the centre of the first arm to that of the last.",
        tuple(map(str, range(MIN_ARM_COUNT, MAX_TYPED_ARM_COUNT + 1))),
    ),
    make_reading_tool(DELETE, "Delete line", "click", "Click a line to leave it out."),
    make_reading_tool("add-arm", "Add arm", "click", "Click an arm that a line has missed."),
    make_reading_tool("move-arm", "Move arm", "line", "Drag an arm's mark along its line."),
    make_reading_tool("remove-arm", "Remove arm", "click", "Click a mark that is no arm."),
)
