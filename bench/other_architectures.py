"""Models outside the yardstick, which show whether its lead carries over."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from architectures import classifier, on_images, on_tokens, perturbed
from torch import nn
from torch.nn import functional
from workload import Formula, Workload


def first_output(model: Any) -> Any:
    return Formula(lambda x, model: model(x)[0], model)


def segformer(batch: int) -> Workload:
    import transformers

    model = transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(num_labels=150))
    return on_images(first_output(model), batch, 512)


def deberta(batch: int) -> Workload:
    """Four layers with relative positions, on 384 tokens."""
    import transformers

    sizes = {"hidden_size": 768, "num_hidden_layers": 4, "num_attention_heads": 12, "intermediate_size": 3072}
    positions = {"relative_attention": True, "position_buckets": 256, "pos_att_type": ["p2c", "c2p"]}
    model = transformers.DebertaV2Model(transformers.DebertaV2Config(vocab_size=8000, **sizes, **positions))
    return Workload(first_output(perturbed(model)), {"input_ids": torch.randint(8000, (batch, 384))})


def scorer(batch: int) -> Workload:
    """Two layers of GPT-2, and the log-probabilities of its whole vocabulary, on 255 tokens."""
    import transformers

    workload = on_tokens(transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=2)), batch, 255)
    workload.module = Formula(lambda ids, logits: logits(ids).log_softmax(-1), workload.module)
    return workload


def vocoder(batch: int) -> Workload:
    """HiFi-GAN, on 200 frames."""
    import transformers

    model = transformers.SpeechT5HifiGan(transformers.SpeechT5HifiGanConfig(normalize_before=False))
    for layer in model.modules():
        if isinstance(layer, nn.Conv1d | nn.ConvTranspose1d):
            layer.reset_parameters()
    return Workload(model, {"x": torch.randn(batch, 200, 80)})


def image_decoder(batch: int) -> Workload:
    """As of a latent diffusion model, from 48 to 384 pixels."""

    def block(channels: int, filters: int) -> list[Any]:
        return [nn.GroupNorm(32, channels), nn.SiLU(), nn.Conv2d(channels, filters, 3, padding=1)]

    layers = [nn.Conv2d(4, 256, 3, padding=1), *block(256, 256)]
    for channels, filters in [(256, 256), (256, 128), (128, 128)]:
        layers += [nn.Upsample(scale_factor=2), *block(channels, filters), *block(filters, filters)]
    return Workload(perturbed(nn.Sequential(*layers, *block(128, 3))), {"x": torch.randn(batch, 4, 48, 48)})


def style_transfer(batch: int) -> Workload:
    """With reflected borders, instance norms and transposed convolutions."""

    def normed(layer: Any) -> list[Any]:
        return [layer, nn.InstanceNorm2d(layer.out_channels, affine=True), nn.ReLU()]

    def conv(channels: int, filters: int, taps: int, stride: int = 1) -> Any:
        return nn.Conv2d(channels, filters, taps, stride, taps // 2, padding_mode="reflect")

    down = [conv(3, 32, 7), conv(32, 64, 3, 2), conv(64, 128, 3, 2), *(conv(128, 128, 3) for _ in range(4))]
    up = [nn.ConvTranspose2d(channels, channels // 2, 3, 2, 1, 1) for channels in (128, 64)]
    layers = [part for layer in down + up for part in normed(layer)]
    return on_images(nn.Sequential(*layers, conv(32, 3, 7), nn.Tanh()), batch, 360)


def volume_unet(batch: int) -> Workload:
    """Three levels, on 64 x 64 x 64 voxels."""

    def pair(channels: int, filters: int) -> Any:
        convs = nn.Conv3d(channels, filters, 3, padding=1), nn.Conv3d(filters, filters, 3, padding=1)
        return nn.Sequential(convs[0], nn.LeakyReLU(), convs[1], nn.LeakyReLU())

    def segment(x: Any, downs: Any, ups: Any, joins: Any, last: Any) -> Any:
        skips = [downs[0](x)]
        for down in downs[1:]:
            skips.append(down(functional.max_pool3d(skips[-1], 2)))
        x = skips.pop()
        for up, join in zip(ups, joins, strict=True):
            x = join(torch.cat([up(x), skips.pop()], 1))
        return last(x).softmax(1)

    module = Formula(
        segment,
        nn.ModuleList([pair(1, 16), pair(16, 32), pair(32, 64)]),
        nn.ModuleList(nn.ConvTranspose3d(channels, channels // 2, 2, 2) for channels in (64, 32)),
        nn.ModuleList([pair(64, 32), pair(32, 16)]),
        nn.Conv3d(16, 5, 1),
    )
    return Workload(module, {"x": torch.randn(batch, 1, 64, 64, 64)})


def point_cloud(batch: int) -> Workload:
    """PointNet, on 2,500 points."""
    sizes = [(3, 64), (64, 128), (128, 1024)]
    features = nn.Sequential(*(part for size in sizes for part in (nn.Conv1d(*size, 1), nn.ReLU())))
    head = nn.Sequential(nn.Linear(1024, 256), nn.ReLU(), nn.Linear(256, 40))
    module = Formula(lambda x, features, head: head(features(x).amax(2)), features, head)
    return Workload(module, {"x": torch.randn(batch, 3, 2500)})


OTHER_MODELS: dict[str, Callable[[int], Workload]] = {
    "densenet": partial(classifier, "densenet121"),
    "shufflenet": partial(classifier, "shufflenet_v2_x1_0"),
    "resnext": partial(classifier, "resnext50_32x4d"),
    "squeezenet": partial(classifier, "squeezenet1_1"),
    "segformer": segformer,
    "deberta": deberta,
    "scorer": scorer,
    "vocoder": vocoder,
    "decoder": image_decoder,
    "style": style_transfer,
    "volume": volume_unet,
    "pointnet": point_cloud,
}
