"""Draw the pictures of the guides to the analyses of drawn specimens. Run it from the repository root."""

import runpy
import tempfile
from functools import partial
from pathlib import Path

from PIL import Image, ImageOps

import nital

SECTIONS = runpy.run_path("tests/analyses/weld_sections.py")
DRAWINGS = [
    ("sheet", "parallels", [(30, 274.5), (170, 274.5), (30, 424.5), (170, 424.5)]),
    ("face", "length", [(249.5, 274.5), (449.5, 264.5)]),
    ("groove", "angle", [(249.5, 280), (349.5, 465), (449.5, 280)]),
]


def main():
    fillet, labels = SECTIONS["render_section"](partial(SECTIONS["draw_fillet"], bulge=12))
    butt = SECTIONS["render_section"](SECTIONS["draw_butt"])[0][:560]
    steel = nital.simulate_steel((540, 720), 3, "air-cooled").pixels
    indents = runpy.run_path("tests/analyses/test_hardness.py")["draw_indents"](
        [(170, 200, 60), (460, 200, 75, 0.3)], (400, 640)
    )
    particles = nital.simulate_iron((400, 640)).pixels
    runs = {
        "hardness": partial(nital.run_hardness, indents, test="HV1", pixel_size_um=1),
        "particles": partial(nital.run_particles, particles, pixel_size_um=0.1),
        "dimensions": partial(nital.run_dimensions, butt, drawings=DRAWINGS, pixel_size_um=20),
        "weld": partial(nital.run_weld, fillet[:520], labels=[labels[:520]], pixel_size_um=50),
        "counts": partial(nital.run_counts, steel, phase_model="ferrite-pearlite", phase="pearlite", pixel_size_um=1),
    }
    for name, run in runs.items():
        with tempfile.TemporaryDirectory() as directory:
            (field,) = run(output=directory).images
            with Image.open(Path(directory, field.files["overlay"])) as overlay:
                ImageOps.contain(overlay, (640, 640)).save(f"docs/images/{name}.jpg", quality=75)


if __name__ == "__main__":
    main()
