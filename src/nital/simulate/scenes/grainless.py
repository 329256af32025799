"""Scenes that have no grain size."""

import cv2
import numpy as np

from nital.simulate.scenes.artefacts import paint_voids
from nital.simulate.scenes.canvas import (
    ANY_SPECIMEN,
    RENDER_SIZE,
    ROWS,
    Rng,
    Scene,
    blur_image,
    compute_distance,
    compute_outline,
    compute_relief,
    generate_fractal_noise,
    generate_noise,
    generate_oriented_noise,
    map_to_labels,
    sample_log_uniform,
    warp_image,
)
from nital.simulate.scenes.cells import generate_colonies, mark_edges, render_lines
from nital.simulate.scenes.shapes import (
    draw_blocks,
    draw_dendrites,
    draw_irregular_pores,
    draw_needles,
    draw_particles,
    roughen_mask,
)
from nital.simulate.scenes.textures import (
    render_eutectic,
    render_martensite,
    render_pearlite,
    render_random_texture,
    tint_texture,
)
from nital.simulate.truth import CONSTITUENT, MATRIX, Material


def create_grainless_scene(grey: np.ndarray, classes: np.ndarray | int, material: Material, rng: Rng) -> Scene:
    """Regions are undefined, so that the boundary maps stay usable when a user assumes grains."""
    classes = np.zeros(ROWS.shape, np.uint8) + np.asarray(classes, np.uint8)
    return Scene(tint_texture(grey, 100, rng), np.zeros(ROWS.shape, np.int32), classes, False, (material,))


def add_carbides(grey: np.ndarray, size_px: float, rng: Rng) -> np.ndarray:
    """Bright, outlined particles: spheroids, blocks, or a film on prior grain boundaries."""
    match rng.integers(4):
        case 0:
            cover = draw_blocks(size_px * sample_log_uniform(0.1, 0.6, rng), rng.uniform(0.02, 0.25), rng)
        case 1:
            edges = mark_edges(3 * generate_colonies(size_px * rng.uniform(1.5, 4), rng), np.zeros(90000, np.float32))[
                0
            ]
            cover = np.clip(
                rng.uniform(0.8, 3) * (1 + 0.7 * generate_noise(size_px / 3, rng)) - compute_distance(edges > 0), 0, 1
            )
        case _:
            cover = draw_particles(
                sample_log_uniform(0.02, 0.35, rng),
                max(1, size_px * sample_log_uniform(0.015, 0.1, rng)),
                rng,
                aspect=2,
            )
    return (grey + (1 - grey) * cover) * (1 - rng.uniform(0, 0.7) * compute_outline(cover, 1))


def simulate_pearlite(size_px: float, rng: Rng) -> Scene:
    if rng.random() < 0.15:  # spheroidised
        grey = 1 - rng.uniform(0.02, 0.2) * np.abs(generate_fractal_noise(size_px / 3, rng))
        cover = draw_particles(rng.uniform(0.12, 0.45), sample_log_uniform(1.2, 9, rng), rng, aspect=3)
        grey = (
            grey
            * (1 - rng.uniform(0, 0.4) * cover)
            * (1 - rng.uniform(0.3, 0.8) * compute_outline(cover, rng.uniform(0.7, 1.6)))
        )
        return create_grainless_scene(grey, ANY_SPECIMEN, Material.OTHER, rng)
    grey = render_pearlite(size_px * rng.uniform(1, 2.5), rng)
    return create_grainless_scene(
        add_carbides(grey, size_px, rng) if rng.random() < 0.15 else grey, CONSTITUENT, Material.PEARLITE, rng
    )


def simulate_martensite(size_px: float, rng: Rng) -> Scene:
    grey = render_martensite(size_px, rng)
    if rng.random() < 0.3:  # segregation etches in clouds
        clouds = np.tanh(rng.uniform(0.5, 2) * generate_fractal_noise(sample_log_uniform(15, 120, rng), rng))
        grey = grey * (1 + rng.uniform(0.05, 0.25) * clouds)
    if rng.random() < 0.12:  # nodules of fine pearlite
        grey = grey * (1 - rng.uniform(0.5, 0.85) * draw_irregular_pores(size_px, rng.uniform(0.03, 0.4), rng))
    return create_grainless_scene(
        add_carbides(grey, size_px, rng) if rng.random() < 0.2 else grey, CONSTITUENT, Material.MARTENSITE, rng
    )


