// Maps and reductions. Each pass computes what belongs to the row, sweeps the reduced axes once, and joins
// the results of the row's threads.
#include <algorithm>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/families.h"
#include "codegen/cuda/ragged_rows.h"
#include "codegen/cuda/row_totals.h"
#include "codegen/cuda/shared_rows.h"

namespace graphrun::codegen::cuda {
namespace {

/// With no more elements than this for each thread, the loads of later passes are issued with the first.
/// Where rows are many, their registers are better left to other rows.
constexpr int64_t kMostEarlyElements = 24;

/// Likewise, a map issues its loads before its arithmetic.
constexpr int64_t kMostLeadingElements = 128;

/// In a long row, a thread has loads in flight for about this many registers, and for two points at least.
constexpr int64_t kBatchRegisters = 16;

/// Unless it is told that so few will do, the compiler may save registers by waiting for each load in turn.
constexpr int kResidentThreadsWithManyLoads = 1024;

/// A window of up to this many taps is written out, which turns its divisions into constants.
constexpr int64_t kMostUnrolledIterations = 9;

constexpr int64_t kMostPrefetchedBytes = 64 * 1024;

class LoopEmitter {
 public:
  LoopEmitter(const Kernel& kernel, const LoopSchedule& schedule, Source& source)
      : kernel_(kernel), schedule_(schedule), source_(source), writer_(kernel, schedule.lanes, source) {
    for (const Store& store : kernel.stores) last_pass_ = std::max(last_pass_, store.pass);
  }

  CudaKernel emit(const Hardware& hardware) {
    if (schedule_.takes_sizes_at_run_time) writer_.take_sizes_at_run_time();
    source_.block("$SIGNATURE", [&] {
      prefetch_constants(kernel_, source_);
      if (!kernel_.reduces()) return emit_map();
      declare_row_count();
      schedule_.blocks_per_row > 1 ? find_row_of_cluster() : find_row_in_block();
      declare_row_axes();
      source_.line("wait_for_previous_kernel();");
      std::vector<std::vector<int>> loads;
      for (int pass = 0; pass <= last_pass_; ++pass) loads.push_back(loads_of(pass));
      shared_rows_.declare(loads, hardware);
      emit_passes();
    });
    CudaKernel emitted = writer_.finish(kind_of(kernel_) + "_kernel",
                                        {.threads = schedule_.threads(),
                                         .resident_blocks = resident_blocks(),
                                         .cluster_blocks = schedule_.blocks_per_row},
                                        {{lane_groups(schedule_.row_axes), rows_of_block()}});
    emitted.shared_bytes = shared_rows_.bytes();
    emitted.spreads = kernel_.reduces() && schedule_.blocks_per_row == 1;
    if (emitted.shared_bytes > 0) emitted.source.insert(0, include_lines({"async_copy.cuh"}));
    if (schedule_.blocks_per_row > 1) emitted.source.insert(0, include_lines({"cluster.cuh"}));
    return emitted;
  }

  MapFunction emit_function() {
    block_ = "block";
    source_.block("($PARAMETERS)", [&] { emit_map(); });
    const std::string parameters = "u32 block, " + parameter_list(kernel_, writer_.scalar_names());
    return {fill_in(source_.text(), {{"$PARAMETERS", parameters}}), writer_.scalars(),
            divide_up(lane_groups(schedule_.row_axes), rows_of_block())};
  }

  /// For the body of ragged rows. `whole` takes the rest, by single elements.
  CudaKernel emit_with_edges(LoopEmitter& whole, const Index& skipped, const Hardware& hardware) {
    whole_ = &whole;
    skipped_ = skipped;
    return emit(hardware);
  }

  void emit_prologue(const SharedCopy& copy) {
    copy_ = &copy;
    source_.block("/* prologue */", [&] {
      source_.line("const u32 part = threadIdx.x;");
      source_.line("const bool live = blockIdx.x == 0;");
      writer_.declare_axes(schedule_.row_axes, "0");
      emit_passes();
    });
    source_.line("__syncthreads();");
  }

 private:
  using Body = std::function<void()>;

  bool is_per_element(AxisSet axes) const { return (axes & kernel_.reduced_axes()) != 0; }
  bool shares_rows() const { return schedule_.threads_per_row > 1; }

