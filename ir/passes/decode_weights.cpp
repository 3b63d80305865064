// With many rows a product is bound by arithmetic, so a target may prefer its ordinary matmul. The weights
// are then decoded into the arena on each run: this comes after fold_constants, which would keep them.
//
//   %3 = packed_matmul %x, %codes, %scales      =>      %3 = matmul %x, transpose(unpack(%codes) * %scales)
#include "ir/packed_weights.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {

Function decode_weights(const Function& function, int64_t most_packed_rows) {
  return rewrite(function, [&](Value value, Id) {
    if (!value.is(Primitive::PackedMatMul) || guard_at_most(value.extent(0), most_packed_rows))
      return Value{};
    return matmul_with_decoded(operands_of(value), value.definition().as<PackedSettings>());
  });
}

}  // namespace graphrun::ir