def simulate_dendrites(size_px: float, rng: Rng) -> Scene:
    """Cast structures: bright dendrites in eutectic, cored dendrites, or white iron's dark ones in ledeburite."""
    spacing_px = float(np.clip(size_px * rng.uniform(0.3, 0.7), 12, 130))
    cover = draw_dendrites(spacing_px, rng)
    eutectic = render_eutectic(max(1.5, spacing_px * sample_log_uniform(0.05, 0.3, rng)), rng)
    classes: np.ndarray | int = ANY_SPECIMEN
    match rng.choice(["eutectic", "film", "cored", "white iron"], p=[0.42, 0.17, 0.15, 0.26]):
        case "eutectic":
            if rng.random() < 0.45:  # modified, and barely resolved
                eutectic = 1 - rng.uniform(0.2, 0.7) * (1 - render_eutectic(rng.uniform(1.5, 3.5), rng))
            eutectic = eutectic * np.float32(rng.uniform(0.55, 1))
            grey, classes = eutectic + (1 - eutectic) * cover, cover < 0.5
        case "film":
            grey = 1 - rng.uniform(0.2, 0.85) * (1 - cover) * (
                1 + rng.uniform(0, 0.3) * generate_fractal_noise(spacing_px / 4, rng)
            )
        case "cored":
            coring = blur_image(cover, spacing_px * rng.uniform(0.04, 0.2))
            grey = 1 - rng.uniform(0.25, 0.8) * (coring if rng.random() < 0.5 else 1 - coring)
            grey = grey * (1 + rng.uniform(0, 0.15) * generate_fractal_noise(sample_log_uniform(3, 200, rng), rng))
        case _:
            pearlite = render_pearlite(spacing_px * rng.uniform(0.4, 1.2), rng) * np.float32(rng.uniform(0.5, 1))
            rods = np.clip((eutectic.max() - eutectic) / (np.ptp(eutectic) + 1e-6) * 1.5, 0, 1) * (rng.random() < 0.85)
            rods *= np.clip(4 * (generate_noise(spacing_px, rng) + rng.uniform(0, 1.5)), 0, 1)
            cover = np.maximum(cover, rods)
            grey = 1 + (pearlite - 1) * cover
    if rng.random() < 0.35:
        grey = grey * (1 - rng.uniform(0.1, 0.7) * compute_outline(cover, rng.uniform(0.7, 2)))
    return create_grainless_scene(grey, classes, Material.DENDRITES, rng)


def simulate_eutectic(size_px: float, rng: Rng) -> Scene:
    """A eutectic alone, or with primary blocks, plates or globules."""
    spacing_px = float(np.clip(size_px * sample_log_uniform(0.03, 0.2, rng), 1.6, 22))
    grey = render_eutectic(spacing_px, rng)
    match rng.integers(5):
        case 0:
            cover, tone = draw_blocks(spacing_px * rng.uniform(4, 15), rng.uniform(0.05, 0.4), rng), rng.uniform(0.3, 1)
        case 1:
            needles = draw_needles(
                spacing_px * rng.uniform(30, 90),
                rng.uniform(8, 25),
                rng.uniform(0.1, 0.7),
                rng,
                generate_colonies(300, rng),
            )
            cover, tone = np.asarray(needles != 0, np.float32), 1.0
        case 2:
            cover = roughen_mask(
                draw_particles(rng.uniform(0.2, 0.7), spacing_px * rng.uniform(2, 6), rng, aspect=3), spacing_px, rng
            )
            tone = float(rng.choice([0.3, 1.0, 1.0]))
        case _:
            cover, tone = np.zeros_like(grey), 1.0
    grey = (grey + (tone - grey) * cover) * (1 - rng.uniform(0, 0.5) * compute_outline(cover, 1))
    return create_grainless_scene(grey, ANY_SPECIMEN, Material.DENDRITES, rng)