  ir::Dim lane_groups(const std::vector<int>& axes) const {
    ir::Dim count = 1;
    for (const int axis : axes) count = count * kernel_.extent(axis);
    return std::ranges::count(axes, schedule_.lanes.axis) > 0 ? count / schedule_.lanes.count : count;
  }

  int rows_of_block() const { return schedule_.rows_per_block * schedule_.rows_per_thread; }

  int resident_blocks() const {
    const bool has_many_loads = has_batches_ || (!schedule_.row_varies && sweep_count() == 1 &&
                                                 schedule_.iterations() >= kMostUnrolledIterations);
    return has_many_loads ? kResidentThreadsWithManyLoads / schedule_.threads() : 0;
  }

  void declare_row_count() {
    source_.line("const {} rows = {};", writer_.index_type(), writer_.position_count(schedule_.row_axes));
  }

  void emit_map() {
    declare_row_count();
    if (schedule_.rows_per_thread > 1) return emit_several_rows();
    find_row_in_block();
    declare_row_axes();
    source_.line("wait_for_previous_kernel();");
    emit_passes();
  }

  void find_row_of_cluster() {
    source_.line("const u32 part = blockIdx.x % {} * {} + threadIdx.x;", schedule_.blocks_per_row,
                 schedule_.threads());
    source_.line("const {} row = blockIdx.x / {};", writer_.index_type(), schedule_.blocks_per_row);
    source_.line("const bool live = true;");
    source_.line("sync_cluster();");
  }

  void find_row_in_block() {
    const char* index = writer_.index_type();
    std::string slot = "threadIdx.x";
    if (shares_rows()) {
      const bool are_neighbours = schedule_.shares_among_neighbours;
      const int width = are_neighbours ? schedule_.threads_per_row : schedule_.rows_per_block;
      source_.line("const u32 part = threadIdx.x {} {};", are_neighbours ? '%' : '/', width);
      slot += format(" {} {}", are_neighbours ? '/' : '%', width);
    }
    source_.line("{0} row = ({0}){1} * {2} + {3};", index, block_, schedule_.rows_per_block, slot);
    if (shares_rows()) {
      source_.line(
          "const bool live = row < rows;  // spare threads repeat a row, to take part in shuffles and "
          "barriers");
      source_.line("if (!live) row = rows - 1;");
    } else {
      source_.line("if (row >= rows) return;");
    }
  }

  void declare_row_axes() {
    // The extent of axis 0 stays out of the source, so that other batch sizes share it.
    std::vector<int> axes = schedule_.row_axes;
    if (axes.size() > 1 && axes.back() == 0) {
      source_.line("const {} columns = {};", writer_.index_type(), writer_.position_count({0}));
      writer_.declare_axes({0}, "row % columns");
      axes.pop_back();
      writer_.declare_axes(axes, "row / columns");
    } else {
      writer_.declare_axes(axes, "row");
    }
  }

  /// The loads that these read at each point of `axes`.
  std::vector<int> loads_for(const std::vector<int>& operands, const std::vector<const Store*>& stores,
                             AxisSet axes) const {
    std::vector<bool> is_read(kernel_.exprs.size());
    for (const int id : operands) is_read[id] = true;
    for (const Store* store : stores) is_read[store->value] = true;
    std::vector<int> loads;
    for (int id = static_cast<int>(is_read.size()); id-- > 0;) {
      const Expr& expr = kernel_.exprs[id];
      if (!is_read[id] || (expr.axes & axes) == 0) continue;
      if (expr.kind == Expr::Kind::Load) loads.insert(loads.begin(), id);
      for (const int input : inputs_of(expr)) is_read[input] = true;
    }
    return loads;
  }

  /// The body at `count` points i, after the loads of them all. The compiler would move no load above a store
  /// or a branch. `at_point` declares the axes around what it is given.
  void emit_batch(int64_t count, const std::vector<int>& loads,
                  const std::function<void(const Body&)>& at_point, const Body& body) {
    const std::string header = format("UNROLL for (u32 i = 0; i < {}; ++i)", count);
    for (const int id : loads) {
      source_.line("{} e{}[{}];", writer_.type_of(id), id, count);
      writer_.keep_in(id, format("e{}[i]", id));
    }
    writer_.block(header, [&] {
      at_point([&] { std::ranges::for_each(loads, [&](int id) { shared_rows_.fetch(id, pass_); }); });
    });
    writer_.block(header, [&] {
      at_point([&] {
        for (const int id : loads) shared_rows_.keep(id, pass_);
        body();
      });
    });
    for (const int id : loads) writer_.release(id);
  }

