// A resident loop in which a block, or a cluster, takes a row of the batch: see device/resident_product.cuh.
#include <algorithm>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/loop_writer.h"
#include "codegen/cuda/resident_loop.h"

namespace graphrun::codegen::cuda {
namespace {

/// The columns of a team, and the terms of a run: see device/resident_product.cuh.
constexpr int kSide = 4;

constexpr int64_t kMostResidentThreads = 1024;

/// A team grows until its lanes have this few runs, or the block has this many threads.
constexpr int64_t kEnoughRuns = 4;
constexpr int64_t kEnoughResidentThreads = 512;

constexpr int kMostRegistersOfThread = 248;
constexpr int kRegistersBesideWeights = 48;
constexpr int64_t kMostRowBytes = 32 * 1024;

/// A cluster's barrier takes about as long as this many weights do.
constexpr int64_t kWeightsOfClusterBlock = 32768;

/// With more, a turn takes longer than its launches would, which use the whole GPU.
constexpr int64_t kMostWeightsOfBlock = 3 * kWeightsOfClusterBlock;

/// Rough cycles of a multiprocessor of an H200. Other blocks overlap most of a phase's latency.
constexpr int64_t kWeightsPerCycle = 64;
constexpr int64_t kCyclesOfPhase = 50;
constexpr int64_t kLatencyOfPhase = 150;
constexpr int64_t kLatencyOfCluster = 900;

struct HeldMatrix {
  int64_t own_columns = 0;
  int64_t team = kSide;
  int64_t runs = 0;
  int64_t runs_in_registers = 0;
  int64_t shared_offset = 0;
};

struct ResidentSchedule {
  int blocks = 1;  // of a row's cluster
  int threads = 0;
  std::vector<HeldMatrix> matrices;  // for each phase
  int64_t weights = 0;               // of one block
  int registers = kRegistersBesideWeights;
  int64_t shared_bytes = 0;  // for the weights
  int64_t row_bytes = 0;
};

/// With room for the zeros that end a product's last run.
int64_t padded_length(const LoopRows& rows, int buffer) {
  return round_up(rows.row_length(buffer), kSide * kWarpThreads);
}

HeldMatrix share_among_teams(int64_t columns, int64_t depth) {
  const int64_t teams = ceil_div(columns, kSide);
  HeldMatrix matrix{.own_columns = teams * kSide};
  const auto runs = [&] { return ceil_div(depth, kSide * matrix.team); };
  while (runs() > kEnoughRuns && matrix.team < kWarpThreads &&
         2 * teams * matrix.team <= kEnoughResidentThreads)
    matrix.team *= 2;
  matrix.runs = runs();
  return matrix;
}

void place_weights(const LoopRows& rows, const Hardware& hardware, ResidentSchedule& schedule) {
  // A quarter of the registers serves a quarter of the warps, in steps of eight for a thread.
  const int64_t most_registers = std::min<int64_t>(
      hardware.registers_per_multiprocessor / round_up(schedule.threads, 4 * kWarpThreads) / 8 * 8,
      kMostRegistersOfThread);
  constexpr int kRunWeights = kSide * kSide;
  for (size_t i = 0; i < rows.phases.size(); ++i) {
    const std::optional<LoopRows::Product>& product = rows.phases[i].product;
    if (!product) continue;
    HeldMatrix& matrix = schedule.matrices[i];
    matrix.runs_in_registers = std::min(matrix.runs, (most_registers - schedule.registers) / kRunWeights);
    schedule.registers += static_cast<int>(matrix.runs_in_registers) * kRunWeights;
    matrix.shared_offset = schedule.shared_bytes;
    schedule.shared_bytes += (matrix.runs - matrix.runs_in_registers) * kRunWeights * schedule.threads *
                             size_of(rows.kernel.buffers[product->weights].dtype);
  }
}

std::optional<ResidentSchedule> schedule_in_blocks(const LoopRows& rows, int blocks,
                                                   const Hardware& hardware) {
  ResidentSchedule schedule{.blocks = blocks};
  int64_t threads = 0;
  for (const LoopRows::Phase& phase : rows.phases) {
    const int64_t depth = phase.product ? phase.product->depth : 0;
    const HeldMatrix& matrix = schedule.matrices.emplace_back(
        phase.product ? share_among_teams(ceil_div(phase.points, blocks), depth) : HeldMatrix());
    threads = std::max(threads, phase.product ? matrix.own_columns / kSide * matrix.team : phase.points);
    schedule.weights += matrix.own_columns * depth;
  }
  if (threads > kMostResidentThreads || schedule.weights > kMostWeightsOfBlock) return std::nullopt;
  schedule.threads = static_cast<int>(round_up(threads, kWarpThreads));
  place_weights(rows, hardware, schedule);
  for (int buffer = 0; buffer < std::ssize(rows.values); ++buffer) {
    if (rows.values[buffer].is_passed_on() && rows.values[buffer].role != LoopValue::Role::State)
      schedule.row_bytes += 2 * padded_length(rows, buffer) * size_of(rows.kernel.buffers[buffer].dtype);
  }
  const bool fits = schedule.row_bytes <= kMostRowBytes &&
                    schedule.row_bytes + schedule.shared_bytes <= hardware.shared_per_block;
  return fits ? std::optional(schedule) : std::nullopt;
}

/// The blocks of a cluster share the products, and each repeats the maps. A product may not overwrite a state
/// that a slower block's map is still to read.
bool suits_cluster(const LoopRows& rows) {
  const auto writes_state = [&](const Store& store) {
    return rows.values[store.buffer].role == LoopValue::Role::NextState;
  };
  return std::ranges::none_of(rows.phases, [&](const LoopRows::Phase& phase) {
    return phase.product && !rows.phases.back().product && std::ranges::any_of(phase.stores, writes_state);
  });
}

/// A cluster grows while that pays, and while all rows of a fixed batch still run at once.
std::optional<ResidentSchedule> schedule_residence(const LoopRows& rows, const Hardware& hardware) {
  std::optional<ResidentSchedule> best = schedule_in_blocks(rows, 1, hardware);
  if ((best && best->weights <= 2 * kWeightsOfClusterBlock) || !suits_cluster(rows)) return best;
  const int64_t batch = rows.row_count().is_static() ? rows.row_count().fixed() : 1;
  for (int blocks = 2; blocks <= hardware.most_cluster_blocks(); blocks *= 2) {
    if (best &&
        (best->weights <= kWeightsOfClusterBlock || batch * blocks > hardware.multiprocessors_for(blocks)))
      break;
    best = schedule_in_blocks(rows, blocks, hardware);
  }
  return best;
}

std::function<double(int64_t)> cycles_of_turn(const ResidentSchedule& schedule, const Hardware& hardware) {
  const int64_t phases = std::ssize(schedule.matrices);
  const int64_t work = schedule.weights / kWeightsPerCycle + phases * kCyclesOfPhase;
  const int64_t latency = work + phases * kLatencyOfPhase + (schedule.blocks > 1 ? kLatencyOfCluster : 0);
  const int at_once = hardware.resident_blocks(schedule.threads, schedule.registers,
                                               static_cast<int>(schedule.shared_bytes + schedule.row_bytes));
  const int multiprocessors = hardware.multiprocessors_for(schedule.blocks);
  return [=, cluster = schedule.blocks](int64_t rows) {
    const int64_t blocks = ceil_div(rows * cluster, multiprocessors);
    return static_cast<double>(std::max(blocks * work, ceil_div(blocks, std::max(at_once, 1)) * latency));
  };
}

class LoopRowWriter : LoopWriter {
 public:
  LoopRowWriter(const LoopRows& rows, ResidentSchedule schedule, bool is_backward)
      : LoopWriter(rows, is_backward), schedule_(std::move(schedule)) {}

