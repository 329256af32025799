"""Draw the manual's overlays, from simulated material. Run it in this directory."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageOps

import nital
from nital.runs.api import build_definition
from nital.runs.corrections import Correction
from nital.runs.pipeline import measure_field, segment_field

SHAPE = (540, 720)
TILE_SIZE = (400, 318)


def run_analyses(directory):
    """Yields each guide's name with the result for one field."""

    def run(function, name, pixels, **options):
        Image.fromarray(pixels).save(path := directory / f"{name}.png")
        return name, function(path, output=directory / name, pixel_size_um=1, **options)

    yield run(nital.run_phases, "phases", nital.simulate_steel(SHAPE, 3, "air-cooled").pixels, model="ferrite-pearlite")
    alloy = nital.simulate_aluminium(SHAPE, 3, 60).pixels
    yield run(nital.run_grains, "grains", alloy)
    nital.write_simulated("aluminium", directory / "alloy", 5, SHAPE)
    model = nital.train_grade(directory / "alloy/images", directory / "alloy/points.csv", classifier="lr-l2")
    yield run(nital.run_grade, "grading", alloy, model=model)
    yield run(nital.run_iron, "cast-iron", nital.simulate_iron(SHAPE, pearlite_percent=20).pixels)
    yield run(nital.run_porosity, "porosity", nital.simulate_porosity(SHAPE, mount_share=0.2).pixels)
    yield run(nital.run_inclusions, "inclusions", nital.simulate_inclusions((720, 960)).pixels)
    yield run(nital.run_layers, "layers", nital.simulate_coating(SHAPE, 1, "duplex").pixels)
    yield run(nital.run_decarb, "decarburisation", nital.simulate_decarburisation((900, 1200), 1).pixels)
    yield run(nital.run_dendrites, "dendrites", nital.simulate_dendrites((768, 1024), 0).pixels)


def iter_taught_scenes():
    """Yields a guide's name, its analysis, the pixels, and a mask of where to click each role."""
    coating = nital.simulate_coating(SHAPE, 2, "sprayed")
    masks = {role: coating.regions == index for index, role in enumerate(["mount", "layer 1", "substrate"])}
    yield "layers", "layers", coating.pixels, masks
    rim = nital.simulate_decarburisation((900, 1200), 2)
    is_metal, is_bright = rim.regions > 0, cv2.blur(rim.pixels[..., 0], (3, 3)) > 140
    masks = {"mount": ~is_metal, "ferrite": is_metal & is_bright, "core": is_metal & ~is_bright}
    yield "decarburisation", "decarb", rim.pixels, masks
    casting = nital.simulate_dendrites((768, 1024), 0).pixels
    is_dark = cv2.blur(casting, (3, 3)) < np.mean(np.quantile(casting, [0.1, 0.9]))
    yield "dendrites", "dendrites", casting, {"primary": is_dark, "interdendritic": ~is_dark}
    for name, kind, field, roles in (
        ("cast-iron", "iron", nital.simulate_iron(SHAPE), ("graphite", "matrix")),
        ("porosity", "porosity", nital.simulate_porosity(SHAPE), ("pore", "metal")),
    ):
        yield name, kind, field.pixels, dict(zip(roles, (field.particles, ~field.particles), strict=True))


def choose_clicks(mask):
    """The innermost point of the mask in each of three parts along its longer extent."""
    distances = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    points = np.argwhere(mask)
    parts = np.array_split(points[np.argsort(points[:, points.std(0).argmax()])], 5)[::2]
    return [part[distances[*part.T].argmax()][::-1].tolist() for part in parts]


def render_taught_scenes():
    for name, kind, pixels, masks in iter_taught_scenes():
        definition = build_definition(nital.Recipe(kind=kind))
        image = nital.Micrograph(pixels, pixel_size_um=1)
        clicks = [Correction(tool="teach", points=choose_clicks(mask), value=role) for role, mask in masks.items()]
        result, measurement = measure_field(definition, image, segment_field(definition, image, corrections=clicks))
        assert not result.cause, f"{name}: {result.cause}"
        picture = ImageOps.contain(Image.fromarray(measurement.overlay.paint(image, line_px=2)), (560, 560))
        draw, zoom = ImageDraw.Draw(picture), picture.width / image.shape[1]
        for click in clicks:
            for x, y in zoom * np.array(click.points):
                draw.circle((x, y), 4, "yellow", "black")
                anchor, shift = ("rm", -8) if x > 0.8 * picture.width else ("lm", 8)
                style = {"font_size": 14, "stroke_width": 2, "stroke_fill": "black", "anchor": anchor}
                draw.text((x + shift, y), click.value, "yellow", **style)
        picture.save(f"images/{name}-taught.jpg", quality=75)


def main():
    render_taught_scenes()
    montage = Image.new("RGB", (3 * (TILE_SIZE[0] + 6), 3 * (TILE_SIZE[1] + 6)), "white")
    with tempfile.TemporaryDirectory() as directory:
        for index, (name, result) in enumerate(run_analyses(Path(directory))):
            (field,) = result.images
            assert not field.cause, f"{name}: {field.cause}"
            with Image.open(Path(directory, name, field.files["overlay"])) as overlay:
                ImageOps.contain(overlay, (640, 640)).save(f"images/{name}.jpg", quality=75)
                position = index % 3 * (TILE_SIZE[0] + 6), index // 3 * (TILE_SIZE[1] + 6)
                montage.paste(ImageOps.contain(overlay, TILE_SIZE), position)
    montage.save("images/analyses.jpg", quality=80)


if __name__ == "__main__":
    main()
