// See device/sort.cuh. Rows that fit a block are sorted there. Of longer ones, the first few come from rounds
// in which each block keeps its own first few (top-k), and the rest take a radix sort.
//
// Where keys are many, top-k first narrows them down. The first k keys lie in the k groups of neighbours
// whose least keys come first, so only those least keys, and then those groups, are sorted. Or a block
// for each row finds just the k keys: see device/select.cuh.
#include "codegen/cuda/sort.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <optional>

#include "codegen/cuda/families.h"
#include "codegen/cuda/scan.h"
#include "graph/error.h"

namespace graphrun::codegen::cuda {
namespace {

// As in device/sort.cuh.
constexpr int kEntriesPerThread = 8;
constexpr int kRankedByWarp = 4;
constexpr int kDigitBits = 8;

/// Counting ranks is quadratic work, which pays only while its blocks run at once.
constexpr int kRankingThreads = 256;
constexpr int64_t kMostRankingBlocksPerMultiprocessor = 6;

/// Each block sums the counts of up to this many chunks in less time than a scan's launch takes.
constexpr int64_t kMostChunksWithoutScan = 64;
constexpr int64_t kShortestChunk = 1024;

/// A block's entries take this much shared memory at most: 4,096 with keys of up to 32 bits.
constexpr int64_t kMostSortBytes = 32 * 1024;
constexpr int64_t kUsualBlockEntries = 2048;
constexpr int64_t kSmallBlockEntries = 512;

/// A round of top-k must leave no more than this part of its entries.
constexpr int64_t kLeastNarrowing = 4;

/// As in find_least_keys(). A group has from a thread's run to a warp's.
constexpr int64_t kKeysInRun = 4;
constexpr int64_t kKeysOfWarp = 2 * kWarpThreads * kKeysInRun;

/// Groups must spare sorting this many keys, which pays for two more kernels.
constexpr int64_t kFewestSparedKeys = 100'000;

/// More if one block could sort the whole row; and far more for the launches of further radix sorts.
constexpr int64_t kFewestSparedKeysOfShortRows = 250'000;
constexpr int64_t kFewestSparedKeysOfRadixSort = 1'500'000;

/// A radix selection, on an H200.
constexpr int64_t kShortestSelectedRow = 1025;
constexpr int64_t kLongestQuickSelection = 16384;
constexpr int64_t kManyKept = 128;
constexpr int64_t kMostKeysForEachSelected = 256;

class SortEmitter {
 public:
  SortEmitter(CudaProgram& program, const SortProblem& sort, const Hardware& hardware)
      : program_(program), sort_(sort), hardware_(hardware), entry_bytes_(sort.key_bits <= 32 ? 8 : 16) {}

  void emit() {
    const int64_t most_entries = kMostSortBytes / entry_bytes_;
    Entries from = narrowed(most_entries);
    if (needs_radix_sort(from.length, most_entries)) return sort_by_digits(from);
    while (from.length > most_entries) {
      const int64_t length = ceil_div(from.length, most_entries) * sort_.kept;
      const Entries to{temporary(length), length};
      sort_in_blocks(from, most_entries, to);
      from = to;
    }
    if (ranks_at_once(from.length)) return sort_by_ranks(from, most_entries);
    const auto span = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(from.length)));
    sort_in_blocks(from, std::max<int64_t>(span, kEntriesPerThread), {.length = sort_.kept});
  }

 private:
  /// Rows of this length: in a temporary, or else the problem's own keys or results.
  struct Entries {
    std::optional<int> buffer;
    int64_t length = 0;
    int64_t group = 0;  // unless it is 0, each entry in the buffer stands for a group of this many keys
    const char* number = "index";  // the field that then says which
  };

  int temporary(int64_t length) { return program_.add_temporary(sort_.rows * length * entry_bytes_); }
  const char* key_type() const { return entry_bytes_ == 8 ? "u32" : "u64"; }

  bool needs_radix_sort(int64_t length, int64_t most_entries) const {
    return length > most_entries && sort_.kept * kLeastNarrowing > most_entries;
  }

  Entries narrowed(int64_t most_entries) {
    if (selects() && !(sort_.length <= most_entries && ranks_at_once(sort_.length))) return selected();
    const Entries all{.length = sort_.length};
    if (needs_radix_sort(sort_.length, most_entries)) {
      const std::optional<int64_t> group = group_length(sort_.length, kFewestSparedKeysOfRadixSort);
      return group && entry_bytes_ == 8 ? in_order_of_place(first_groups(*group)) : all;
    }
    const std::optional<int64_t> group = group_length(
        most_entries, sort_.length > most_entries ? kFewestSparedKeys : kFewestSparedKeysOfShortRows);
    return group ? first_groups(*group) : all;
  }