def simulate_coating(size_px: float, rng: Rng) -> Scene:
    """A thermally sprayed coating: stacked splats with oxide stringers, unmelted particles and pores."""
    thickness_px, aspect = max(3, size_px * sample_log_uniform(0.08, 0.45, rng)), sample_log_uniform(3, 14, rng)
    count = int(np.clip(3 * ROWS.size / (thickness_px**2 * aspect), 20, 5000))
    angle, round_fraction = rng.choice([0, 90]) + rng.normal(0, 4), rng.uniform(0, 0.12)
    splats = np.zeros(ROWS.shape, np.uint16)
    centres = rng.integers(-20, RENDER_SIZE + 20, (count, 2))
    for index, centre in enumerate(centres[np.argsort(centres[:, int(angle < 45)])].tolist()):
        half = (
            thickness_px
            * rng.lognormal(-0.2, 0.4)
            * np.array([1.3, 1.1] if rng.random() < round_fraction else [aspect * rng.uniform(0.4, 1), 1])
        )
        cv2.ellipse(
            splats, centre, (int(half[0]) + 1, int(half[1]) + 1), angle + rng.normal(0, 6), 0, 360, index + 1, -1
        )
    splats = warp_image(
        splats.astype(np.int32), thickness_px * rng.uniform(2, 6), thickness_px * rng.uniform(0.15, 0.7), rng
    )
    tones = 1 - sample_log_uniform(0.01, 0.3, rng) * rng.random(count + 1)
    tones[rng.random(count + 1) < (rng.random() < 0.6) * rng.uniform(0, 0.4)] *= rng.uniform(0.35, 0.8)
    edges = mark_edges(3 * splats, rng.random(3 * count + 3).astype(np.float32))[0]
    strength = edges ** rng.uniform(0.3, 3) * np.clip(
        generate_noise(thickness_px * rng.uniform(0.5, 3), rng) + rng.uniform(0, 1), 0, 1.5
    )
    lines = render_lines(edges, thickness_px * sample_log_uniform(0.08, 0.5, rng), strength, rng.uniform(1, 2.5))
    grey = (
        map_to_labels(tones, splats)
        * (1 - rng.uniform(0.2, 0.9) * lines)
        * (1 + sample_log_uniform(0.005, 0.15, rng) * generate_fractal_noise(rng.uniform(2, 12), rng))
    )
    scene = create_grainless_scene(grey * rng.uniform(0.5, 1), ANY_SPECIMEN, Material.COATING, rng)
    for pore_px in (thickness_px * rng.uniform(0.3, 1), thickness_px * rng.uniform(1, 4)):
        paint_voids(scene, draw_irregular_pores(max(pore_px, 3), sample_log_uniform(0.003, 0.15, rng), rng), rng, False)
    return scene


def simulate_polished(size_px: float, rng: Rng) -> Scene:
    """Unetched metal with particles, relief, stains, cracks or pores of any size."""
    grey = 1 + sample_log_uniform(0.001, 0.05, rng) * generate_fractal_noise(sample_log_uniform(3, 250, rng), rng)
    for _ in range(rng.integers(0, 3)):
        density = np.clip(0.6 + rng.uniform(0, 1) * generate_noise(size_px, rng), 0, 1)
        cover = draw_particles(
            sample_log_uniform(0.001, 0.25, rng),
            sample_log_uniform(0.7, 6, rng),
            rng,
            density,
            sample_log_uniform(1.2, 12, rng),
        )
        grey *= 1 - rng.uniform(0.1, 0.6) * cover + (rng.random() < 0.3) * 0.5 * compute_relief(cover, 1.5, rng)
    if rng.random() < 0.25:  # grinding marks
        grey *= 1 + sample_log_uniform(0.005, 0.1, rng) * generate_oriented_noise(
            np.zeros(ROWS.shape, np.int32), rng.uniform(1, 5), rng.uniform(30, 200), rng
        )
    scene = create_grainless_scene(grey, MATRIX, Material.UNETCHED, rng)
    scene.instances += 1
    pore_px = sample_log_uniform(4, 130, rng)
    match rng.integers(5):
        case 0:
            paint_voids(scene, draw_irregular_pores(pore_px, sample_log_uniform(0.005, 0.35, rng), rng), rng, True)
        case 1:
            paint_voids(scene, draw_particles(sample_log_uniform(0.005, 0.3, rng), pore_px / 1.5, rng), rng, True)
            scene.materials += (Material.CAST_IRON,)
        case 2:
            crack = np.abs(generate_fractal_noise(400, rng)) < sample_log_uniform(0.01, 0.15, rng) * (
                1 + generate_noise(200, rng)
            )
            paint_voids(scene, blur_image(crack.astype(np.float32), 0.8), rng, True)
    return scene


def simulate_other(size_px: float, rng: Rng) -> Scene:
    """Deformed fibres, or random textures, which stand for every structure that has no simulator."""
    if rng.random() < 0.15:
        noise = generate_oriented_noise(
            np.zeros(ROWS.shape, np.int32), size_px * rng.uniform(0.03, 0.25), rng.uniform(12, 80), rng
        )
        grey = 0.75 + rng.uniform(0.05, 0.25) * np.tanh(noise + rng.uniform(0, 0.8) * generate_fractal_noise(8, rng))
    else:
        grey = render_random_texture(size_px, rng)
        if rng.random() < 0.45:
            grey = grey * render_random_texture(size_px * rng.uniform(0.2, 1), rng) ** rng.uniform(0.3, 1)
    return create_grainless_scene(grey, ANY_SPECIMEN, Material.OTHER, rng)
