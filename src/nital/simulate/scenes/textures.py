"""Reflectance of pearlite, martensite, eutectics and random textures."""

import cv2
import numpy as np

from nital.simulate.scenes.canvas import (
    Rng,
    blur_image,
    compute_outline,
    compute_relief,
    generate_band_noise,
    generate_fractal_noise,
    generate_noise,
    generate_oriented_noise,
    map_to_labels,
    project_coordinates,
    sample_log_uniform,
)
from nital.simulate.scenes.cells import generate_colonies, mark_edges, render_lines
from nital.simulate.scenes.shapes import draw_needles, draw_particles, draw_plates


def tint_texture(grey: np.ndarray, size_px: float, rng: Rng) -> np.ndarray:
    """RGB with the brown and blue films that etching leaves on dark constituents."""
    exponent = 1 + (rng.random() < 0.6) * (
        rng.uniform(-0.15, 0.45) * np.asarray([-1, 0, 1.3], np.float32) + rng.normal(0, 0.05, 3)
    )
    colour = np.exp(np.log(np.maximum(grey, 0.02, dtype=np.float32))[..., None] * exponent.astype(np.float32))
    if rng.random() < 0.35:
        film = generate_fractal_noise(size_px, rng) * np.sqrt(1 - np.clip(grey, 0, 1, dtype=np.float32))
        colour *= np.exp(film[..., None] * rng.normal(0, 0.13, 3).astype(np.float32))
    return colour


def render_cementite(colonies: np.ndarray, spacing_px: float, rng: Rng) -> np.ndarray:
    """Reflectance of fully resolved pearlite: dark, broken lamellae on a ground as bright as ferrite."""
    count = int(colonies.max()) + 1
    angles, spacings = rng.uniform(0, np.pi, count), spacing_px * rng.lognormal(0, rng.uniform(0.1, 0.4), count)
    phase = project_coordinates(colonies, angles)[0] / map_to_labels(spacings, colonies)
    phase += rng.uniform(0.1, 0.7) * generate_noise(6 * spacing_px, rng)
    breaks = generate_oriented_noise(colonies, 0.6 * spacing_px, sample_log_uniform(1, 6, rng), rng, angles)
    level = np.sin(np.float32(2 * np.pi) * phase) + breaks * map_to_labels(rng.uniform(0.1, 1, count), colonies)
    cover = np.clip(2 * (level - rng.uniform(-0.4, 0.7)) + 0.5, 0, 1)
    if spacing_px > 14 and rng.random() < 0.3:  # bright cementite with dark edges
        cover = compute_outline(cover, spacing_px / 14)
    ground = 1 - rng.uniform(0, 0.25) * map_to_labels(rng.random(count), colonies)
    return ground * (1 - rng.uniform(0.3, 0.95) * cover)


def render_pearlite(colony_px: float, rng: Rng) -> np.ndarray:
    """Reflectance relative to ferrite. Colonies with fine spacing are unresolved, and darker."""
    colonies = generate_colonies(colony_px, rng)
    grey = _render_colonies(colonies, colony_px, rng)
    if colony_px > 45 and rng.random() < 0.45:
        spacing_px = float(np.clip(colony_px * sample_log_uniform(0.04, 0.14, rng), 5, 34))
        is_resolved = map_to_labels(rng.random(colonies.max() + 1) < rng.uniform(0.15, 1.6), colonies) > 0
        grey = np.where(is_resolved, render_cementite(colonies, spacing_px, rng), grey)
    return grey


