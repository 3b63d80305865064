// Each case is a function, and its kernels in running order as "instructions -> the values written".
#include "ir/fusion/fusion.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "graph/format.h"
#include "ir/text.h"

namespace graphrun::ir::test {
namespace {

/// Of a target that reads with any strides, and takes any kernel in which a head comes first.
FusionRules lenient_rules() {
  return {.reads_in_place = [](const Function&, Id, size_t, const View&) { return true; },
          .objection = [](const Function& function, const Group& group) -> std::string {
            for (const Id id : group.once) {
              if (is_head(function[id].primitive) && id != group.once.front()) return "a head reads memory";
            }
            return "";
          }};
}

std::string kernels_of(const char* text, const FusionRules& rules = lenient_rules()) {
  const FusedFunction fused = fuse(parse_function(text), rules);
  std::vector<std::string> kernels;
  for (const Group& group : fused.groups) {
    std::vector<std::string> words;
    for (const Id id : group.members) words.push_back(name_of(fused.function[id]));
    words.emplace_back("->");
    for (const Group::Output& output : group.outputs) words.push_back(format("%{}", output.buffer));
    kernels.push_back(join(words, " "));
  }
  return join(kernels, "; ");
}

constexpr const char* kSoftmax = R"(
  %0 = parameter index=0 : f32[4,8]
  %1 = exp %0 : f32[4,8]
  %2 = reduce.sum %1 axes=[1] : f32[4,1]
  %3 = broadcast %2 : f32[4,8]
  %4 = div %1, %3 : f32[4,8]
  return %4)";

TEST(Fusion, AReductionJoinsWhatComesBeforeAndAfterIt) {
  EXPECT_EQ(kernels_of(kSoftmax), "exp reduce.sum broadcast div -> %4");
}

TEST(Fusion, WhatTheTargetRefusesStaysApart) {
  FusionRules rules = lenient_rules();
  rules.objection = [](const Function&, const Group&) { return "no"; };
  EXPECT_EQ(kernels_of(kSoftmax, rules), "exp -> %1; reduce.sum -> %2; broadcast div -> %4");
}

constexpr const char* kDenseLayer = R"(
  %0 = parameter index=0 : f32[4,8]
  %1 = parameter index=1 : f32[3,8]
  %2 = neg %0 : f32[4,8]
  %3 = transpose %1 axes=[1,0] : f32[8,3]
  %4 = matmul %2, %3 : f32[4,3]
  %5 = tanh %4 : f32[4,3]
  return %5)";

TEST(Fusion, AHeadTakesViewsAndAnEpilogueButNoPrologue) {
  EXPECT_EQ(kernels_of(kDenseLayer), "neg -> %2; transpose matmul tanh -> %5");
}

TEST(Fusion, AViewThatTheHeadCannotReadIsStored) {
  FusionRules rules = lenient_rules();
  rules.reads_in_place = [](const Function&, Id, size_t, const View&) { return false; };
  EXPECT_EQ(kernels_of(kDenseLayer, rules), "neg -> %2; transpose -> %3; matmul tanh -> %5");
}

TEST(Fusion, AValueThatIsNeededLaterIsASecondOutput) {
  EXPECT_EQ(kernels_of(R"(
    %0 = parameter index=0 : f32[8]
    %1 = exp %0 : f32[8]
    %2 = neg %1 : f32[8]
    return %1, %2)"),
            "exp neg -> %1 %2");
}

TEST(Fusion, NoMergeMakesACycle) {
  EXPECT_EQ(kernels_of(R"(
    %0 = parameter index=0 : f32[4,4]
    %1 = exp %0 : f32[4,4]
    %2 = matmul %1, %0 : f32[4,4]
    %3 = matmul %2, %0 : f32[4,4]
    %4 = mul %1, %3 : f32[4,4]
    return %4)"),
            "exp -> %1; matmul -> %2; matmul mul -> %4");
}

TEST(Fusion, ALongConcatIsWrittenInPieces) {
  EXPECT_EQ(kernels_of(R"(
    %0 = parameter index=0 : f32[2]
    %1 = exp %0 : f32[2]
    %2 = concat %0, %0, %0, %0, %1 axes=[0] : f32[10]
    return %2)"),
            "reshape -> %7; reshape -> %7; reshape -> %7; reshape -> %7; exp reshape -> %7");
}

}  // namespace
}  // namespace graphrun::ir::test
