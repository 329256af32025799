"""Voids, scratches, mount, surface layers and annotations added to a scene."""

import cv2
import numpy as np

from nital.simulate.scenes.canvas import (
    ANY_SPECIMEN,
    COLUMNS,
    OUTPUT_SIZE,
    RENDER_SIZE,
    ROWS,
    Rng,
    Scene,
    blend_images,
    blur_image,
    generate_fractal_noise,
    sample_log_uniform,
)
from nital.simulate.scenes.shapes import draw_irregular_pores, draw_particles
from nital.simulate.truth import MATRIX, NON_SPECIMEN, VOID, Material

ANNOTATION_COLOURS = (0, 0, 0), (255, 255, 255), (255, 0, 0), (255, 255, 0), (0, 200, 0), (0, 0, 255)


def paint_voids(scene: Scene, cover: np.ndarray, rng: Rng, is_own_instance: bool) -> None:
    tone = sample_log_uniform(0.04, 0.42, rng) * (
        1 + rng.uniform(0, 0.35) * generate_fractal_noise(rng.uniform(2, 12), rng)
    )
    if rng.random() < 0.5:  # polishing relief darkens the rim
        tone *= 0.3 + 0.9 * blur_image(cover, rng.uniform(1.5, 5)) ** 3
    tone *= min(1, 1.3 * float(scene.reflectance[::8, ::8].mean()))
    scene.reflectance = blend_images(
        scene.reflectance, tone[..., None] * rng.uniform(0.92, 1.08, 3).astype(np.float32), cover
    )
    scene.classes[cover > 0.5] = VOID
    if is_own_instance and scene.instances.any():
        scene.instances = np.where(cover > 0.5, scene.instances.max() + 1, scene.instances)


def add_scratches(scene: Scene, rng: Rng) -> None:
    scratches, angle = np.zeros(ROWS.shape, np.uint8), rng.uniform(0, np.pi)
    for _ in range(int(sample_log_uniform(1, 40, rng))):
        direction = angle + rng.normal(0, rng.choice([0.03, 1]))
        centre, half = (
            rng.uniform(0, RENDER_SIZE, 2),
            rng.uniform(100, 900) * np.array([np.cos(direction), np.sin(direction)]),
        )
        cv2.line(
            scratches,
            (centre - half).astype(int).tolist(),
            (centre + half).astype(int).tolist(),
            int(rng.integers(60, 256)),
            int(rng.integers(1, 3)),
            cv2.LINE_AA,
        )
    scene.reflectance *= (1 - scratches * np.float32(rng.uniform(-0.1, 0.45) / 255))[..., None]


def sample_surface_distance(rng: Rng) -> np.ndarray:
    """Signed distance outside a specimen that is a half plane, a strip, a corner or a disc."""
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.35 else np.pi / 2 * rng.integers(4) + rng.normal(0, 0.02)
    rows, columns = ROWS - OUTPUT_SIZE, COLUMNS - OUTPUT_SIZE
    across = rows * np.float32(np.sin(angle)) + columns * np.float32(np.cos(angle))
    along = rows * np.float32(np.cos(angle)) - columns * np.float32(np.sin(angle))
    match rng.choice(["plane", "strip", "corner", "disc"], p=[0.5, 0.2, 0.12, 0.18]):
        case "plane":
            return across - rng.uniform(-120, 225) + (rng.random() < 0.25) * along**2 * rng.normal(0, 5e-4)
        case "strip":
            return np.abs(across - rng.normal(0, 30)) - rng.uniform(50, 200)
        case "corner":
            return np.maximum(across - rng.uniform(0, 200), along - rng.uniform(0, 200))
        case _:
            return np.hypot(across - rng.normal(0, 40), along) - rng.uniform(150, 310)


def add_layers(scene: Scene, distance: np.ndarray, rng: Rng) -> None:
    """Plating, oxide or a sprayed coating under the surface, all of which are specimen."""
    for depth_px in np.sort(rng.uniform(6, 150, rng.integers(1, 3)))[::-1]:
        grey = rng.uniform(0.35, 1.1) * (
            1 + sample_log_uniform(0.005, 0.1, rng) * generate_fractal_noise(rng.uniform(3, 30), rng)
        )
        grey *= 1 - 0.8 * draw_irregular_pores(rng.uniform(3, 20), sample_log_uniform(0.001, 0.25, rng), rng)
        alpha = np.clip(distance + depth_px + sample_log_uniform(0.3, 8, rng) * generate_fractal_noise(50, rng), 0, 1)
        scene.reflectance = blend_images(
            scene.reflectance, grey[..., None] * rng.uniform(0.85, 1.1, 3).astype(np.float32), alpha
        )
        scene.classes[alpha > 0.5], scene.instances[alpha > 0.5] = ANY_SPECIMEN, 0
    scene.has_grains, scene.materials = None if scene.has_grains else scene.has_grains, tuple(Material)


def add_substrate(scene: Scene, rng: Rng) -> None:
    """Polished metal beside the scene, which is specimen however bright and featureless."""
    distance = sample_surface_distance(rng) + sample_log_uniform(1, 14, rng) * generate_fractal_noise(60, rng)
    grey = rng.uniform(0.85, 1.15) * (1 + sample_log_uniform(0.001, 0.02, rng) * generate_fractal_noise(20, rng))
    grey *= 1 - 0.7 * draw_particles(sample_log_uniform(1e-4, 5e-3, rng), 1.5, rng)
    scene.reflectance = blend_images(scene.reflectance, grey[..., None], np.clip(distance + 0.5, 0, 1))
    scene.classes[distance > 0], scene.instances[distance > 0] = MATRIX, 0


