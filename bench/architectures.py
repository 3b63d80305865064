"""The models of the benchmarks, with random weights, by the name of their architecture."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from diffusion import DiffusionUNet
from torch import nn
from workload import Formula, Workload

TOKENS = 128


def mlp(batch: int) -> Workload:
    layers = [
        nn.Linear(784, 512),
        nn.Tanh(),
        nn.Linear(512, 512),
        nn.Tanh(),
        nn.Linear(512, 10),
        nn.Softmax(-1),
    ]
    return Workload(nn.Sequential(*layers), {"x": torch.randn(batch, 784)})


def lenet(batch: int) -> Workload:
    features = [
        nn.Conv2d(1, 20, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(20, 50, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
    ]
    head = [nn.Flatten(), nn.Linear(800, 500), nn.ReLU(), nn.Linear(500, 10), nn.Softmax(-1)]
    return Workload(nn.Sequential(*features, *head), {"x": torch.randn(batch, 1, 28, 28)})


def on_images(module: Any, batch: int, size: int) -> Workload:
    for name, parameter in module.named_parameters():
        if name.endswith("layer_scale"):
            parameter.fill_(0.2)
        if not parameter.any():  # which exporters drop
            parameter.normal_(std=0.02)
    # Batch norms take their statistics from one batch, or values would grow or fade layer by layer. Small
    # gains at the end of residual branches, and ReLUs that are open more often than not, keep rounding errors
    # from being amplified until even PyTorch's f16 is 1e-2 from its f32.
    norms = {name: layer for name, layer in module.named_modules() if isinstance(layer, nn.BatchNorm2d)}
    for name, layer in norms.items():
        layer.momentum = 1.0
        nn.init.constant_(layer.weight, 0.2 if name.endswith(("bn3", "f.c.1", "block.3.1")) else 1.0)
        nn.init.normal_(layer.bias, mean=0.5, std=0.1)
    if norms:
        module(torch.randn(4, 3, 224, 224) * torch.arange(1, 5).view(4, 1, 1, 1) / 2)
    return Workload(module, {"x": torch.randn(batch, 3, size, size)})


def classifier(architecture: str, batch: int, **settings: bool) -> Workload:
    import torchvision

    module = torchvision.models.get_model(architecture, **settings)
    return on_images(module, batch, 224)


def classifier_of_any_batch(architecture: str, batch: int) -> Workload:
    workload = classifier(architecture, batch)
    workload.free_axes = [0]
    return workload


def detector(batch: int) -> Workload:
    """RetinaNet's pyramid and heads, without the selection of boxes."""
    from torchvision.models.detection import retinanet_resnet50_fpn

    def scores_and_boxes(x: Any, backbone: Any, head: Any) -> Any:
        found = head(list(backbone(x).values()))
        return torch.cat([found["cls_logits"].sigmoid(), found["bbox_regression"]], -1)

    model = retinanet_resnet50_fpn(weights_backbone=None, num_classes=20)
    return on_images(Formula(scores_and_boxes, model.backbone, model.head), batch, 512)


def segmenter(batch: int) -> Workload:
    from torchvision.models.segmentation import deeplabv3_resnet50

    model = deeplabv3_resnet50(weights_backbone=None)
    return on_images(Formula(lambda x, model: model(x)["out"], model), batch, 384)


def upscaler(batch: int) -> Workload:
    """Real-ESRGAN's compact generator, which ends with a pixel shuffle."""
    layers = [
        layer for i in range(8) for layer in (nn.Conv2d(64 if i else 3, 64, 3, padding=1), nn.PReLU(64))
    ]
    return on_images(nn.Sequential(*layers, nn.Conv2d(64, 48, 3, padding=1), nn.PixelShuffle(4)), batch, 256)


def diffusion_unet(batch: int) -> Workload:
    inputs = {"x": torch.randn(batch, 4, 64, 64), "time": torch.randn(batch, DiffusionUNet.TIME_WIDTH)}
    return Workload(DiffusionUNet(), inputs)


def perturbed(model: Any) -> Any:
    """Biases and gains start as zeros and ones, which exporters drop."""
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter += 0.05 * torch.randn_like(parameter)
    return model


def encoder(batch: int, **sizes: int) -> Workload:
    import transformers

    model = perturbed(transformers.BertModel(transformers.BertConfig(**sizes), add_pooling_layer=False))
    mask = torch.ones(batch, TOKENS, dtype=torch.int64)
    mask[:, -5:] = 0
    inputs = {"input_ids": torch.randint(30000, (batch, TOKENS)), "attention_mask": mask}
    return Workload(Formula(lambda ids, mask, bert: bert(ids, attention_mask=mask)[0], model), inputs, [0, 1])


def minilm(batch: int) -> Workload:
    return encoder(batch, hidden_size=384, num_hidden_layers=6, intermediate_size=1536)


def sentence_vector(ids: Any, mask: Any, token_vectors: Any) -> Any:
    """How all-MiniLM-L6-v2 ends: the mean over a sentence's tokens, scaled to length 1."""
    vectors = token_vectors(ids, mask)
    weights = mask[..., None].to(vectors.dtype)
    return torch.nn.functional.normalize((vectors * weights).sum(1) / weights.sum(1))


def minilm_pooled(batch: int) -> Workload:
    tokens = minilm(batch)
    return Workload(Formula(sentence_vector, tokens.module), tokens.inputs, tokens.free_axes)