def _render_colonies(colonies: np.ndarray, colony_px: float, rng: Rng) -> np.ndarray:
    count = int(colonies.max()) + 1
    spacing_px = min(colony_px * sample_log_uniform(0.01, 0.13, rng), 22)
    coarseness = rng.normal(0, 1, count)
    spacings = spacing_px * np.exp(rng.uniform(0.2, 0.7) * coarseness)
    tone = map_to_labels(
        rng.uniform(0.12, 0.72) * np.exp(rng.uniform(0.03, 0.55) * (0.7 * coarseness + 0.7 * rng.normal(0, 1, count))),
        colonies,
    )
    tone = blur_image(np.minimum(tone, 0.86), rng.uniform(0.5, 3) if rng.random() < 0.7 else colony_px / 12)
    angles = rng.uniform(0, np.pi, count)
    phase = project_coordinates(colonies, angles)[0] / map_to_labels(spacings, colonies)
    phase += rng.uniform(0.1, 0.8) * generate_noise(5 * spacing_px, rng) + rng.uniform(0, 0.2) * generate_noise(
        1.5 * spacing_px, rng
    )
    lamellae = np.sin(np.float32(2 * np.pi) * phase) + rng.uniform(0.2, 1.2) * generate_oriented_noise(
        colonies, max(spacing_px * 0.7, 1.5), rng.uniform(2, 8), rng, angles
    )
    if rng.random() < 0.5:  # degenerate colonies
        is_degenerate = map_to_labels(rng.random(count) < rng.uniform(0.1, 0.7), colonies) > 0
        lamellae = np.where(is_degenerate, generate_band_noise(max(4, 1.3 * spacing_px), rng), lamellae)
    if rng.random() < 0.4:  # thin cementite in bright ferrite
        lamellae += rng.uniform(0.2, 0.8)
    amplitude = map_to_labels(np.clip((spacings - 2.5) / 5, 0.08, 1) * rng.uniform(0.12, 0.42), colonies)
    mottle = 1 + sample_log_uniform(0.03, 0.25, rng) * generate_fractal_noise(rng.uniform(3, 30), rng)
    if rng.random() < 0.5:
        scale_px = max(5, colony_px * rng.uniform(0.08, 0.35))
        veins = np.exp(-(generate_fractal_noise(scale_px, rng) ** 2) * rng.uniform(8, 40))
        mottle *= 1 - rng.uniform(0.15, 0.6) * veins * np.clip(generate_noise(2 * scale_px, rng) + 0.5, 0, 1)
    if rng.random() < 0.3:
        mottle *= 1 - rng.uniform(0.1, 0.6) * render_lines(
            mark_edges(3 * colonies, rng.random(3 * count).astype(np.float32))[0],
            rng.uniform(1, 4),
            generate_noise(colony_px / 3, rng).clip(0, 1),
            1,
        )
    return np.clip(tone * mottle + amplitude * np.tanh(1.5 * lamellae), 0.04, 1.0)


