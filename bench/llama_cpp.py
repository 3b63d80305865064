"""Times llama.cpp's 4-bit decoding of SmolLM2, as quantized.py times that of graphrun and ONNX Runtime.

It needs llama-quantize and llama-bench on the PATH, and the packages gguf, torch and transformers.
"""

import argparse
import json
import subprocess
from pathlib import Path

import gguf
import transformers
from quantized import TOKENS
from quantized_models import SMOLLM2


def write_gguf(path: Path) -> None:
    """In f32, and without a tokeniser, since llama-bench feeds random tokens."""
    model = transformers.AutoModel.from_pretrained(SMOLLM2).float()
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weights in model.state_dict().items():
        values = weights.numpy()
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, and not the halves of a head
            values = values.reshape(-1, 2, config.head_dim // 2, config.hidden_size).swapaxes(1, 2)
        writer.add_tensor(names.get_name(f"model.{name}", [".weight"]), values.reshape(weights.shape))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=10)
    given = parser.parse_args()
    original, small = given.folder / "smollm2.gguf", given.folder / "smollm2-q4_0.gguf"
    if not small.exists():
        write_gguf(original)
        # Without --pure, the last matrix would keep 8 bits.
        subprocess.run(["llama-quantize", "--pure", original, small, "Q4_0"], check=True, capture_output=True)
    settings = f"-p 0 -d {TOKENS} -n {TOKENS} -t {given.threads} -r {given.rounds} -o json"
    (result,) = json.loads(subprocess.check_output(["llama-bench", "-m", str(small), *settings.split()]))
    print(f"llama.cpp {result['build_number']}: {min(result['samples_ns']) / TOKENS / 1e6:.1f} ms a token")


if __name__ == "__main__":
    main()
