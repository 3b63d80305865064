// The text form of the IR, one line per value:
//
//   %0 = parameter index=0 : f32[8,512]
//   %1 = reduce.sum %0 axes=[1] : f32[8,1]  // encoder.0.norm
//   return %1
#pragma once

#include <string>
#include <string_view>

#include "ir/function.h"

namespace graphrun::ir {

std::string to_text(const Function& function);

/// Reads what to_text prints, and verifies it. A large constant prints as "..." and cannot be read back.
Function parse_function(std::string_view text);

}  // namespace graphrun::ir