  void emit_several_rows() {
    const char* index = writer_.index_type();
    source_.line("const {0} first_row = ({0}){1} * {2} + threadIdx.x;", index, block_, rows_of_block());
    source_.line("wait_for_previous_kernel();");
    std::vector<const Store*> stores;
    for (const Store& store : kernel_.stores) stores.push_back(&store);
    const auto at_row = [&](const Body& body) {
      source_.line("const {0} place = first_row + i * {1}, row = minimum<{0}>(place, rows - 1);", index,
                   schedule_.rows_per_block);
      declare_row_axes();
      body();
    };
    emit_batch(schedule_.rows_per_thread, loads_for({}, stores, ~AxisSet{0}), at_row, [&] {
      for (const Store* store : stores) writer_.store(*store, "place < rows");
    });
  }

  int sweep_count() const {
    std::vector<bool> sweeps(last_pass_ + 1);
    for (const Expr& expr : kernel_.exprs) {
      if (expr.kind == Expr::Kind::Reduce) sweeps[expr.pass - 1] = true;
    }
    for (const Store& store : kernel_.stores) {
      if (is_per_element(store.axes)) sweeps[store.pass] = true;
    }
    return static_cast<int>(std::ranges::count(sweeps, true));
  }

  void declare_held_values() {
    if (!schedule_.keeps_row_in_registers || sweep_count() < 2) return;
    for (int id = 0; id < std::ssize(kernel_.exprs); ++id) {
      const Expr& expr = kernel_.exprs[id];
      if (!is_per_element(expr.axes)) continue;
      source_.line("{} e{}[{}];", writer_.type_of(id), id, schedule_.iterations());
      writer_.keep_in(id, format("e{}[i]", id));
      const bool is_small = schedule_.iterations() * schedule_.lanes.count <= kMostEarlyElements &&
                            schedule_.is_bound_by_latency();
      if (is_small && expr.kind == Expr::Kind::Load && expr.pass == 0) early_loads_.push_back(id);
    }
  }

  /// The compiler moves no load above a division, whose slow path is a branch. Each would wait in turn.
  void load_first() {
    const auto is_load = [&](const Expr& expr) { return expr.kind == Expr::Kind::Load; };
    if (std::ranges::count_if(kernel_.exprs, is_load) * schedule_.lanes.count > kMostLeadingElements) return;
    for (int id = 0; id < std::ssize(kernel_.exprs); ++id) {
      if (is_load(kernel_.exprs[id])) writer_.value(id);
    }
  }

  void emit_passes() {
    declare_held_values();
    if (!kernel_.reduces()) load_first();
    for (; pass_ <= last_pass_; ++pass_) emit_pass(pass_);
  }

  /// Those that this pass completes.
  std::vector<int> reductions_of(int pass) const {
    std::vector<int> reductions;
    for (int id = 0; id < std::ssize(kernel_.exprs); ++id) {
      if (kernel_.exprs[id].pass == pass + 1 && kernel_.exprs[id].kind == Expr::Kind::Reduce)
        reductions.push_back(id);
    }
    return reductions;
  }

  std::vector<const Store*> element_stores_of(int pass) const {
    std::vector<const Store*> stores;
    for (const Store& store : kernel_.stores) {
      if (store.pass == pass && is_per_element(store.axes)) stores.push_back(&store);
    }
    return stores;
  }

  void emit_point(int pass) {
    for (const int id : reductions_of(pass)) totals_.accumulate(id);
    for (const Store* store : element_stores_of(pass)) store_element(*store);
  }

  /// What belongs to the row, the emitter of its body has written.
  void adopt_row_values(int pass) {
    for (int id = 0; id < std::ssize(kernel_.exprs); ++id) {
      if (kernel_.exprs[id].pass <= pass && !is_per_element(kernel_.exprs[id].axes))
        writer_.bind(id, format("e{}", id));
    }
  }

