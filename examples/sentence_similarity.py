"""Ranks sentences by how near they are in meaning to the first, with all-MiniLM-L6-v2 from Hugging Face.

Needs: pip install huggingface_hub tokenizers
"""

import sys

import graphrun
import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"

sentences = sys.argv[1:] or [
    "A cat is asleep on the sofa.",
    "Interest rates rose again in March.",
    "The kitten naps on the couch.",
    "A dog runs through the park.",
]

tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
tokenizer.enable_padding()
encodings = tokenizer.encode_batch(sentences)
ids = np.array([encoding.ids for encoding in encodings])
mask = np.array([encoding.attention_mask for encoding in encodings])

model = graphrun.load(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
outputs = model.run({"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})

# A sentence's vector is the mean over its tokens, scaled to length 1.
vectors = (outputs["last_hidden_state"] * mask[..., None]).sum(axis=1)
vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
for similarity, sentence in sorted(zip(vectors @ vectors[0], sentences, strict=True), reverse=True):
    print(f"{similarity:5.2f}  {sentence}")
