// Binds device/attention.cuh to a step's operands. Lengths and strides are arguments, so one compiled kernel
// serves every batch size and sequence length of its schedule.
#include <algorithm>
#include <limits>

#include "codegen/cuda/attention_schedule.h"
#include "codegen/cuda/device_code.h"
#include "codegen/cuda/families.h"
#include "graph/error.h"
#include "ir/movement.h"

namespace graphrun::codegen::cuda {
namespace {

constexpr int kAttentionHelperThreads = 128;
constexpr int kJoiningWarps = 16;
constexpr int64_t kJoinedColumns = 4;

/// Where sizes vary, smaller runs all share one source. This is 32 heads of 1,024 tokens, or some 30 µs.
constexpr int64_t kFewestScoresToSpecialize = 1 << 25;

/// More queries fill a tile by themselves.
constexpr int64_t kMostGroupedQueries = 32;

/// From these sizes on, a mask that several heads share is first searched for the keys that each row sees.
constexpr int64_t kFewestMeasuredQueries = 128;
constexpr int64_t kFewestMeasuredKeys = 256;

/// A bias that this many heads share repays a copy whose rows are aligned, from which tiles can be staged.
constexpr int64_t kFewestSharersOfAlignedBias = 3;

// The sizes of these in device/attention_rows.cuh.
constexpr int64_t kKeyRangeBytes = 16;
constexpr int64_t kSoftmaxStateBytes = 8;

/// An array with strides on the axes of the attention's result.
struct AttentionArray {
  std::string name;
  std::string type;
  int buffer = 0;
  Integers strides;
  bool is_written = false;

  int64_t row_stride() const { return strides.end()[-2]; }
};

/// The cap multiplies the error of rough_tanh(), which must stay far below that of a weight in f16.
constexpr double kLargestRoughCap = 128;

/// Their file, and their structure.
std::pair<const char*, const char*> warp_products(AttentionSchedule::Unit unit) {
  if (unit == AttentionSchedule::Unit::Floats) return {"attention_floats.cuh", "FloatAttention"};
  if (unit == AttentionSchedule::Unit::SplitFloats)
    return {"attention_split_floats.cuh", "SplitFloatAttention"};
  return {"attention_tensor_cores.cuh", "TensorCoreAttention"};
}

class AttentionEmitter {
 public:
  AttentionEmitter(const Kernel& kernel, const Hardware& hardware, VaryingSizes varying)
      : kernel_(kernel),
        operands_(kernel.head->operands),
        settings_(kernel.head->operation.as<ir::AttentionSettings>()),
        queries_(kernel.extents.end()[-2]),
        batch_(kernel.extents.begin(), kernel.extents.end() - 2),
        program_(kernel) {
    const std::vector<const char*> names{"q", "k", "v", "bias", "seen"};
    for (size_t i = 0; i < operands_.size(); ++i) {
      const Head::Operand& operand = operands_[i];
      (i < 3 ? factors_ : masks_)
          .push_back(
              {names[i], to_string(kernel.buffers[operand.buffer].dtype), operand.buffer, operand.strides});
    }
    result_ = {"out", factors_[0].type, kernel.stores[0].buffer, {}, /*is_written=*/true};
    for (int axis = 0; axis < kernel.rank(); ++axis)
      result_.strides.push_back(kernel.stores[0].index.stride(axis));

    const int64_t scores = element_count(batch_) * queries_ * operands_[1].shape.end()[-2];
    const VaryingSizes steady_for = scores < kFewestScoresToSpecialize ? varying : VaryingSizes::None;
    const int64_t group = steady_for == VaryingSizes::Queries ? 1 : take_group_as_rows();
    sizes_ = {.dtype = kernel.head->operation.type.dtype,
              .batches = element_count(batch_),
              .rows = group * queries_,
              .keys = operands_[1].shape.end()[-2],
              .depth = operands_[0].shape.back(),
              .width = kernel.extents.back(),
              .steady_for = steady_for};
    sizes_.comes_in_runs = run_length() > 1 && !has_groups_;
    sizes_.bias_comes_in_runs = masks_.size() == 1 && masks_[0].type == result_.type && !rows_share_bias() &&
                                (comes_in_runs(masks_[0], sizes_.keys) ||
                                 element_count(mask_batch()) * kFewestSharersOfAlignedBias <= sizes_.batches);
    sizes_.ranges_vary = settings_.has_window() || (is_mask_worth_measuring() && !rows_share_bias());
    if (sizes_.rows + sizes_.keys > std::numeric_limits<int32_t>::max() / 2)
      fail_unsupported("attention on the GPU takes fewer than 2^30 queries and keys together");
    schedule_ = schedule_attention(sizes_, hardware).value();
  }

