"""Cross-sections of welds of exactly known geometry. Each function maps x and y, with y upwards, to role numbers."""

import cv2
import numpy as np

WELD, PARENT, MOUNT = 1, 2, 3
SIDE_PX = 700


def select_roles(is_metal, is_weld):
    return np.where(is_metal, np.where(is_weld, WELD, PARENT), MOUNT).astype(np.uint8)


def draw_fillet(x, y, bulge=0):
    """Legs of 120 along x and 160 along y; penetration 30 and 20. The plates are 100 and 80 thick."""
    height, along = (x / 120 + y / 160 - 1) * 96, ((120 - x) * 0.6 + y * 0.8) / 100 - 1
    is_face = (x > 0) & (y > 0) & (np.abs(along) < 1) & (height < bulge * (1 - along**2))
    is_plate = ((y < 0) & (y > -100)) | ((x < 0) & (x > -80) & (y >= 0))
    is_fused = (x > -20) & (y > -30) & (y > x - 120) & (y < x + 160)
    return select_roles(is_plate | is_face, is_fused)


def draw_bead(x, y):
    """Half-ellipses 200 wide, 40 high and 60 deep."""
    is_weld = np.hypot(x / 100, y / np.where(y > 0, 40, 60)) < 1
    return select_roles(is_weld | (y < 0), is_weld)


def draw_butt(x, y):
    """Plates 150 thick, the right one 10 higher. The face is 200 wide and 20 proud, the root 60 and 8."""
    top, bottom = 75 + 10 * np.clip(x / 200 + 0.5, 0, 1), -75 + 10 * np.clip(x / 60 + 0.5, 0, 1)
    is_metal = (y < top + 20 * np.clip(1 - (x / 100) ** 2, 0, 1)) & (y > bottom - 8 * np.clip(1 - (x / 30) ** 2, 0, 1))
    return select_roles(is_metal, np.abs(x) < np.interp(y, [-60, 70], [30, 100]))


def draw_spot(x, y):
    """Sheets 60 and 90 thick. The nugget is 240 wide, and 226.3 between the sheets; the indentations 12 and 6."""
    dent = np.clip(1 - (x / 130) ** 2, 0, 1)
    is_metal = (y < 60 - 12 * dent) & (y > -90 + 6 * dent) & ((np.abs(y) > 2) | (np.abs(x) < 150))
    return select_roles(is_metal, np.hypot(x / 120, (y + 15) / 45) < 1)


def to_pixels(points, degrees=0):
    return np.rint(np.multiply(points, [1, -1]) @ _get_rotation(degrees) + (SIDE_PX - 1) / 2).astype(int).tolist()


def render_section(draw, degrees=0):
    """The image and its labels."""
    x, y = ((np.indices((SIDE_PX, SIDE_PX))[::-1].transpose(1, 2, 0) - (SIDE_PX - 1) / 2) @ _get_rotation(degrees).T).T
    labels = draw(x.T, -y.T)
    pixels = cv2.GaussianBlur(np.array([0, 130, 200, 30.0])[labels], (0, 0), 0.8)
    return (pixels + np.random.default_rng(0).normal(0, 4, pixels.shape)).astype(np.uint8), labels


def _get_rotation(degrees):
    return cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]


FILLET_CLICKS = {
    "weld": [(15, 15), (70, 15), (15, 100)],
    "parent": [(200, -50), (-40, 250), (-60, -60)],
    "mount": [(200, 150), (-200, 150), (0, -200)],
}
