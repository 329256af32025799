"""Scenes of two-phase alloys that are not ferrite-pearlite steel."""

import numpy as np

from nital.simulate.scenes.canvas import (
    ANY_SPECIMEN,
    OUTPUT_SIZE,
    ROWS,
    Rng,
    Scene,
    blend_images,
    blur_image,
    compute_outline,
    generate_fractal_noise,
    generate_noise,
    generate_oriented_noise,
    sample_log_uniform,
)
from nital.simulate.scenes.cells import generate_cells, generate_colonies, smooth_cells
from nital.simulate.scenes.grainless import create_grainless_scene
from nital.simulate.scenes.polycrystals import render_grains
from nital.simulate.scenes.shapes import draw_blocks
from nital.simulate.scenes.textures import render_cementite, tint_texture
from nital.simulate.truth import Material


def simulate_bound_grains(size_px: float, rng: Rng) -> Scene:
    """Rounded grains with a second phase at their junctions: a heavy alloy, or equiaxed alpha-beta titanium."""
    elongation = sample_log_uniform(1.2, 2.5, rng) if rng.random() < 0.25 else 1
    cells = generate_cells(size_px / 2, rng, OUTPUT_SIZE, elongation, rng.uniform(0.05, 0.22))
    is_matrix = rng.random(cells.max() + 1) > max(0, rng.uniform(-0.2, 0.2))
    min_level = np.clip(rng.uniform(0.4, 0.64) + rng.uniform(0, 0.15) * generate_noise(size_px / 2, rng), 0, 0.9)
    grains = smooth_cells(cells, is_matrix, size_px, rng, sample_log_uniform(0.01, 0.08, rng), min_level)
    reflectance = render_grains(3 * grains, size_px, rng, is_ferrite=True)
    cover = blur_image((grains == 0).astype(np.float32), rng.uniform(0.5, 1.5))
    binder = rng.uniform(0.1, 0.9) * (1 + sample_log_uniform(0.003, 0.05, rng) * generate_fractal_noise(size_px, rng))
    is_electron_image = rng.random() < 0.3
    if is_electron_image and rng.random() < 0.5:  # transformed beta
        binder = render_cementite(generate_colonies(size_px, rng), max(5, size_px * rng.uniform(0.08, 0.2)), rng)
    binder = tint_texture(binder, size_px, rng)
    if rng.random() < 0.3:  # the binder is the brighter phase
        reflectance, binder = reflectance * np.float32(rng.uniform(0.4, 0.9)), 1 - 0.1 * binder
    reflectance = blend_images(reflectance, binder, cover)
    reflectance *= (1 - max(0, rng.uniform(-0.3, 0.8)) * compute_outline(cover, max(0.7, size_px / 70)))[..., None]
    if is_electron_image:
        reflectance = np.dstack([rng.uniform(1.15, 1.4) - reflectance.mean(2)] * 3)
    return Scene(reflectance, grains + 1, (grains == 0).astype(np.uint8), True, (Material.TWO_PHASE,))


def simulate_duplex(size_px: float, rng: Rng) -> Scene:
    """Two phases of flat tone, without grain boundaries: islands of duplex steel, or angular carbide in a binder."""
    if rng.random() < 0.25:
        cover = draw_blocks(size_px * rng.uniform(0.5, 1), rng.uniform(1, 3), rng)
    else:
        aspect, whole = sample_log_uniform(1.5, 14, rng), np.zeros(ROWS.shape, np.int32)
        noise = blur_image(generate_oriented_noise(whole, size_px * rng.uniform(0.2, 0.5), aspect, rng), size_px / 14)
        noise += rng.uniform(0, 0.3) * generate_noise(size_px / 3, rng)
        cover = blur_image((noise > rng.uniform(-0.4, 0.5)).astype(np.float32), 0.8)
    grey = 1 - rng.uniform(0.1, 0.8) * (1 - cover)
    grey *= 1 + sample_log_uniform(0.003, 0.04, rng) * generate_fractal_noise(sample_log_uniform(3, 100, rng), rng)
    grey *= 1 - max(0, rng.uniform(-0.4, 0.6)) * compute_outline(cover, 1)
    return create_grainless_scene(grey, ANY_SPECIMEN, Material.TWO_PHASE, rng)
