"""Images whose geometry follows from formulas alone. They share no code with the simulators that trained networks."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

type Shape = tuple[int, int]
type Painter = Callable[[np.ndarray, np.ndarray], np.ndarray]

METAL, DARK, MOUNT = 205, 35, 25
_SAMPLES, _BLUR_PX, _NOISE = 3, 0.7, 2


def render_scene(shape: Shape, paint: Painter, seed: int = 0) -> np.ndarray:
    """`paint` gives the grey level at (x, y) in pixels. A camera's blur and noise are added."""
    y, x = ((np.arange(length * _SAMPLES, dtype=np.float32) + 0.5) / _SAMPLES for length in shape)
    fine = np.broadcast_to(paint(x[None], y[:, None]), (len(y), len(x))).astype(np.float32)
    grey = cv2.GaussianBlur(cv2.resize(fine, shape[::-1], interpolation=cv2.INTER_AREA), (0, 0), _BLUR_PX)
    return (grey + np.random.default_rng(seed).normal(0.5, _NOISE, shape)).clip(0, 255).astype(np.uint8)


def draw_ellipses(semi_axes: Sequence[tuple[float, float]], cell_px: int, cells: Shape) -> np.ndarray:
    """One dark ellipse in each cell of a grid, with the `semi_axes` in turn."""

    def paint(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        index = (y // cell_px * cells[1] + x // cell_px).astype(int) % len(semi_axes)
        first, second = np.array(semi_axes, np.float32).T[:, index]
        is_inside = ((x % cell_px - cell_px / 2) / first) ** 2 + ((y % cell_px - cell_px / 2) / second) ** 2 < 1
        return np.where(is_inside, DARK, METAL)

    return render_scene((cells[0] * cell_px, cells[1] * cell_px), paint)


def draw_hexagons(shape: Shape, pitch_px: float) -> np.ndarray:
    """Grains of the area pitch² √3 / 2, with dark boundaries."""

    def paint(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        along, across, height = 0.96 * x + 0.28 * y, 0.96 * y - 0.28 * x, pitch_px * 3**0.5
        reaches = []
        for shift in 0, 0.5:  # the two rectangular lattices of the centres
            right = np.abs((along / pitch_px + shift) % 1 - 0.5) * pitch_px
            down = np.abs((across / height + shift) % 1 - 0.5) * height
            reaches.append(np.maximum(right, right / 2 + down * 3**0.5 / 2))
        return np.where(np.minimum(*reaches) > pitch_px / 2 - 1, 70, METAL)

    return render_scene(shape, paint)


def draw_rated_squares(good_count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """5 x 8 square grains of 40 pixels, and which are good. Bad ones are darker and hold four specks."""
    is_good = np.random.default_rng(seed).permutation(np.arange(40) < good_count).reshape(5, 8)

    def paint(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        is_bad = ~is_good[(y // 40).astype(int), (x // 40).astype(int)]
        is_speck = is_bad & (np.abs(np.abs(x % 40 - 20) - 7) < 1) & (np.abs(np.abs(y % 40 - 20) - 7) < 1)
        is_boundary = (np.abs(x % 40 - 20) > 19) & (np.abs(x - 160) < 150) | (np.abs(y % 40 - 20) > 19) & (
            np.abs(y - 100) < 90
        )
        return np.where(is_boundary | is_speck, 60, np.where(is_bad, 165, 195))

    return render_scene((200, 320), paint, seed), is_good


def draw_inclusions() -> np.ndarray:
    """Three grey bars of 100 x 3 pixels, and five dark discs of 5 pixels in line, 25 apart."""

    def paint(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        is_bar = (np.abs(x - 250) < 50) & (np.abs(y % 200 - 100.5) < 1.5) & (y < 600)
        is_disc = (np.abs(x - 512.5) < 62.5) & (np.hypot(x % 25 - 12.5, y - 200) < 2.5)
        return np.select([is_bar, is_disc], [120, 20], 220)

    return render_scene((710, 710), paint)


def draw_coating(thickness_px: float, slope_deg: float) -> np.ndarray:
    def paint(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        depth = (y - 170) * np.cos(np.radians(slope_deg)) - (x - 200) * np.sin(np.radians(slope_deg))
        return np.select([depth < 0, depth < thickness_px], [MOUNT, 220], 140)

    return render_scene((400, 400), paint)


def draw_rim(start_px: float, end_px: float) -> np.ndarray:
    """Under 100 rows of mount, cells of 10 pixels whose pearlite rises evenly from none to 40% between these depths."""
    shares = np.interp(10 * np.arange(60) + 5, [start_px, end_px], [0, 0.4])[:, None]
    is_pearlite = np.random.default_rng(0).permuted(np.tile(np.arange(100) + 0.5, (60, 1)), axis=1) < 100 * shares

    def paint(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        cells = is_pearlite[(y // 10 - 10).clip(0).astype(int), (x // 10).astype(int)]
        return np.where(y < 100, MOUNT, np.where(cells, 70, METAL))

    return render_scene((700, 1000), paint)


def draw_indent(diagonal_px: float) -> np.ndarray:
    """A square, turned by 16°."""

    def paint(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        along, across = 0.96 * (x - 150) + 0.28 * (y - 150), 0.96 * (y - 150) - 0.28 * (x - 150)
        return np.where(np.abs(along) + np.abs(across) < diagonal_px / 2, DARK, METAL)

    return render_scene((300, 300), paint)


def label_bead(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """1 weld, 2 parent, 3 mount: half-ellipses 200 pixels wide, 40 above the plate's face and 60 below it."""
    is_weld = np.hypot((x - 250) / 100, (y - 100) / np.where(y < 100, 40, 60)) < 1
    return np.select([is_weld, y > 100], [1, 2], 3)


def draw_dendrite(pitch_px: float) -> np.ndarray:
    """A trunk with six arms, at an angle."""

    def paint(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        along, across = 0.8 * (x - 240) + 0.6 * (y - 210), 0.8 * (y - 210) - 0.6 * (x - 240)
        is_arm = (np.abs(along / pitch_px % 1 - 0.5) < 0.24) & (np.abs(across) < 45)
        return np.where((is_arm | (np.abs(across) < 6)) & (np.abs(along) < 3 * pitch_px), 210, 60)

    return render_scene((420, 480), paint)
