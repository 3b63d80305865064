#include "ir/fusion/seeds.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "ir/few_filters.h"
#include "ir/index.h"

namespace graphrun::ir {
namespace {

/// Arithmetic up to this cost is repeated under a broadcast rather than stored.
constexpr int kCheapCost = 1;

// A value is stored when inlining would pass these. They bound the size of a kernel and of its indices.
constexpr int kLargestInlinedTree = 96;
constexpr int kMostNestedReshapes = 4;
constexpr size_t kLongestViewChain = 8;

/// A longer row may be reduced in parts.
constexpr int64_t kLongestFusedRow = (1 << 16) - 1;

/// A transposed copy pays once a gather reads each element this often.
constexpr int64_t kFewestSamples = 4;

/// Shorter rows do not fill a vector, and are gathered as fast by single elements.
constexpr int64_t kShortestSampledRow = 16;

/// A resize that grows more along an axis would take longer over its further taps than over a second pass.
constexpr int64_t kMostGrowthInOnePass = 3;

/// Fewer are gathered in less time than another kernel takes.
constexpr int64_t kFewestTiledElements = 1 << 15;

constexpr int64_t kMostPhases = 16;

/// How the stored values downstream reach a value that is inlined into them.
struct Reach {
  enum class Repeats : uint8_t { No, AlongBroadcast, Otherwise };

  bool is_reached = false;
  bool by_several_paths = false;  // from different stored values, or through different movement
  uint64_t path = 0;
  Repeats repeats = Repeats::No;
  bool is_sampled = false;       // by a gather that reads each row many times
  bool is_in_windows = false;    // which overlap, so that each element is read several times
  bool is_transposed = false;    // so that its last axis is no longer the last
  int64_t sampled_elements = 0;  // by all that samples_rows()

  void add(const Reach& other) {
    by_several_paths |= other.by_several_paths || (is_reached && path != other.path);
    repeats = std::max(repeats, other.repeats);
    is_sampled |= other.is_sampled;
    is_in_windows |= other.is_in_windows;
    is_transposed |= other.is_transposed;
    sampled_elements += other.sampled_elements;
    path = other.path;
    is_reached = true;
  }
};

bool changes_more_than_unit_axes(Dims from, Dims to) {
  std::erase(from, Dim(1));
  std::erase(to, Dim(1));
  return from != to;
}

/// An update's first operand is in its place already.
size_t first_piece(const Instruction& instruction) {
  if (!is_written_in_pieces(instruction)) return instruction.operands.size();
  return instruction.primitive == Primitive::Update ? 1 : 0;
}

class Seeder {
 public:
  Seeder(const Function& function, const FusionRules& rules)
      : function_(function),
        rules_(rules),
        stored_(function.size()),
        reach_(function.size()),
        readers_(function.size()),
        mixes_sampled_rows_(function.size()) {
    for (Id id = 0; id < function.size(); ++id) {
      for (const Id operand : function[id].operands) readers_[operand].push_back(id);
      const auto mixes = [&](Id operand) { return mixes_sampled_rows_[operand]; };
      mixes_sampled_rows_[id] =
          samples_rows(function[id]) ||
          (is_elementwise(function[id].primitive) && std::ranges::any_of(function[id].operands, mixes));
    }
  }

  std::vector<Group> run() {
    for (const Id result : function_.results) stored_[result] = true;
    for (Id id = function_.size() - 1; id >= 0; --id) decide(id);
    bound_inlining();
    std::vector<Group> groups;
    for (Id id = 0; id < function_.size(); ++id) {
      if (stored_[id] && !is_leaf(id) && !is_written_in_pieces(function_[id])) groups.push_back(group_of(id));
    }
    return groups;
  }

 private:
  bool is_leaf(Id id) const { return category(function_[id].primitive) == Category::Leaf; }

  /// Even if a head needs it in memory, others should not read it there.
  bool is_repeated_number(Id id) const {
    if (function_[id].primitive != Primitive::Broadcast) return false;
    const Instruction& source = function_[function_[id].operands[0]];
    return source.constant && source.type.size() == 1;
  }

  /// A sum of repeated indices, as for gathering along the rows of each head, is far smaller in its terms.
  bool offsets_positions(const Instruction& instruction, int depth = 0) const {
    constexpr int kMostTerms = 4;
    return instruction.primitive == Primitive::Add && instruction.type.dtype == DType::I64 &&
           depth + 1 < kMostTerms && std::ranges::all_of(instruction.operands, [&](Id term) {
             return function_[term].primitive == Primitive::Broadcast ||
                    offsets_positions(function_[term], depth + 1);
           });
  }

