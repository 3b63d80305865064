// A thread copies the same run of several rows. Each index is a part that belongs to the row, which is found
// once, plus one that belongs to the run. Left to the compiler, whole indices took most of a slab's time.
#include "codegen/cuda/slab_fetch.h"

namespace graphrun::codegen::cuda {
namespace {

class SlabFetch {
 public:
  SlabFetch(const ProductLoops& loops, const PipelinedSchedule& tiles, Side side, ExprWriter& writer,
            Source& source)
      : loops_(loops),
        tiles_(tiles),
        is_left_(side == Side::Left),
        writer_(writer),
        source_(source),
        load_(load_of(loops, side)),
        name_(name_of(side)),
        run_(loops.run_elements()),
        runs_(tiles.slab / run_),
        rows_(is_left_ ? tiles.height() : tiles.width()),
        step_(PipelinedSchedule::kThreads / runs_) {
    add_checks(load_.guard);
  }

  void define_copy() {
    find_row_parts();
    define([&] {
      source_.line("const {0} run = slab * {1} + threadIdx.x % {1};", writer_.index_type(), runs_);
      source_.line(
          "const u32 place = swizzled_column<kPitch, {0}>(threadIdx.x / {1}, threadIdx.x % {1} * {2});",
          loops_.dtype, runs_, run_);
      writer_.declare_axes(loops_.depth_axes, "run");
      for_each_row([&] { copy_run(); });
    });
  }

  /// Of a matmul. Neighbouring threads take elements that are neighbours in memory.
  void define_gather() {
    const int elements = rows_ * tiles_.slab;
    const int64_t count = ceil_div(elements, PipelinedSchedule::kThreads);
    const bool lies_along_depth = load_.index.coefficient(loops_.depth_axes[0]) == 1;
    const auto for_each_element = [&](const std::function<void()>& body) {
      writer_.block(format("UNROLL for (u32 i = 0; i < {}; ++i)", count), [&] {
        source_.line("const u32 element = i * {} + threadIdx.x;", PipelinedSchedule::kThreads);
        if (elements % PipelinedSchedule::kThreads != 0) source_.line("if (element >= {}) break;", elements);
        source_.line("const u32 {0} = element % {2}, {1} = element / {2};",
                     lies_along_depth ? "down" : "across", lies_along_depth ? "across" : "down",
                     lies_along_depth ? tiles_.slab : rows_);
        body();
      });
    };
    const std::string place =
        format("stage + ({} + across) * kPitch + swizzled_column<kPitch, {}>(across, down)", first_row(),
               loops_.dtype);
    const bool is_asynchronous = !loops_.is_held(is_left_ ? Side::Left : Side::Right);
    if (!is_asynchronous) source_.line("{} held_{}[{}];", loops_.dtype, name_, count);
    define([&] {
      for_each_element([&] {
        declare_across();
        source_.line("const {} a{} = slab * {} + down;", writer_.index_type(), loops_.depth_axes[0],
                     tiles_.slab);
        source_.line("const bool valid = {} & (a{} < {});", has_row(), loops_.depth_axes[0], loops_.depth);
        const std::string from = format("b{} + ({})", load_.buffer, writer_.address(load_.index, false));
        is_asynchronous
            ? source_.line("copy_short_async<{}>({}, {}, valid);", kShortestCopyBytes, place, from)
            : source_.line("held_{}[i] = valid ? *({}) : 0;", name_, from);
      });
    });
    if (is_asynchronous) return;
    source_.lambda("land_" + name_, format("{}* stage", loops_.dtype), [&] {
      source_.line("__syncwarp();  // or the compiler would store each element before it loads the next");
      for_each_element([&] { source_.line("*({}) = held_{}[i];", place, name_); });
    });
  }

 private:
  void define(const std::function<void()>& body) {
    source_.lambda("fetch_" + name_, format("u32 slab, {}* stage", loops_.dtype), [&] {
      if (tiles_.blocks_deep > 1) source_.line("slab += block_deep * {};", tiles_.own_slabs(loops_));
      body();
    });
  }