  CudaKernel write() {
    for_each_phase([&](const Phase& phase, size_t number) {
      if (phase.product) declare_sizes(phase, *phase.product, number);
    });
    source_.block("$SIGNATURE", [&] {
      source_.line("const {} row = blockIdx.x / {};", writer_.index_type(), schedule_.blocks);
      writer_.declare_axes({LoopRows::kMatrix, LoopRows::kRow}, "row");
      hold_matrices(true);
      source_.line("wait_for_previous_kernel();");
      hold_matrices(false);
      declare_whole_buffers();
      for_each_buffer([&](int buffer) { declare_buffer(buffer); });
      for_each_phase([&](const Phase& phase, size_t number) {
        for (const int id : early_loads(phase, true))
          source_.line("{} early{} = 0;", writer_.type_of(id), id);
        fetch_early(phase, number, true);
      });
      synchronize(true);
      source_.block("for (u32 turn = 0; turn < n; ++turn)", [&] { write_turn(); });
      for_each_buffer([&](int buffer) { write_last_state(buffer); });
    });
    CudaKernel kernel =
        writer_.finish("row_loop_kernel", {schedule_.threads, 1, schedule_.blocks}, {{rows_.row_count()}});
    kernel.source.insert(0, include_lines({"resident_product.cuh"}));
    kernel.shared_bytes = static_cast<int>(schedule_.shared_bytes);
    return kernel;
  }

