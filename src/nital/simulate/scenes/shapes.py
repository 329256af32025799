"""Coverage maps of particles, plates, graphite, dendrites and pores."""

import cv2
import numpy as np

from nital.simulate.scenes.canvas import (
    RENDER_SIZE,
    ROWS,
    Rng,
    blur_image,
    compute_distance,
    generate_fractal_noise,
    generate_noise,
    sample_log_uniform,
    warp_image,
)


def draw_particles(
    coverage: float, radius_px: float, rng: Rng, density: np.ndarray | None = None, aspect: float = 1.3
) -> np.ndarray:
    canvas = np.zeros(ROWS.shape, np.uint8)
    count = int(min(rng.poisson(coverage * canvas.size / (np.pi * (radius_px + 0.5) ** 2)), 30000))
    centres = rng.integers(RENDER_SIZE, size=(count, 2))
    if density is not None:
        centres = centres[rng.random(count) < density[centres[:, 1], centres[:, 0]]]
    if len(centres) > 900:
        impulses = np.zeros(ROWS.shape, np.float32)
        impulses[centres[:, 1], centres[:, 0]] = rng.lognormal(0, 0.5, len(centres))
        return np.clip(blur_image(impulses, 0.7 * radius_px) * (6 * radius_px**2), 0, 1)
    angle, angle_spread = rng.uniform(0, 180), 6 if aspect > 2 and rng.random() < 0.7 else 180
    radii, ratios = radius_px * rng.lognormal(-0.1, 0.45, count), np.sqrt(rng.uniform(1, aspect, count))
    for (x, y), radius, ratio in zip(centres.tolist(), radii.tolist(), ratios.tolist(), strict=False):
        cv2.ellipse(
            canvas,
            (16 * x, 16 * y),
            (int(16 * radius * ratio), int(16 * radius / ratio)),
            angle + angle_spread * rng.normal(),
            0,
            360,
            255,
            -1,
            cv2.LINE_AA,
            4,
        )
    return canvas / np.float32(255)


def draw_needles(length_px: float, aspect: float, coverage: float, rng: Rng, regions: np.ndarray) -> np.ndarray:
    """Lens-shaped plates in three directions per region, the longest on top. Values are from -1 to 1."""
    canvas = np.full(ROWS.shape, 128, np.uint8)
    count = int(np.clip(coverage * canvas.size * 2 * aspect / length_px**2, 3, 3500))
    centres = rng.integers(RENDER_SIZE, size=(count, 2))
    directions = rng.uniform(0, np.pi, (int(regions.max()) + 1, 3))
    angles = directions[regions[centres[:, 1], centres[:, 0]], rng.integers(3, size=count)] + rng.normal(0, 0.07, count)
    axis = (
        np.column_stack([np.cos(angles), np.sin(angles)])
        * np.sort(length_px / 2 * rng.lognormal(0, 0.5, count))[:, None]
    )
    normal = axis[:, ::-1] * [1, -1] / aspect
    polygons = (16 * np.stack([centres + axis, centres + normal, centres - axis, centres - normal], 1)).astype(np.int32)
    for polygon, tone in zip(polygons, rng.integers(0, 256, count).tolist(), strict=True):
        cv2.fillConvexPoly(canvas, polygon, tone, cv2.LINE_8, 4)
    return canvas / np.float32(128) - 1


