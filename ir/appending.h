// Writes what a concat adds to a cache straight into the room after it, so that the cache is never copied.
//
//   %1 = slice %0 : f32[8,s0,64]                  %1 = update %0, %new offsets=[s0] : f32[8,s1,64]
//   %2 = concat %1, %new axes=[1]         =>      %2 = slice %1 : f32[8,s0 + 1,64]
#pragma once

#include <span>

#include "ir/lowering.h"

namespace graphrun::ir {

/// A parameter whose contents end at `length` on the axis. Nothing is kept beyond that.
struct FreeRoom {
  int64_t parameter = 0;
  int64_t axis = 0;
  Dim length;
};

/// Moves such concats from the stage's outputs to its appends. If one does not fit, the stage only asks for
/// room.
void append_in_place(Stage& stage, std::span<const FreeRoom> rooms);

}  // namespace graphrun::ir
