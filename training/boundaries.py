"""Train the shipped grain boundary network."""

import numpy as np
from common import arguments, read, train

from nital.networks.architecture import UNet
from nital.networks.boundary_training import TrainingSample, batches, loss

HELD_OUT = {"316l": ("field01", "field02", "field24", "field25"), "colour-contrast": ("12-", "19-", "28-", "30-")}


def real_lessons(data, name, hold_out):
    folder = data / "grains" / name / "train"
    return [
        TrainingSample(read(image, "RGB"), read(folder / "masks" / f"{image.stem}.png"))
        for image in sorted((folder / "images").iterdir())
        if not (hold_out and image.name.startswith(HELD_OUT[name]))
    ]


def main():
    parser = arguments(__doc__, steps=8000)
    parser.add_argument("--hold-out", action="store_true", help="leave some training images out, to choose a design")
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    real = [real_lessons(options.data, name, options.hold_out) for name in HELD_OUT]
    train(lambda: UNet(2), batches(real * 2, rng, pool_start=300), loss, options)


if __name__ == "__main__":
    main()