  CudaProgram emit() {
    if (is_mask_worth_measuring()) measure_mask();
    if (schedule_.stages_bias && !comes_in_runs(masks_[0], sizes_.keys)) align_bias();
    if (schedule_.saves_splits()) {
      const int64_t parts = sizes_.batches * sizes_.rows * schedule_.splits;
      states_ = program_.add_temporary(parts * kSoftmaxStateBytes);
      sums_ = program_.add_temporary(parts * sizes_.width * size_of(DType::F32));
    }
    if (schedule_.unit == AttentionSchedule::Unit::Warpgroups) {
      attend_in_warpgroups();
    } else {
      attend_in_warps();
    }
    if (schedule_.saves_splits())
      schedule_.joiner == AttentionSchedule::Joiner::Thread ? join_by_thread() : join_by_block();
    return std::move(program_);
  }

 private:
  /// Grouped-query attention: with few queries, the heads along the last batch axis that share their keys
  /// and values become rows of one tile, which reads those once. Returns their number.
  int64_t take_group_as_rows() {
    if (batch_.empty() || batch_.back() == 1 || queries_ > kMostGroupedQueries) return 1;
    const size_t axis = batch_.size() - 1;
    has_groups_ = factors_[1].strides[axis] == 0 && factors_[2].strides[axis] == 0;
    if (!has_groups_) return 1;
    batch_.pop_back();
    return kernel_.extents[axis];
  }

  bool rows_share_bias() const {
    return !masks_.empty() && std::ranges::all_of(masks_, [&](const AttentionArray& mask) {
      return mask.row_stride() == 0 && (!has_groups_ || mask.strides[batch_.size()] == 0);
    });
  }

  /// The batch, with 1 on the axes along which the mask is repeated.
  Shape mask_batch() const {
    Shape batch = batch_;
    for (size_t axis = 0; axis < batch.size(); ++axis) {
      if (std::ranges::all_of(masks_, [&](const AttentionArray& mask) { return mask.strides[axis] == 0; }))
        batch[axis] = 1;
    }
    return batch;
  }

  bool is_mask_worth_measuring() const {
    return sizes_.steady_for == VaryingSizes::None && !masks_.empty() && queries_ >= kFewestMeasuredQueries &&
           sizes_.keys >= kFewestMeasuredKeys &&
           (rows_share_bias() || element_count(mask_batch()) < sizes_.batches);
  }

  /// Whether every row, of this length, starts and ends at a multiple of 16 bytes.
  bool comes_in_runs(const AttentionArray& array, int64_t length) const {
    return kernel_.buffers[array.buffer].alignment == kVectorBytes &&
           length * size_of(sizes_.dtype) % kVectorBytes == 0 &&
           attention_can_address(sizes_.dtype, array.strides, 0);
  }

  /// The elements that are copied at a time.
  int64_t run_length() const {
    const bool fits = comes_in_runs(factors_[0], sizes_.depth) && comes_in_runs(factors_[1], sizes_.depth) &&
                      comes_in_runs(factors_[2], sizes_.width) && comes_in_runs(result_, sizes_.width);
    return fits ? kVectorBytes / size_of(sizes_.dtype) : 1;
  }