def on_tokens(model: Any, batch: int, length: int) -> Workload:
    module = Formula(lambda ids, model: model(ids, use_cache=False)[0], perturbed(model))
    return Workload(module, {"input_ids": torch.randint(8000, (batch, length))})


def gpt2(batch: int) -> Workload:
    import transformers

    return on_tokens(transformers.GPT2Model(transformers.GPT2Config(n_layer=6)), batch, 512)


def long_llama(batch: int) -> Workload:
    """Four layers with the widths of Llama 3.2 1B, on a prompt of 4,096 tokens."""
    import transformers

    config = transformers.LlamaConfig(
        vocab_size=8000, hidden_size=2048, intermediate_size=8192, num_hidden_layers=4, num_key_value_heads=8
    )
    return on_tokens(transformers.LlamaModel(config), batch, 4096)


def t5_encoder(batch: int) -> Workload:
    import transformers

    return on_tokens(transformers.T5EncoderModel(transformers.T5Config()), batch, 512)


def whisper_encoder(batch: int) -> Workload:
    import transformers

    config = transformers.WhisperConfig(
        d_model=512, encoder_layers=6, encoder_attention_heads=8, encoder_ffn_dim=2048
    )
    model = perturbed(transformers.models.whisper.modeling_whisper.WhisperEncoder(config))
    return Workload(Formula(lambda x, model: model(x)[0], model), {"x": torch.randn(batch, 80, 3000)})


def wav2vec2(batch: int) -> Workload:
    """On five seconds of sound."""
    import transformers

    model = perturbed(transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(num_hidden_layers=6)))
    return Workload(Formula(lambda x, model: model(x)[0], model), {"x": torch.randn(batch, 80000)})


def recurrent(layer: Any, batch: int) -> Workload:
    module = Formula(lambda x, layer: layer(x)[0], layer)
    return Workload(module, {"x": torch.randn(100, batch, layer.input_size)}, is_recurrent=True)


def graph_network(batch: int) -> Workload:
    """Three layers of GraphSAGE, on `batch` times 50,000 nodes with ten edges each."""

    def propagate(x: Any, sources: Any, targets: Any, *layers: Any) -> Any:
        for layer in layers:
            heard = torch.zeros_like(x).scatter_add(0, targets[:, None].expand(-1, x.shape[1]), x[sources])
            x = layer(torch.cat([x, heard / 10], 1)).relu()
        return x

    nodes = 50000 * batch
    edges = {name: torch.randint(nodes, (10 * nodes,)) for name in ("sources", "targets")}
    module = Formula(propagate, *(nn.Linear(256, 128) for _ in range(3)))
    return Workload(module, {"x": torch.randn(nodes, 128), **edges})


def recommender(batch: int) -> Workload:
    """DLRM: each of 26 tables gives the sum of four rows, and those meet the dense features in pairs."""
    tables, rows, width = 26, 20000, 64

    def perceptron(*sizes: int) -> Any:
        return nn.Sequential(
            *(m for i, o in zip(sizes, sizes[1:], strict=False) for m in (nn.Linear(i, o), nn.ReLU()))
        )

    def predict(dense: Any, ids: Any, bottom: Any, embeddings: Any, top: Any, last: Any) -> Any:
        own = bottom(dense)
        features = torch.stack([own, *(table(ids[:, i]).mean(1) for i, table in enumerate(embeddings))], 1)
        return last(top(torch.cat([own, (features @ features.mT).flatten(1)], 1))).sigmoid()

    module = Formula(
        predict,
        perceptron(13, 512, 256, width),
        nn.ModuleList(nn.Embedding(rows, width) for _ in range(tables)),
        perceptron(width + (tables + 1) ** 2, 512, 256),
        nn.Linear(256, 1),
    )
    return Workload(module, {"dense": torch.randn(batch, 13), "ids": torch.randint(rows, (batch, tables, 4))})


MODELS: dict[str, Callable[[int], Workload]] = {
    "mlp": mlp,
    "lenet": lenet,
    "resnet50": partial(classifier_of_any_batch, "resnet50"),
    "googlenet": partial(classifier, "googlenet", aux_logits=False, init_weights=False),
    "regnet": partial(classifier, "regnet_y_800mf"),
    "convnext": partial(classifier, "convnext_tiny"),
    "mobilenetv2": partial(classifier_of_any_batch, "mobilenet_v2"),
    "mobilenetv3": partial(classifier, "mobilenet_v3_large"),
    "efficientnet": partial(classifier, "efficientnet_b0"),
    "vit": partial(classifier, "vit_b_16"),
    "swin": partial(classifier, "swin_t"),
    "retinanet": detector,
    "deeplab": segmenter,
    "upscaler": upscaler,
    "unet": diffusion_unet,
    "bert": encoder,
    "minilm": minilm,
    "minilm_pooled": minilm_pooled,
    "gpt2": gpt2,
    "llama": long_llama,
    "t5": t5_encoder,
    "whisper": whisper_encoder,
    "wav2vec2": wav2vec2,
    "lstm": lambda batch: recurrent(nn.LSTM(256, 512, num_layers=2), batch),
    "gru": lambda batch: recurrent(nn.GRU(128, 256, bidirectional=True), batch),
    "graphsage": graph_network,
    "dlrm": recommender,
}
