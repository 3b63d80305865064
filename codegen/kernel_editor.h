// Writing and rewriting the expressions of a kernel.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "codegen/kernel.h"

namespace graphrun::codegen {

/// Appends expressions to a kernel, with value numbering: an expression that this editor has added before is
/// not added again. Each call returns the expression's number.
class KernelEditor {
 public:
  explicit KernelEditor(Kernel& kernel) : kernel_(kernel) {}

  /// Fills in the expression's `axes`.
  int add(Expr expr);

  int literal(DType dtype, Scalar value);
  int size(const ir::Dim& value);
  int position(const Index& index);
  int apply(ir::Primitive primitive, DType dtype, std::vector<int> operands);
  int convert(int expr, DType dtype);

  /// To its compute dtype.
  int widen(int expr);

  /// In the buffer's compute dtype.
  int load(int buffer, const Index& index, int guard = kNoGuard);

  /// `guard` and 0 <= index < extent.
  int also_in_range(int guard, const Index& index, const ir::Dim& extent);

  /// A condition of kNoGuard always holds.
  int select(int condition, int if_true, int if_false);

  /// Removes the head. What `write` adds goes before the epilogue, which reads the expression that it returns
  /// in place of the head's result.
  void replace_head(const std::function<int()>& write);

 private:
  using Identity = std::tuple<Expr::Kind, DType, ir::Primitive, ir::Combiner, std::vector<int>, int, Index,
                              int, Index, std::optional<DType>, std::string>;

  Kernel& kernel_;
  std::map<Identity, int> known_;
};

/// The sum of coordinate times stride.
Index strided_index(const ir::Coordinates& coordinates, const ir::Dims& strides);

/// An i64 expression as an index, if it only scales and adds up positions and clamped values.
std::optional<Index> as_bounded_index(const Kernel& kernel, int id);

/// Expression i is now expression renamed[i].
void rename_inputs(Expr& expr, const std::vector<int>& renamed);
void rename_inputs(Store& store, const std::vector<int>& renamed);

}  // namespace graphrun::codegen
