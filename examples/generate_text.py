"""Continues a text with a language model from Hugging Face, always taking the likeliest token.

The keys and values of earlier tokens are the context's state, which stays on the device. Make the model's
file first, with export_decoder.py or with Optimum:

    python export_decoder.py distilbert/distilgpt2 distilgpt2.onnx
    python generate_text.py distilgpt2.onnx "The capital of France is"

Needs: pip install huggingface_hub tokenizers; and for the export, torch transformers onnxscript
"""

import argparse
import sys
import time
from collections.abc import Iterator

import graphrun
import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream


def generate(model: graphrun.Model, prompt: list[int]) -> Iterator[int]:
    context = graphrun.Context(model, state="auto")
    new, length = prompt, 0
    while True:
        length += len(new)
        known = {
            "input_ids": np.array([new]),
            "attention_mask": np.ones((1, length), np.int64),  # only some exports take these two
            "position_ids": np.arange(length - len(new), length)[None],
        }
        logits = context.run({name: known[name] for name in known if name in model.inputs})["logits"]
        new = [int(logits[0, -1].argmax())]
        yield new[0]


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("model")
parser.add_argument("prompt")
parser.add_argument("--tokens", type=int, default=20, help="how many to add at most")
parser.add_argument("--tokenizer", default="distilbert/distilgpt2", help="the model's name on Hugging Face")
parser.add_argument("--device", default="auto")
arguments = parser.parse_args()

tokenizer = Tokenizer.from_file(hf_hub_download(arguments.tokenizer, "tokenizer.json"))
endings = {token for token, added in tokenizer.get_added_tokens_decoder().items() if added.special}
prompt = tokenizer.encode(arguments.prompt).ids
if not prompt:
    parser.error("the prompt is empty")
model = graphrun.load(arguments.model, arguments.device)

print(arguments.prompt, end="", flush=True)
text = DecodeStream(prompt)  # holds back a token that ends inside a character
times = []
for _, token in zip(range(arguments.tokens), generate(model, prompt), strict=False):
    times.append(time.perf_counter())
    if token in endings:
        break
    print(text.step(tokenizer, token) or "", end="", flush=True)
print()
if len(times) > 1:  # the median leaves out the first steps, which compile
    print(f"{1 / np.median(np.diff(times)):.1f} tokens a second on {model.device}", file=sys.stderr)
