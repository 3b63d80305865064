#include "codegen/cuda/side_by_side.h"

#include <algorithm>
#include <span>

#include "codegen/cuda/families.h"
#include "codegen/run_time_sizes.h"

namespace graphrun::codegen::cuda {
namespace {

/// Each adds a few milliseconds of compiling.
constexpr size_t kMostSideBySide = 32;

/// Half of what CUDA's 4 kB hold. The rest is for the sizes that the emitter derives.
constexpr size_t kMostArguments = 256;

/// The pieces take turns of about this many blocks, so that thin ones fill a sector while it is in the cache.
constexpr int64_t kBlocksOfTurn = 32;

bool is_plain_map(const Kernel& kernel) {
  return !kernel.head && !kernel.reduces() && !schedule_transpose(with_wide_stores(kernel));
}

class SideBySideEmitter {
 public:
  SideBySideEmitter(const Kernel& kernel, const Hardware& hardware) : kernel_(kernel) {
    std::vector<MapFunction> functions;
    int64_t blocks = 0;
    for (const Kernel& planned : kernel.parts) {
      const Kernel part = with_wide_stores(planned);
      functions.push_back(emit_map_function(
          part, schedule_part(part, hardware, kernel.rows() / std::max<int64_t>(part.rows(), 1))));
      blocks += functions.back().blocks.typical();
    }
    rounds_ = std::max<int64_t>(blocks / (kBlocksOfTurn * std::ssize(kernel.parts)), 1);
    for (size_t number = 0, buffer = 0; number < functions.size(); ++number) {
      const MapFunction& function = functions[number];
      const ir::Dim share = divide_up(function.blocks, rounds_);
      std::vector<std::string> arguments{format("round * {} + place - {}", text_of(share), text_of(blocks_))};
      for (size_t i = 0; i < kernel.parts[number].buffers.size(); ++i)
        arguments.push_back(format("b{}", buffer++));
      for (const ir::Dim& scalar : function.scalars) arguments.push_back(text_of(scalar));
      calls_.push_back({text_of(blocks_), format("{}({});", name_of(function), join(arguments, ", "))});
      blocks_ = blocks_ + share;
    }
  }

  CudaKernel emit() {
    const std::string name = "maps_kernel";
    const std::string blocks = text_of(blocks_);
    std::vector<std::string> scalar_names;
    for (size_t i = 0; i < scalars_.size(); ++i) scalar_names.push_back(format("s{}", i));
    source_.block(signature(name, kernel_, {kPartThreads}, scalar_names), [&] {
      source_.line("const u32 round = blockIdx.x / (u32){0}, place = blockIdx.x % (u32){0};", blocks);
      dispatch(calls_);
    });
    return bound({.name = name,
                  .source = definitions_ + source_.text(),
                  .threads = kPartThreads,
                  .run_time = {{{blocks_ * rounds_}}, scalars_}},
                 &ir::Dim::typical);
  }

 private:
  struct Call {
    std::string first_block;
    std::string statement;
  };

  /// Where the list has it, after adding it if it is new.
  template <class T>
  static size_t place_in(std::vector<T>& list, const T& element) {
    const size_t place = std::ranges::find(list, element) - list.begin();
    if (place == list.size()) list.push_back(element);
    return place;
  }

  std::string text_of(const ir::Dim& size) {
    return size.is_static() ? to_string(size) : format("s{}", place_in(scalars_, size));
  }

  std::string name_of(const MapFunction& function) {
    const size_t known = functions_.size();
    const std::string name = format("part{}", place_in(functions_, function.definition));
    if (functions_.size() > known) definitions_ += format("INLINE void {}{}\n", name, function.definition);
    return name;
  }

  void dispatch(std::span<const Call> calls) {
    if (calls.size() == 1) return source_.line("{}", calls[0].statement);
    const size_t middle = calls.size() / 2;
    source_.block(format("if (place < {})", calls[middle].first_block),
                  [&] { dispatch(calls.first(middle)); });
    source_.block("else", [&] { dispatch(calls.subspan(middle)); });
  }

  const Kernel& kernel_;
  std::vector<std::string> functions_;
  std::string definitions_;
  std::vector<Call> calls_;
  int64_t rounds_ = 1;
  ir::Dim blocks_;  // of a round
  ir::Dims scalars_;
  Source source_;
};

}  // namespace

std::optional<Kernel> put_side_by_side(const Kernel& first, const Kernel& next) {
  if (!is_plain_map(next) || (first.parts.empty() && !is_plain_map(first))) return std::nullopt;
  const Kernel both = with_part(first, next);
  const size_t arguments = both.buffers.size() + SizeArguments(both).values().size() + both.parts.size();
  return both.parts.size() <= kMostSideBySide && arguments <= kMostArguments ? std::optional(both)
                                                                             : std::nullopt;
}

CudaKernel emit_side_by_side(const Kernel& kernel, const Hardware& hardware) {
  return SideBySideEmitter(kernel, hardware).emit();
}

}  // namespace graphrun::codegen::cuda