  void declare_tiles(Source& source) const {
    source.structure("Tiles", [&] {
      source.line("typedef {} Format;", format_of(sizes_.dtype));
      source.line("static constexpr int kThreads = {}, kRows = {}, kWarpRows = {}, kKeys = {}, kRun = {};",
                  schedule_.threads(), schedule_.rows(), schedule_.warp_rows,
                  schedule_.tile_keys / schedule_.key_warps, run_length());
      source.line("static constexpr int kKeyWarps = {}, kScratchBytes = {};", schedule_.key_warps,
                  schedule_.scratch_bytes);
      if (schedule_.unit == AttentionSchedule::Unit::Warpgroups) {
        source.line("static constexpr int kStages = {}, kQueryStages = {};", schedule_.stages,
                    schedule_.query_stages);
        source.line("static constexpr bool kHoldsQueries = {}, kStagesBias = {};", schedule_.holds_queries,
                    schedule_.stages_bias);
      }
      source.line("static constexpr int kDepth = {}, kPaddedDepth = {}, kWidth = {}, kPaddedWidth = {};",
                  sizes_.depth, schedule_.padded_depth, sizes_.width, schedule_.padded_width);
      source.line("static constexpr int kQueryPitch = {}, kKeyPitch = {}, kValuePitch = {};",
                  schedule_.query_pitch, schedule_.key_pitch, schedule_.value_pitch);
      source.line("static constexpr bool kSplitsKeys = {}, kRangesVary = {}, kGuarded = {};",
                  schedule_.splits_keys, sizes_.ranges_vary, settings_.guarded);
      source.line("static constexpr bool kHasBias = {}, kRowsShareBias = {}, kHidesScores = {};",
                  !masks_.empty(), rows_share_bias(), masks_.size() > 1);
      source.line("static constexpr bool kRangesSlide = {};  // later rows neither start nor end earlier",
                  settings_.has_window() && !ranges_ && !has_groups_);
      source.line("static constexpr bool kHidesEarlyKeys = {};",
                  ranges_ || settings_.before != ir::AttentionSettings::kUnbounded);
      const bool is_capped = settings_.cap != 0;
      const double scale = is_capped ? settings_.cap : settings_.scale;
      source.line("static constexpr bool kScaleIsPositive = {};", static_cast<float>(scale) > 0);
      source.line("static INLINE f32 scale() {{ return {}; }}", literal(DType::F32, scale));
      const bool is_rough = is_half(sizes_.dtype) && settings_.cap <= kLargestRoughCap;
      source.line("static INLINE f32 squashed(f32 x) {{ return {}; }}",
                  is_capped ? format("{}(x * {})", is_rough ? "rough_tanh" : "tanhf",
                                     literal(DType::F32, settings_.scale / settings_.cap))
                            : "x");
    });
  }

  /// For each array, a function NAME_at(row) within the batch that the variable `batch` counts.
  void define_arrays(KernelWriter& writer, const std::vector<AttentionArray>& arrays,
                     const Shape& batch) const {
    Source& body = writer.body;
    writer.scalar("queries", queries_);
    for (size_t axis = batch.size(); axis-- > 0;) {
      writer.scalar(format("extent{}", axis), batch[axis]);
      body.line("const u32 a{0} = batch % (u32)extent{0};", axis);
      body.line("batch /= (u32)extent{};", axis);
    }
    for (const AttentionArray& array : arrays) {
      const auto& [name, type, buffer, strides, is_written] = array;
      if (is_written) {
        writer.writes(name, type, buffer);
      } else {
        writer.reads(name, type, buffer);
      }
      const auto stride = [&](size_t axis) {
        std::string scalar = format("{}_stride{}", array.name, axis);
        writer.scalar(scalar, array.strides[axis]);
        return scalar;
      };
      std::string start = format("({}{}*){}", is_written ? "" : "const ", type, name);
      for (size_t axis = 0; axis < batch.size(); ++axis) start += format(" + a{} * {}", axis, stride(axis));
      body.line("auto* const {}_start = {};", name, start);
      const std::string row_stride = stride(strides.size() - 2);
      const bool is_grouped = has_groups_ && name != "k" && name != "v";
      body.line(
          "const auto {0}_at = [&](int row) {{ return {0}_start + {1} * {2}; }};", name,
          is_grouped ? format("row / (int)queries * {} + row % (int)queries", stride(batch.size())) : "row",
          row_stride);
    }
  }

  static std::string element_of(const AttentionArray& mask) {
    return format("{}_at(row)[key * {}]", mask.name, mask.strides.back() == 0 ? "0" : mask.name + "_step");
  }

