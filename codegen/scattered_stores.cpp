#include "codegen/scattered_stores.h"

#include <algorithm>
#include <cstdlib>

namespace graphrun::codegen {
namespace {

constexpr int64_t kTileSide = 8;

/// Whether the columns of a head's result are stored apart.
bool scatters_its_columns(const Kernel& kernel) {
  constexpr int64_t kTileRows = 16;
  const int last = kernel.rank() - 1;
  if (!kernel.head || last < 0 || kernel.extents[last] < kTileSide ||
      kernel.rows() < kTileRows * kernel.extents[last])
    return false;
  return std::ranges::any_of(kernel.stores, [&](const Store& store) {
    const auto place_of = [&](int64_t column) {
      const auto coordinate = [&](const Index::Atom& atom) {
        return Index(atom.kind == Index::Atom::Kind::Axis && atom.id == last ? column : 0);
      };
      return store.index.substitute(coordinate).constant();
    };
    return place_of(1) - place_of(0) > 1;
  });
}

/// The least step that a store takes along the axes on which a load is contiguous, or nearly. 0 if none is.
int64_t step_beside(const Kernel& kernel, const Expr& load, const Store& store) {
  int64_t least = 0;
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    const int64_t read = std::abs(load.index.coefficient(axis).typical());
    const int64_t written = std::abs(store.index.coefficient(axis).typical());
    if (kernel.extents[axis] >= kTileSide && read > 0 && read < kTileSide && written > 0)
      least = least == 0 ? written : std::min(least, written);
  }
  return least;
}

/// Whether a reduction stores about as much as it reads, and far apart whatever it reads side by side.
bool transposes_what_it_reads(const Kernel& kernel, const Store& store, int64_t fewest_elements) {
  constexpr int64_t kLargestWindow = 32;
  const bool is_of_elements = (store.axes & kernel.reduced_axes()) != 0;
  if ((!is_of_elements && kernel.row_length() > kLargestWindow) ||
      kernel.rows() * (is_of_elements ? kernel.row_length() : 1) < fewest_elements)
    return false;
  bool crosses = false;
  for (const Expr& load : kernel.exprs) {
    if (load.kind != Expr::Kind::Load || (load.axes & store.axes) != store.axes) continue;
    const int64_t step = step_beside(kernel, load, store);
    if (step > 0 && step < kTileSide) return false;
    crosses |= step > 0;
  }
  return crosses;
}

}  // namespace

bool would_transpose_slowly(const Kernel& kernel, int64_t fewest_elements) {
  if (!kernel.reduces()) return kernel.rows() >= fewest_elements && scatters_its_columns(kernel);
  return std::ranges::any_of(kernel.stores, [&](const Store& store) {
    return transposes_what_it_reads(kernel, store, fewest_elements);
  });
}

}  // namespace graphrun::codegen