  /// A block reads its row four times. That pays where launches are most of the time, or groups would spare
  /// little.
  bool selects() const {
    const int64_t length = sort_.length;
    if (length < kShortestSelectedRow || sort_.kept * kLeastNarrowing > length) return false;
    if (length <= kLongestQuickSelection && sort_.rows <= 2 * hardware_.multiprocessors) return true;
    const int64_t longest = 2 * sort_.rows >= hardware_.multiprocessors
                                ? length
                                : std::min<int64_t>(sort_.rows, 4) * kLongestQuickSelection;
    return length <= longest && sort_.kept >= std::max(kManyKept, length / kMostKeysForEachSelected);
  }

  /// In the order of their places.
  Entries selected() {
    constexpr uint64_t kKeysPerThread = 16;
    const auto threads = static_cast<int>(
        std::min<uint64_t>(std::bit_ceil(static_cast<uint64_t>(sort_.length)) / kKeysPerThread,
                           sort_.rows > hardware_.multiprocessors ? 512 : 1024));
    const Entries to{temporary(sort_.kept), sort_.kept};
    KernelWriter writer = reading_kernel("select_kernel", threads, {.length = sort_.length}, "select.cuh");
    define_write(writer, to);
    writer.body.line("RadixSelection<Key, {}, {}>{{(u32)length, (u32)result_length}}.run(", sort_.key_bits,
                     threads);
    writer.body.line("    [&](u32 i) {{ return read(blockIdx.x, i); }},");
    writer.body.line("    [&](u32 i, Entry entry) {{ write(blockIdx.x, i, entry); }});");
    program_.kernels.push_back(writer.finish(sort_.rows));
    program_.kernels.back().spreads = true;
    return to;
  }

  /// The one that leaves the fewest keys to sort, if those are half at most.
  std::optional<int64_t> group_length(int64_t most_entries, int64_t fewest_spared) const {
    const auto left = [&](int64_t group) { return ceil_div(sort_.length, group) + sort_.kept * group; };
    int64_t group = kKeysInRun;
    while (group < kWarpThreads * kKeysInRun && left(2 * group) < left(group) &&
           2 * group * sort_.kept <= most_entries)
      group *= 2;
    const bool pays = sort_.length >= kKeysOfWarp && 2 * left(group) <= sort_.length &&
                      sort_.rows * (sort_.length - left(group)) >= fewest_spared;
    return pays ? std::optional(group) : std::nullopt;
  }

  Entries first_groups(int64_t group) {
    constexpr int kThreads = 256;
    const int64_t groups = ceil_div(sort_.length, group);
    const int64_t warps_per_row = ceil_div(sort_.length, kKeysOfWarp);
    const int least_keys = program_.add_temporary(sort_.rows * groups * entry_bytes_ / 2);
    KernelWriter writer = reading_kernel("least_keys_kernel", kThreads, {.length = sort_.length});
    writer.writes("results", "Key", least_keys);
    writer.scalar("warps_per_row", warps_per_row);
    writer.body.line("find_least_keys<{}>(rows, length, warps_per_row, read, results);", group);
    program_.kernels.push_back(writer.finish_for_threads(sort_.rows * warps_per_row * kWarpThreads));

    const auto define_keys = [&](KernelWriter& reader) {
      reader.reads("least_keys", "Key", least_keys);
      reader.body.line("const auto key_at = [&](i64 position) {{ return least_keys[position]; }};");
    };
    const int first = temporary(sort_.kept);
    add_sort(program_,
             {.rows = sort_.rows,
              .length = groups,
              .kept = sort_.kept,
              .key_bits = sort_.key_bits,
              .define_keys = define_keys,
              .results = first,
              .gives_entries = true},
             hardware_);
    return {first, sort_.kept * group, group};
  }