  /// Reading it again costs no more than reading a stored copy would.
  bool is_free(const Instruction& instruction) const {
    if (category(instruction.primitive) == Category::Movement || instruction.primitive == Primitive::Abs ||
        offsets_positions(instruction))
      return true;
    const bool casts =
        instruction.primitive == Primitive::Convert || instruction.primitive == Primitive::Bitcast;
    return casts && size_of(instruction.type.dtype) >= size_of(function_[instruction.operands[0]].type.dtype);
  }

  /// Such a row's passes are kernels of their own, and each does better to read the row itself.
  bool centres_long_row(const Instruction& instruction) const {
    if (instruction.primitive != Primitive::Sub) return false;
    const Instruction& centre = function_[instruction.operands[1]];
    return centre.primitive == Primitive::Broadcast &&
           typical_size(centre) > kLongestFusedRow * typical_size(function_[centre.operands[0]]);
  }

  /// A library may take a product's bias even if it cannot take what follows, so the bias gets a say of its
  /// own.
  bool adds_bias_to_head(const Instruction& instruction) const {
    if (instruction.primitive != Primitive::Add) return false;
    const auto is_head = [&](Id id) {
      if (function_[id].primitive == Primitive::Reshape) id = function_[id].operands[0];
      return category(function_[id].primitive) == Category::Head;
    };
    const auto is_bias = [&](Id id) { return function_[id].primitive == Primitive::Broadcast; };
    return std::ranges::any_of(instruction.operands, is_head) &&
           std::ranges::any_of(instruction.operands, is_bias);
  }

  /// Codes are the smallest form of a value. Inlined, they would leave their product's i32 sums to be stored.
  bool quantizes(const Instruction& instruction) const {
    return instruction.primitive == Primitive::Convert && is_integer(instruction.type.dtype) &&
           size_of(instruction.type.dtype) == 1 && is_float(function_[instruction.operands[0]].type.dtype);
  }

  /// As the phases of a transposed convolution are. Tiles can transpose the result, but not its pieces.
  bool interleaves_rows(const Instruction& instruction) const {
    if (instruction.primitive != Primitive::Reshape || typical_size(instruction) < kFewestTiledElements)
      return false;
    const Instruction& source = function_[instruction.operands[0]];
    const bool moves_rows =
        source.primitive == Primitive::Transpose && source.settings.axes.back() + 1 == source.type.rank();
    const Instruction& stack = moves_rows ? function_[source.operands[0]] : source;
    return stack.primitive == Primitive::Concat && !is_written_in_pieces(stack) &&
           stack.settings.axes[0] + 1 < stack.type.rank() &&
           stack.dims()[stack.settings.axes[0]].typical() <= kMostPhases &&
           stack.type.rank() > instruction.type.rank() && stack.dims().back() == instruction.dims().back();
  }

  /// As a table of positions does with its sines and cosines.
  bool interleaves_elements(const Instruction& instruction) const {
    if (instruction.primitive != Primitive::Reshape) return false;
    const Instruction& stack = function_[instruction.operands[0]];
    return stack.primitive == Primitive::Concat && stack.settings.axes[0] + 1 == stack.type.rank() &&
           stack.dims().back() == std::ssize(stack.operands) &&
           instruction.dims().back() != stack.dims().back() && stack.dims().count() != stack.dims().back();
  }

  /// As each row of a matrix does from its own. A transposed reader would jump from row to row, so the target
  /// gets a say.
  bool gathers_single_elements(const Instruction& instruction) const {
    return instruction.primitive == Primitive::Gather && typical_size(instruction) >= kFewestTiledElements &&
           function_[instruction.operands[0]].type.rank() == 1;
  }

  /// Whether it takes many rows of a table, on a target that wants those in whole vectors.
  bool samples_rows(const Instruction& instruction) const {
    if (!rules_.gathers_slowly || instruction.primitive != Primitive::Gather) return false;
    return instruction.settings.axes[0] + 2 == function_[instruction.operands[0]].type.rank() &&
           instruction.dims().back().typical() >= kShortestSampledRow &&
           typical_size(instruction) >= kFewestTiledElements;
  }

  /// Whether finding a large value's element takes a table, a choice or a division, which a window would
  /// repeat for each of its taps.
  bool rearranges(const Instruction& instruction) const {
    if (typical_size(instruction) < kFewestTiledElements) return false;
    if (instruction.primitive != Primitive::Reshape)
      return instruction.primitive == Primitive::Gather || instruction.primitive == Primitive::Concat;
    const Instruction& source = function_[instruction.operands[0]];
    return (source.primitive == Primitive::Transpose || source.primitive == Primitive::Broadcast) &&
           changes_more_than_unit_axes(source.dims(), instruction.dims());
  }