  void define_bias(Source& body) const {
    const std::string offset = masks_.empty() ? "0"
                                              : conversion(kernel_.buffers[masks_[0].buffer].dtype,
                                                           DType::F32, element_of(masks_[0]));
    body.line("const auto bias_of = [&](int row, int key) {{ return Bias{{{}, {}}}; }};", offset,
              masks_.size() > 1 ? element_of(masks_[1]) : "true");
  }

  /// The stride from key to key is nearly always 0 or 1, and then costs no multiplication.
  void define_mask_steps(KernelWriter& writer) const {
    for (const AttentionArray& mask : masks_) {
      if (mask.strides.back() == 1) {
        writer.body.line("constexpr int {}_step = 1;", mask.name);
      } else if (mask.strides.back() != 0) {
        writer.scalar(mask.name + "_step", mask.strides.back());
      }
    }
  }

  void define_ranges(KernelWriter& writer) const {
    Source& body = writer.body;
    if (settings_.has_window()) {
      const int64_t origin = settings_.from_end ? sizes_.keys - queries_ : 0;
      writer.scalar("window_begin", std::clamp(origin - settings_.before, -queries_, sizes_.keys));
      writer.scalar("window_end", std::clamp(origin + settings_.after + 1, -queries_, sizes_.keys));
    }
    body.lambda("range_of", "int row", [&] {
      body.line("const KeyRange unmasked = {};",
                ranges_ ? "*ranges_at(row)" : format("{{0, (int)keys, {}}}", !masks_.empty()));
      if (!settings_.has_window()) return body.line("return unmasked;");
      body.line("const int query = {};", has_groups_ ? "row % (int)queries" : "row");
      body.line("return within_window(unmasked, query + (int)window_begin, query + (int)window_end, keys);");
    });
  }

  /// The step's epilogue, for some neighbouring columns of a row.
  static void define_epilogue(Source& body) {
    body.line(
        "const auto epilogue = [&](int row, int column, auto results) {{ store(out_at(row) + column, "
        "results); }};");
  }

  /// A temporary with `length` elements for each distinct row of the masks.
  AttentionArray array_like_masks(const char* name, const std::string& type, int64_t length, int64_t bytes) {
    const Shape shape = ir::joined(mask_batch(), {distinct_mask_rows(), length});
    AttentionArray array{name, type, program_.add_temporary(element_count(shape) * bytes),
                         row_major_strides(shape)};
    for (size_t axis = 0; axis + 1 < shape.size(); ++axis) array.strides[axis] *= shape[axis] > 1 ? 1 : 0;
    return array;
  }

  int64_t distinct_mask_rows() const { return rows_share_bias() ? 1 : queries_; }

  /// A kernel with a warp for each of those rows, which has its `number` among all and its `row` in its
  /// batch.
  void add_mask_kernel(const char* name, const std::function<void(KernelWriter&)>& finish_row) {
    const Shape batch = mask_batch();
    const int64_t rows = element_count(batch) * distinct_mask_rows();
    KernelWriter writer(name, {"attention_rows.cuh"}, {kAttentionHelperThreads});
    Source& body = writer.body;
    writer.scalar("rows", rows);
    writer.scalar("distinct_rows", distinct_mask_rows());
    writer.scalar("keys", sizes_.keys);
    body.line("const i64 number = (i64)blockIdx.x * {} + warp_id();", kAttentionHelperThreads / kWarpThreads);
    body.line("u32 batch = number / distinct_rows;");
    define_arrays(writer, masks_, batch);
    define_mask_steps(writer);
    body.line("wait_for_previous_kernel();");
    body.line("if (number >= rows) return;");
    body.line("const int row = number % distinct_rows;");
    finish_row(writer);
    program_.kernels.push_back(writer.finish_for_threads(rows * kWarpThreads));
  }

  void measure_mask() {
    ranges_ = array_like_masks("ranges", "KeyRange", 1, kKeyRangeBytes);
    add_mask_kernel("measure_mask_kernel", [&](KernelWriter& writer) {
      Source& body = writer.body;
      writer.writes("ranges", "KeyRange", ranges_->buffer);
      define_bias(body);
      body.line(
          "const KeyRange range = measure_mask_row(keys, [&](int key) {{ return bias_of(row, key); }});");
      body.line("if (lane_id() == 0) ranges[number] = range;");
    });
  }

