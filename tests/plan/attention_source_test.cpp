// A stream of shapes must not compile an attention again and again.
#include <gtest/gtest.h>

#include <set>
#include <string>

#include "codegen/cuda/families.h"
#include "codegen/cuda/target.h"
#include "graph/format.h"
#include "ir/text.h"
#include "runtime/plan/plan.h"

namespace graphrun::test {
namespace {

using codegen::cuda::VaryingSizes;

/// Twelve heads of 64, with a bias for each key.
std::string attention_source(int64_t batch, int64_t queries, int64_t keys, VaryingSizes varying) {
  const std::string text = format(R"(
    %0 = parameter index=0 : f16[{0},12,{1},64]
    %1 = parameter index=1 : f16[{0},12,{2},64]
    %2 = parameter index=2 : f16[{0},1,1,{2}]
    %3 = broadcast %2 : f16[{0},12,{1},{2}]
    %4 = attention %0, %1, %1, %3 : f16[{0},12,{1},64]
    return %4)",
                                  batch, queries, keys);
  const codegen::cuda::Hardware card = codegen::cuda::typical_card(90).value();
  const Plan plan = make_plan(ir::parse_function(text), codegen::cuda::CudaTarget(card), {});
  std::string source;
  for (const auto& kernel : emit_attention(plan.steps.at(0).kernel, card, varying).kernels)
    source += kernel.source;
  return source;
}

TEST(AttentionSource, IsOneForSentencesAndOneForDecoding) {
  std::set<std::string> sentences;
  std::set<std::string> tokens;
  for (const int64_t batch : {1, 3, 16}) {
    for (const int64_t length : {5, 33, 128, 300}) {
      sentences.insert(attention_source(batch, length, length, VaryingSizes::Queries));
      tokens.insert(attention_source(batch, 1, 20 * length, VaryingSizes::BatchOrKeys));
    }
  }
  EXPECT_EQ(sentences.size(), 1);
  EXPECT_EQ(tokens.size(), 1);
}

TEST(AttentionSource, IsSpecializedForALongPrompt) {
  EXPECT_EQ(attention_source(1, 4096, 4096, VaryingSizes::Queries),
            attention_source(1, 4096, 4096, VaryingSizes::None));
}

}  // namespace
}  // namespace graphrun::test
