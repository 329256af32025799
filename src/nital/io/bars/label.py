"""The length that is printed at a scale bar."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np

from nital.io.bars.ocr import TextLine, recognise_text
from nital.io.bars.text import Box
from nital.io.calibration.units import parse_length_um

# The recogniser takes the µ of dot-matrix fonts for these letters, and Cyrillic мкм for "MKM".
_UNITS = {
    "µm": r"[µ\u03bcupyh] ?m|micro(?:ns?|met(?:er|re)s?)|mkm|[µ\u03bc]",
    "nm": "nm",
    "mm": "mm",
    "cm": "cm",
    "mil": "mils?",
    "in": r"inch(?:es)?|in\b",
}
_LENGTH = re.compile(
    r"(?<![\w.,×])(\d[\dOo]*(?:[.,][\dOo]+)?|\.\d+) {0,2}(?:"
    + "|".join(f"({one})" for one in _UNITS.values())
    + r")(?![a-z]{1}\b)",
    re.IGNORECASE,
)
# A working distance, a field width, or the last group of a number such as 2 500.
_OTHER_QUANTITY = re.compile(r"(WD|FW|FOV|field|width|size|[=:]|(?<!\S)\d)\W{0,2}$", re.IGNORECASE)
_MIN_PROBABILITY, _CLEAR_PROBABILITY = 0.7, 0.98
_MIN_VOTES = 2
# The gap between two characters, in line heights, above which they belong to different words.
_WORD_GAP = 0.95
# The margins above and beside a line in line heights, and its stretch.
_VARIANTS = (0.1, 0.3, 1.0), (0.2, 0.9, 1.25), (0.0, 0.5, 1.6)


@dataclass(frozen=True)
class Label:
    """`text` is normalised, such as "100 µm". `doubt` says why it cannot be trusted."""

    text: str
    box: Box
    probability: float
    doubt: str = ""

    @property
    def length_um(self) -> float:
        return parse_length_um(self.text)


def read_labels(views: list[np.ndarray], box: Box) -> tuple[list[Label], str]:
    """The lengths in the line of text at `box`, and the whole text. `views` are renderings of one image.

    A length is read from several crops of each view, and is certain only if these agree.
    """
    readings = [_read_line(view, box, *variant) for view, variant in zip(views, _VARIANTS, strict=False)]
    text = " ".join(text for _, text in readings)
    if re.match(r"\W*[µ\u03bcunm]m\b", text) and not re.search(r"\d", text):  # the number was not detected
        box, readings = box._replace(left=max(0, box.left - 3 * box.rows)), []
    elif not re.search(r"\d.{0,3}[mµ\u03bci]", text, re.IGNORECASE):
        return [], text
    found, labels = [label for own, _ in readings for label in own], []
    if not (
        len(found) == 2
        and found[0].text == found[1].text
        and min(one.probability for one in found) > _CLEAR_PROBABILITY
    ):
        found = [label for view in views for variant in _VARIANTS for label in _read_line(view, box, *variant)[0]]
    while found:
        group = [label for label in found if label.box.get_gaps(found[0].box)[1] < 0]
        found = [label for label in found if label not in group]
        labels.append(_choose_reading(group))
    return labels, text


def _choose_reading(group: list[Label]) -> Label:
    best = max(group, key=lambda label: label.probability)
    votes = Counter(label.length_um for label in group if label.probability >= _MIN_PROBABILITY)
    if len(votes) > 1:
        rival = next(one for one in group if one.length_um != best.length_um and one.length_um in votes)
        return replace(best, doubt=f'its label may be "{best.text}" or "{rival.text}"')
    if votes[best.length_um] < _MIN_VOTES:
        return replace(best, doubt=f'its label, perhaps "{best.text}", is hard to read')
    digits = "".join(map(str, Decimal(best.text.split()[0]).normalize().as_tuple().digits))
    if not re.fullmatch(r"\d5?|125?", digits):
        return replace(best, doubt=f'its label reads "{best.text}", which is no round length')
    return best


def _read_line(view: np.ndarray, box: Box, above: float, beside: float, stretch: float) -> tuple[list[Label], str]:
    crop = box.grow(round(above * box.rows), round(beside * box.rows), view.shape)
    line = _insert_spaces(recognise_text(view[crop.window], stretch), _WORD_GAP * box.rows)
    return list(_iter_lengths(line, box, crop.left)), line.text


def _insert_spaces(line: TextLine, min_gap_px: float) -> TextLine:
    """The recogniser often drops the space between two numbers, as in `X100 100µm`."""
    gaps = np.flatnonzero(np.diff(line.columns) > min_gap_px) + 1
    text = "".join(np.insert(np.array(list(line.text), str), gaps, " "))
    return TextLine(text, np.insert(line.columns, gaps, line.columns[gaps]), np.insert(line.probabilities, gaps, 1))


def _iter_lengths(line: TextLine, box: Box, first_column: int) -> Iterator[Label]:
    for match in _LENGTH.finditer(line.text):
        number, unit = re.sub("[Oo]", "0", match[1]), list(_UNITS)[(match.lastindex or 0) - 2]
        # "1,000" is ambiguous, and "00" has lost a digit.
        if _OTHER_QUANTITY.search(line.text[: match.start()]) or re.fullmatch(
            r"[1-9]\d*,\d{3}|0\d.*|[0.,]+|\d{7}.*", number
        ):
            continue
        # Any of several letters stands for µ, so the choice between them needs no certainty.
        probability = line.probabilities[slice(*match.span(1))].min()
        if unit != "µm":
            probability = min(probability, line.probabilities[slice(*match.span(match.lastindex or 0))].min())
        left, right = first_column + line.columns[[match.start(), match.end() - 1]] + np.array([-0.5, 0.7]) * box.rows
        span = box._replace(left=max(box.left, round(left)), right=min(box.right, round(right)))
        if span.columns > 0:
            yield Label(f"{'0' * (number[0] == '.')}{number.replace(',', '.')} {unit}", span, float(probability))
