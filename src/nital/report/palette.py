"""Colours that readers with colour-blindness can tell apart."""

import colorsys

import numpy as np

type Colour = tuple[int, int, int]

# Okabe and Ito's set, then Paul Tol's muted one.
_DISTINCT = "0072B2 E69F00 009E73 CC79A7 56B4E9 D55E00 F0E442 332288 88CCEE 882255 44AA99 999933 AA4499 DDCC77 117733"
_CLASSES: list[Colour] = [(red, green, blue) for red, green, blue in map(bytes.fromhex, _DISTINCT.split())]

GOOD: Colour = _CLASSES[0]
BAD: Colour = _CLASSES[5]
BOUNDARY: Colour = (0, 150, 255)  # shows on white ferrite and on black boundaries alike
OTHER_PHASE: Colour = _CLASSES[3]
INK: Colour = (28, 36, 48)
EXCLUDED: Colour = (112, 112, 112)


def get_class_colour(index: int) -> Colour:
    """The colour of class `index`, counted from 0. Past the distinct ones, hues are spread by the golden ratio."""
    if index < len(_CLASSES):
        return _CLASSES[index]
    red, green, blue = colorsys.hsv_to_rgb(index * 0.618034 % 1, 0.65, (0.55, 0.95)[index % 2])
    return round(255 * red), round(255 * green), round(255 * blue)


def get_class_colours(count: int) -> list[Colour]:
    return [get_class_colour(index) for index in range(count)]


def build_label_palette(count: int) -> np.ndarray:
    """uint8 (count + 1, 3): black for label 0, then the classes."""
    return np.array([(0, 0, 0), *get_class_colours(count)], np.uint8)


def to_css(colour: Colour) -> str:
    return "#" + bytes(colour).hex()
