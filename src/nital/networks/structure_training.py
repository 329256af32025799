"""Batch augmentation and losses of the structure network, and its adaptation to further labelled images."""

from collections import deque
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nital.networks.architecture import StructureNetwork
from nital.networks.exchange import export_onnx, load_weights, read_weights
from nital.networks.fitting import Batch, fit_network, stack_samples
from nital.networks.inputs import MIN_SPREAD
from nital.networks.structure_samples import (
    NON_SPECIMEN_FLAG,
    TARGETS_KNOWN_FLAG,
    LabelledImage,
    draw_image_sample,
    draw_simulated_sample,
)
from nital.simulate.truth import CLASS_COUNT

LOSS_WEIGHTS = (1, 0.35, 0.03, 0.08, 0.03)  # maps, classes, intercept, has-grains, material
_ADAPTATION_SIDE_PX, _ADAPTATION_BATCH_SIZE, _SIMULATED_PER_BATCH = 160, 8, 2


def adapt_network(graph: bytes, images: Sequence[LabelledImage], step_count: int) -> bytes:
    """Continue training `graph`. Simulated samples stay in each batch, so that the classes and the survey persist."""
    network, rng = StructureNetwork(), np.random.default_rng(0)
    load_weights(network, read_weights(graph))
    simulated = deque(draw_simulated_sample(rng) for _ in range(12))

    def draw_batch() -> Batch:
        if rng.random() < 0.3:  # a simulated sample costs more than its share of a step
            simulated.append(draw_simulated_sample(rng))
        indices = rng.integers(len(images), size=_ADAPTATION_BATCH_SIZE - _SIMULATED_PER_BATCH)
        samples = [draw_image_sample(images[index], rng) for index in indices]
        samples += [simulated[index] for index in rng.integers(len(simulated), size=_SIMULATED_PER_BATCH)]
        planes, survey = map(torch.from_numpy, stack_samples(samples))
        image, *targets = augment_batch(planes, survey, _ADAPTATION_SIDE_PX)
        return [part.numpy() for part in (image.permute(0, 2, 3, 1), *targets)]

    def compute_total_loss(*tensors: Tensor) -> Tensor:
        losses = compute_losses(*tensors)
        return losses @ losses.new_tensor(LOSS_WEIGHTS)

    with torch.random.fork_rng():
        torch.manual_seed(0)
        fit_network(network, draw_batch, compute_total_loss, step_count, 5e-4)
    return export_onnx(network)


