"""Scenes of exact geometry for the particle analyses, independent of nital's simulators."""

import numpy as np
from scipy.ndimage import gaussian_filter

from nital.image.lazy import LazyArray
from nital.image.micrograph import Micrograph
from nital.runs.corrections import Correction
from nital.runs.fields import Adjustment

CAMERAS = {
    "mask": {},
    "blurred": {"blur_px": 1, "noise": 4},
    "uneven": {"blur_px": 0.8, "noise": 8, "light_range": 0.4},
}


class Scene:
    """Shapes in µm on a flat ground. `samples` per pixel side give edge pixels their cover."""

    def __init__(self, width_um, height_um, pixel_size_um=1.0, ground=210, samples=1):
        self.pixel_size_um, self.samples, self.step = pixel_size_um, samples, pixel_size_um / samples
        shape = [round(side / pixel_size_um) * samples for side in (height_um, width_um)]
        self.grey = np.full(shape, ground, np.float32)

    def _draw(self, x, y, a, b, angle_deg, grey, is_inside):
        radius = np.hypot(a, b)
        rows, columns = (
            np.arange(max(int((centre - radius) / self.step), 0), min(int((centre + radius) / self.step) + 2, length))
            for centre, length in zip((y, x), self.grey.shape, strict=True)
        )
        down, across = (rows[:, None] + 0.5) * self.step - y, (columns + 0.5) * self.step - x
        cos, sin = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg))
        inside = is_inside((across * cos - down * sin) / a, (across * sin + down * cos) / b)
        self.grey[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1][inside] = grey
        return self

    def add_ellipse(self, x, y, a, b=None, angle_deg=0, grey=30):
        return self._draw(x, y, a, b or a, angle_deg, grey, lambda u, v: u * u + v * v <= 1)

    def add_bar(self, x, y, length, width, angle_deg=0, grey=30):
        return self._draw(
            x, y, length / 2, width / 2, angle_deg, grey, lambda u, v: (u > -1) & (u <= 1) & (v > -1) & (v <= 1)
        )

    def render(self, blur_px=0, noise=0, light_range=0, seed=0):
        rows, columns = (length // self.samples for length in self.grey.shape)
        grey = self.grey.reshape(rows, self.samples, columns, self.samples).mean((1, 3))
        y, x = np.ogrid[-1 : 1 : rows * 1j, -1 : 1 : columns * 1j]
        grey = gaussian_filter(grey, blur_px) * (1 - light_range * ((x + 1) / 4 + (x * x + y * y) / 4))
        pixels = np.clip(grey + np.random.default_rng(seed).normal(0, noise, grey.shape) + 0.5, 0, 255).astype(np.uint8)
        return Micrograph(pixels, pixel_size_um=self.pixel_size_um)


def make_lazy(image):
    pixels = LazyArray(image.pixels.shape, image.pixels.dtype, image.pixels.__getitem__)
    return Micrograph(pixels, 255.0, pixel_size_um=image.pixel_size_um)


def click_roles(**points):
    """The `adjustments` of a run in which each image has these (x, y) clicks, by role."""
    clicks = tuple(Correction(tool="teach", points=(one,), value=role) for role, own in points.items() for one in own)
    return lambda _: Adjustment(corrections=clicks)
