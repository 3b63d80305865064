"""Continues a text with distilgpt2 from Hugging Face, always taking the likeliest token.

Each step feeds one new token and the keys and values of all earlier ones. Make the model's file first:

    python export_decoder.py distilbert/distilgpt2 distilgpt2.onnx
    python generate_text.py distilgpt2.onnx "The capital of France is"

Needs: pip install huggingface_hub tokenizers; and for the export, torch transformers onnxscript
"""

import argparse

import graphrun
import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("model")
parser.add_argument("prompt")
parser.add_argument("--tokens", type=int, default=20, help="how many to add at most")
arguments = parser.parse_args()

tokenizer = Tokenizer.from_file(hf_hub_download("distilbert/distilgpt2", "tokenizer.json"))
model = graphrun.load(arguments.model)

cache = {}
for name, declared in model.inputs.items():
    if name.startswith("past_") and declared.shape:
        _, heads, _, width = (dim or 0 for dim in declared.shape)
        cache[name] = np.zeros((1, heads, 0, width), np.float32)

text = tokenizer.encode(arguments.prompt).ids
new = list(text)
for _ in range(arguments.tokens):
    outputs = model.run({"input_ids": np.array([new]), **cache})
    cache = {name: outputs[name.replace("past", "present")] for name in cache}
    new = [int(outputs["logits"][0, -1].argmax())]
    if new[0] == tokenizer.token_to_id("<|endoftext|>"):
        break
    text += new
print(tokenizer.decode(text))