  /// From pixels of a few channels, on a target that would shuffle those again for each tap.
  bool deals_out_planes(const Instruction& instruction) const {
    if (!rules_.gathers_slowly || instruction.primitive != Primitive::Transpose) return false;
    const int64_t channels = function_[instruction.operands[0]].dims().back().typical();
    return instruction.settings.axes.back() + 1 != instruction.type.rank() && channels > 1 &&
           channels <= kFewPlanes;
  }

  /// A gather, or what is left of one where a resize shrinks by a whole factor.
  bool takes_taps(Id id) const {
    const Instruction& reader = function_[id];
    return reader.primitive == Primitive::Gather ||
           (reader.primitive == Primitive::Slice &&
            std::ranges::any_of(reader.settings.strides, [](int64_t stride) { return stride > 1; }));
  }

  /// The weighted sum of two of those.
  bool interpolates(const Instruction& instruction) const {
    return instruction.primitive == Primitive::Add && std::ranges::all_of(instruction.operands, [&](Id term) {
             return function_[term].primitive == Primitive::Mul &&
                    std::ranges::any_of(function_[term].operands,
                                        [&](Id factor) { return takes_taps(factor); });
           });
  }

  /// Whether it is one that only another reads, and the target would have them in one pass.
  bool is_interpolated_again(Id id) const {
    const auto only_reader = [&](Id value) {
      return readers_[value].size() == 1 ? readers_[value][0] : value;
    };
    const auto is_tap = [&](Id reader) {
      const Id second = only_reader(only_reader(reader));
      return takes_taps(reader) && interpolates(function_[second]) &&
             typical_size(function_[second]) <= kMostGrowthInOnePass * typical_size(function_[id]) &&
             !reach_[second].is_transposed && !is_interpolated_again(second);
    };
    return rules_.repeats_interpolations && interpolates(function_[id]) && readers_[id].size() == 2 &&
           std::ranges::all_of(readers_[id], is_tap);
  }

  bool must_be_stored(Id id) const {
    const Instruction& instruction = function_[id];
    if (reach_[id].is_in_windows && (rearranges(instruction) || deals_out_planes(instruction))) return true;
    // Once stored, the rows that a gather takes are contiguous.
    if (instruction.primitive == Primitive::Transpose &&
        (reach_[id].is_sampled || reach_[id].sampled_elements > typical_size(instruction)))
      return instruction.settings.axes.back() != instruction.type.rank() - 1;
    if (reach_[id].is_transposed &&
        (interleaves_rows(instruction) || gathers_single_elements(instruction) || mixes_sampled_rows_[id]))
      return true;
    if (reach_[id].repeats == Reach::Repeats::AlongBroadcast && interleaves_elements(instruction))
      return true;
    if (category(instruction.primitive) == Category::Movement) return is_written_in_pieces(instruction);
    if (!is_elementwise(instruction.primitive) || !rules_.enabled) return true;
    const Reach& reach = reach_[id];
    if (is_free(instruction) || (reach.repeats == Reach::Repeats::No && centres_long_row(instruction)))
      return false;
    if (is_interpolated_again(id)) return false;
    return adds_bias_to_head(instruction) || quantizes(instruction) || reach.by_several_paths ||
           reach.repeats == Reach::Repeats::Otherwise ||
           (reach.repeats == Reach::Repeats::AlongBroadcast && info(instruction.primitive).cost > kCheapCost);
  }

  /// Everything that reads `id` has been decided.
  void decide(Id id) {
    const Instruction& instruction = function_[id];
    if (must_be_stored(id)) stored_[id] = true;
    if (!stored_[id] && !reach_[id].is_reached) return;  // a view that a head reads through
    if (category(instruction.primitive) == Category::Head) return place_head_operands(id);
    if (is_written_in_pieces(instruction)) return place_pieces(id);
    const bool is_repeated = !stored_[id] && is_interpolated_again(id);  // and its terms with it
    const Reach own = stored_[id] || is_repeated
                          ? Reach{.path = static_cast<uint64_t>(id), .is_sampled = is_repeated}
                          : reach_[id];
    for (size_t i = 0; i < instruction.operands.size(); ++i)
      reach_[instruction.operands[i]].add(through(own, id, i));
  }

