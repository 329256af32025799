"""Train the boundary network, which outlines grains that differ only in tone."""

from collections import deque

import numpy as np
import torch
from common import create_parser, train_network
from structure_images import SINGLE_PHASE, load_grain_set

from nital.image.micrograph import to_rgb
from nital.networks.architecture import UNet
from nital.networks.fitting import stack_samples
from nital.networks.structure_samples import MATRIX_FLAG, draw_image_sample, label_grain_image
from nital.networks.structure_training import augment_batch, compute_map_loss
from nital.simulate.grains import simulate_grains

SIDE_PX, SIMULATED_PER_BATCH, REAL_PER_SET = 160, 4, 2
SETS = "316l", "colour-contrast"


def simulate_image(rng):
    seed = int(rng.integers(10**6, 2**31))  # low seeds are left for tests
    field = simulate_grains((256, 256), seed, rng.lognormal(np.log(32), 0.3))
    return label_grain_image(to_rgb(field.pixels), field.grains)


def main():
    options = create_parser(__doc__, steps=8000).parse_args()
    rng = np.random.default_rng(options.seed)
    real = [
        list(load_grain_set(options.data / "grains" / name / "train", MATRIX_FLAG, SINGLE_PHASE, False))
        for name in SETS
    ]
    simulated = deque(maxlen=3000)  # a field costs more than a step, so each is used several times

    def draw_batch():
        simulated.append(simulate_image(rng))
        sources = real * REAL_PER_SET + [simulated] * SIMULATED_PER_BATCH
        samples = [draw_image_sample(images[rng.integers(len(images))], rng) for images in sources]
        images, maps, flags, _ = augment_batch(*map(torch.from_numpy, stack_samples(samples)), SIDE_PX)
        return images[:, :3].permute(0, 2, 3, 1), maps, flags

    train_network(lambda: UNet(2), draw_batch, lambda maps, _, *targets: compute_map_loss(maps, *targets), options)


if __name__ == "__main__":
    main()
