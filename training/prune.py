"""Rewrite a trained network's trunk so that it costs less in 8 bits, and gives nearly the same answers."""

import torch
from torch import nn
from torch.nn import functional

from nital.networks.architecture import ChannelNorm
from nital.networks.fitting import fit_network

RIDGE = 1e-4
KEPT_FRACTIONS = (1, 1, 0.5)  # of each stage's hidden units; halving the first two stages doubles the error
LEARNING_RATE = 3e-4


class PrunedBlock(nn.Module):
    """A `Block` with fewer hidden units, and with ReLU, which costs nothing in 8 bits, in place of GELU."""

    def __init__(self, block, x, target, kept_fraction):
        """The last layer is fitted to take `x` to `target`, which also makes up for the errors of earlier blocks."""
        super().__init__()
        self.conv_dw, self.norm = block.conv_dw, block.norm
        self.expand = create_pointwise_conv(block.fc1.weight, block.fc1.bias)
        hidden, updates = (values.movedim(1, 3).flatten(0, 2) for values in (self.activate(x), target - x))
        is_kept, weights = fit_sparse_layer(hidden, updates, round((1 - kept_fraction) * hidden.shape[1]))
        self.expand = create_pointwise_conv(block.fc1.weight[is_kept], block.fc1.bias[is_kept])
        self.reduce = create_pointwise_conv(weights[:-1].T, weights[-1])

    def activate(self, x):
        return self.expand(self.norm(self.conv_dw(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)).relu()

    def forward(self, x):
        return x + self.reduce(self.activate(x))


def create_pointwise_conv(weight, bias):
    conv = nn.Conv2d(weight.shape[1], weight.shape[0], 1)
    conv.load_state_dict({"weight": weight[..., None, None], "bias": bias})
    return conv


def fit_sparse_layer(inputs, outputs, removed_count):
    """Ridge regression with backward elimination: a mask of the kept inputs, and their weights with the bias last."""
    inputs = functional.pad(inputs, (0, 1), value=1)
    inverse = (inputs.T @ inputs + RIDGE * len(inputs) * torch.eye(inputs.shape[1])).double().inverse()
    weights, is_kept = inverse @ (inputs.T @ outputs).double(), torch.ones(len(inverse), dtype=torch.bool)
    for _ in range(removed_count):
        index = torch.where(is_kept, weights.square().sum(1) / inverse.diag(), torch.inf)[:-1].argmin()
        factors = inverse[:, index, None] / inverse[index, index]
        weights, inverse = weights - factors * weights[index], inverse - factors * inverse[index]
        is_kept[index] = False
    return is_kept[:-1], weights[is_kept].float()


@torch.no_grad()
def prune_trunk(trunk, images):
    x = target = trunk.stem(images)
    for stage, kept_fraction in zip(trunk.stages, KEPT_FRACTIONS, strict=True):
        if stage.downsample:
            x, target = stage.downsample(x), stage.downsample(target)
        for index, block in enumerate(stage.blocks):
            target = block(target)
            stage.blocks[index] = PrunedBlock(block, x, target, kept_fraction)
            x = stage.blocks[index](x)


def compute_imitation_loss(name, found, expected):
    """Squared error, relative to the output's variance. In `maps`, most weight goes to the pixels that are in doubt."""
    loss = functional.mse_loss(found, expected) / expected.var()
    if name != "maps":
        return loss
    found, expected = (torch.cat([one[:, :2].sigmoid(), one[:, 2:].softmax(1)], 1) for one in (found, expected))
    return loss + 20 * (found - expected).square().sum(1).mean()


def distil_network(network, teacher, draw_images, step_count):
    @torch.no_grad()
    def draw_batch():
        images = draw_images()
        return [images.permute(0, 2, 3, 1), *teacher(images)]

    def compute_loss(*tensors):
        return sum(map(compute_imitation_loss, network.outputs, tensors, tensors[len(network.outputs) :], strict=False))

    fit_network(network, draw_batch, compute_loss, step_count, LEARNING_RATE)


@torch.no_grad()
def fold_norms(network):
    """Move each norm's gain and offset into the convolution after it. Norms of one input then become one node."""
    for module in network.modules():
        if isinstance(module, nn.Sequential) and [type(layer) for layer in module] == [ChannelNorm, nn.Conv2d]:
            norm, conv = module
            conv.bias += conv.weight.sum((2, 3)) @ norm.bias
            conv.weight *= norm.weight[:, None, None]
            norm.reset_parameters()
