// The body of a loop as it is for one row of its batch, where rows need nothing of each other. So it is in a
// recurrent layer.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "codegen/kernel.h"

namespace graphrun::codegen {

/// What a buffer is to the loop.
struct LoopValue {
  enum class Role : uint8_t { Fixed, Series, State, NextState, Output, Temporary };

  Role role = Role::Fixed;
  size_t number = 0;  // among those of its role; a state and its next value have the same
  ir::Dim size;       // in one turn

  /// Whether one step writes it for another, or for the next turn.
  bool is_passed_on() const {
    return role == Role::State || role == Role::NextState || role == Role::Temporary;
  }
};

struct LoopStep {
  Kernel kernel;
  std::vector<LoopValue> values;  // for each of its buffers
};

struct LoopRows {
  /// Of the kernel: the turn, the matrix of a batched product, the row, and the point of a phase.
  enum Axis : uint8_t { kTurn, kMatrix, kRow, kPoint };

  /// A whole row of `row`, by a matrix that starts at `start` in `weights`.
  struct Product {
    int row = 0;
    int weights = 0;
    Index start;
    int64_t depth = 0;
    int64_t term_stride = 0;
    int64_t column_stride = 0;
  };

  /// What is left of a step: its expressions [begin, end), at so many points.
  struct Phase {
    int64_t points = 0;
    int begin = 0;
    int end = 0;
    std::vector<Store> stores;
    std::optional<Product> product;
  };

  /// Its buffers are whole values. Indices count within the row in those that are passed on, and within the
  /// turn in the others.
  Kernel kernel;
  std::vector<LoopValue> values;
  std::vector<Phase> phases;

  ir::Dim row_count() const { return kernel.extent(kMatrix) * kernel.extent(kRow); }

  /// Of a buffer that is passed on.
  int64_t row_length(int buffer) const { return (values[buffer].size / row_count()).fixed(); }
};

/// Nothing unless the steps are maps and at least one matmul by a fixed matrix, and keep to their rows.
std::optional<LoopRows> split_into_rows(std::span<const LoopStep> steps);

}  // namespace graphrun::codegen