def augment_batch(planes: Tensor, survey: Tensor, side_px: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Random views of stacked samples: the network's input, the target maps, the flags and the target survey."""
    count, source_px = len(planes), planes.shape[-1]

    def draw_uniform(*shape: int) -> Tensor:
        return torch.rand(count, *shape, device=planes.device)

    # Half of the views keep the pixel grid, and with it the source's sharpness and noise.
    is_resampled = draw_uniform() < 0.5
    angle = torch.where(is_resampled, draw_uniform(), (4 * draw_uniform()).floor() / 4) * 2 * torch.pi
    log_zoom = is_resampled * (0.4 * draw_uniform() - 0.05)
    sine, cosine = (function(angle) * 2**-log_zoom * side_px / source_px for function in (torch.sin, torch.cos))
    mirror = (draw_uniform() - 0.5).sign()
    max_shift_px = torch.where(is_resampled, 0.4, 1.0)[:, None] * (source_px - side_px) / 2
    shift = ((2 * draw_uniform(2) - 1) * max_shift_px).round() * 2 / source_px
    matrix = torch.stack([cosine * mirror, -sine, shift[:, 0], sine * mirror, cosine, shift[:, 1]], 1).view(-1, 2, 3)
    axis = (2 * torch.arange(side_px, device=planes.device) + 1) / side_px - 1
    matrix = matrix[:, None, None]
    grid = matrix[..., 0] * axis[:, None] + matrix[..., 1] * axis[:, None, None] + matrix[..., 2]
    values = functional.grid_sample(planes[:, :5] / 255, grid, "bilinear", "reflection", align_corners=False)
    flags = functional.grid_sample(planes[:, 5:].float(), grid, "nearest", "reflection", align_corners=False).byte()
    flags = torch.where(grid.abs().amax(3)[:, None] > 1, flags % TARGETS_KNOWN_FLAG, flags)
    survey = torch.cat([survey[:, :1] + log_zoom[:, None], survey[:, 1:]], 1)
    return normalise_randomly(values[:, :3]), values[:, 3:].clamp(0, 1), flags, survey


def normalise_randomly(values: Tensor) -> Tensor:
    """`StructureLevels.build_input` with jitter, since a tile's statistics differ from its image's."""

    def draw_normal(deviation: float, channel_count: int = 1) -> Tensor:
        return deviation * torch.randn(len(values), channel_count, 1, 1, device=values.device)

    values = torch.where(draw_normal(1) > 0.8, values.flip(1), values)
    values = torch.where(draw_normal(1) > 1.1, values.roll(1, 1), values)
    values = torch.where(draw_normal(1) > 1.5, values.mean(1, keepdim=True), values)
    values = (values.clamp(min=0) + 1e-3) ** (draw_normal(0.15) + draw_normal(0.03, 3)).exp()
    smooth = functional.avg_pool2d(values, 3, 1, 1, count_include_pad=False)
    values = values + (values - smooth) * draw_normal(0.35).clamp(min=-0.8)
    values = values + draw_normal(0.008).clamp(min=0) * torch.randn_like(values[:, :1])
    centred = values - values.mean((2, 3), keepdim=True)
    spread = (centred.square().mean((1, 2, 3), keepdim=True) + MIN_SPREAD**2).sqrt()
    grey = values.mean(1, keepdim=True)
    ranked = grey[..., ::8, ::8].flatten(1).sort(1).values
    bright_level = ranked[:, int(0.95 * ranked.shape[1])].clamp(min=0.02)[:, None, None, None]
    jitter = 1 + (draw_normal(1) > 0.8)
    standardised = (
        centred / spread * (jitter * draw_normal(0.25)).exp() + jitter * draw_normal(0.3) + draw_normal(0.1, 3)
    )
    brightness = 4 * (grey / bright_level * (jitter * draw_normal(0.05)).exp()).clamp(max=1.5) - 3
    return torch.cat([standardised, brightness], 1).contiguous(memory_format=torch.channels_last)


def _compute_set_loss(logits: Tensor, is_allowed: Tensor) -> Tensor:
    """Cross-entropy of a set of allowed classes along axis 1."""
    return logits.logsumexp(1) - logits.masked_fill(~is_allowed, -1e4).logsumexp(1)


def compute_map_loss(maps: Tensor, true_maps: Tensor, flags: Tensor) -> Tensor:
    """Of the boundary and the depth, where they are known."""
    weight = (flags >= TARGETS_KNOWN_FLAG) * torch.cat([1 + true_maps[:, :1], torch.ones_like(true_maps[:, :1])], 1)
    return functional.binary_cross_entropy_with_logits(maps[:, :2], true_maps, weight)


def compute_losses(maps: Tensor, survey: Tensor, true_maps: Tensor, flags: Tensor, true_survey: Tensor) -> Tensor:
    """The terms that `LOSS_WEIGHTS` combines."""
    map_loss = compute_map_loss(maps, true_maps, flags)
    is_allowed = torch.cat([(flags & (1 << index)) > 0 for index in range(CLASS_COUNT)], 1)
    class_loss = _compute_set_loss(maps[:, 2:], is_allowed).mean()
    specimen_fraction = ((flags & NON_SPECIMEN_FLAG) == 0).float().mean((1, 2, 3))
    survey_losses = compute_survey_losses(survey, true_survey)
    return torch.stack([map_loss, class_loss, *((loss * specimen_fraction).mean() for loss in survey_losses)])


def compute_survey_losses(survey: Tensor, true_survey: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each sample: of the intercept, of has-grains and of the material."""
    log_intercept, has_grains = true_survey[:, 0], true_survey[:, 1]
    # A window with a handful of regions, or with grains of a few pixels, cannot show whether they are grains.
    is_decidable = ~has_grains.isnan() & ~(log_intercept > 6.5) & ~(log_intercept < 2.2)
    size_loss = functional.smooth_l1_loss(survey[:, 0] + 5, log_intercept.nan_to_num(5), beta=0.3, reduction="none")
    grain_loss = functional.binary_cross_entropy_with_logits(survey[:, 1], has_grains.nan_to_num(0), reduction="none")
    is_allowed = true_survey[:, 2 : survey.shape[1]] > 0
    material_loss = _compute_set_loss(survey[:, 2:], is_allowed) * is_allowed.any(1)
    return size_loss * ~log_intercept.isnan(), grain_loss * is_decidable, material_loss