  /// The first threads of a row each take one of the elements around its body.
  void emit_edges(int pass, const Index& skipped, int64_t body_length) {
    writer_.block(format("if (part < {})", kernel_.extents.back() - body_length), [&] {
      source_.line("const {} a{} = part < {} ? part : part + {};", writer_.index_type(), kernel_.rank() - 1,
                   writer_.address(skipped, false), body_length);
      emit_point(pass);
    });
  }

  std::vector<int> loads_of(int pass) const {
    std::vector<int> terms;
    for (const int id : reductions_of(pass)) terms.push_back(kernel_.exprs[id].operands[0]);
    return loads_for(terms, element_stores_of(pass), kernel_.reduced_axes());
  }

  void sweep_pass(int pass) {
    sweep(loads_of(pass), [&] {
      if (pass == 0) std::ranges::for_each(early_loads_, [&](int id) { writer_.value(id); });
      emit_point(pass);
    });
  }

  /// Where a result's rows start otherwise than the body's, each lane would store to a sector of its own.
  void sweep_ragged_pass(int pass) {
    whole_->adopt_row_values(pass);
    const auto is_aligned = [&](const Store* store) {
      return lanes_are_aligned(kernel_, store->index, schedule_.lanes.axis, schedule_.lanes.count);
    };
    if (pass == last_pass_ && !std::ranges::all_of(element_stores_of(pass), is_aligned))
      return whole_->sweep_pass(pass);
    sweep_pass(pass);
    whole_->emit_edges(pass, skipped_, kernel_.extents.back());
  }

  void emit_pass(int pass) {
    for (int id = 0; id < std::ssize(kernel_.exprs); ++id) {
      if (kernel_.exprs[id].pass == pass && !is_per_element(kernel_.exprs[id].axes)) writer_.value(id);
    }
    for (const Store& store : kernel_.stores) {
      if (store.pass == pass && !is_per_element(store.axes))
        writer_.store(store, shares_rows() ? "live && part == 0" : "");
    }
    const std::vector<int> reductions = reductions_of(pass);
    if (reductions.empty() && element_stores_of(pass).empty()) return;

    for (const int id : reductions) totals_.start(id);
    whole_ == nullptr ? sweep_pass(pass) : sweep_ragged_pass(pass);
    for (const int id : reductions) totals_.finish(id);
  }

  void store_element(const Store& store) {
    writer_.store(store, shares_rows() ? "live" : "");
    if (copy_ == nullptr || store.buffer != copy_->buffer) return;
    source_.block("/* the block's copy */", [&] {
      source_.line("auto* const b{} = {};", store.buffer, copy_->variable);
      writer_.store(store, "");
    });
  }

  void sweep(const std::vector<int>& loads, const Body& body) {
    if (schedule_.row_varies) return sweep_any_length(body);
    if (shared_rows_.bytes() > 0 ||
        (!schedule_.keeps_row_in_registers && schedule_.iterations() > kMostUnrolledIterations))
      return sweep_in_batches(loads, body);
    writer_.block(format("UNROLL for (u32 i = 0; i < {}; ++i)", schedule_.iterations()),
                  [&] { at_column("i", has_tail(), body); });
  }

  bool has_tail() const { return schedule_.row_length % schedule_.threads_per_row != 0; }

  void at_column(const std::string& iteration, bool may_overshoot, const Body& body) {
    source_.line("const {} column = {};", writer_.index_type(),
                 shares_rows() ? format("{} * {} + part", iteration, schedule_.threads_per_row) : iteration);
    source_.block(may_overshoot ? format("if (column < {})", schedule_.row_length) : "", [&] {
      writer_.declare_axes(schedule_.reduced_axes, "column");
      body();
    });
  }

  void sweep_any_length(const Body& body) {
    source_.line("#pragma unroll 4");
    const std::string header = format(
        "for ({} column = {}; column < {}; column += {})", writer_.index_type(), shares_rows() ? "part" : "0",
        writer_.size(lane_groups(schedule_.reduced_axes)), schedule_.threads_per_row);
    writer_.block(header, [&] {
      writer_.declare_axes(schedule_.reduced_axes, "column");
      body();
    });
  }

