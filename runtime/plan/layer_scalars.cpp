#include "runtime/plan/layer_scalars.h"

#include <algorithm>
#include <bit>
#include <map>
#include <vector>

namespace graphrun {
namespace {

using codegen::Expr;
using codegen::Kernel;

/// A zero stays as it is: it makes a ReLU, which libraries apply themselves.
bool may_be_loaded(const Expr& expr) {
  return expr.kind == Expr::Kind::Constant && is_float(expr.dtype) && expr.value.as<double>() != 0;
}

/// The arithmetic alone, since layers of different sizes may share code too.
Integers form_of(const Kernel& kernel) {
  Integers form{kernel.head ? static_cast<int64_t>(kernel.head->operation.primitive) : -1};
  for (const Expr& expr : kernel.exprs) {
    form.insert(form.end(), {static_cast<int64_t>(expr.kind), static_cast<int64_t>(expr.primitive),
                             static_cast<int64_t>(expr.dtype), may_be_loaded(expr)});
    form.insert(form.end(), expr.operands.begin(), expr.operands.end());
  }
  return form;
}

void load_from_memory(Kernel& kernel, Expr& literal, ir::Function& function) {
  const Tensor number = Tensor::scalar(literal.dtype, literal.value);
  kernel.buffers.push_back(
      {.dtype = literal.dtype, .is_constant = true, .value = function.size(), .size = 1});
  function.instructions.push_back({{ir::Primitive::Constant, number.type()}, {}, ir::Constant(number)});
  literal = {.kind = Expr::Kind::Load,
             .dtype = literal.dtype,
             .buffer = static_cast<int>(kernel.buffers.size()) - 1};
}

}  // namespace

void load_differing_scalars(Plan& plan) {
  std::map<Integers, std::vector<Kernel*>> families;
  for (Step& step : plan.steps) {
    if (std::ranges::any_of(step.kernel.exprs, may_be_loaded))
      families[form_of(step.kernel)].push_back(&step.kernel);
  }
  for (const auto& [form, kernels] : families) {
    for (size_t id = 0; id < kernels[0]->exprs.size(); ++id) {
      const auto bits_in = [id](const Kernel* kernel) {
        return std::bit_cast<uint64_t>(kernel->exprs[id].value.as<double>());
      };
      if (!may_be_loaded(kernels[0]->exprs[id]) ||
          std::ranges::count(kernels, bits_in(kernels[0]), bits_in) == std::ssize(kernels))
        continue;
      for (Kernel* kernel : kernels) load_from_memory(*kernel, kernel->exprs[id], plan.function);
    }
  }
}

}  // namespace graphrun
