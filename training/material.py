"""Fit the material classifier to the shipped structure network and encoder. Fit it again whenever either changes."""

import argparse
from pathlib import Path

import numpy as np
import torch
from structure import SampleStream
from structure_images import load_training_images

from nital.networks.fitting import stack_samples
from nital.networks.runtime import Network
from nital.networks.shipped import SURVEY_SIZE, read_shipped_graph
from nital.networks.structure_samples import NON_SPECIMEN_FLAG
from nital.networks.structure_training import augment_batch, compute_survey_losses
from nital.segmentation.structure.inference import load_structure_network
from nital.segmentation.structure.material_classifier import WEIGHT_SHAPE, describe_window
from nital.segmentation.structure.survey import WINDOW_PX
from nital.simulate.truth import Material

VIEW_COUNT, MIN_SPECIMEN_FRACTION, RIDGE_PENALTY = 2, 0.7, 0.01
GRAIN_SET_FACTOR, UNLABELLED_FACTOR = 0.45, 1.6  # the sets with masks show only three materials


def describe_samples(data_directory, sample_count):
    """Features and target surveys of random views."""
    images, probabilities = load_training_images(data_directory, hold_out=False)
    factors = [GRAIN_SET_FACTOR if image.instances.any() else UNLABELLED_FACTOR for image in images]
    samples = iter(SampleStream(images, np.multiply(probabilities, factors)))
    encoder, features, targets = Network(read_shipped_graph("encoder-8bit")), [], []
    for _ in range(sample_count):
        views = augment_batch(*map(torch.from_numpy, stack_samples([next(samples)] * VIEW_COUNT)), WINDOW_PX)
        for image, _, flags, target in zip(*views, strict=True):
            if ((flags & NON_SPECIMEN_FLAG) == 0).float().mean() > MIN_SPECIMEN_FRACTION:
                tensor = np.ascontiguousarray(image[None].numpy())
                features.append(
                    describe_window(encoder, tensor, load_structure_network().run("survey", {"image": tensor}))
                )
                targets.append(target)
    return torch.from_numpy(np.stack(features)), torch.stack(targets)


def fit_weights(features, targets):
    """Ridge-penalised changes to the network's own survey. Its intercept stays as it is."""
    identity = torch.eye(*WEIGHT_SHAPE)
    identity[SURVEY_SIZE:] = 0
    identity[[2 + Material.FERRITE_PEARLITE, 2 + Material.DENDRITES, 2 + Material.OTHER], -1] = 1 / 3
    mean, deviation = features[:, :-1].mean(0), features[:, :-1].std(0) + 0.01
    change = torch.zeros(WEIGHT_SHAPE, requires_grad=True)
    optimiser = torch.optim.LBFGS([change], max_iter=80, line_search_fn="strong_wolfe")

    def compute_weights():
        slopes = change[:-1] / deviation[:, None]
        return identity + torch.cat([slopes, (change[-1] - mean @ slopes)[None]])

    def compute_loss():
        optimiser.zero_grad()
        _, grain_loss, material_loss = compute_survey_losses(features @ compute_weights(), targets)
        loss = grain_loss.mean() + material_loss.mean() + RIDGE_PENALTY * change[:-1].square().sum()
        loss.backward()
        return loss

    optimiser.step(compute_loss)
    return compute_weights().detach().numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of real micrographs")
    parser.add_argument("output", type=Path, help="the .npy file to write")
    parser.add_argument("--samples", type=int, default=3000)
    options = parser.parse_args()
    torch.manual_seed(0)
    np.save(options.output, fit_weights(*describe_samples(options.data, options.samples)))


if __name__ == "__main__":
    main()
