#include <utility>

#include "serialization/samediff/compose.h"

namespace graphrun::samediff {
namespace {

Var product(Var a, Var b, bool transpose_a, bool transpose_b, bool transpose_result = false) {
  if (transpose_result) return product(b, a, !transpose_b, !transpose_a);
  if (!transpose_a && !transpose_b) return matmul(a, b);
  return a.builder->op("matmul", {a, b}, {{"transpose_a", transpose_a}, {"transpose_b", transpose_b}});
}

Results matrix_product(OpCall& c) {
  if (c.reals(1, 0) != 0) {
    fail_unsupported(
        "beta is {}, as in the files of ND4J's ONNX importer, which are wrong as written; run the "
        "ONNX model itself",
        c.reals(1));
  }
  const Var result =
      product(c.input(0), c.input(1), c.integers(0, 0) != 0, c.integers(1, 0) != 0, c.integers(2, 0) != 0);
  return c.reals(0, 1) == 1 ? result : result * c.reals(0);
}

/// The inputs are the alphas, the betas, all left matrices and all right ones. There is nothing for beta to
/// scale.
Results separate_products(OpCall& c) {
  c.integers.ignore_from(2);  // the sizes
  c.operand(1);
  const size_t count = c.output_count();
  const Var alphas = combine("broadcast", c.input(0), c.g.integers({static_cast<int64_t>(count)}));
  Vars results = split(alphas, count, 0);
  for (size_t k = 0; k < count; ++k) {
    results[k] =
        results[k] * product(c.input(2 + k), c.input(2 + count + k), c.integers(0) != 0, c.integers(1) != 0);
  }
  return results;
}

Results tensor_product(OpCall& c) {
  c.flags.ignore_from(0);  // the kernel does not read them either
  const auto count = static_cast<size_t>(c.integers(0));
  const Integers of_a = c.integers.range(1, count);
  const Integers of_b = c.integers.range(count + 2, c.integers(count + 1));
  return c.g.op("tensordot", {c.input(0), c.input(1), c.g.integers(of_a), c.g.integers(of_b)});
}

Var linear(OpCall& c) {
  const bool all_three = c.integers.size() > 1;
  const Var result = all_three ? product(c.input(0), c.input(1), c.integers(0) != 0, c.integers(1) != 0,
                                         c.integers(2, 0) != 0)
                               : product(c.input(0), c.input(1), false, c.integers(0, 0) != 0);
  return result + c.input(2);
}

/// Column minus row, for a matrix of this size.
Var diagonal_offsets(Var rows, Var columns) { return iota(columns) - expand_dims(iota(rows), {1}); }
Var diagonal_offsets(Var x) { return diagonal_offsets(size_of(x, -2), size_of(x, -1)); }

/// The diagonals of the matrices on the last two axes.
Var diagonals(Var x) {
  const Var columns = size_of(x, -1);
  const Var rows_joined =
      reshape(x, concat({slice(shape_of(x), 0, 0, -2), as_vector(size_of(x, -2) * columns)}));
  return gather(rows_joined, iota(combine("minimum", size_of(x, -2), columns)) * (columns + 1), -1);
}

Var diagonal_matrices(Var x) {
  return where(combine("equal", diagonal_offsets(size_of(x, -1), size_of(x, -1)), 0), expand_dims(x, {-1}),
               0);
}

/// Any rank: the first half of the axes index the rows, and the second half the columns.
Results diag_part(OpCall& c) {
  const Var x = c.input(0);
  const Var half = gather(shape_of(x), iota(rank_of(x) / 2));
  const Var side = reduce("reduce_product", half, {});
  return reshape(diagonals(reshape(x, stack({side, side}))), half);
}

Results matrix_set_diag(OpCall& c) {
  const Var x = c.input(0);
  const Var columns = combine("minimum", iota(size_of(x, -1)), size_of(c.input(1), -1) - 1);
  return where(combine("equal", diagonal_offsets(x), 0), expand_dims(gather(c.input(1), columns, -1), {-2}),
               x);
}

Results matrix_band_part(OpCall& c) {
  const Var x = c.input(0);
  const auto within = [&](Var distance, size_t k) {
    const Var most = c.has_input(k + 1) ? c.indices(k + 1) : c.index(c.integers(k));
    return combine("or", combine("less", most, 0), combine("less_equal", distance, most));
  };
  c.integers.ignore_from(0);
  const Var offsets = diagonal_offsets(x);
  return where(combine("and", within(-offsets, 0), within(offsets, 1)), x, 0);
}

Results identity_matrix(OpCall& c) {
  c.reals.ignore_from(0);  // the dtype
  Var rows;
  Var columns;
  Var batch;
  if (c.has_input(0)) {
    rows = c.indices(0);
    columns = c.indices(c.has_input(1) ? 1 : 0);
    batch = c.has_input(2) ? as_vector(c.indices(2)) : c.g.integers({});
  } else {
    const size_t first = c.integers(0) == -'c' || c.integers(0) == -'f' ? 1 : 0;
    rows = c.index(c.integers(first));
    columns = c.index(c.integers(first + 1, c.integers(first)));
    batch = c.g.integers(c.integers.from(first + 2));
  }
  const Var matrix = combine("equal", diagonal_offsets(rows, columns), 0);
  return c.with_dtype(DType::Bool, combine("broadcast", matrix, concat({batch, shape_of(matrix)})));
}

Results lower_triangle(OpCall& c) {
  const Var offsets = diagonal_offsets(c.index(c.integers(0)), c.index(c.integers(1, c.integers(0))));
  return c.with_dtype(DType::Bool, combine("less_equal", offsets, c.index(c.integers(2, 0))));
}

Results cross_product(OpCall& c) {
  const Vars a = c.g.op_with_outputs("unstack", 3, {c.input(0)}, {{"axis", -1}});
  const Vars b = c.g.op_with_outputs("unstack", 3, {c.input(1)}, {{"axis", -1}});
  const auto component = [&](size_t i, size_t j) { return a[i] * b[j] - a[j] * b[i]; };
  return stack({component(1, 2), component(2, 0), component(0, 1)}, -1);
}

constexpr OpTranslation kMatrixOps[] = {
    {"matmul mmul", 2, matrix_product},
    {"tensordot tensormmul", 2, tensor_product},
    {"batched_gemm", 0, separate_products},
    {"xw_plus_b", 3, [](OpCall& c) -> Results { return linear(c); }},
    {"relu_layer", 3, [](OpCall& c) -> Results { return combine("maximum", linear(c), c.reals(0, 0)); }},
    {"cross", 2, cross_product},
    {"trace", 1, [](OpCall& c) -> Results { return reduce_sum(diagonals(c.input(0)), {-1}); }},
    {"diag", 1,
     [](OpCall& c) -> Results {
       const Var shape = shape_of(c.input(0));
       return reshape(diagonal_matrices(as_vector(c.input(0))), concat({shape, shape}));
     }},
    {"diag_part", 1, diag_part},
    {"matrix_diag", 1, [](OpCall& c) -> Results { return diagonal_matrices(c.input(0)); }},
    {"matrix_diag_part", 1, [](OpCall& c) -> Results { return diagonals(c.input(0)); }},
    {"matrix_set_diag", 2, matrix_set_diag},
    {"matrix_band_part", 1, matrix_band_part},
    {"triu", 1,
     [](OpCall& c) -> Results {
       return where(combine("greater_equal", diagonal_offsets(c.input(0)), c.index(c.integers(0, 0))),
                    c.input(0), 0);
     }},
    {"eye", 0, identity_matrix},
    {"tri", 0, lower_triangle},
};

}  // namespace

OpGroup matrix_group() { return {"Matrices", Role::Custom, kMatrixOps}; }

}  // namespace graphrun::samediff
