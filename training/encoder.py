"""Distil DINOv2 into the shipped phase encoder.

The teacher sees each crop once. The student then sees crops turned, relit and pasted together, with the teacher's
features pasted the same way, so it learns sharper edges and more invariance than the teacher has.
"""

from pathlib import Path

import cv2
import numpy as np
import torch
from common import create_parser, read_image, train_network
from constituents import simulate_constituent
from sklearn.decomposition import PCA
from torch.nn import functional

from nital.networks.architecture import Encoder
from nital.networks.augment import augment_intensity, sample_random_view
from nital.networks.fitting import enable_autocast, stack_samples
from nital.networks.inputs import Levels
from nital.networks.shipped import DESCRIPTOR_SIZE
from nital.simulate.grains import simulate_grains
from nital.simulate.scenes.canvas import sample_log_uniform
from nital.simulate.steel import simulate_steel
from nital.simulate.structure import smooth_noise

CROP, SIDE, CELL, PATCH = 192, 160, 8, 14
CROPS, BATCH = 1700, 8
TEACHER_LAYERS = (4, 6, 8, 12)  # together they beat any one layer on held-out training images
TURN_WEIGHT = 1.5  # a phase is the same whichever way the specimen lies
UNLICENSED = ("s50c", "twins-304", "sem-info-bar")


def sample_crops(data, rng):
    single = [path for path in sorted((data / "unlabelled").glob("*.*")) if not any(n in path.name for n in UNLICENSED)]
    directories = ["unlabelled/two-magnifications", "phases/superalloy/train/images"]
    directories += ["grains/316l/train/images", "grains/colour-contrast/train/images"]
    sources = [[read_image(path, "L")] for path in single]
    sources += [[read_image(path, "L") for path in sorted((data / directory).iterdir())] for directory in directories]
    sources += sources[-3:-1]
    for _ in range(CROPS):
        draw, seed = rng.random(), int(rng.integers(10**6, 2**31))
        if draw < 0.48:
            pictures = sources[rng.integers(len(sources))]
            picture = pictures[rng.integers(len(pictures))]
            zoom = sample_log_uniform(max(0.3, 1.2 * CROP / min(picture.shape)), 2, rng)
            crop = sample_random_view(picture, picture, CROP, zoom, rng)[0]
            yield 255 - crop if rng.random() < 0.35 else crop
        elif draw < 0.92:
            yield simulate_constituent((CROP, CROP), seed)
        elif draw < 0.96:
            yield simulate_steel((CROP, CROP), seed).pixels
        else:
            yield simulate_grains((CROP, CROP), seed, sample_log_uniform(10, 90, rng)).pixels[..., 1]


def standardise_grey(values):
    levels = Levels.of(values)
    return (values - levels.mean[0]) / levels.spread


def compute_teacher_features(pictures):
    """The main components of DINOv2's features, one vector per `CELL` pixels."""
    from transformers import Dinov2Model

    teacher = Dinov2Model.from_pretrained("facebook/dinov2-small").eval()
    cells, features = CROP // CELL, []
    with torch.no_grad(), enable_autocast(torch.device("cpu")):
        for picture in pictures:
            values = picture / np.float32(255)
            large = cv2.resize(standardise_grey(values), (cells * PATCH,) * 2, interpolation=cv2.INTER_CUBIC)
            outputs = teacher(torch.from_numpy(large).expand(1, 3, -1, -1), output_hidden_states=True)
            layers = [functional.layer_norm(outputs.hidden_states[n].float(), (384,)) for n in TEACHER_LAYERS[:-1]]
            features.append(torch.stack([*layers, outputs.last_hidden_state], 2)[0, 1:].half().numpy())
    features = np.stack(features)
    features -= features.mean(0, dtype=np.float32).astype(np.float16)  # per cell, which removes the position code
    sample = features[:, ::19].astype(np.float32)
    balance = 1 / sample.std((0, 1, 3))[:, None]
    components = PCA(DESCRIPTOR_SIZE, random_state=0).fit((sample * balance).reshape(-1, sample[0, 0].size))
    half_whitened = components.components_.T / components.explained_variance_**0.25
    targets = np.stack([(crop * balance).reshape(cells, cells, -1) @ half_whitened for crop in features])
    return (targets / targets.std()).astype(np.float16)


def sample_view(pictures, targets, rng):
    index, turns = rng.integers(len(pictures)), rng.integers(4)
    row, column = rng.integers((CROP - SIDE) // CELL + 1, size=2)
    picture = pictures[index, row * CELL : row * CELL + SIDE, column * CELL : column * CELL + SIDE]
    target = targets[index, row : row + SIDE // CELL, column : column + SIDE // CELL]
    mirror = rng.choice([-1, 1])
    values, target = (np.rot90(part, turns)[::mirror].astype(np.float32, order="C") for part in (picture, target))
    values = augment_intensity(values / 255, rng, 0.7)
    return standardise_grey(values) * rng.lognormal(-0.15, 0.35) + rng.normal(0, 0.5), target


def sample_collage(pictures, targets, rng):
    image, target = sample_view(pictures, targets, rng)
    for _ in range(rng.choice(3, p=[0.35, 0.45, 0.2])):
        other_image, other_target = sample_view(pictures, targets, rng)
        pasted = np.float32(smooth_noise((SIDE, SIDE), sample_log_uniform(25, 110, rng), rng) > rng.uniform(0, 0.6))
        fraction = cv2.resize(pasted, target.shape[:2], interpolation=cv2.INTER_AREA)[..., None]
        image += pasted * (other_image - image)
        target += fraction * (other_target - target)
    return image[..., None].astype(np.float32), target


def draw_batch(pictures, targets, rng):
    """The second half repeats the first, a quarter turn on."""
    images, expected = stack_samples([sample_collage(pictures, targets, rng) for _ in range(BATCH // 2)])
    return np.concatenate([images, np.rot90(images, 1, (1, 2))]), expected


def compute_loss(descriptor, target):
    upright, turned = descriptor.permute(0, 2, 3, 1).chunk(2)
    turned = turned.rot90(-1, (1, 2))
    return functional.mse_loss((upright + turned) / 2, target) + TURN_WEIGHT * functional.mse_loss(upright, turned)


def main():
    parser = create_parser(__doc__, steps=7000)
    parser.add_argument(
        "--features", type=Path, default=Path("build/features.npz"), help="cache of the teacher's features"
    )
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    if not options.features.exists():
        pictures = np.stack(list(sample_crops(options.data, rng)))
        options.features.parent.mkdir(parents=True, exist_ok=True)
        np.savez(options.features, pictures=pictures, targets=compute_teacher_features(pictures))
    with np.load(options.features) as stored:
        pictures, targets = stored["pictures"], stored["targets"]
    train_network(Encoder, lambda: draw_batch(pictures, targets, rng), compute_loss, options)


if __name__ == "__main__":
    main()