 private:
  void synchronize(bool with_cluster) {
    source_.line("{}();", with_cluster && schedule_.blocks > 1 ? "sync_cluster" : "__syncthreads");
  }

  void declare_sizes(const Phase& phase, const LoopRows::Product& product, size_t number) {
    const HeldMatrix& matrix = schedule_.matrices[number];
    source_.structure(format("Sizes{}", number), [&] {
      source_.line("typedef {} Format;", format_of(dtype_of(product.weights)));
      source_.line("static constexpr u32 kDepth = {}, kColumns = {}, kThreads = {};", product.depth,
                   phase.points, schedule_.threads);
      source_.line("static constexpr u32 kTeam = {}, kRuns = {}, kRunsInRegisters = {};", matrix.team,
                   matrix.runs, matrix.runs_in_registers);
      source_.line("static constexpr u32 kOwnColumns = {}, kBlocks = {};", matrix.own_columns,
                   schedule_.blocks);
      source_.line("static constexpr bool kLoadsRuns = {};", lies_in_runs(product, kSide));
    });
  }

  void hold_matrices(bool are_constant) {
    for_each_phase([&](const Phase& phase, size_t number) {
      const std::optional<LoopRows::Product>& product = phase.product;
      if (!product || rows_.kernel.buffers[product->weights].is_constant != are_constant) return;
      source_.line("const ResidentProduct<Sizes{0}> product{0}(b{1} + ({2}), {3}, {4}, {5});", number,
                   product->weights, writer_.address(product->start, false), product->term_stride,
                   product->column_stride, schedule_.matrices[number].shared_offset);
    });
  }

  /// Even and odd turns have copies of their own, since other blocks may be ahead.
  void declare_buffer(int buffer) {
    const LoopValue& value = rows_.values[buffer];
    const DType dtype = dtype_of(buffer);
    if (value.role != Role::NextState && value.role != Role::Temporary) return;
    const bool is_state = value.role == Role::NextState;
    const std::string name = format("{}{}", is_state ? "state" : "temporary", value.number);
    const int64_t length = rows_.row_length(buffer);
    const int64_t padded = padded_length(rows_, buffer);
    const std::optional<int> initial = is_state ? counterpart(buffer, Role::State) : std::nullopt;
    source_.line("__shared__ Vec<{}, {}> {}[2];", dtype, padded, name);
    source_.block(each_element(2 * padded), [&] {
      source_.line(
          "{0}[i / {1}][i % {1}] = {2};", name, padded,
          initial ? format("i < {0} ? b{1}[(u64)row * {0} + i] : ({2})0", length, *initial, dtype) : "0");
    });
  }

