#!/usr/bin/env python3
"""Times a Llama with random f16 weights token by token on the GPU, with state, beside torch.compile.

The peer has a static cache and is replayed as one CUDA graph. Both are given the same tokens, and each token
is timed on the host's clock through the final synchronize. --int4 also times the file that
`graphrun convert --weights int4` makes of it.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import graphrun
import torch
import transformers
from reporting import markdown_table, relative_difference
from torch.nn import functional

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"

# Width, feed-forward width and layers. The second has a quarter of the 8B model's layers.
WIDTHS = {"1b": (2048, 8192, 16), "8b": (4096, 14336, 8), "tiny": (512, 1024, 2)}
VOCABULARY = 128256
HEADS = 32
KEY_HEADS = 8
UNTIMED_TOKENS = 10
TOKENS = UNTIMED_TOKENS + 300
ROUNDS = 9  # the host alone moves a round by 20 µs

Step = Callable[[int], Any]


def make_llama(name: str) -> Any:
    width, inner, layers = WIDTHS[name]
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=layers,
        num_attention_heads=HEADS,
        num_key_value_heads=KEY_HEADS,
        max_position_embeddings=16384,
    )
    torch.manual_seed(0)
    with torch.device("cuda"):
        return transformers.LlamaForCausalLM(config).half().eval()


def decode_statically(llama: Any, token: Any, position: Any, caches: list[Any]) -> Any:
    x = llama.model.embed_tokens(token)
    cos, sin = llama.model.rotary_emb(x, position[None])
    seen = (torch.arange(caches[0].shape[2], device=x.device) <= position).view(1, 1, 1, -1)

    def rotated(heads: Any) -> Any:
        low, high = heads.chunk(2, -1)
        return heads * cos + torch.cat([-high, low], -1) * sin

    for layer, keys, values in zip(llama.model.layers, caches[::2], caches[1::2], strict=True):
        attention, normed = layer.self_attn, layer.input_layernorm(x)
        shape = (1, KEY_HEADS, -1, keys.shape[3])
        keys.index_copy_(2, position, rotated(attention.k_proj(normed).view(shape)))
        values.index_copy_(2, position, attention.v_proj(normed).view(shape))
        mixed = functional.scaled_dot_product_attention(
            rotated(attention.q_proj(normed).view(shape)), keys, values, seen
        )
        x = x + attention.o_proj(mixed.reshape(x.shape))
        x = x + layer.mlp(layer.post_attention_layernorm(x))
    return llama.lm_head(llama.model.norm(x))


def make_peer(llama: Any, ids: Any, prompt: int) -> Step:
    layers = llama(ids[:, :prompt], logits_to_keep=1).past_key_values.layers
    room = -(prompt + TOKENS) % 16 + TOKENS
    caches = [
        functional.pad(x, (0, 0, 0, room)).contiguous()
        for layer in layers
        for x in (layer.keys, layer.values)
    ]
    token, position = ids[:, prompt : prompt + 1].clone(), torch.tensor([prompt], device="cuda")
    compiled = torch.compile(decode_statically, dynamic=False)

    def advance() -> Any:
        logits = compiled(llama, token, position, caches)
        token.copy_(ids.index_select(1, position.add_(1)))
        return logits

    with torch.cuda.stream(torch.cuda.Stream()):
        advance()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        logits = advance()

    def step(number: int, _caches: Any = caches) -> Any:  # which the graph does not keep alive
        if number == 0:
            position.fill_(prompt)
            token.copy_(ids[:, prompt : prompt + 1])
        graph.replay()
        torch.cuda.synchronize()
        return logits

    return step


def make_ours(model: graphrun.Model, ids: Any, prompt: int) -> Step:
    context = graphrun.Context(model, state="auto")
    context.run({"input_ids": ids[:, :prompt]})
    tokens = ids[0, prompt:].cpu().numpy().reshape(-1, 1, 1)

    def step(number: int) -> Any:
        if number == 0:
            context.truncate(prompt)
        return context.run({"input_ids": tokens[number]}, on_device=True)["logits"]

    return step


def time_tokens(step: Step) -> tuple[float, Any]:
    """The mean seconds of a token, and the last logits."""
    for number in range(TOKENS):
        if number == UNTIMED_TOKENS:
            start = time.perf_counter()
        logits = step(number)
    return (time.perf_counter() - start) / (TOKENS - UNTIMED_TOKENS), torch.from_dlpack(
        logits
    ).float().cpu().numpy()


def copy_rate() -> float:
    """Bytes read and written in a second."""
    source = torch.rand(1 << 28, device="cuda")
    target = source.clone()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(20):
        target.copy_(source)
    torch.cuda.synchronize()
    return float(20 * 2 * source.nbytes / (time.perf_counter() - start))


def bytes_read(llama: Any, length: int) -> int:
    weights = sum(x.nbytes for x in llama.parameters()) - llama.model.embed_tokens.weight.nbytes
    return int(
        weights + len(llama.model.layers) * 2 * 2 * length * llama.config.hidden_size * KEY_HEADS // HEADS
    )


def export(name: str, path: Path, converter: str | None) -> None:
    sys.path.append(str(EXAMPLES))
    from export_decoder import export_decoder

    export_decoder(make_llama(name).cpu(), path)
    if converter:
        words = [converter, "convert", str(path), str(path.with_suffix(".fb")), "--weights", "int4"]
        subprocess.run(words, check=True, stdout=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="the folder that holds the exported model, or is to")
    parser.add_argument("name", choices=list(WIDTHS))
    parser.add_argument("--prompts", type=int, nargs="+", default=[512, 8192])
    parser.add_argument("--alone", action="store_true", help="without the peer")
    parser.add_argument("--int4", metavar="GRAPHRUN", help="the command, with which to quantise it")
    parser.add_argument("--export", action="store_true", help="and nothing else")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    options.models.mkdir(parents=True, exist_ok=True)
    path = options.models / f"llama_{options.name}.onnx"
    if options.export:
        return export(options.name, path, options.int4)
    exporting = None if path.exists() else subprocess.Popen([sys.executable, *sys.argv, "--export"])

    llama = make_llama(options.name)
    ids = torch.randint(VOCABULARY, (1, max(options.prompts) + TOKENS + 2), device="cuda")
    peers = {prompt: [] if options.alone else [make_peer(llama, ids, prompt)] for prompt in options.prompts}
    if exporting and exporting.wait() != 0:
        raise SystemExit("the export failed")
    model = graphrun.load(path, "cuda", map_files=True)
    packed = [graphrun.load(path.with_suffix(".fb"), "cuda", map_files=True)] if options.int4 else []
    rows = []
    for prompt in options.prompts:
        steps = [make_ours(model, ids, prompt), *peers[prompt], *(make_ours(m, ids, prompt) for m in packed)]
        rounds = [[time_tokens(step) for step in steps] for _ in range(ROUNDS)]
        ours, *theirs = (median(seconds for seconds, _ in results) for results in zip(*rounds, strict=True))
        in_int4 = [f"{theirs[-1] * 1e3:.3f}", f"{ours / theirs.pop():.2f}"] if packed else ["", ""]
        expected = (
            llama(ids[:, : prompt + TOKENS], logits_to_keep=1, use_cache=False).logits.float().cpu().numpy()
        )
        difference = max(relative_difference(logits, expected) for _, logits in rounds[0][: 1 + len(theirs)])
        share = bytes_read(llama, prompt + TOKENS // 2) / ours / copy_rate()
        against = [f"{theirs[0] * 1e3:.3f}", f"{theirs[0] / ours:.2f}"] if theirs else ["", ""]
        rows.append(
            [
                options.name,
                str(prompt),
                f"{ours * 1e3:.3f}",
                *against,
                f"{share:.0%}",
                f"{difference:.0e}",
                *in_int4,
            ]
        )
    headings = [
        "Widths",
        "Prompt",
        "graphrun, ms",
        "torch.compile, ms",
        "Ratio",
        "Of the copy rate",
        "Difference",
        "In 4 bits, ms",
        "Speed-up",
    ]
    print(markdown_table(headings, rows))


if __name__ == "__main__":
    main()
