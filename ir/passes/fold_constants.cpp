// Replaces what depends on no parameter by a constant. A large one is only a recipe until a device needs it.
//
//   %1 = transpose %weights
//   %2 = convert %1               =>      %2 = constant ...
//   %3 = matmul %0, %2                    %3 = matmul %0, %2
//
// Broadcasts and iotas stay, since a kernel gets them for free.
#include "ir/passes/constants.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {

Function fold_constants(const Function& function) {
  return rewrite(function, [](Value value, Id) {
    Builder& builder = *value.builder;
    const bool folds =
        builder.is_worth_folding(value) && !value.is(Primitive::Constant) && !is_generated(value);
    return folds ? builder.constant(builder.fold(value)) : Value{};
  });
}

}  // namespace graphrun::ir
