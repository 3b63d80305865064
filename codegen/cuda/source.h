// Indented CUDA C++, and the spelling of types, numbers and scalar operations in it.
#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "codegen/kernel.h"
#include "graph/format.h"

namespace graphrun::codegen::cuda {

class Source {
 public:
  explicit Source(int depth = 0) : depth_(depth) {}

  template <class... Args>
  void line(FormatString<Args...> pattern, const Args&... args) {
    text_.append(2 * depth_, ' ').append(format(pattern, args...)).push_back('\n');
  }

  /// "header { body }". An empty header gives the body alone.
  void block(const std::string& header, const std::function<void()>& body);

  /// "struct name { body };" and "const auto name = [&](parameters) { body };"
  void structure(const std::string& name, const std::function<void()>& body);
  void lambda(const std::string& name, const std::string& parameters, const std::function<void()>& body);

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  int depth_;
};

/// What a kernel's definition says of its blocks.
struct LaunchBounds {
  int threads = 0;
  int resident_blocks = 0;  // unless it is 0, the compiler leaves registers for so many on a multiprocessor
  int cluster_blocks = 1;
};

/// The start of a kernel's definition, up to its parameters.
std::string kernel_heading(const std::string& name, LaunchBounds bounds);

/// Its buffers are b0, b1, ..., followed by these i64 scalars and tensor maps.
std::string parameter_list(const Kernel& kernel, const std::vector<std::string>& scalars,
                           const std::vector<std::string>& tensor_maps = {});

/// Both together.
std::string signature(const std::string& name, const Kernel& kernel, LaunchBounds bounds,
                      const std::vector<std::string>& scalars,
                      const std::vector<std::string>& tensor_maps = {});

/// `text` with each $NAME replaced.
std::string fill_in(std::string text, std::initializer_list<std::pair<std::string, std::string>> values);

std::string literal(DType dtype, Scalar value);
std::string infinity_bits(DType dtype);
std::string conversion(DType from, DType to, const std::string& value);

/// An elementwise primitive on operands of dtype `from` (for a select, that of its choices), giving `to`.
std::string operation(ir::Primitive primitive, DType from, DType to,
                      const std::vector<std::string>& operands);

inline std::string combination(ir::Combiner combiner, DType dtype, const std::string& a,
                               const std::string& b) {
  if (combiner == ir::Combiner::Max && dtype == DType::F32) return format("largest_of({}, {})", a, b);
  return operation(primitive_of(combiner), dtype, dtype, {a, b});
}

}  // namespace graphrun::codegen::cuda