  /// What fills up each row lies beyond the keys, and is hidden with them.
  void align_bias() {
    const int64_t bytes = size_of(sizes_.dtype);
    const int64_t pitch = round_up(sizes_.keys, kVectorBytes / bytes);
    const AttentionArray aligned = array_like_masks("bias", masks_[0].type, pitch, bytes);
    add_mask_kernel("align_bias_kernel", [&](KernelWriter& writer) {
      writer.writes("aligned", aligned.type, aligned.buffer);
      writer.scalar("pitch", pitch);
      writer.body.line("align_mask_row(aligned + number * pitch, keys, [&](int key) {{ return {}; }});",
                       element_of(masks_[0]));
    });
    masks_[0] = aligned;
  }

  /// Defines `block`, the task of this number, and the functions for its operands.
  void define_task(KernelWriter& writer, const char* number) const {
    declare_tiles(writer.declarations);
    writer.scalar("lines", sizes_.batches * schedule_.splits);
    writer.scalar("section", schedule_.section);
    writer.scalar("rows", sizes_.rows);
    writer.scalar("keys", sizes_.keys);
    writer.scalar("splits", schedule_.splits);
    writer.scalar("split_keys", schedule_.split_keys);
    writer.body.line("const AttentionBlock<Tiles> block({}, lines, section, rows, keys, splits, split_keys);",
                     number);
    writer.body.line("u32 batch = block.batch;");
    std::vector<AttentionArray> arrays = factors_;
    arrays.insert(arrays.end(), masks_.begin(), masks_.end());
    if (ranges_) arrays.push_back(*ranges_);
    if (!schedule_.saves_splits()) arrays.push_back(result_);
    define_arrays(writer, arrays, batch_);
    define_mask_steps(writer);
    define_bias(writer.body);
    define_ranges(writer);
  }

  void attend_in_warps() {
    const auto [file, products] = warp_products(schedule_.unit);
    KernelWriter writer("attention_kernel", {"attention.cuh", file},
                        {schedule_.threads(), schedule_.resident_blocks, schedule_.joining_blocks()});
    Source& body = writer.body;
    define_task(writer, "blockIdx.x");
    body.line("Attention<Tiles, {}<Tiles>> attention(block);", products);
    if (schedule_.splits_keys && run_length() > 1) body.line("attention.prefetch(k_at, v_at);");
    body.line("wait_for_previous_kernel();");
    body.line("attention.attend(q_at, k_at, v_at, range_of, bias_of);");
    if (schedule_.saves_splits()) {
      writer.writes("states", "SoftmaxState", states_);
      writer.writes("sums", "f32", sums_);
      body.line("attention.save_split(states, sums, splits);");
    } else {
      define_epilogue(body);
      body.line("attention.{}(epilogue);",
                schedule_.splits_keys ? format("finish_with_cluster<{}>", schedule_.splits) : "finish");
    }
    program_.kernels.push_back(writer.finish(schedule_.blocks, schedule_.shared_bytes));
    program_.kernels.back().spreads = schedule_.key_warps == 1;  // the schedule has seen to the others
  }

  void attend_in_warpgroups() {
    KernelWriter writer("attention_kernel", {"attention_warpgroups.cuh"}, {schedule_.threads(), 1});
    writer.scalar("tasks", schedule_.tasks);
    writer.body.lambda("visit", "u32 task, auto work", [&] {
      define_task(writer, "task");
      if (schedule_.splits_keys) {
        writer.writes("states", "SoftmaxState", states_);
        writer.writes("sums", "f32", sums_);
        writer.body.line(
            "const auto out_at = [&](int row) {{ return sums + block.part(row, splits) * Tiles::kWidth; }};");
        writer.body.line(
            "const auto state_at = [&](int row) {{ return states + block.part(row, splits); }};");
      }
      writer.body.line("work(block, q_at, k_at, v_at, {}, range_of, bias_of, out_at, {});",
                       schedule_.stages_bias ? "bias_at" : "nullptr",
                       schedule_.splits_keys ? "state_at" : "nullptr");
    });
    writer.body.line("WarpgroupAttention<Tiles>::run(tasks, section == 0, visit);");
    program_.kernels.push_back(writer.finish(schedule_.blocks, schedule_.shared_bytes));
  }