  void place_pieces(Id id) {
    const Instruction& whole = function_[id];
    Dim start = whole.primitive == Primitive::Update ? whole.offsets()[0] : 0;
    for (const Id piece : std::span(whole.operands).subspan(first_piece(whole))) {
      stored_[piece] = true;
      pieces_[piece] = {piece, id, start};
      start = start + function_[piece].dims()[whole.settings.axes[0]];
    }
  }

  Reach through(Reach reach, Id id, size_t operand) const {
    const Instruction& instruction = function_[id];
    if (category(instruction.primitive) != Category::Movement) return reach;
    reach.path =
        (reach.path + 1) * 0x9e3779b97f4a7c15 + static_cast<uint64_t>(id) * kMostSelectedPieces + operand;
    reach.is_transposed |= instruction.primitive == Primitive::Transpose &&
                           instruction.settings.axes.back() != instruction.type.rank() - 1;
    if (operand == 0 && samples_rows(instruction)) reach.sampled_elements = typical_size(instruction);
    const bool grows = typical_size(instruction) > typical_size(function_[instruction.operands[operand]]);
    reach.is_in_windows |= instruction.primitive == Primitive::Window &&
                           typical_size(instruction) >= 2 * typical_size(function_[instruction.operands[0]]);
    if (grows && instruction.primitive != Primitive::Pad && instruction.primitive != Primitive::Concat) {
      const bool broadcasts = instruction.primitive == Primitive::Broadcast || operand == 1;
      reach.repeats =
          std::max(reach.repeats, broadcasts ? Reach::Repeats::AlongBroadcast : Reach::Repeats::Otherwise);
      reach.is_sampled |=
          instruction.primitive == Primitive::Gather && operand == 0 &&
          instruction.settings.axes[0] + 1 < function_[instruction.operands[0]].type.rank() &&
          typical_size(instruction) >= kFewestSamples * typical_size(function_[instruction.operands[0]]);
    }
    return reach;
  }

  bool can_read(Id head, size_t operand, const View& view) const {
    const Dims shape = function_[function_[head].operands[operand]].dims();
    Dims dense = shape.row_major_strides();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) dense[axis] = 0;
    }
    const bool takes_strides =
        info(function_[head].primitive).head.operand_layout == HeadInfo::Layout::Strided;
    return view.exact_strides == dense ||
           (takes_strides && rules_.reads_in_place(function_, head, operand, view));
  }

  /// Over several axes. Stored as they are, their taps would interleave. A head's own order is written as
  /// fast as it is read.
  bool lays_out_windows(Id id) const {
    if (function_[id].primitive == Primitive::Reshape) id = function_[id].operands[0];
    return function_[id].primitive == Primitive::Window && function_[id].settings.axes.size() > 1;
  }

  /// A head reads memory: through the longest chain of views that it can, up to one of `stops`. The last of
  /// the chain is its base.
  std::vector<Id> readable_chain(Id head, size_t operand, const std::set<Id>& stops) const {
    const Id value = function_[head].operands[operand];
    std::vector<Id> chain{value};
    while (chain.size() <= kLongestViewChain && is_view(function_[chain.back()].primitive) &&
           !stops.contains(chain.back())) {
      chain.push_back(function_[chain.back()].operands[0]);
    }
    for (; chain.size() > 1; chain.pop_back()) {
      const std::optional<View> view = view_of(function_, value, [&](Id id) { return id != chain.back(); });
      if (view && can_read(head, operand, *view) && !lays_out_windows(chain.back())) break;
    }
    return chain;
  }

  /// A view is either inside a head's group or in memory, so no operand may read through another's base.
  void place_head_operands(Id head) {
    std::vector<std::vector<Id>> chains(function_[head].operands.size());
    std::set<Id> bases;
    for (bool has_new_base = true; std::exchange(has_new_base, false);) {
      for (size_t i = 0; i < chains.size(); ++i) {
        chains[i] = readable_chain(head, i, bases);
        has_new_base |= bases.insert(chains[i].back()).second;
      }
    }
    for (size_t i = 0; i < chains.size(); ++i) {
      stored_[chains[i].back()] = true;
      view_lengths_[{head, i}] = chains[i].size() - 1;
    }
  }

