"""Scenes with grains: single-phase metals, two-phase steels and cast irons."""

import cv2
import numpy as np

from nital.simulate.scenes.artefacts import paint_voids
from nital.simulate.scenes.canvas import (
    OUTPUT_SIZE,
    RENDER_SIZE,
    ROWS,
    Rng,
    Scene,
    blend_images,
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
from nital.simulate.scenes.cells import (
    add_twins,
    assign_cells,
    generate_cells,
    generate_colonies,
    mark_edges,
    render_lines,
    smooth_cells,
)
from nital.simulate.scenes.grainless import create_grainless_scene
from nital.simulate.scenes.shapes import (
    draw_dendrites,
    draw_graphite,
    draw_irregular_pores,
    draw_needles,
    draw_particles,
)
from nital.simulate.scenes.textures import (
    render_constituent,
    render_laths,
    render_martensite,
    render_pearlite,
    tint_texture,
)
from nital.simulate.truth import MATRIX, Material


def render_grains(
    regions: np.ndarray,
    size_px: float,
    rng: Rng,
    is_ferrite: bool = False,
    is_twinned: bool = False,
    has_lines: bool = True,
) -> np.ndarray:
    """RGB reflectance of etched grains, from `regions` numbered `3 * grain + twin variant`.

    Ferrite is kept clean, so that it differs from the constituent beside it.
    """
    count = int(regions.max()) + 3
    contrast = sample_log_uniform(0.003, 0.06 if is_ferrite else 0.2, rng)
    if not has_lines and not is_ferrite:
        contrast = rng.uniform(0.06, 0.28)
    tones = rng.uniform(0, 3.4, (count, 1)) if rng.random() < 0.6 else rng.exponential(1, (count, 1)).clip(0, 3.4)
    colours = 1 - contrast * tones * (1 + (rng.random() < 0.5) * rng.normal(0, 0.35, 3))
    if not is_ferrite and rng.random() < 0.3:
        colours = colours + contrast * rng.normal(0, 1, (count, 2)) @ rng.normal(0, 0.7, (2, 3))
    if not has_lines and not is_ferrite and rng.random() < 0.12:
        colours = rng.uniform(0.05, 1, (count, 3))
    if rng.random() < 0.3 * is_twinned + 0.08 * is_ferrite:  # orientations etch either bright or brown
        darkness = np.clip(rng.normal(rng.uniform(0, 0.5), 0.5, (count, 1)), 0, 1) * rng.uniform(0.1, 0.6)
        darkness = 1.5 * darkness**3 if is_ferrite else darkness
        colours = 1 - darkness * (1 + rng.uniform(0, 0.5) * np.array([-1, 0.3, 0.5]))
    line_depth = sample_log_uniform(0.07 if is_ferrite else 0.12, 0.95, rng) ** 0.8
    detail = np.ones(ROWS.shape, np.float32)
    texture_scale = (0.25 if is_ferrite else 1) * (line_depth if has_lines else 2.5 * contrast)
    for _ in range(rng.integers(0, 3)):
        amplitude = (
            map_to_labels(rng.random(count) ** rng.uniform(0, 3), regions)
            * sample_log_uniform(0.02, 0.22, rng)
            * texture_scale
        )
        detail += amplitude * generate_fractal_noise(sample_log_uniform(2, max(3, 0.7 * size_px), rng), rng)
    if not is_ferrite and rng.random() < 0.35:  # slip lines, or martensite inside prior austenite grains
        is_slip = rng.random() < 0.4
        pattern = generate_oriented_noise(
            regions if is_slip else generate_colonies(size_px * rng.uniform(0.3, 0.8), rng),
            max(1.2, size_px * sample_log_uniform(0.015, 0.06, rng)),
            rng.uniform(15, 60) if is_slip else rng.uniform(2, 8),
            rng,
        )
        detail -= (
            np.clip(pattern - rng.uniform(-1, 0.7), 0, 2)
            * map_to_labels(rng.random(count) ** rng.uniform(0, 3), regions)
            * rng.uniform(0.08, 0.45)
            * texture_scale
        )
    boundaries, twins = mark_edges(regions, rng.random(count).astype(np.float32))
    is_stepped = is_twinned and rng.random() < 0.5
    if has_lines:
        width_px = min(size_px, 160) * sample_log_uniform(0.015, 0.07 if is_twinned or is_ferrite else 0.13, rng)
        variation = np.exp(rng.uniform(0.03, 0.45) * generate_noise(size_px * sample_log_uniform(0.04, 0.5, rng), rng))
        if rng.random() < 0.4 and not is_stepped:
            variation *= np.clip(
                2 * (generate_noise(size_px * sample_log_uniform(0.03, 0.35, rng), rng) + rng.uniform(0.5, 1.7)),
                rng.uniform(0, 0.3),
                1,
            )
        unevenness, sharpness = rng.uniform(0, 1), 1 if rng.random() < 0.6 else rng.uniform(1, 2.5)
        if is_stepped:  # a line is the step between two orientations' etch depths, for twins and grains alike
            depths = map_to_labels(rng.random(count), regions)
            steps = cv2.morphologyEx(depths, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
            variation, unevenness = np.sqrt(variation) * (rng.uniform(0.1, 0.8) + 1.5 * steps), 0
        lines = render_lines(
            boundaries,
            width_px,
            variation * (1 - unevenness * (1 - boundaries) ** 2.5) * rng.uniform(0.7, 1.6),
            sharpness,
        )
        if is_twinned:
            twin_strength = (0.35 + 0.65 * twins) * np.sqrt(variation) * rng.uniform(0.3, 1.5)
            twin_strength = variation * rng.uniform(0.7, 1.4) if is_stepped else twin_strength
            twin_width_px = width_px * (1 if is_stepped else rng.uniform(0.5, 1))
            lines = np.maximum(lines, render_lines(twins, twin_width_px, twin_strength, sharpness))
        if rng.random() < 0.3:
            lines -= rng.uniform(0.3, 0.9) * blur_image(lines, width_px)
        if rng.random() < 0.15:
            shift = (max(1, round(width_px * rng.uniform(0.4, 0.9))) * rng.choice([-1, 1], 2)).tolist()
            lines -= rng.uniform(0.3, 1) * np.roll(lines, shift, (0, 1))
        detail *= 1 - line_depth * lines
    if rng.random() < 0.25:  # relief under oblique light or DIC
        detail *= (
            1
            + compute_relief(map_to_labels(rng.normal(0, 1, count), regions), max(0.8, size_px / 50), rng)
            * rng.uniform(0.1, 0.6)
            * texture_scale
        )
    density = map_to_labels(rng.random(count) ** rng.uniform(0, 3), regions)
    for _ in range(rng.integers(0, 3)):
        radius_px = max(0.6, size_px * sample_log_uniform(0.006, 0.04, rng))
        cover = draw_particles(sample_log_uniform(0.002, 0.03 if is_ferrite else 0.3, rng), radius_px, rng, density)
        if radius_px > 2.5 and rng.random() < 0.3:
            cover = cover - cv2.erode(cover, np.ones((3, 3), np.uint8))
        detail *= 1 - cover * min(0.9, line_depth * rng.uniform(0.3, 1.5))
    reflectance = map_to_labels(colours.clip(0.03, 1.15), regions) * detail[..., None]
    if not has_lines and not is_ferrite and rng.random() < 0.4:  # polarised light: mottled colours and soft edges
        for _ in range(2):
            mottle = generate_fractal_noise(size_px * sample_log_uniform(0.1, 0.8, rng), rng)[..., None]
            reflectance *= 1 + mottle * rng.normal(0, 0.3 * contrast, 3).astype(np.float32)
        reflectance = blur_image(reflectance, size_px * rng.uniform(0.01, 0.04))
    return reflectance


def simulate_single_phase(size_px: float, rng: Rng) -> Scene:
    elongation = sample_log_uniform(1.3, 5, rng) if rng.random() < 0.17 else 1
    cells = generate_cells(size_px / 2, rng, OUTPUT_SIZE, elongation, rng.uniform(0.04, 0.26), rng.random() < 0.25)
    is_twinned = rng.random() < 0.48
    has_lines = rng.random() < (0.85 if is_twinned else 0.68)
    waviness = sample_log_uniform(0.025, 0.09, rng) if is_twinned else sample_log_uniform(0.008, 0.13, rng)
    colour_count = int(rng.integers(8, 13)) if rng.random() < 0.3 else 12
    grains = smooth_cells(cells, np.ones(cells.max() + 1, bool), size_px, rng, waviness, colour_count=colour_count)
    if not has_lines and not is_twinned and rng.random() < 0.6:  # serrated boundaries
        grains = warp_image(grains, size_px * rng.uniform(0.2, 0.6), size_px * rng.uniform(0.02, 0.07), rng)
    regions = 3 * grains
    if is_twinned:
        kink_px = size_px * max(0, rng.uniform(-0.06, 0.09))
        regions = add_twins(grains, rng.uniform(0.35, 1), int(rng.integers(2, 7)), kink_px, int(rng.integers(2**31)))
    reflectance = render_grains(regions, size_px, rng, is_twinned=is_twinned, has_lines=has_lines)
    material = (
        Material.TWINNED_GRAINS if is_twinned else Material.PLAIN_GRAINS if has_lines else Material.CONTRASTED_GRAINS
    )
    if rng.random() < 0.06:  # electron images and dark field
        reflectance = 1.25 - reflectance
    return Scene(reflectance, regions // 3, np.zeros(ROWS.shape, np.uint8), True, (material,))


def simulate_multiphase(size_px: float, rng: Rng, graphite: np.ndarray | None = None) -> Scene:
    """Ferrite grains beside pearlite or martensite: dispersed, banded, as a network, or as rims around graphite."""
    cells = generate_cells(
        size_px / 2,
        rng,
        OUTPUT_SIZE,
        sample_log_uniform(1.2, 3.5, rng) if rng.random() < 0.3 else 1,
        rng.uniform(0.08, 0.26),
    )
    count, layout = int(cells.max()) + 1, rng.choice(["dispersed", "banded", "network"], p=[0.5, 0.17, 0.33])
    fraction, rim = rng.uniform(0.03, 0.65), None
    if graphite is not None:
        distance = compute_distance(graphite >= 0.5)
        score, fraction = distance / size_px + 0.25 * generate_noise(2 * size_px, rng), rng.uniform(-0.15, 0.9)
        if rng.random() < 0.45:  # bull's-eyes
            rim_px = size_px * rng.uniform(0.15, 0.7) * (1 + rng.uniform(0.1, 0.4) * generate_noise(size_px, rng))
            rim, fraction = distance < rim_px, rng.uniform(0.8, 1.3)
    elif layout == "network":
        prior_edges = mark_edges(3 * generate_colonies(size_px * rng.uniform(2, 6), rng), np.zeros(90000, np.float32))[
            0
        ]
        distance = compute_distance(prior_edges > 0)
        score, fraction = distance / size_px, rng.uniform(0.45, 1)
        rim = score < rng.uniform(0.02, 0.3) * (1 + 0.7 * generate_fractal_noise(size_px, rng))
    elif layout == "banded":
        score = 2 * generate_oriented_noise(np.zeros(ROWS.shape, np.int32), size_px * rng.uniform(0.6, 1.5), 25, rng)
    else:
        score = rng.uniform(0, 0.8) * generate_noise(2 * size_px, rng)
    areas = np.maximum(np.bincount(cells.ravel(), minlength=count), 1)
    cell_scores = np.bincount(cells.ravel(), score[::2, ::2].ravel(), count) / areas
    cell_scores += rng.normal(0, 0.15 if graphite is not None or layout == "network" else 0.7, count)
    if graphite is None and layout == "dispersed":
        cell_scores -= rng.uniform(0, 0.8) * np.sqrt(areas) / (size_px / 2)
    order = np.argsort(-cell_scores)
    is_matrix = np.ones(count, bool)
    is_matrix[order] = np.cumsum(areas[order]) > fraction * cells.size
    min_level = None
    if graphite is None and rim is None and rng.random() < 0.4:  # concave islands at the junctions of the ferrite
        min_level = np.clip(rng.uniform(0.3, 0.5) + rng.uniform(0.1, 0.3) * generate_noise(size_px, rng), 0.1, 0.92)
        is_matrix |= rng.random(count) < rng.random()
    colour_count = int(rng.integers(4, 13)) if rng.random() < 0.5 else 12
    grains = smooth_cells(cells, is_matrix, size_px, rng, sample_log_uniform(0.03, 0.16, rng), min_level, colour_count)
    if rim is not None:
        extra = rim | (
            (draw_needles(1.5 * size_px, 9, 0.25, rng, grains * 0) > 0) & (score < 0.9) & (rng.random() < 0.25)
        )
        rim_grains = generate_colonies(size_px * rng.uniform(0.8, 2.5), rng)
        grains = np.where(extra & (grains == 0), grains.max() + 1 + rim_grains, grains)
    is_constituent, has_lines = grains == 0, rng.random() < 0.85
    if not has_lines:  # a light etch: only the constituent divides the ferrite
        grains = (grains > 0).astype(np.int32)
    reflectance = render_grains(3 * grains, size_px, rng, is_ferrite=True, has_lines=has_lines)
    if is_constituent.any():
        alpha = blur_image(is_constituent.astype(np.float32), rng.uniform(0.5, 1.5))
        constituent = render_constituent(size_px * (rng.uniform(1, 3) if layout == "network" else 1), rng)
        if (
            graphite is None and size_px > 50 and rng.random() < 0.12
        ):  # as bright as the matrix, so that only texture separates them
            reflectance *= np.float32(np.clip(constituent.mean() * rng.uniform(0.9, 1.5) / reflectance.mean(), 0.45, 1))
        reflectance = blend_images(reflectance, constituent, alpha)
        if rng.random() < 0.6:
            reflectance *= (1 - rng.uniform(0.1, 0.6) * 4 * alpha * (1 - alpha))[..., None]
    fraction = float(is_constituent.mean())
    materials = (
        Material.FERRITE_PEARLITE,
        *[Material.PLAIN_GRAINS] * (fraction < 0.05),
        *[Material.PEARLITE] * (fraction > 0.85),
    )
    has_grains = False if fraction > 0.93 else True if fraction < 0.85 and has_lines else None
    return Scene(reflectance, grains + 1, is_constituent.astype(np.uint8), has_grains, materials)


def simulate_drawing(size_px: float, rng: Rng) -> Scene:
    """Uniform lines round polygons or a regular lattice, as on a comparison chart."""
    if rng.random() < 0.5:
        grains = generate_cells(size_px, rng, RENDER_SIZE, irregularity=0)
    else:
        count = int(RENDER_SIZE / size_px) + 3
        rows, columns = np.mgrid[-count:count, -count:count].reshape(2, -1)
        points = np.column_stack([0.87 * rows, columns + rows % 2 / 2] if rng.random() < 0.5 else [rows, columns])
        rotation = cv2.getRotationMatrix2D((0, 0), float(rng.choice([0, rng.uniform(0, 90)])), 0.85 * size_px)[:, :2]
        seeds = np.tile(np.asarray([0, 0, 0, 0, 1, 1], np.float32), (len(points), 1))
        seeds[:, :2] = (points + rng.normal(0, 0.2 * rng.random() ** 2, points.shape)) @ rotation + rng.uniform(
            200, 300, 2
        )
        grains = assign_cells(seeds, RENDER_SIZE, 1.5 * size_px)
    edges = mark_edges(3 * grains, np.zeros(3 * grains.max() + 3, np.float32))[0]
    lines = np.clip(max(1, size_px * sample_log_uniform(0.015, 0.07, rng)) - compute_distance(edges > 0), 0, 1)
    grey = map_to_labels(1 - 0.35 * rng.random() ** 2 * rng.random(grains.max() + 1), grains) * (
        1 - rng.uniform(0.3, 1) * lines
    )
    return Scene(np.dstack([grey] * 3), grains + 1, np.zeros(ROWS.shape, np.uint8), True, (Material.PLAIN_GRAINS,))


def simulate_patchwork(size_px: float, rng: Rng) -> Scene:
    """Ferrite and constituents of unrelated scale and brightness, so that texture alone separates them."""
    size_px *= rng.uniform(1, 3)
    cells = generate_cells(size_px / 2, rng, OUTPUT_SIZE, irregularity=0.2)
    grains = smooth_cells(cells, np.ones(cells.max() + 1, bool), size_px, rng, sample_log_uniform(0.02, 0.12, rng))
    reflectance = render_grains(3 * grains, size_px, rng, is_ferrite=True) * np.float32(rng.uniform(0.65, 1))
    patch_px = sample_log_uniform(70, 320, rng)
    patches = cv2.resize(
        generate_cells(patch_px / 2, rng, OUTPUT_SIZE).astype(np.float32), ROWS.shape, interpolation=cv2.INTER_NEAREST
    )
    patches = warp_image(patches.astype(np.int32), patch_px, patch_px * rng.uniform(0, 0.06), rng)
    kinds = rng.choice(3, int(patches.max()) + 1, p=rng.dirichlet([5, 3, 2])).take(patches.astype(np.intp))
    for kind, render in ((1, render_pearlite), (2, render_laths)):
        texture = tint_texture(render(sample_log_uniform(25, 200, rng), rng), patch_px, rng) * np.float32(
            rng.uniform(0.75, 1.2)
        )
        reflectance = blend_images(reflectance, texture, blur_image(np.asarray(kinds == kind, np.float32), 0.8))
    return Scene(
        reflectance,
        np.where(kinds > 0, grains.max() + 1, grains),
        (kinds > 0).astype(np.uint8),
        None,
        (Material.FERRITE_PEARLITE,),
    )


def simulate_cast_iron(size_px: float, rng: Rng) -> Scene:
    form = rng.choice(["nodular", "vermicular", "flake"], p=[0.46, 0.14, 0.4])
    graphite = draw_graphite(size_px * sample_log_uniform(0.35, 2.2, rng), str(form), rng)
    if form == "flake" and rng.random() < 0.3:  # interdendritic flakes
        graphite *= 1 - draw_dendrites(max(size_px * rng.uniform(0.5, 1.2), 20), rng)
    matrix_kind = rng.choice(
        ["polished", "mixed", "pearlitic"], p=[0.35, 0.15, 0.5] if form == "flake" else [0.25, 0.6, 0.15]
    )
    if matrix_kind == "mixed":
        scene = simulate_multiphase(size_px, rng, graphite)
    elif matrix_kind == "pearlitic":
        grey = (render_pearlite if rng.random() < 0.8 else render_martensite)(size_px * rng.uniform(0.5, 2), rng)
        # Steadite and ferrite beside the graphite are too sparse to give a grain size.
        bright = draw_irregular_pores(size_px * rng.uniform(0.4, 1.2), sample_log_uniform(0.005, 0.15, rng), rng) * (
            rng.random() < 0.5
        )
        if rng.random() < 0.35:
            rim_px = size_px * rng.uniform(0.05, 0.3) * (0.7 + generate_fractal_noise(size_px, rng))
            bright = np.maximum(bright, np.clip(rim_px - compute_distance(graphite > 0.5), 0, 1))
        floor = rng.uniform(0.1, 0.5)
        grey = (floor + (1 - floor) * (grey + (1 - grey) * bright)) * (
            1 - rng.uniform(0, 0.5) * compute_outline(bright, 1)
        )
        scene = create_grainless_scene(grey, bright < 0.5, Material.CAST_IRON, rng)
    else:
        grey = 1 + sample_log_uniform(0.002, 0.03, rng) * generate_fractal_noise(sample_log_uniform(3, 200, rng), rng)
        if rng.random() < 0.4:  # faint stains
            grey *= 1 - rng.uniform(0.05, 0.25) * draw_irregular_pores(size_px / 2, 0.05, rng) * generate_noise(
                3, rng
            ).clip(0, 1)
        scene = create_grainless_scene(grey, MATRIX, Material.CAST_IRON, rng)
        scene.instances += 1
    paint_voids(scene, graphite, rng, True)
    if form == "flake":  # flakes cut the ferrite, so its grain size is undefined
        scene.has_grains = False
    scene.materials = (Material.CAST_IRON,)
    return scene