def add_mount(scene: Scene, rng: Rng) -> None:
    """Dark or bright resin, or the constant fill of a margin, a field stop or a mosaic's empty corner."""
    distance = sample_surface_distance(rng).astype(np.float32)
    tint = rng.uniform(0.75, 1.25, 3).astype(np.float32)
    if rng.random() < 0.25:
        if rng.random() < 0.4:
            step = int(rng.integers(40, 170))
            distance = (
                np.sign(
                    distance[
                        np.ix_(*[(np.arange(RENDER_SIZE) // step * step + step // 2).clip(0, RENDER_SIZE - 1)] * 2)
                    ]
                )
                * 9
            )
        fill = np.full(ROWS.shape, rng.choice([0.0, 0.03, 2.5]), np.float32)
    else:
        distance += sample_log_uniform(0.2, 14, rng) * generate_fractal_noise(sample_log_uniform(30, 400, rng), rng)
        is_bright = rng.random() < 0.22
        if not is_bright and rng.random() < 0.35:
            add_layers(scene, distance, rng)
        level = (
            rng.uniform(0.7, 1.5)
            if is_bright
            else sample_log_uniform(0.04, 0.45, rng) * min(1, 1.2 * float(scene.reflectance[::8, ::8].mean()))
        )
        fill = level * (
            1
            + sample_log_uniform(0.005, 0.06 if is_bright else 0.3, rng)
            * generate_fractal_noise(sample_log_uniform(3, 80, rng), rng)
        )
        if rng.random() < 0.45:  # filler and bubbles
            fill *= 1 + rng.uniform(-0.3, 0.1 if is_bright else 1.2) * draw_particles(
                sample_log_uniform(0.01, 0.4, rng), sample_log_uniform(1.5, 16, rng), rng, aspect=3
            )
        fill *= np.clip(distance / sample_log_uniform(0.5, 15, rng), 0.2, 1)  # the shrinkage gap
    scene.reflectance = blend_images(
        scene.reflectance, fill[..., None] * tint, np.clip(distance / rng.uniform(1, 5) + 0.5, 0, 1)
    )
    scene.classes[distance > 0] = NON_SPECIMEN
    scene.instances = np.where(distance > 0, scene.instances.max() + 1, scene.instances)


def add_annotation(pixels: np.ndarray, classes: np.ndarray, rng: Rng) -> None:
    """Burn in a scale bar, a label or an arrow, with or without a box, drawn at twice the size and reduced."""
    mask, box = np.zeros((2, *ROWS.shape), np.uint8)
    x, y = rng.integers(0, RENDER_SIZE - 50, 2).tolist()
    text = str(
        rng.choice(["50 um", "100 um", "200um", "20 um", "x500", "a", "b", "(c)", "A", "0.1 mm", "S-14 BF", "L=38.2"])
    )
    font, font_scale = int(rng.choice([0, 2, 3, 4])), sample_log_uniform(0.4, 1.8, rng)
    thickness = max(1, round(font_scale * rng.uniform(1, 2.5)))
    (width, height), _ = cv2.getTextSize(text, font, font_scale, thickness)
    has_bar = len(text) > 3 and rng.random() < 0.8
    inset = int(width * rng.uniform(0, 0.8)) * has_bar
    cv2.putText(mask, text, (x + inset, y), font, font_scale, 255, thickness, cv2.LINE_AA)
    end, bar_y = x + width + 2 * inset, y + has_bar * (height // 2 + 4)
    if has_bar:
        cv2.line(mask, (x, bar_y), (end, bar_y), 255, int(rng.integers(1, 9)))
        for tick_x in (x, end) if rng.random() < 0.5 else ():
            cv2.line(mask, (tick_x, bar_y - height // 3), (tick_x, bar_y + height // 3), 255, thickness)
    elif rng.random() < 0.15:
        cv2.arrowedLine(
            mask,
            (end + 4, y),
            (end + int(rng.integers(20, 70)), y + int(rng.integers(-50, 50))),
            255,
            thickness + 1,
            cv2.LINE_AA,
            0,
            0.25,
        )
    colour = np.asarray(ANNOTATION_COLOURS[rng.choice(6, p=[0.35, 0.35, 0.15, 0.07, 0.04, 0.04])], np.float32)
    if rng.random() < 0.6:
        padding = int(height * rng.uniform(0.25, 0.9))
        corners = (x - padding, y - height - padding), (end + padding, bar_y + padding)
        cv2.rectangle(box, *corners, 255, -1)
        if rng.random() < 0.3:
            cv2.rectangle(mask, *corners, 255, 1)
    mask, box = (cv2.resize(layer, classes.shape, interpolation=cv2.INTER_AREA) for layer in (mask, box))
    boxed = blend_images(
        pixels.astype(np.float32),
        np.full(3, rng.uniform(0, 20) if colour.sum() > 400 else rng.uniform(235, 255), np.float32),
        box / np.float32(255),
    )
    pixels[:] = blend_images(boxed, colour, mask / np.float32(255))
    classes[(cv2.dilate(mask, np.ones((3, 3), np.uint8)) > 60) | (box > 100)] = NON_SPECIMEN
