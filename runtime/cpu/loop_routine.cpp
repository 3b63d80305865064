#include <vector>

#include "codegen/cpu/schedule/rewrites.h"
#include "codegen/head_rewrites.h"
#include "runtime/cpu/compiled_loops.h"
#include "runtime/cpu/packing.h"
#include "runtime/cpu/routine.h"

namespace graphrun::cpu {
namespace {

class LoopRoutine : public Routine {
 public:
  LoopRoutine(const Kernel& kernel, Preparation& preparation) : loops_(kernel, preparation) {
    pass_sizes(preparation);
  }

  void resize(Preparation& preparation) {
    loops_.resize(preparation);
    pass_sizes(preparation);
  }

  std::unique_ptr<Routine> resized(Preparation& preparation) const override {
    auto copy = std::make_unique<LoopRoutine>(*this);
    copy->resize(preparation);
    return copy;
  }

  void run(void* const* buffers, const Workers& workers) const override {
    workers.for_ranges(loops_.items(), loops_.cycles(), [&](int64_t begin, int64_t end, std::byte* scratch) {
      loops_.run(buffers, {begin, end}, scratch);
    });
  }

 private:
  void pass_sizes(Preparation& preparation) const {
    if (!loops_.size_arguments().empty()) preparation.pass_sizes(loops_.size_arguments());
  }

  CompiledLoops loops_;
};

/// Puts the filter axis of the weights last: beforehand if they are constant, else on every run.
class DepthwiseRoutine : public Routine {
 public:
  DepthwiseRoutine(const Kernel& kernel, Preparation& preparation)
      : loops_(as_reduction(with_filters_last(kernel)), preparation),
        weights_(kernel.head->operands[1].buffer),
        buffer_count_(kernel.buffers.size() + 1),
        is_constant_(kernel.buffers[weights_].is_constant) {
    const Shape& shape = kernel.head->operands[1].shape;
    const int64_t taps = element_count(shape) / shape[0];
    source_ = {size_of(kernel.buffers[weights_].dtype), taps, shape[0], 1, taps};
    if (!is_constant_) {
      preparation.reserve_workspace(weight_bytes());
      return;
    }
    preparation.rearrange(weights_, key_of("filters last", shape), weight_bytes(),
                          [source = source_](const std::byte* from, std::byte* to) {
                            pack_panel(source, from, source.columns, to);
                          });
  }

  void run(void* const* buffers, const Workers& workers) const override {
    if (is_constant_) return loops_.run(buffers, workers);
    pack_panel(source_, static_cast<const std::byte*>(buffers[weights_]), source_.columns, workers.workspace);
    std::vector<void*> with_packed(buffers, buffers + buffer_count_);
    with_packed[weights_] = workers.workspace;
    loops_.run(with_packed.data(), workers);
  }

  std::unique_ptr<Routine> resized(Preparation& preparation) const override {
    auto copy = std::make_unique<DepthwiseRoutine>(*this);
    copy->loops_.resize(preparation);
    if (!is_constant_) preparation.reserve_workspace(weight_bytes());
    return copy;
  }

 private:
  int64_t weight_bytes() const { return source_.rows * source_.columns * source_.element_bytes; }

  LoopRoutine loops_;
  int weights_;
  size_t buffer_count_;  // with the pointer to the sizes
  bool is_constant_;
  MatrixView source_;
};

}  // namespace

std::unique_ptr<Routine> make_loop_routine(const Kernel& kernel, Preparation& preparation) {
  return std::make_unique<LoopRoutine>(kernel, preparation);
}

std::unique_ptr<Routine> make_reduction_routine(const Kernel& kernel, Preparation& preparation) {
  if (kernel.head->operation.primitive == ir::Primitive::Conv)
    return std::make_unique<DepthwiseRoutine>(kernel, preparation);
  return make_loop_routine(as_reduction(kernel), preparation);
}

}  // namespace graphrun::cpu
