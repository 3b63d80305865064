// Each of these pages ends with a list that the code generates. A failure prints what the list should be.
#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "ir/ops/registry.h"
#include "serialization/dl4j/dl4j.h"
#include "serialization/onnx/onnx.h"
#include "serialization/samediff/samediff.h"

namespace graphrun::test {
namespace {

void expect_page_to_end_with(const char* name, const std::string& list) {
  const SharedBytes page = SharedBytes::map_file(std::filesystem::path(GRAPHRUN_DOCS) / name);
  EXPECT_TRUE(page.view().ends_with(list)) << "docs/" << name << " should end with:\n" << list;
}

TEST(Docs, ListTheGraphOps) { expect_page_to_end_with("ops.md", ir::op_reference()); }
TEST(Docs, ListTheSameDiffOps) { expect_page_to_end_with("samediff.md", samediff_op_reference()); }
TEST(Docs, ListTheOnnxOps) { expect_page_to_end_with("onnx.md", onnx_op_reference()); }
TEST(Docs, ListTheDeeplearning4jClasses) {
  expect_page_to_end_with("deeplearning4j.md", dl4j_class_reference());
}

}  // namespace
}  // namespace graphrun::test