  /// A radix sort leaves equal keys in the order in which they come.
  Entries in_order_of_place(const Entries& groups) {
    const auto define_keys = [&](KernelWriter& reader) {
      reader.reads("groups", "Entry", groups.buffer.value());
      reader.body.line("const auto key_at = [&](i64 position) {{ return groups[position].index; }};");
    };
    const int ordered = temporary(sort_.kept);
    add_sort(
        program_,
        {.rows = sort_.rows,
         .length = sort_.kept,
         .kept = sort_.kept,
         .key_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(sort_.length / groups.group))),
         .define_keys = define_keys,
         .results = ordered,
         .gives_entries = true},
        hardware_);
    return {ordered, groups.length, groups.group, "key"};
  }

  /// With `rows`, `length` and read(row, i).
  KernelWriter reading_kernel(const char* name, int threads, const Entries& from,
                              const char* header = "sort.cuh") const {
    KernelWriter writer(name, {header}, {threads});
    writer.declarations.line("typedef {} Key;", key_type());
    writer.declarations.line("typedef SortEntry<Key> Entry;");
    writer.scalar("rows", sort_.rows);
    writer.scalar("length", from.length);
    if (from.buffer) writer.reads("entries", "Entry", *from.buffer);
    if (!from.buffer || from.group > 0) sort_.define_keys(writer);
    writer.body.lambda("read", "i64 row, u32 i", [&] {
      if (from.group == 0) {
        return writer.body.line(
            "return {};", from.buffer ? "entries[row * length + i]" : "Entry{key_at(row * length + i), i}");
      }
      writer.scalar("row_length", sort_.length);
      writer.body.line("const u32 place = entries[(u64)(row * length + i) / {0}].{1} * {0} + i % {0};",
                       from.group, from.number);
      writer.body.line(
          "return place < row_length ? Entry{{key_at(row * row_length + place), place}} : Entry::last();");
    });
    writer.body.line("wait_for_previous_kernel();");
    return writer;
  }

  /// write(row, i, entry)
  void define_write(KernelWriter& writer, const Entries& to) const {
    const bool gives_entries = to.buffer || sort_.gives_entries;
    writer.writes("results", gives_entries ? "Entry" : "i64", to.buffer.value_or(sort_.results));
    writer.scalar("result_length", to.length);
    writer.body.lambda("write", "i64 row, u32 i, Entry entry", [&] {
      writer.body.line("if (i < result_length) results[row * result_length + i] = {};",
                       gives_entries ? "entry" : "entry.index");
    });
  }

  void sort_in_blocks(const Entries& from, int64_t span, const Entries& to) {
    const bool fills_gpu = sort_.rows * from.length >= kUsualBlockEntries * hardware_.multiprocessors;
    const int64_t entries = std::max(span, fills_gpu ? kUsualBlockEntries : kSmallBlockEntries);
    const int64_t threads = entries / kEntriesPerThread;
    const int64_t spans_per_row = ceil_div(from.length, span);
    KernelWriter writer = reading_kernel("sort_kernel", static_cast<int>(threads), from);
    define_write(writer, to);
    writer.scalar("span_bits", std::countr_zero(static_cast<uint64_t>(span)));
    writer.scalar("spans_per_row", spans_per_row);
    writer.scalar("kept", sort_.kept);
    // Either a block has several rows, or a row has several blocks.
    Source& body = writer.body;
    body.line("const u32 span = 1u << span_bits, part = blockIdx.x % (u32)spans_per_row;");
    body.line("const i64 first_row = (i64)(blockIdx.x / (u32)spans_per_row) * ({} >> span_bits);", entries);
    body.lambda("read_place", "u32 place", [&] {
      body.line("const i64 row = first_row + (place >> span_bits);");
      body.line("const u32 i = part * span + (place & (span - 1));");
      body.line("return row < rows && i < length ? read(row, i) : Entry::last();");
    });
    body.lambda("write_place", "u32 place, Entry entry", [&] {
      body.line("const i64 row = first_row + (place >> span_bits);");
      body.line("if (row < rows) write(row, part * (u32)kept + (place & (span - 1)), entry);");
    });
    body.line("sort_spans<Entry, {}>(span, kept, read_place, write_place);", threads);
    program_.kernels.push_back(writer.finish(ceil_div(sort_.rows * spans_per_row * span, entries),
                                             static_cast<int>((entries + threads) * entry_bytes_)));
    program_.kernels.back().spreads = true;
  }

  static int64_t ranking_blocks(int64_t length) {
    return ceil_div(length, kRankedByWarp * kRankingThreads / kWarpThreads);
  }

  bool ranks_at_once(int64_t length) const {
    return sort_.rows * ranking_blocks(length) <=
           kMostRankingBlocksPerMultiprocessor * hardware_.multiprocessors;
  }

  void sort_by_ranks(const Entries& from, int64_t longest_row) {
    KernelWriter writer = reading_kernel("rank_kernel", kRankingThreads, from);
    define_write(writer, {.length = sort_.kept});
    writer.scalar("blocks_per_row", ranking_blocks(from.length));
    Source& body = writer.body;
    body.line("const u32 row = blockIdx.x / (u32)blocks_per_row, part = blockIdx.x % (u32)blocks_per_row;");
    body.line("sort_by_ranks<Entry, {0}, {1}>(length, part * kRankedByWarp * {0} / 32,", kRankingThreads,
              longest_row);
    body.line(
        "    [&](u32 i) {{ return read(row, i); }}, [&](u32 i, Entry entry) {{ write(row, i, entry); }});");
    program_.kernels.push_back(writer.finish(sort_.rows * ranking_blocks(from.length)));
  }

  /// Shorter chunks are done sooner, while multiprocessors are idle and no scan is added.
  int64_t radix_chunk_length(int64_t keys) const {
    int64_t length = kMostSortBytes / entry_bytes_;
    while (length > kShortestChunk && 2 * ceil_div(keys, length) <= kMostChunksWithoutScan &&
           sort_.rows * ceil_div(keys, length) < hardware_.multiprocessors)
      length /= 2;
    return length;
  }

  void sort_by_digits(Entries from) {
    const int64_t keys = from.length;
    constexpr int kThreads = 1 << kDigitBits;
    const int64_t chunk_length = radix_chunk_length(keys);
    const int64_t chunks = ceil_div(keys, chunk_length);
    const bool has_few_chunks = chunks <= kMostChunksWithoutScan;
    const int64_t blocks = sort_.rows * chunks;
    const auto add_counts = [&] { return program_.add_temporary(blocks * kThreads * size_of(DType::U32)); };
    const int counts = add_counts();
    const ScanProblem summing{.dtype = DType::U32,
                              .outer = sort_.rows,
                              .length = chunks * kThreads,
                              .values = counts,
                              .results = has_few_chunks ? counts : add_counts()};
    const std::array buffers{temporary(keys), temporary(keys)};

    for (int shift = 0; shift < sort_.key_bits; shift += kDigitBits) {
      const auto begin = [&](const char* name) {
        KernelWriter writer = reading_kernel(name, kThreads, from);
        writer.scalar("chunks", chunks);
        writer.scalar("shift", shift);
        writer.body.line("const RadixChunk<Entry, {}, {}> chunk(length, chunks, shift);",
                         chunk_length / kThreads, has_few_chunks);
        return writer;
      };
      KernelWriter counter = begin("count_digits_kernel");
      counter.writes("counts", "u32", counts);
      counter.body.line("chunk.count(read, counts);");
      program_.kernels.push_back(counter.finish(blocks));

      if (!has_few_chunks) add_scan(program_, summing, hardware_);

      const bool is_last = shift + kDigitBits >= sort_.key_bits;
      const Entries to =
          is_last ? Entries{.length = sort_.kept} : Entries{buffers[shift / kDigitBits % 2], keys};
      KernelWriter mover = begin("move_by_digit_kernel");
      mover.reads("counts", "u32", summing.results);
      define_write(mover, to);
      mover.body.line("chunk.move(read, counts, write);");
      program_.kernels.push_back(mover.finish(blocks));
      from = to;
    }
  }

  CudaProgram& program_;
  const SortProblem& sort_;
  const Hardware& hardware_;
  const int64_t entry_bytes_;
};