def render_laths(packet_px: float, rng: Rng) -> np.ndarray:
    """Reflectance of lath martensite, bainite, or a basket-weave structure."""
    packets = generate_colonies(packet_px * rng.uniform(0.3, 1.2), rng)
    width_px = max(1.2, packet_px * sample_log_uniform(0.02, 0.13, rng))
    pattern = generate_oriented_noise(packets, width_px, sample_log_uniform(2.5, 18, rng), rng)
    if rng.random() < 0.35:
        pattern = 1.2 - 3 * np.exp(-(pattern**2) * rng.uniform(3, 12))
    if rng.random() < 0.5:
        other = generate_oriented_noise(packets, width_px * rng.uniform(0.5, 1.5), rng.uniform(3, 10), rng)
        pattern = np.where(np.abs(other) > np.abs(pattern), other, pattern) * 0.75
    if rng.random() < 0.55:
        needles = draw_needles(
            max(packet_px * rng.uniform(0.3, 1), 8), rng.uniform(3, 14), rng.uniform(0.2, 2.5), rng, packets
        )
        pattern = np.where(
            needles != 0, 2 * needles - rng.uniform(0, 1) + 0.25 * pattern, pattern * rng.uniform(0.2, 1)
        )
        if rng.random() < 0.5:
            pattern -= rng.uniform(1, 3) * cv2.morphologyEx(needles, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    pattern += rng.uniform(0, 0.7) * generate_fractal_noise(
        packet_px * sample_log_uniform(0.1, 3, rng), rng
    ) + rng.uniform(0, 0.7) * generate_noise(rng.uniform(1.5, 4), rng)
    pattern += map_to_labels(rng.normal(0, rng.uniform(0, 0.8), int(packets.max()) + 1), packets)
    grey = rng.uniform(0.3, 0.75) + sample_log_uniform(0.06, 0.38, rng) * np.tanh(0.7 * pattern)
    return np.clip(blur_image(grey.astype(np.float32), rng.uniform(0, 0.35) * width_px), 0.03, 1.05)


def render_martensite(packet_px: float, rng: Rng) -> np.ndarray:
    """Reflectance of laths, or of plates in retained austenite."""
    if rng.random() < 0.75:
        return render_laths(packet_px, rng)
    length_px = max(packet_px * rng.uniform(0.7, 2.5), 30)
    plates = draw_plates(length_px, rng.uniform(3.5, 12), rng)
    ground = rng.uniform(0.7, 1) if rng.random() < 0.5 else render_laths(length_px / 3, rng) ** rng.uniform(0.3, 1)
    grey = np.where(
        plates > 0,
        (1 - rng.uniform(0.15, 0.9) * plates) * (1 + rng.uniform(0, 0.15) * generate_fractal_noise(6, rng)),
        ground,
    )
    outline = cv2.morphologyEx(plates, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    return np.clip(grey * (1 - rng.uniform(0, 0.6) * outline), 0.03, 1).astype(np.float32)


def render_eutectic(spacing_px: float, rng: Rng) -> np.ndarray:
    """Reflectance of rods, needles, script or lamellae in a bright phase."""
    density = np.clip(1 + rng.uniform(0, 0.7) * generate_noise(8 * spacing_px, rng), 0, 1)
    match rng.integers(5):
        case 0:
            cover = draw_particles(
                rng.uniform(0.15, 0.6), spacing_px / 2, rng, density, sample_log_uniform(1.3, 6, rng)
            )
        case 1:
            regions = generate_colonies(8 * spacing_px, rng)
            cover = np.asarray(
                draw_needles(spacing_px * rng.uniform(4, 12), rng.uniform(5, 20), rng.uniform(0.15, 0.6), rng, regions)
                != 0,
                np.float32,
            )
        case 2:
            cover = np.clip(
                3 * (generate_band_noise(2.5 * spacing_px, rng) * density - rng.uniform(0, 0.9)) + 0.5, 0, 1
            )
        case _:
            noise = generate_oriented_noise(
                generate_colonies(rng.uniform(8, 25) * spacing_px, rng),
                spacing_px,
                sample_log_uniform(1.2, 15, rng),
                rng,
            )
            cover = (
                np.clip(3 * (noise - rng.uniform(0, 0.8)) + 0.5, 0, 1)
                if rng.random() < 0.7
                else np.exp(-(noise**2) * rng.uniform(4, 20))
            )
    outline = (rng.random() < 0.3) * rng.uniform(0.2, 0.7) * compute_outline(cover, 1)
    return (rng.uniform(0.8, 1) * (1 - rng.uniform(0.3, 0.9) * cover) * (1 - outline)).astype(np.float32)


def render_random_texture(size_px: float, rng: Rng) -> np.ndarray:
    """Reflectance of a random field under a random transfer function. It has no network of triple junctions."""
    scale_px = max(2, size_px * sample_log_uniform(0.08, 0.9, rng))
    match rng.integers(4):
        case 0:
            noise = generate_band_noise(max(4, 2 * scale_px), rng)
        case 1:
            regions = generate_colonies(scale_px * sample_log_uniform(5, 60, rng), rng)
            noise = generate_oriented_noise(regions, scale_px / 2, sample_log_uniform(1.5, 12, rng), rng)
        case _:
            noise = generate_fractal_noise(scale_px, rng)
    cover = np.clip((noise - rng.normal(0, 0.6)) * sample_log_uniform(0.4, 12, rng) + 0.5, 0, 1)
    grey = 1 - rng.uniform(0.05, 0.8) * cover * (
        1 + rng.uniform(0, 0.3) * generate_fractal_noise(rng.uniform(2, 20), rng)
    )
    if rng.random() < 0.4:
        breaks = np.clip(generate_noise(scale_px, rng) + rng.uniform(0, 2), 0, 1)
        grey *= (
            1
            - rng.uniform(-0.4, 0.8)
            * compute_outline(cover > 0.5, max(0.7, scale_px * rng.uniform(0.02, 0.1)))
            * breaks
        )
    if rng.random() < 0.3:
        grey *= 1 + rng.uniform(0.2, 0.8) * compute_relief(cover, max(0.8, scale_px / 15), rng)
    return np.clip(grey, 0.03, 1.2).astype(np.float32)


def render_constituent(size_px: float, rng: Rng) -> np.ndarray:
    """RGB reflectance, relative to the matrix."""
    grey = (
        render_pearlite(size_px * rng.uniform(0.5, 1.5), rng)
        if rng.random() < 0.85
        else render_laths(size_px * rng.uniform(0.5, 2), rng)
    )
    if rng.random() < (0.35 if size_px < 45 else 0.12):  # a light etch
        grey = grey + (0.85 - grey) * np.float32(rng.uniform(0.2, 0.7))
    return tint_texture(grey, size_px, rng)
