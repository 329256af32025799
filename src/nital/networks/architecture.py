"""The networks, each defined once. They share a trunk: the first three stages of ConvNeXt-atto."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nital.networks.shipped import DESCRIPTOR_SIZE, SURVEY_SIZE
from nital.simulate.truth import CLASS_COUNT

WIDTHS = (40, 80, 160)
_DEPTHS = (2, 2, 6)


class ChannelNorm(nn.LayerNorm):
    """Normalises each pixel alone, so a tile's answer does not depend on the rest of the image."""

    def __init__(self, width: int) -> None:
        super().__init__(width, eps=1e-6)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv_dw = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.conv_dw.requires_grad_(False)  # their gradient alone would double the time of training on a CPU
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.fc1 = nn.Linear(width, 4 * width)
        self.fc2 = nn.Linear(4 * width, width)
        self.gamma = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        update = self.fc2(functional.gelu(self.fc1(self.norm(self.conv_dw(x).permute(0, 2, 3, 1)))))
        return x + (update * self.gamma.to(update.dtype)).permute(0, 3, 1, 2)


class Stage(nn.Module):
    def __init__(self, before: int | None, width: int, depth: int) -> None:
        super().__init__()
        self.downsample = nn.Sequential(ChannelNorm(before), nn.Conv2d(before, width, 2, 2)) if before else None
        self.blocks = nn.Sequential(*(Block(width) for _ in range(depth)))

    def forward(self, x: Tensor) -> Tensor:
        return self.blocks(self.downsample(x) if self.downsample else x)


class Trunk(nn.Module):
    """Features at strides 4, 8 and 16. Parameter names follow timm's, whose weights start it off."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(channels, WIDTHS[0], 4, 4), ChannelNorm(WIDTHS[0]))
        self.stages = nn.ModuleList(map(Stage, (None, *WIDTHS), WIDTHS, _DEPTHS, strict=False))

    def forward(self, x: Tensor) -> list[Tensor]:
        features = [self.stem(x)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]


def _upsample_features(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2.0, mode="bilinear")


class Merge(nn.Module):
    """One step up a feature pyramid."""

    def __init__(self, coarse: int, fine: int, width: int) -> None:
        super().__init__()
        self.coarse = nn.Sequential(ChannelNorm(coarse), nn.Conv2d(coarse, width, 1))
        self.fine = nn.Sequential(ChannelNorm(fine), nn.Conv2d(fine, width, 1))
        self.mix = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        x = _upsample_features(self.coarse(coarse)) + self.fine(fine)
        return x + self.mix(functional.relu(x))


class Encoder(nn.Module):
    """Grey image to a texture descriptor for every 8 pixels, which imitates DINOv2."""

    outputs = ("descriptor",)

    def __init__(self) -> None:
        super().__init__()
        self.trunk = Trunk(1)
        self.to_eighth = Merge(WIDTHS[2], WIDTHS[1], 128)
        self.describe = nn.Conv2d(128, DESCRIPTOR_SIZE, 1)

    def forward(self, image: Tensor) -> tuple[Tensor]:
        _, eighth, sixteenth = self.trunk(image)
        return (self.describe(self.to_eighth(sixteenth, eighth)),)


class UNet(nn.Module):
    """RGB image to `maps` at full size, and two figures per 16 pixels (`survey`) about the neighbourhood."""

    outputs = ("maps", "survey")

    def __init__(self, maps: int, channel_count: int = 3) -> None:
        super().__init__()
        self.trunk = Trunk(channel_count)
        self.to_eighth = Merge(WIDTHS[2], WIDTHS[1], 96)
        self.to_quarter = Merge(96, WIDTHS[0], 48)
        self.to_half = nn.Conv2d(48, 16, 1)
        self.detail = nn.Sequential(nn.Conv2d(channel_count, 16, 4, 2, 1), nn.ReLU(), nn.Conv2d(16, 16, 3, padding=1))
        self.head = nn.Sequential(nn.ReLU(), nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 4 * maps, 1))
        self.surveyor: nn.Module = nn.Sequential(
            ChannelNorm(160), nn.Conv2d(160, 64, 1), nn.ReLU(), nn.Conv2d(64, 2, 1)
        )

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        quarter, eighth, sixteenth = self.trunk(image)
        x = self.to_quarter(self.to_eighth(sixteenth, eighth), quarter)
        x = _upsample_features(self.to_half(functional.relu(x))) + self.detail(image)
        return functional.pixel_shuffle(self.head(x), 2), self.surveyor(sixteenth)


class WindowClassifier(nn.Module):
    """Features of a whole window, pooled by attention and by their mean, to one vector."""

    def __init__(self, input_width: int, output_count: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(ChannelNorm(input_width), nn.Conv2d(input_width, 256, 1), nn.ReLU())
        self.attention = nn.Conv2d(256, 1, 1)
        self.classify = nn.Sequential(nn.Linear(512, 128), nn.ReLU(), nn.Linear(128, output_count))

    def forward(self, x: Tensor) -> Tensor:
        x = self.embed(x)
        weights, cells = self.attention(x).flatten(2).softmax(2), x.flatten(2)
        return self.classify(torch.cat([(cells * weights).sum(2), cells.mean(2)], 1))


class StructureNetwork(UNet):
    """Input: standardised RGB and relative brightness.

    `maps`: logits of boundary, normalised distance transform and the pixel classes, at full size.
    `survey`: for the whole window, log2 of the mean intercept less 5, a has-grains logit and a logit for each
    `Material` before `TWO_PHASE`.
    """

    def __init__(self) -> None:
        super().__init__(2 + CLASS_COUNT, channel_count=4)
        self.surveyor = WindowClassifier(WIDTHS[2], SURVEY_SIZE)
