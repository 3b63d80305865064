"""A small U-Net of the kind that latent diffusion models use."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional


def normalized_convolution(inputs: int, outputs: int) -> Any:
    return nn.Sequential(nn.GroupNorm(32, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1))


class Block(nn.Module):  # type: ignore[misc]
    """Two convolutions that are told the time, and then perhaps attention among the pixels."""

    def __init__(self, inputs: int, outputs: int, attends: bool) -> None:
        super().__init__()
        self.first = normalized_convolution(inputs, outputs)
        self.time = nn.Linear(DiffusionUNet.TIME_WIDTH, outputs)
        self.second = normalized_convolution(outputs, outputs)
        self.skip = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()
        self.attends = attends
        if attends:
            self.norm = nn.GroupNorm(32, outputs)
            self.project = nn.Linear(outputs, 3 * outputs)
            self.mix = nn.Linear(outputs, outputs)

    def forward(self, x: Any, time: Any) -> Any:
        x = self.skip(x) + self.second(self.first(x) + self.time(time)[..., None, None])
        if not self.attends:
            return x
        q, k, v = self.project(self.norm(x).flatten(2).mT).unflatten(2, (3, 8, -1)).permute(2, 0, 3, 1, 4)
        heard = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        return x + self.mix(heard).mT.reshape(x.shape)


class DiffusionUNet(nn.Module):  # type: ignore[misc]
    TIME_WIDTH = 512

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(4, 160, 3, padding=1)
        self.down = nn.ModuleList([Block(160, 160, False), Block(160, 320, True), Block(320, 640, True)])
        self.shrink = nn.ModuleList(nn.Conv2d(width, width, 3, 2, 1) for width in (160, 320, 640))
        self.middle = Block(640, 640, True)
        self.up = nn.ModuleList([Block(1280, 640, True), Block(960, 320, True), Block(480, 160, False)])
        self.head = normalized_convolution(160, 4)

    def forward(self, x: Any, time: Any) -> Any:
        x, time, skips = self.stem(x), functional.silu(time), []
        for block, shrink in zip(self.down, self.shrink, strict=True):
            skips.append(block(x, time))
            x = shrink(skips[-1])
        x = self.middle(x, time)
        for block in self.up:
            x = block(torch.cat([functional.interpolate(x, scale_factor=2.0), skips.pop()], 1), time)
        return self.head(x)