  int first_row() const { return is_left_ ? 0 : tiles_.height(); }

  std::string has_row() const {
    return is_left_ ? "(top + across < rows)" : format("(left + across < {})", loops_.columns);
  }

  void declare_across() {
    if (is_left_) writer_.declare_axes(loops_.row_axes, "(top + across)");
    loops_.declare_column(is_left_ ? "0" : "left + across", writer_, source_);
  }

  void add_checks(int guard) {
    if (guard == kNoGuard) return;
    const Expr& expr = loops_.sum.kernel.exprs[guard];
    if (expr.kind == Expr::Kind::InRange) return checks_.push_back(&expr);
    for (const int operand : expr.operands) add_checks(operand);
  }

  /// The load's index is number 0, and those of its checks follow.
  const Index& index(size_t number) const { return number == 0 ? load_.index : checks_[number - 1]->index; }

  Index run_part(size_t number) const {
    Index part;
    for (const int axis : loops_.depth_axes)
      part = part + Index::axis(axis, loops_.sum.kernel.extent(axis)) * index(number).coefficient(axis);
    return part;
  }

  std::string whole(size_t number) {
    return format("({}_rows{}[i] + {})", name_, number, writer_.address(run_part(number), false));
  }

  void for_each_row(const std::function<void()>& body) {
    writer_.block(format("UNROLL for (u32 i = 0; i < {}; ++i)", ceil_div(rows_, step_)), [&] {
      source_.line("const u32 across = i * {} + threadIdx.x / {};", step_, runs_);
      body();
    });
  }

  void find_row_parts() {
    const char* type = writer_.index_type();
    for (size_t number = 0; number <= checks_.size(); ++number)
      source_.line("{} {}_rows{}[{}];", type, name_, number, ceil_div(rows_, step_));
    for_each_row([&] {
      declare_across();
      for (size_t number = 0; number <= checks_.size(); ++number)
        source_.line("{}_rows{}[i] = kept_whole(({})({}));", name_, number, type,
                     writer_.address(index(number) + run_part(number) * -1, false));
    });
  }

  void copy_run() {
    if (rows_ % step_ != 0) source_.line("if (across >= {}) break;", rows_);
    std::string valid = has_row();
    if (loops_.depth % (tiles_.slab * tiles_.blocks_deep) != 0)
      valid += format(" & (run < {})", loops_.depth / run_);
    for (size_t check = 0; check < checks_.size(); ++check)
      valid += format(" & ({} < {})", whole(check + 1), writer_.size(checks_[check]->extent));
    source_.line(
        "{}(stage + ({} + across) * kPitch + place, b{} + {}, {});",
        loops_.run_bytes == kVectorBytes ? "copy_async" : format("copy_short_async<{}>", loops_.run_bytes),
        first_row(), load_.buffer, whole(0), valid);
  }

  const ProductLoops& loops_;
  const PipelinedSchedule& tiles_;
  const bool is_left_;
  ExprWriter& writer_;
  Source& source_;
  const Expr& load_;
  const std::string name_;
  const int run_;   // elements in a copy
  const int runs_;  // of a row's slab
  const int rows_;
  const int step_;  // between the rows of a thread
  std::vector<const Expr*> checks_;
};

}  // namespace

const Expr& load_of(const ProductLoops& loops, Side side) {
  const std::vector<Expr>& exprs = loops.sum.kernel.exprs;
  const Expr& factor = exprs[side == Side::Left ? loops.sum.left : loops.sum.right];
  return factor.kind == Expr::Kind::Load ? factor : exprs[factor.operands[0]];
}

void define_slab_fetch(const ProductLoops& loops, const PipelinedSchedule& tiles, Side side,
                       ExprWriter& writer, Source& source) {
  SlabFetch fetch(loops, tiles, side, writer, source);
  loops.is_gathered(side) ? fetch.define_gather() : fetch.define_copy();
}

}  // namespace graphrun::codegen::cuda
