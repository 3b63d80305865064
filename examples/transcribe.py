"""Transcribes a WAV file with Whisper, 30 seconds at a time.

The decoder's state holds the keys and values of the text so far, and those of the sound, which it computes
once. Make the model's files first:

    optimum-cli export onnx --model openai/whisper-tiny whisper-tiny
    python transcribe.py whisper-tiny speech.wav

Needs: pip install soundfile soxr transformers; and for the export, optimum-onnx[onnxruntime]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import graphrun
import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray
from transformers import WhisperProcessor

MOST_TOKENS = 448  # the decoder's positions

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("folder", type=Path, help="of the exported model")
parser.add_argument("sound", type=Path)
parser.add_argument("--language", default="en")
parser.add_argument("--device", default="auto")
arguments = parser.parse_args()

processor = WhisperProcessor.from_pretrained(arguments.folder, language=arguments.language, task="transcribe")
spectrogram, tokenizer = processor.feature_extractor, processor.tokenizer
encoder = graphrun.load(arguments.folder / "encoder_model.onnx", arguments.device)
decoder = graphrun.load(arguments.folder / "decoder_model_merged.onnx", arguments.device)
context = graphrun.Context(decoder, state="auto")


def transcribe(samples: NDArray[Any]) -> Iterator[int]:
    features = spectrogram(samples, sampling_rate=spectrogram.sampling_rate, return_tensors="np")
    encoded = encoder.run({"input_features": features.input_features}, on_device=True)["last_hidden_state"]
    context.reset()
    new, length = tokenizer.prefix_tokens, 0
    while length + len(new) <= MOST_TOKENS:
        known = {
            "input_ids": [new],
            "encoder_hidden_states": encoded,
            "use_cache_branch": [length > 0],
            "cache_position": np.arange(length, length + len(new)),  # only some exports take this
        }
        inputs = {name: known[name] for name in known if name in decoder.inputs}
        logits = context.run(inputs, on_device=False)["logits"]
        length += len(new)
        new = [int(logits[0, -1, : tokenizer.eos_token_id + 1].argmax())]  # later ones are not text
        if new[0] == tokenizer.eos_token_id:
            return
        yield new[0]


channels, rate = soundfile.read(arguments.sound, dtype="float32", always_2d=True)
samples = soxr.resample(channels.mean(axis=1), rate, spectrogram.sampling_rate)
for start in range(0, len(samples), spectrogram.n_samples):
    tokens = list(transcribe(samples[start : start + spectrogram.n_samples]))
    print(tokenizer.decode(tokens, clean_up_tokenization_spaces=False).strip(), flush=True)
