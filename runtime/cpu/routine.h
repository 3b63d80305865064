// How one step of a plan runs on the CPU.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "codegen/cpu/calls.h"
#include "codegen/cpu/emit/recipe.h"
#include "codegen/cpu/schedule/bands.h"
#include "codegen/cpu/schedule/direct_conv.h"
#include "codegen/cpu/schedule/product.h"
#include "graph/run_control.h"
#include "runtime/cpu/thread_pool.h"

namespace graphrun::cpu {

using namespace codegen::cpu;
using codegen::Head;
using codegen::Kernel;
using codegen::key_of;

/// The threads and temporary memory of one run.
struct Workers {
  /// Less work than this takes longer to hand out than to do.
  static constexpr int64_t kLeastSharedCycles = 12000;

  /// Some milliseconds: how long a cancelled run may go on.
  static constexpr int64_t kMostCyclesAtOnce = 20'000'000;

  ThreadPool& pool;
  std::byte* workspace;
  std::byte* scratch;
  int64_t scratch_stride;

  /// Calls body(begin, end, scratch) on ranges that cover [0, count), which together take about `cycles`.
  template <class Body>
  void for_ranges(int64_t count, int64_t cycles, const Body& body) const {
    if (cycles < kLeastSharedCycles) return body(0, count, scratch);
    const int64_t most = ceil_div(count, ceil_div(cycles, kMostCyclesAtOnce));
    pool.for_ranges(count, [&](int64_t begin, int64_t end, int worker) {
      for (; begin < end; begin += most) {
        check_cancelled();
        body(begin, std::min(begin + most, end), scratch + worker * scratch_stride);
      }
    });
  }
};

/// Places arrays one after another, each at the start of a cache line.
class ScratchLayout {
 public:
  /// Returns the array's offset in bytes.
  template <class T = std::byte>
  int64_t add(int64_t count) {
    return std::exchange(bytes_, bytes_ + round_up(count * int64_t{sizeof(T)}, kCacheLine));
  }

  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

/// A generated function. It can be called once the whole plan is prepared.
class Code {
 public:
  explicit Code(const EntryPoint* entry = nullptr) : entry_(entry) {}

  template <class Call>
  void operator()(const Call& call) const {
    (*entry_)(&call);
  }

 private:
  const EntryPoint* entry_;
};

/// What a routine asks for while it is made. The work is done later, for all steps at once and in parallel.
class Preparation {
 public:
  using Rearrangement = std::function<void(const std::byte* from, std::byte* to)>;

  virtual ~Preparation() = default;

  virtual const Machine& machine() const = 0;

  virtual Code code(Recipe recipe) = 0;

  /// A head whose sizes vary gets a routine for each run's numbers. So that they share their code and their
  /// packed weights, they choose their method from this kernel, which is the same for all.
  virtual const Kernel& typical() const = 0;

  /// The step's kernel with its sizes as the plan has them, and whether any varies.
  virtual const Kernel& planned() const = 0;
  virtual bool sizes_vary() const = 0;
  virtual int64_t measure(const ir::Dim& dim) const = 0;  // in the run at hand

  /// The head's. Its size arguments are passed.
  virtual const Epilogue& epilogue() = 0;

  /// Puts a pointer to the values of a kernel's SizeArguments after the step's buffers.
  virtual void pass_sizes(const ir::Dims& arguments) = 0;

  /// Replaces the step's constant buffer with `bytes` made from it, once for each distinct `layout`: the
  /// key_of() a tag and of all that the rearrangement depends on.
  virtual void rearrange(int buffer, Hash layout, int64_t bytes, Rearrangement rearrangement) = 0;

  /// If the constant buffer is all of a matrix of this shape that was folded from a transpose, rearrange()
  /// reads the matrix before that transpose instead, which spares a copy. False if not.
  virtual bool skip_transpose(int buffer, const Shape& shape) = 0;

  /// The first `count` elements of a constant buffer as they were, evaluated on each call.
  virtual std::function<Tensor()> original(int buffer, int64_t count) const = 0;

  /// At least this many bytes of zeros, which routines share.
  virtual std::shared_ptr<const std::byte> zeros(int64_t bytes) = 0;

  /// Memory that lasts for one run of the step: shared by the workers, and for each of them.
  virtual bool has_memory_limit() const = 0;
  virtual void reserve_workspace(int64_t bytes) = 0;
  virtual void reserve_scratch(int64_t bytes) = 0;
};

/// Immutable, so any number of streams may run it at once.
class Routine {
 public:
  virtual ~Routine() = default;
  virtual void run(void* const* buffers, const Workers& workers) const = 0;

  /// For a routine that is made from the planned kernel: itself for another run. Null for the others.
  virtual std::unique_ptr<Routine> resized(Preparation& /*preparation*/) const { return nullptr; }
};

/// A routine that may be a stage of a pipeline.
class SlicedRoutine : public Routine {
 public:
  /// Nothing if this head cannot be sliced.
  virtual std::optional<Slicing> slicing() const = 0;

  /// Comes before any slices. It may put a copy in the workspace in place of the first operand.
  virtual void stage_input(void** /*buffers*/, const Workers& /*workers*/) const {}

  virtual void run_slices(void* const* buffers, Range slices, std::byte* scratch) const = 0;
};

std::unique_ptr<Routine> make_routine(const Kernel& kernel, Preparation& preparation);

// The kinds that it chooses from.

/// A kernel without a head.
std::unique_ptr<Routine> make_loop_routine(const Kernel& kernel, Preparation& preparation);

/// A kernel with parts.
std::unique_ptr<Routine> make_parts_routine(const Kernel& kernel, Preparation& preparation);

/// MatMul and Conv: as register tiles, or as a reduction.
std::unique_ptr<Routine> make_product_routine(const Kernel& kernel, Preparation& preparation);
std::unique_ptr<Routine> make_reduction_routine(const Kernel& kernel, Preparation& preparation);

std::unique_ptr<Routine> make_direct_conv_routine(const Kernel& kernel, const DirectConv& conv,
                                                  Preparation& preparation);

std::unique_ptr<Routine> make_winograd_routine(const Kernel& kernel, WinogradMethod method,
                                               Preparation& preparation);

/// For a kernel that is_better_clipped().
std::unique_ptr<Routine> make_clipped_conv_routine(const Kernel& kernel, Preparation& preparation);

std::unique_ptr<Routine> make_attention_routine(const Kernel& kernel, Preparation& preparation);
std::unique_ptr<Routine> make_fourier_routine(const Kernel& kernel, Preparation& preparation);

/// Scan, ArgSort and Scatter.
std::unique_ptr<Routine> make_sequential_routine(const Kernel& kernel, Preparation& preparation);

}  // namespace graphrun::cpu