def draw_plates(length_px: float, aspect: float, rng: Rng) -> np.ndarray:
    """Lenticular plates that each stop at the earlier ones, as martensite forms. Values are from 0 (none) to 1."""
    canvas = np.zeros(ROWS.shape, np.uint8)
    count = int(np.clip(rng.uniform(4, 30) * canvas.size / length_px**2, 10, 1300))
    directions, steps = rng.uniform(0, np.pi, rng.integers(3, 9)), np.linspace(0, 0.7 * length_px, 24)
    position = np.linspace(0, 1, 7)[:, None]
    for centre in rng.uniform(0, RENDER_SIZE, (count, 2)):
        if canvas[int(centre[1]), int(centre[0])]:
            continue
        angle = rng.choice(directions) + rng.normal(0, 0.1)
        axis = np.array([np.cos(angle), np.sin(angle)])
        rays = (centre + np.multiply.outer([steps, -steps], axis)).clip(0, RENDER_SIZE - 1).astype(int)
        forward, backward = steps[np.cumprod(canvas[rays[..., 1], rays[..., 0]] == 0, 1).sum(1) - 1] + 1
        midrib = centre + axis * (position * (forward + backward) - backward)
        normal = axis[::-1] * [1, -1] * (forward + backward) / aspect * 2 * position * (1 - position)
        cv2.fillConvexPoly(
            canvas,
            (16 * np.vstack([midrib + normal, (midrib - normal)[::-1]])).astype(np.int32),
            int(rng.integers(90, 256)),
            cv2.LINE_8,
            4,
        )
    return canvas / np.float32(255)


def draw_blocks(size_px: float, coverage: float, rng: Rng) -> np.ndarray:
    """Coverage of angular particles, such as primary silicon and carbides."""
    canvas, aspect = np.zeros(ROWS.shape, np.uint8), sample_log_uniform(1, 4, rng)
    for _ in range(min(1 + rng.poisson(coverage * canvas.size / size_px**2), 800)):
        points = rng.uniform(-0.75, 0.75, (7, 2)) * [aspect**0.5, aspect**-0.5] * size_px * rng.lognormal(0, 0.4)
        points = points @ cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 180), 1)[:, :2] + rng.uniform(
            0, RENDER_SIZE, 2
        )
        cv2.fillConvexPoly(canvas, cv2.convexHull(points.astype(np.int32)), 255, cv2.LINE_AA)
    return canvas / np.float32(255)


def draw_irregular_pores(size_px: float, coverage: float, rng: Rng) -> np.ndarray:
    noise = generate_fractal_noise(size_px, rng)
    return np.clip((noise - np.quantile(noise[::4, ::4], 1 - coverage)) * size_px / 3 + 0.5, 0, 1).astype(np.float32)


def draw_graphite(size_px: float, form: str, rng: Rng) -> np.ndarray:
    """Coverage of nodular, vermicular or flake graphite whose typical width or length is `size_px`."""
    coverage = rng.uniform(0.04, 0.3 if form == "flake" else 0.16)
    canvas = np.zeros(ROWS.shape, np.uint8)
    nodule_fraction = {"nodular": rng.uniform(0.6, 1.3), "vermicular": rng.uniform(0, 0.35), "flake": 0}[form]
    for _ in range(
        min(max(1, rng.poisson(min(nodule_fraction, 1) * coverage * canvas.size / (0.7 * size_px**2))), 1200)
        if nodule_fraction
        else 0
    ):
        radius = size_px / 2 * rng.lognormal(-0.15, 0.4)
        cv2.ellipse(
            canvas,
            tuple(rng.integers(RENDER_SIZE, size=2).tolist()),
            (int(radius * rng.uniform(1, 1.25)) + 1, int(radius) + 1),
            rng.uniform(0, 180),
            0,
            360,
            255,
            -1,
        )
    length_px = size_px * (rng.uniform(2, 5) if form == "flake" else rng.uniform(1, 2))
    width_px = max(
        1.5, length_px * (sample_log_uniform(0.015, 0.07, rng) if form == "flake" else rng.uniform(0.12, 0.25))
    )
    position = np.linspace(0, 1, 14)
    for _ in range(min(int(max(1 - nodule_fraction, 0) * coverage * canvas.size / (0.7 * length_px * width_px)), 700)):
        length = length_px * rng.lognormal(-0.2, 0.55)
        angles = rng.uniform(0, 6.3) + np.cumsum(rng.normal(rng.normal(0, 0.07), 0.12 if form == "flake" else 0.45, 14))
        steps = np.column_stack([np.cos(angles), np.sin(angles)])
        points = rng.uniform(-20, RENDER_SIZE + 20, 2) + np.cumsum(steps, 0) * length / 14
        widths = (
            width_px
            / 2
            * rng.lognormal(0, 0.35)
            * np.sin(np.pi * position.clip(0.02, 0.98)) ** (0.6 if form == "flake" else 0.2)
            * rng.lognormal(0, 0.15, 14)
        )
        normal = steps[:, ::-1] * [1, -1] * widths[:, None]
        cv2.fillPoly(
            canvas, [(16 * np.vstack([points + normal, (points - normal)[::-1]])).astype(np.int32)], 255, cv2.LINE_8, 4
        )
    cover = canvas / np.float32(255)
    if form == "flake":
        return blur_image(cover, 0.6)
    return roughen_mask(cover, size_px / 16, rng)