  /// Defines `row`, the result's `epilogue`, and the `first` of the parts of the row with this number.
  void define_joined_row(KernelWriter& writer, const char* number) const {
    Source& body = writer.body;
    declare_tiles(writer.declarations);
    writer.reads("states", "SoftmaxState", states_);
    writer.reads("sums", "f32", sums_);
    writer.scalar("rows", sizes_.rows);
    writer.scalar("splits", schedule_.splits);
    body.line("u32 batch = {} / (u32)rows;", number);
    define_arrays(writer, {result_}, batch_);
    define_epilogue(body);
    body.line("const int row = {} % (u32)rows;", number);
    body.line("const i64 first = {} * splits;", number);
    body.line("wait_for_previous_kernel();");
  }

  void join_by_block() {
    KernelWriter writer("join_splits_kernel", {"attention_rows.cuh"}, {kJoiningWarps * kWarpThreads});
    Source& body = writer.body;
    define_joined_row(writer, "blockIdx.x");
    body.line("join_splits<Tiles, {}, {}>(states + first, sums + first * Tiles::kWidth, splits,",
              kJoiningWarps, kMostSplits);
    body.line("                   [&](int column, auto results) {{ epilogue(row, column, results); }});");
    program_.kernels.push_back(writer.finish(sizes_.batches * sizes_.rows));
  }

  void join_by_thread() {
    KernelWriter writer("join_columns_kernel", {"attention_rows.cuh"}, {kAttentionHelperThreads});
    Source& body = writer.body;
    const int64_t columns = std::min(kJoinedColumns, run_length());
    const int64_t threads_per_row = sizes_.width / columns;
    const int64_t threads = sizes_.batches * sizes_.rows * threads_per_row;
    writer.scalar("threads", threads);
    body.line("const u32 thread = blockIdx.x * {} + threadIdx.x;", kAttentionHelperThreads);
    body.line("const u32 number = thread / {0}, column = thread % {0} * {1};", threads_per_row, columns);
    define_joined_row(writer, "number");
    body.line("if (thread >= threads) return;");
    body.line(
        "epilogue(row, column, join_columns<Tiles, {}>(states + first, sums + first * Tiles::kWidth + "
        "column, splits));",
        columns);
    program_.kernels.push_back(writer.finish_for_threads(threads));
  }

  const Kernel& kernel_;
  const std::vector<Head::Operand>& operands_;
  const ir::AttentionSettings& settings_;
  const int64_t queries_;
  Shape batch_;  // without the axis of the groups
  bool has_groups_ = false;
  std::vector<AttentionArray> factors_;  // q, k and v
  std::vector<AttentionArray> masks_;    // the bias and what is seen, where there are such
  AttentionArray result_;
  AttentionSizes sizes_;
  AttentionSchedule schedule_;
  CudaProgram program_;

  // In temporaries.
  std::optional<AttentionArray> ranges_;
  int states_ = 0;
  int sums_ = 0;
};

}  // namespace

bool supports_attention(std::span<const TensorType> operands, const Hardware& hardware) {
  const AttentionSizes sizes{
      .dtype = operands[0].dtype, .depth = operands[0].shape.back(), .width = operands[2].shape.back()};
  return std::ranges::none_of(operands, [](const TensorType& type) { return type.dtype == DType::F64; }) &&
         schedule_attention(sizes, hardware).has_value();
}

bool attention_can_address(DType dtype, const Integers& strides, int64_t offset) {
  const auto is_aligned = [&](int64_t elements) { return elements * size_of(dtype) % kVectorBytes == 0; };
  return strides.back() == 1 && is_aligned(offset) &&
         std::all_of(strides.begin(), strides.end() - 1, is_aligned);
}

CudaProgram emit_attention(const Kernel& kernel, const Hardware& hardware, VaryingSizes varying) {
  return AttentionEmitter(kernel, hardware, varying).emit();
}

}  // namespace graphrun::codegen::cuda