  void bound_inlining() {
    std::vector<int> tree(function_.size());
    std::vector<int> reshapes(function_.size());
    for (Id id = 0; id < function_.size(); ++id) {
      if (stored_[id] || !reach_[id].is_reached) continue;
      const Instruction& instruction = function_[id];
      tree[id] = 1;
      for (const Id operand : instruction.operands) {
        tree[id] += stored_[operand] ? 1 : tree[operand];
        reshapes[id] = std::max(reshapes[id], stored_[operand] ? 0 : reshapes[operand]);
      }
      if (instruction.primitive == Primitive::Reshape) {
        reshapes[id] +=
            changes_more_than_unit_axes(function_[instruction.operands[0]].dims(), instruction.dims()) ? 1
                                                                                                       : 0;
      }
      stored_[id] = tree[id] > kLargestInlinedTree || reshapes[id] > kMostNestedReshapes;
    }
  }

  Group group_of(Id root) const {
    std::set<Id> members{root};
    const std::vector<Id>& operands = function_[root].operands;
    if (category(function_[root].primitive) == Category::Head) {
      for (size_t i = 0; i < operands.size(); ++i) {
        Id view = operands[i];
        for (size_t left = view_lengths_.at({root, i}); left > 0; --left, view = function_[view].operands[0])
          members.insert(view);
      }
    } else {
      for (std::vector<Id> stack = operands; !stack.empty();) {
        const Id id = stack.back();
        stack.pop_back();
        if ((stored_[id] && !is_repeated_number(id)) || !members.insert(id).second) continue;
        stack.insert(stack.end(), function_[id].operands.begin(), function_[id].operands.end());
      }
    }
    const auto piece = pieces_.find(root);
    return {{members.begin(), members.end()},
            {root},
            {piece == pieces_.end() ? Group::Output{root, root} : piece->second}};
  }

  const Function& function_;
  const FusionRules& rules_;
  std::vector<bool> stored_;
  std::vector<Reach> reach_;
  std::vector<std::vector<Id>> readers_;
  std::vector<bool> mixes_sampled_rows_;  // by elementwise work alone
  std::map<Id, Group::Output> pieces_;
  std::map<std::pair<Id, size_t>, size_t> view_lengths_;
};

}  // namespace

bool is_written_in_pieces(const Instruction& instruction) {
  return instruction.primitive == Primitive::Update ||
         (instruction.primitive == Primitive::Concat && instruction.operands.size() > kMostSelectedPieces);
}

Function insert_copies(Function function) {
  Function copied{std::move(function.parameters)};
  copied.instructions.reserve(function.instructions.size() + function.results.size());
  const auto copy_of = [&](Id id) {
    const Operation copy = Operation{Primitive::Reshape, copied[id].type}.set_dims(copied[id].dims());
    copied.instructions.push_back({copy, {id}, std::nullopt, copied[id].origin});
    return copied.size() - 1;
  };
  // A piece's copy follows it at once, so that both can be one kernel however late the concat comes.
  std::vector<int> piece_uses(function.size());
  for (const Instruction& instruction : function.instructions) {
    for (const Id piece : std::span(instruction.operands).subspan(first_piece(instruction)))
      ++piece_uses[piece];
  }
  std::vector<Id> renamed;
  for (Instruction& instruction : function.instructions) {
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      Id& operand = instruction.operands[i];
      int copy = 0;
      if (i >= first_piece(instruction))
        copy = piece_uses[operand]--;  // each use has its own, from the last back
      operand = renamed[operand] + copy;
    }
    copied.instructions.push_back(std::move(instruction));
    renamed.push_back(copied.size() - 1);
    for (int use = 0; use < piece_uses[renamed.size() - 1]; ++use) copy_of(renamed.back());
  }
  std::set<Id> taken;
  for (const Id result : function.results) {
    const Id id = renamed[result];
    const bool is_own = category(copied[id].primitive) != Category::Leaf && taken.insert(id).second;
    copied.results.push_back(is_own || typical_size(copied[id]) == 0 ? id : copy_of(id));
  }
  return copied;
}

std::vector<Group> seed_groups(const Function& function, const FusionRules& rules) {
  return Seeder(function, rules).run();
}

std::optional<View> view_of(const Function& function, Id value, const std::function<bool(Id)>& may_follow) {
  const int64_t rank = function[value].type.rank();
  Coordinates coordinates = loop_coordinates(function[value].dims());
  for (; is_view(function[value].primitive) && may_follow(value); value = function[value].operands[0]) {
    coordinates =
        source_coordinates(function[value], function[function[value].operands[0]].dims(), coordinates);
  }
  const Index position = linearize(coordinates, function[value].dims());
  if (!position.is_affine() || !position.offset().is_static()) return std::nullopt;
  View view{value, position.constant()};
  for (int axis = 0; axis < rank; ++axis) view.exact_strides.push_back(position.coefficient(axis));
  view.strides = view.exact_strides.least_aligned();
  return view;
}

}  // namespace graphrun::ir