def roughen_mask(cover: np.ndarray, sigma_px: float, rng: Rng) -> np.ndarray:
    smooth = blur_image(cover, sigma_px)
    return np.clip(
        (smooth * (1 + rng.uniform(0.05, 0.4) * generate_fractal_noise(3 * sigma_px, rng)) - 0.5) * (2 + 2 * sigma_px)
        + 0.5,
        0,
        1,
    )


def draw_dendrites(spacing_px: float, rng: Rng) -> np.ndarray:
    """Coverage of dendrites: arms thicken from a skeleton until channels of a random width remain between them."""
    arms, trunks = np.zeros(ROWS.shape, np.uint16), np.zeros(ROWS.shape, np.uint8)
    occupied = np.zeros(ROWS.shape, np.uint8)
    main_angle, angle_spread = rng.uniform(0, np.pi), sample_log_uniform(0.05, 4, rng)
    trunk_probability, fill, max_arm_length = rng.uniform(0, 1), rng.uniform(0.45, 0.95), rng.uniform(0.7, 3.5)
    for index in range(700):
        origin = rng.uniform(0, RENDER_SIZE, 2)
        if occupied[int(origin[1]), int(origin[0])]:
            continue
        angle, step_px = main_angle + rng.normal(0, angle_spread), spacing_px * rng.lognormal(0, 0.15)
        axis, lean = np.array([np.cos(angle), np.sin(angle)]), rng.normal(0, 0.2)
        has_trunk, arm_px = rng.random() < trunk_probability, spacing_px * rng.uniform(0.15, max_arm_length)
        count, segments = int(rng.integers(1, 9)), []
        for position in range(-count, count):
            centre = origin + axis * step_px * (position + rng.normal(0, 0.1))
            for side in (-1, 1):
                tip = centre + (side * axis[::-1] * [1, -1] + lean * axis) * arm_px * rng.uniform(0.5, 1.2) * (
                    1 - 0.4 * abs(position) / count
                )
                x, y = (np.linspace(centre, tip, 6).T.clip(0, RENDER_SIZE - 1)).astype(int)
                free_count = int(np.cumprod(occupied[y, x] == 0).sum())
                if free_count:
                    segments.append((position, (x[0], y[0]), (x[free_count - 1], y[free_count - 1])))
        for position, start, end in segments:
            cv2.line(arms, start, end, 20 * index + position + 10)
            cv2.line(occupied, start, end, 1, int(1.5 * spacing_px))
            if has_trunk:
                cv2.line(trunks, start, tuple((start + axis * step_px).astype(int)), 1, max(1, int(0.55 * spacing_px)))
        if occupied[::8, ::8].mean() > fill:
            break
    distance, nearest = cv2.distanceTransformWithLabels(
        (arms == 0).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    owners = np.append(0, arms[arms > 0])[nearest].astype(np.float32)
    channel_distance = compute_distance(cv2.morphologyEx(owners, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0)
    half_width = (
        spacing_px * sample_log_uniform(0.04, 0.22, rng) * (1 + rng.uniform(0.3, 0.9) * generate_noise(spacing_px, rng))
    )
    cover = (channel_distance > half_width) & (distance < spacing_px * rng.uniform(0.45, 1.1)) | (trunks > 0)
    smooth = blur_image(
        warp_image(cover.astype(np.float32), 2 * spacing_px, rng.uniform(0.03, 0.16) * spacing_px, rng),
        spacing_px * rng.uniform(0.07, 0.15),
    )
    return np.clip((smooth - rng.uniform(0.55, 0.8)) * spacing_px / 3 + 0.5, 0, 1)