/// The key of an element, given its bits.
std::string key_formula(DType dtype, int64_t bit_count) {
  if (is_float(dtype)) return format("key_of_float<Key, {}>(bits, {})", bit_count, infinity_bits(dtype));
  return is_signed(dtype) ? format("bits ^ (Key)1 << {}", bit_count - 1) : "bits";
}

}  // namespace

void add_sort(CudaProgram& program, const SortProblem& sort, const Hardware& hardware) {
  if (sort.length > std::numeric_limits<int32_t>::max())
    fail_unsupported("the GPU sorts or scatters fewer than 2^31 values at a time, not {}", sort.length);
  SortEmitter(program, sort, hardware).emit();
}

CudaProgram emit_arg_sort(const Kernel& kernel, const Hardware& hardware) {
  const Head::Operand& values = kernel.head->operands[0];
  const DType dtype = kernel.buffers[values.buffer].dtype;
  const int64_t bit_count = 8 * size_of(dtype);
  // Negating a float, or inverting an integer, reverses their order.
  const uint64_t reversing_bits =
      is_float(dtype) ? uint64_t{1} << (bit_count - 1) : UINT64_MAX >> (64 - bit_count);
  const uint64_t flipped_bits = kernel.head->operation.as<ir::SortSettings>().descending ? reversing_bits : 0;
  const auto define_keys = [&](KernelWriter& writer) {
    writer.reads("values", format("u{}", bit_count), values.buffer);
    writer.body.lambda("key_at", "i64 position", [&] {
      writer.body.line("const Key bits = values[position] ^ {:#x}ull;", flipped_bits);
      writer.body.line("return (Key)({});", key_formula(dtype, bit_count));
    });
  };
  CudaProgram program(kernel);
  add_sort(program,
           {.rows = kernel.rows() / kernel.extents.back(),
            .length = values.shape.back(),
            .kept = kernel.extents.back(),
            .key_bits = static_cast<int>(bit_count),
            .define_keys = define_keys,
            .results = kernel.stores[0].buffer},
           hardware);
  return program;
}

}  // namespace graphrun::codegen::cuda