  std::string each_element(int64_t count) const {
    return format("for (u32 i = threadIdx.x; i < {}; i += {})", count, schedule_.threads);
  }

  void at_points(const Phase& phase, size_t number, const std::function<void()>& body) {
    const std::string product = format("product{}", number);
    writer_.block(
        phase.product ? format("if ({}.is_live())", product) : format("if (threadIdx.x < {})", phase.points),
        [&] {
          source_.line("const {} a{} = {};", writer_.index_type(), static_cast<int>(LoopRows::kPoint),
                       phase.product ? product + ".column()" : "threadIdx.x");
          body();
        });
  }

  void fetch_early(const Phase& phase, size_t number, bool is_first) {
    const std::vector<int> loads = early_loads(phase, is_first);
    if (loads.empty()) return;
    at_points(phase, number, [&] {
      point_at_early_turn(is_first);
      for (const int id : loads) source_.line("early{} = {};", id, writer_.value(id));
    });
  }

  void write_turn() {
    point_at_turn(Role::Series, "turn");
    point_at_turn(Role::Output, "turn");
    for_each_buffer([&](int buffer) {
      const auto& [role, number, size] = rows_.values[buffer];
      if (role == Role::Temporary)
        source_.line("auto* const b{} = temporary{}[turn % 2].lane;", buffer, number);
      if (role == Role::State) source_.line("auto* const b{} = state{}[turn % 2].lane;", buffer, number);
      if (role == Role::NextState)
        source_.line("auto* const b{} = state{}[1 - turn % 2].lane;", buffer, number);
    });
    for_each_phase([&](const Phase& phase, size_t number) {
      if (phase.product)
        source_.line("const f32 sum{0} = product{0}.multiply(b{1});", number, phase.product->row);
      at_points(phase, number, [&] {
        for (const int id : early_loads(phase, true)) writer_.bind(id, format("early{}", id));
        for (int id = phase.begin; id < phase.end; ++id) {
          if (rows_.kernel.exprs[id].kind == Expr::Kind::Head) writer_.bind(id, format("sum{}", number));
        }
        for (const Store& store : phase.stores) write_store(store, phase);
      });
      fetch_early(phase, number, false);
      synchronize(phase.product.has_value());
    });
  }

  void write_store(const Store& store, const Phase& phase) {
    if (schedule_.blocks == 1) return writer_.store(store, "");
    const bool is_passed_on = rows_.values[store.buffer].is_passed_on();
    if (!phase.product)
      return writer_.store(store, is_passed_on ? "" : format("blockIdx.x % {} == 0", schedule_.blocks));
    if (!is_passed_on) return writer_.store(store, "");
    const std::string value = writer_.value(store.value);
    source_.line("store_in_cluster<{}>(b{} + ({}), {});", schedule_.blocks, store.buffer,
                 writer_.address(store.index, false), value);
  }

  void write_last_state(int buffer) {
    if (rows_.values[buffer].role != Role::NextState) return;
    const int64_t length = rows_.row_length(buffer);
    source_.line("{} b{}[(u64)row * {} + i] = state{}[n % 2][i];", each_element(length), buffer, length,
                 rows_.values[buffer].number);
  }

  const ResidentSchedule schedule_;
};

}  // namespace

std::optional<ResidentLoop> emit_loop_by_rows(const LoopRows& rows, bool is_backward,
                                              const Hardware& hardware) {
  const std::optional<ResidentSchedule> schedule = schedule_residence(rows, hardware);
  if (!schedule) return std::nullopt;
  return ResidentLoop{LoopRowWriter(rows, *schedule, is_backward).write(),
                      cycles_of_turn(*schedule, hardware)};
}

}  // namespace graphrun::codegen::cuda
