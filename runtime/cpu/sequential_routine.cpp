#include "runtime/cpu/sequential_routine.h"

#include "graph/error.h"

namespace graphrun::cpu {

std::unique_ptr<Routine> make_sequential_routine(const Kernel& kernel, Preparation& preparation) {
  switch (kernel.head->operation.primitive) {
    case ir::Primitive::Scan: return make_scan_routine(kernel, preparation);
    case ir::Primitive::ArgSort: return make_sort_routine(kernel, preparation);
    case ir::Primitive::Scatter: return make_scatter_routine(kernel, preparation);
    default: fail_internal("the CPU has no routine for {}", kernel.head->operation.primitive);
  }
}

}  // namespace graphrun::cpu