  void sweep_in_batches(const std::vector<int>& loads, const Body& body) {
    has_batches_ = true;
    int64_t registers = 0;
    for (const int id : loads)
      registers +=
          ceil_div((writer_.varies(id) ? schedule_.lanes.count : 1) * size_of(kernel_.exprs[id].dtype), 4);
    const int64_t batch = std::max<int64_t>(kBatchRegisters / std::max<int64_t>(registers, 1), 2);
    const auto emit_from_first = [&](int64_t count, bool may_overshoot) {
      emit_batch(
          count, loads, [&](const Body& inner) { at_column("(first + i)", may_overshoot, inner); }, body);
    };
    const char* index = writer_.index_type();
    const int64_t whole = schedule_.row_length / schedule_.threads_per_row / batch * batch;
    if (whole > 0) {
      source_.line("#pragma unroll 1");
      writer_.block(format("for ({} first = 0; first < {}; first += {})", index, whole, batch),
                    [&] { emit_from_first(batch, false); });
    }
    if (whole == schedule_.iterations()) return;
    writer_.block("/* the rest */", [&] {
      source_.line("const {} first = {};", index, whole);
      emit_from_first(schedule_.iterations() - whole, has_tail());
    });
  }

  const Kernel& kernel_;
  const LoopSchedule& schedule_;
  Source& source_;
  ExprWriter writer_;
  RowTotals totals_{kernel_, schedule_, writer_, source_};
  SharedRows shared_rows_{kernel_, schedule_, writer_, source_};
  const char* block_ = "blockIdx.x";
  const SharedCopy* copy_ = nullptr;
  LoopEmitter* whole_ = nullptr;
  Index skipped_;
  int pass_ = 0;  // being written
  int last_pass_ = 0;
  bool has_batches_ = false;
  std::vector<int> early_loads_;
};

}  // namespace

/// A norm's gain has left the cache since the last run, and would come long after the other operands.
void prefetch_constants(const Kernel& kernel, Source& source) {
  for (const Expr& expr : kernel.exprs) {
    if (expr.kind != Expr::Kind::Load || !expr.index.highest().is_static()) continue;
    const Buffer& buffer = kernel.buffers[expr.buffer];
    const int64_t bytes = (expr.index.max() + 1) * size_of(buffer.dtype) / kVectorBytes * kVectorBytes;
    // Parallel extents may be arguments, on which the source must not depend.
    const bool is_fixed =
        expr.guard == kNoGuard && expr.index.is_affine() && (expr.axes & ~kernel.reduced_axes()) == 0;
    if (buffer.is_constant && buffer.alignment == kVectorBytes && is_fixed && bytes > 0 &&
        bytes <= kMostPrefetchedBytes)
      source.line("if (blockIdx.x == 0 && threadIdx.x == 0) prefetch_bytes(b{}, {});", expr.buffer, bytes);
  }
}

CudaKernel emit_loops(const Kernel& kernel, const Hardware& hardware) {
  Source source;
  const LoopSchedule schedule = schedule_loops(kernel, hardware);
  const std::optional<RaggedRows> ragged = as_ragged_rows(kernel, schedule, hardware);
  if (!ragged) return LoopEmitter(kernel, schedule, source).emit(hardware);
  LoopSchedule by_elements = ragged->schedule;
  by_elements.lanes.count = 1;
  by_elements.row_length = kernel.row_length();
  by_elements.keeps_row_in_registers = false;
  LoopEmitter whole(kernel, by_elements, source);
  return LoopEmitter(ragged->body, ragged->schedule, source)
      .emit_with_edges(whole, ragged->skipped, hardware);
}

MapFunction emit_map_function(const Kernel& map, const LoopSchedule& schedule) {
  Source source;
  return LoopEmitter(map, schedule, source).emit_function();
}

void emit_prologue(const Kernel& kernel, const Hardware& hardware, int threads, const SharedCopy& copy,
                   Source& source) {
  const LoopSchedule schedule = schedule_row_in_block(kernel, hardware, threads);
  LoopEmitter(kernel, schedule, source).emit_prologue(copy);
}

}  // namespace graphrun::codegen::cuda
