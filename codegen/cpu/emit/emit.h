// The generated functions. codegen/cpu/calls.h says what each is called with.
#pragma once

#include <optional>

#include "codegen/cpu/llvm/builder.h"
#include "codegen/cpu/schedule/direct_conv.h"
#include "codegen/cpu/schedule/loops.h"
#include "codegen/cpu/schedule/product.h"
#include "codegen/cpu/schedule/winograd.h"

namespace graphrun::codegen::cpu {

/// Takes a LoopCall.
void emit_loops(Builder& builder, const Kernel& kernel, const LoopSchedule& schedule);

/// Takes a TileCall.
void emit_tile(Builder& builder, const TileShape& tile);

/// Takes a TileCall, and applies the epilogue to the first `columns` of each finished tile.
void emit_finishing_tile(Builder& builder, const TileShape& tile, const Epilogue& epilogue, int64_t columns);

/// Takes an EpilogueCall whose columns start and end at multiples of `granule`.
void emit_epilogue(Builder& builder, const Epilogue& epilogue, int64_t granule);

/// Takes a DirectConvCall. An epilogue must be light, and needs whole vectors of filters.
void emit_direct_conv(Builder& builder, const DirectConv& conv, const std::optional<Epilogue>& epilogue);

/// The last axis of an attention's bias, or of its mask.
struct BiasRow {
  DType dtype = DType::F32;
  int64_t stride = 0;
};

/// Takes a SoftmaxCall. If `guarded`, a row that would be NaN is 0.
void emit_softmax(Builder& builder, double scale, std::optional<BiasRow> bias, std::optional<BiasRow> seen,
                  bool guarded);

/// Takes a SoftmaxCall too, and makes each score tanh(scale * score).
void emit_score_squashing(Builder& builder, double scale);

/// These take a FewQueriesCall, whose lines are `width` long.
void emit_key_scores(Builder& builder, int rows, int64_t width);
void emit_value_mixing(Builder& builder, int rows, int64_t width);

/// These take a WinogradInputCall and a WinogradOutputCall. `dtype` is that of the result: f32 or i32.
void emit_winograd_input(Builder& builder, const WinogradTransforms& transforms, DType dtype);
void emit_winograd_output(Builder& builder, const WinogradTransforms& transforms, DType dtype);

}  // namespace graphrun::codegen::cpu
