#include "serialization/onnx/ops/common.h"

namespace graphrun::onnx {
namespace {

Results translate_attention(NodeContext& n) {
  Attributes attributes = n.forwarded("q_num_heads=heads kv_num_heads=kv_heads scale softcap");
  if (n.integer("left_window_size", -1) >= 0) attributes.set({"before", n.integer("left_window_size")});
  if (n.integer("right_window_size", -1) >= 0) attributes.set({"after", n.integer("right_window_size")});
  if (n.flag("is_causal")) attributes.set({"after", 0});
  // The softmax is taken in f32 at least, so only f64 asks for more.
  if (n.dtype("softmax_precision", DType::F32) == DType::F64) attributes.set({"softmax_f64", true});
  const int64_t stage = n.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) fail_unsupported("qk_matmul_output_mode {}", stage);
  if (!n.has_output(3)) return n.g.op_with_outputs("attention", n.output_count(), n.inputs(), attributes);
  const Vars all = n.g.op_with_outputs("attention", 7, n.inputs(), attributes);
  return Vars{all[0], all[1], all[2], all[3 + stage]};
}

Results translate_linear_attention(NodeContext& n) {
  n.accept("chunk_size");  // a hint
  const std::string_view needed = n.choice(
      "update_rule",
      {{"gated_delta", "decay and beta"}, {"gated", "decay"}, {"delta", "beta"}, {"linear", "neither"}});
  if (needed.starts_with("decay") != static_cast<bool>(n.optional_input(4)) ||
      needed.ends_with("beta") != static_cast<bool>(n.optional_input(5)))
    fail_argument("of decay and beta, its update rule takes {}", needed);
  Attributes attributes = n.forwarded("q_num_heads=heads kv_num_heads=kv_heads");
  if (n.integer("v_num_heads", 0) != 0) attributes.set({"v_heads", n.integer("v_num_heads")});
  if (n.real("scale", 0) != 0) attributes.set({"scale", n.real("scale")});
  return n.g.op_with_outputs("linear_attention", n.output_count(), n.inputs(), attributes);
}

constexpr Translation kAttentionTranslations[] = {
    {"Attention", translate_attention},
    {"LinearAttention", translate_linear_attention},
    {"RotaryEmbedding", "rotary_embedding", "interleaved num_heads=heads rotary_embedding_dim=width"},
};

}  // namespace

Translations attention_translations() { return kAttentionTranslations; }

}  // namespace graphrun::onnx
