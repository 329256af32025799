"""A random labelled micrograph of any material."""

from collections.abc import Callable

import numpy as np
from skimage.measure import label as label_components

from nital.simulate.scenes.artefacts import (
    add_annotation,
    add_mount,
    add_scratches,
    add_substrate,
    paint_voids,
)
from nital.simulate.scenes.canvas import (
    Rng,
    Scene,
    sample_log_uniform,
)
from nital.simulate.scenes.grainless import (
    simulate_coating,
    simulate_dendrites,
    simulate_eutectic,
    simulate_martensite,
    simulate_other,
    simulate_pearlite,
    simulate_polished,
)
from nital.simulate.scenes.imaging import apply_camera, apply_electron_contrast
from nital.simulate.scenes.polycrystals import (
    simulate_cast_iron,
    simulate_drawing,
    simulate_multiphase,
    simulate_patchwork,
    simulate_single_phase,
)
from nital.simulate.scenes.shapes import (
    draw_particles,
    roughen_mask,
)
from nital.simulate.scenes.two_phase import simulate_bound_grains, simulate_duplex

SIMULATOR_WEIGHTS = {
    simulate_single_phase: 30,
    simulate_drawing: 1.5,
    simulate_multiphase: 22,
    simulate_patchwork: 4,
    simulate_cast_iron: 13,
    simulate_bound_grains: 4,
    simulate_duplex: 2.5,
    simulate_pearlite: 5,
    simulate_martensite: 6,
    simulate_dendrites: 9,
    simulate_eutectic: 2.5,
    simulate_coating: 3.5,
    simulate_polished: 4,
    simulate_other: 4,
}


def simulate_micrograph(
    rng: Rng, simulate: Callable[[float, Rng], Scene] | None = None, intercept_px: float | None = None
) -> tuple[np.ndarray, Scene]:
    """uint8 RGB pixels and their scene, whose `instances` and `classes` are reduced to the output size.

    `intercept_px` is the approximate mean intercept, or the size of a grainless structure, in output pixels.
    """
    if simulate is None:
        weights = np.array(list(SIMULATOR_WEIGHTS.values()))
        simulate = list(SIMULATOR_WEIGHTS)[rng.choice(len(weights), p=weights / weights.sum())]
    is_overview = intercept_px is None and rng.random() < 0.1  # a whole field, reduced in search of the mount
    if intercept_px is None:
        is_typical = rng.random() < (0.8 if simulate is simulate_single_phase else 0.5)
        intercept_px = (
            sample_log_uniform(4, 16, rng)
            if is_overview
            else rng.lognormal(np.log(22), 0.38)
            if is_typical
            else sample_log_uniform(5, 130, rng)
        )
    size_px = 2.5 * intercept_px
    scene = simulate(size_px, rng)
    if rng.random() < 0.22:
        radius_px = max(size_px * sample_log_uniform(0.03, 0.5, rng), 1.5)
        cover = draw_particles(
            sample_log_uniform(0.002, 0.05, rng), radius_px, rng, aspect=sample_log_uniform(1.2, 5, rng)
        )
        paint_voids(scene, roughen_mask(cover, radius_px / 4, rng), rng, radius_px > 0.2 * size_px)
    if rng.random() < 0.3:
        add_scratches(scene, rng)
    if scene.has_grains is False and rng.random() < (0.35 if simulate is simulate_coating else 0.03):
        add_substrate(scene, rng)
    if scene.has_grains is False and rng.random() < 0.12:
        apply_electron_contrast(scene, rng)
    specimen_level = float(np.percentile(scene.reflectance[::8, ::8], 88))
    if rng.random() < (0.55 if is_overview else 0.06):
        add_mount(scene, rng)
    pixels = apply_camera(scene.reflectance, specimen_level, size_px, rng)
    scene.classes = np.ascontiguousarray(scene.classes[::2, ::2])
    scene.instances = label_components(scene.instances, connectivity=1)[::2, ::2].astype(np.int32)
    while rng.random() < (0.4 if is_overview else 0.07):
        add_annotation(pixels, scene.classes, rng)
    return pixels, scene
