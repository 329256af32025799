"""The simulated inputs of `everything.py`, from seeds that nothing was tuned to."""

import json
from pathlib import Path

import cv2
import numpy as np
from cases import COUNTS, SHAPES, SIMULATORS, SMALL, TRAINABLE
from composite import cut_tiles
from PIL import Image

import nital
from nital.io.tables.delimited import read_table, write_csv
from nital.measure.labels import renumber_labels

SEED = 901
CLASS_COLUMNS = {"steel": "phase", "aluminium": "label"}


def read_points(folder):
    """Rows of image, x, y and class."""
    header = ["image", "x", "y", CLASS_COLUMNS[Path(folder).name.split("-")[0]]]
    return header, list(zip(*read_table(f"{folder}/points.csv", header).columns.values(), strict=True))


def write_fine_grains(folder):
    """About 50,000 grains in 17 Mpx, with clicks that call the brighter half good."""
    field = nital.simulate_grains(SHAPES["wide"], SEED + 1, 20)
    part = np.s_[:3640, :4550]
    grey, grains = field.pixels[part].mean(2).astype(np.uint8), renumber_labels(field.grains[part].copy())
    for name, array in (("images", grey), ("masks", grains.astype(np.uint16))):
        Path(folder, name).mkdir(parents=True)
        Image.fromarray(array).save(f"{folder}/{name}/aluminium-001.png", compress_level=1)
    rows, columns = np.random.default_rng(SEED).integers(50, 3600, (2, 60))
    calls = np.where(grey[rows, columns] > np.median(grey), "good", "bad")
    clicks = [("aluminium-001.png", *click) for click in zip(columns, rows, calls, strict=True)]
    write_csv(f"{folder}/points.csv", ["image", "x", "y", "label"], clicks)


def write_role_labels(roles, field, directory):
    """A coating's own regions, or else a split at Otsu's threshold: enough to time training."""
    labels = 1 + cv2.threshold(nital.Micrograph(field.pixels).to_grey8(), 0, 1, cv2.THRESH_OTSU)[1]
    if "layer 1" in roles:
        labels = 1 + (field.regions > 0) + (field.regions == field.regions.max())
    elif "mount" in roles:
        labels = 1 + labels * (field.regions > 0)
    nital.write_labels(directory / "field.tif", labels)
    (directory / "classes.txt").write_text("\n".join(roles), encoding="utf-8")


def write_weld_bead(size):
    """A round bead on a plate under dark mount, with three clicks on each."""
    height, width = SHAPES[size]
    rows, columns = np.indices((height, width))
    is_weld = np.hypot(rows - 0.4 * height, columns - width / 2) < height / 4
    grey = np.where(is_weld, 120, np.where(rows < 0.4 * height, 20, 200))
    Path(f"weld-{size}").mkdir()
    noise = np.random.default_rng(SEED).integers(0, 9, grey.shape)
    Image.fromarray(np.uint8(grey + noise)).save(f"weld-{size}/field.png")
    shares = {"mount": 0.05, "weld": 0.4, "parent": 0.85}
    clicks = [
        ("field.png", int(x * width), int(y * height), role) for role, y in shares.items() for x in (0.4, 0.5, 0.6)
    ]
    write_csv(f"weld-{size}.csv", ["image", "x", "y", "phase"], clicks)


def prepare_inputs():
    """Fill the current folder with `steel-SIZE`, `aluminium-SIZE`, models, a recipe and a run."""
    for kind in CLASS_COLUMNS:
        nital.write_simulated(kind, f"{kind}-teach", 3, SMALL, SEED - 1)
        for number, size in enumerate(COUNTS):
            nital.write_simulated(kind, f"{kind}-{size}", COUNTS[size], SHAPES[size], SEED + number)
        header, points = read_points(f"{kind}-many")
        write_csv(f"{kind}-many/points.csv", header, points[::8])  # about as many as the papers' authors clicked
    write_fine_grains("aluminium-fine")
    for size in ("small", "field"):
        fields = {kind: getattr(nital, name)(SHAPES[size], seed=SEED) for kind, name in SIMULATORS.items()}
        fields["air-cooled"] = nital.simulate_steel(SHAPES[size], SEED, "air-cooled")
        for kind, field in fields.items():
            Path(f"{kind}-{size}").mkdir()
            Image.fromarray(field.pixels).save(f"{kind}-{size}/field.png")
            if kind in TRAINABLE:
                write_role_labels(TRAINABLE[kind], field, Path(f"{kind}-{size}-labels"))
        write_role_labels(("particle", "matrix"), fields["porosity"], Path(f"particles-{size}-labels"))
        write_weld_bead(size)
        for name in ("tiles", "series", "hardness"):
            Path(f"{name}-{size}").mkdir()
        tips = np.array([(250, 150), (350, 250), (250, 350), (150, 250)])
        indented = cv2.fillPoly(fields["air-cooled"].pixels.copy(), [tips], (20, 20, 20), cv2.LINE_AA)
        Image.fromarray(indented).save(f"hardness-{size}/field.png")
        cut_tiles(pixels := fields["air-cooled"].pixels, Path(f"tiles-{size}"), count=2)
        for side in (1, 3, 5):
            Image.fromarray(cv2.blur(pixels, (side, side))).save(f"series-{size}/{side}.png")
    for method in ("hybrid", "glcm", "threshold"):
        nital.train_phases("steel-teach/images", "steel-teach/points.csv", output=f"{method}.nital", method=method)
    nital.train_phases("steel-teach/images", None, "steel-teach/masks", "finetune.nital", method="finetune", steps=10)
    nital.train_grade("aluminium-teach/images", "aluminium-teach/points.csv", output="grade.nital")
    nital.LearnedFinder.shipped().save("grains.nital")
    for size in ("small", "many"):
        nital.measure_grains(f"aluminium-{size}/masks", f"run-{size}", pixel_size_um=0.5)
        nital.write_certificate(f"run-{size}", f"run-{size}.pdf")
    Image.fromarray(np.tile(np.uint8([40] * 3 + [200] * 17), (480, 32))).save("micrometer.png")
    line = {"label": "width", "shape_type": "line", "points": [(9, 9), (99, 9)]}
    Path("drawings.json").write_text(json.dumps({"shapes": [line]}), encoding="utf-8")
    nital.Recipe(kind="phases", model=Path("threshold.nital")).save("recipe.toml")


if __name__ == "__main__":
    prepare_inputs()
