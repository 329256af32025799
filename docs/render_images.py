"""Draw the manual's overlays, from simulated material. Run it in this directory."""

import tempfile
from pathlib import Path

from PIL import Image, ImageOps

import nital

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


def main():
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
