// A group becomes a kernel by asking for each output's element at the loop's point, and following that
// question back through the members: movement changes the coordinates, and anything outside the group is a
// load.
#include "codegen/kernel_builder.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <unordered_map>

#include "codegen/assumed_ranges.h"
#include "codegen/kernel_editor.h"
#include "codegen/run_time_sizes.h"
#include "codegen/scattered_stores.h"
#include "graph/error.h"
#include "graph/run_control.h"

namespace graphrun::codegen {
namespace {

/// Of a small constant that counts from 0, as the starts of rows do once they are folded. Shorter ones are
/// left to be loaded, so that layers which differ in them share their code.
std::optional<int64_t> step_of_counting(const ir::Instruction& source) {
  constexpr int64_t kShortestCounting = 64;
  const Tensor* const values = source.constant ? source.constant->evaluated() : nullptr;
  if (values == nullptr || values->dtype() != DType::I64 || values->size() < kShortestCounting ||
      values->size() > ir::Constant::kSmall)
    return std::nullopt;
  const auto step = values->at(1).as<int64_t>();
  if (step < 1 || step > INT32_MAX) return std::nullopt;
  for (int64_t i = 0; i < values->size(); ++i) {
    if (values->at(i).as<int64_t>() != i * step) return std::nullopt;
  }
  return step;
}

using ir::Category;
using ir::Coordinates;
using ir::Dim;
using ir::Dims;
using ir::Id;
using ir::Primitive;

class KernelBuilder {
 public:
  KernelBuilder(const ir::Function& function, const ir::Group& group, const Target& target)
      : function_(function), group_(group), target_(target) {}

  /// Nothing, with the reason in `objection`, if one loop nest cannot hold the group.
  std::optional<Kernel> build(std::string& objection) {
    choose_loops();
    spread_homes();
    for (const ir::Group::Output& output : group_.outputs) store(output);
    objection = objection_;
    if (!objection.empty()) return std::nullopt;
    canonicalize(kernel_);
    return std::move(kernel_);
  }

 private:
  bool is_member(Id id) const { return std::ranges::binary_search(group_.members, id); }
  bool is_computed_once(Id id) const { return std::ranges::binary_search(group_.once, id); }
  Dims shape_of(Id id) const { return function_[id].dims(); }
  Dim count_of(Id id) const {
    return function_[id].run_time.shape.empty() ? function_[id].type.size() : shape_of(id).count();
  }

  /// Records the first objection; building goes on with a placeholder expression.
  int object(const char* reason) {
    if (objection_.empty()) objection_ = reason;
    return editor_.literal(DType::Bool, false);
  }

  // The loops are those of the anchor: the head, else the first reduction, else the last output. A member's
  // "home" is the element of it that belongs to the loop's current point.

  void choose_loops() {
    const auto first_of = [&](Category wanted) {
      return std::ranges::find_if(group_.once,
                                  [&](Id id) { return category(function_[id].primitive) == wanted; });
    };
    if (const auto head = first_of(Category::Head); head != group_.once.end()) {
      loop_over(*head);
      add_head(*head);
    } else if (const auto reduction = first_of(Category::Reduction); reduction != group_.once.end()) {
      loop_over_reduction(*reduction);
    } else {
      loop_over(group_.outputs.back().value);
    }
  }

  void loop_over(Id anchor) {
    row_shape_ = element_shape_ = shape_of(anchor);
    row_count_ = element_count_ = count_of(anchor);
    kernel_.set_extents(row_shape_);
    kernel_.parallel_rank = kernel_.rank();
    homes_[anchor] = row_ = element_ = ir::loop_coordinates(row_shape_);
  }

  void loop_over_reduction(Id anchor) {
    const Id input = function_[anchor].operands[0];
    loop_over(anchor);
    element_shape_ = shape_of(input);
    element_count_ = count_of(input);
    for (const int64_t axis : function_[anchor].settings.axes) {
      element_[axis] = Index::axis(kernel_.rank(), element_shape_[axis]);
      kernel_.set_extents(kernel_.dims().followed_by({element_shape_[axis]}));
    }
    homes_[input] = element_;
  }

  /// Carries homes forward, so that a reshaped or transposed output is a store to other addresses.
  void spread_homes() {
    for (const Id id : group_.members) {
      const ir::Instruction& instruction = function_[id];
      const auto source =
          std::ranges::find_if(instruction.operands, [&](Id operand) { return homes_.contains(operand); });
      if (homes_.contains(id) || source == instruction.operands.end()) continue;
      const Coordinates& home = homes_.at(*source);
      if (is_elementwise(instruction.primitive) || instruction.primitive == Primitive::Check) {
        homes_[id] = home;
      } else if (instruction.primitive == Primitive::Reshape) {
        homes_[id] = ir::reshape_coordinates(home, shape_of(*source), shape_of(id));
        home_sources_[id] = *source;
      } else if (instruction.primitive == Primitive::Transpose) {
        for (const int64_t axis : instruction.settings.axes) homes_[id].push_back(home[axis]);
      }
    }
  }

  std::optional<Coordinates> home_of(Id id) const {
    if (homes_.contains(id)) return homes_.at(id);
    const Dim size = count_of(id);
    if (size == element_count_) return ir::reshape_coordinates(element_, element_shape_, shape_of(id));
    if (size == row_count_) return ir::reshape_coordinates(row_, row_shape_, shape_of(id));
    return function_[id].primitive == Primitive::Check ? home_on_first_axes(id) : std::nullopt;
  }

  /// A map that gathers rows may wrap and check their indices again for each piece, and so spare a launch.
  std::optional<Coordinates> home_on_first_axes(Id id) const {
    constexpr int64_t kMostElements = 1 << 22;
    const DType dtype = function_[id].type.dtype;
    if (!target_.repeats_checks() || kernel_.head || kernel_.reduces() || is_float(dtype) ||
        element_count_.typical() > kMostElements)
      return std::nullopt;
    const auto is_check = [&](Id member) { return function_[member].primitive == Primitive::Check; };
    const Dims shape = shape_of(id);
    if (std::ranges::none_of(group_.once, is_check) || shape.size() >= element_.size() ||
        shape != element_shape_.first(shape.size()))
      return std::nullopt;
    return Coordinates(element_.begin(), element_.begin() + std::ssize(shape));
  }

  int add_buffer(Id id, bool is_written, int64_t offset = 0) {
    const ir::Instruction& instruction = function_[id];
    const bool is_check = instruction.primitive == Primitive::Check;
    kernel_.buffers.push_back(
        {.dtype = is_check ? DType::I32 : instruction.type.dtype,
         .is_written = is_written,
         .is_constant = instruction.constant.has_value(),
         .value = id,
         .offset = offset,
         .size = is_check ? 1 : std::max<int64_t>(typical_size(instruction) - offset, 1)});
    return static_cast<int>(kernel_.buffers.size()) - 1;
  }

  int buffer_of(Id id, bool is_written) {
    if (!buffers_.contains(id)) buffers_[id] = add_buffer(id, is_written);
    return buffers_.at(id);
  }

  void add_head(Id id) {
    head_ = id;
    kernel_.head = Head{function_[id]};
    for (const Id operand : function_[id].operands) {
      const auto view =
          view_of(function_, operand, [&](Id step) { return is_member(step) && !is_computed_once(step); });
      if (!view || is_member(view->base)) {
        object("a matmul or convolution would read what its own kernel computes");
        return;
      }
      Head::Operand read{add_buffer(view->base, false, view->offset)};
      kernel_.head->operands.push_back(read.set(shape_of(operand), view->exact_strides));
    }
  }

  /// One element of a value, in its compute dtype. Where `guard` is false the coordinates may be out of
  /// range, and the result is not used. The recursion goes as deep as the group is long, so the functions on
  /// its path leave making an Expr, which is large, to others.
  int element(Id id, const Coordinates& at, int guard) {
    if (!objection_.empty()) return object("");
    const auto key = std::tuple(id, at, guard);
    if (const auto found = elements_.find(key); found != elements_.end()) return found->second;
    if (is_computed_once(id)) {
      const Dim size = count_of(id);
      const bool fits = size == element_count_ || (size == row_count_ && !varies_within_row(at)) ||
                        is_repeated_cheaply(id) || at == home_on_first_axes(id);
      if (!fits || guard != kNoGuard || !placed_.try_emplace(id, at).second)
        return object("a value would be computed more than once");
    }
    return elements_[key] = is_member(id) ? compute(id, at, guard) : load(id, at, guard);
  }

  /// As what belongs to a pixel is for three channels, or for each four that a thread samples. That takes
  /// less time than storing it would.
  bool is_repeated_cheaply(Id id) const {
    constexpr int64_t kMostRepeats = 4;
    constexpr int64_t kMostChannelsOfThread = 8;
    constexpr int64_t kTapsInPlane = 4;
    if (kernel_.head || kernel_.reduces() || !is_elementwise(function_[id].primitive)) return false;
    const std::optional<Dim> repeats = element_count_.divided_exactly(count_of(id));
    if (!repeats || !repeats->is_static()) return false;
    const auto gathers = [&](Id member) { return function_[member].primitive == Primitive::Gather; };
    return repeats->fixed() <= kMostRepeats ||
           (target_.repeats_interpolations() &&
            (repeats->fixed() % kMostRepeats == 0 || repeats->fixed() <= kMostChannelsOfThread) &&
            std::ranges::count_if(group_.members, gathers) >= kTapsInPlane);
  }

  bool varies_within_row(const Coordinates& at) const {
    return std::ranges::any_of(at, [&](const Index& index) {
      return (axes_of(kernel_, ranges_.resolved(index)) & kernel_.reduced_axes()) != 0;
    });
  }

  int load(Id id, const Coordinates& at, int guard) {
    const ir::Instruction& source = function_[id];
    if (source.constant && source.constant->type().size() == 1)
      return editor_.literal(compute_dtype(source.type.dtype), source.constant->value().at(0));
    const Index place = ranges_.resolved(ir::linearize(at, source.dims()));
    if (const std::optional<int64_t> step = step_of_counting(source)) return editor_.position(place * *step);
    return editor_.load(buffer_of(id, false), place, guard);
  }

  int compute(Id id, const Coordinates& at, int guard) {
    const ir::Instruction& instruction = function_[id];
    if (home_sources_.contains(id) && at == homes_.at(id))
      return element(home_sources_.at(id), homes_.at(home_sources_.at(id)), guard);
    switch (category(instruction.primitive)) {
      case Category::Elementwise: {
        std::vector<int> operands;
        for (const Id operand : instruction.operands) operands.push_back(element(operand, at, guard));
        return apply_elementwise(instruction, operands);
      }
      case Category::Movement: return compute_movement(instruction, at, guard);
      case Category::Reduction: return compute_reduce(instruction, at);
      case Category::Effect: return element(instruction.operands[0], at, guard);
      case Category::Head: return head_element(id, at);
      case Category::Leaf: break;
    }
    fail_internal("a {} is loaded, not computed", instruction.primitive);
  }

  int compute_movement(const ir::Instruction& instruction, const Coordinates& at, int guard) {
    switch (as_movement(instruction.primitive)) {
      case ir::Movement::Iota: return editor_.position(ranges_.resolved(at[0]));
      case ir::Movement::Size: return editor_.size(instruction.offsets()[0]);
      case ir::Movement::Update: fail_internal("an update is written in place, not computed");
      case ir::Movement::Pad: return compute_pad(instruction, at, guard);
      case ir::Movement::Concat: return compute_concat(instruction, at, guard);
      case ir::Movement::Gather: return compute_gather(instruction, at, guard);
      case ir::Movement::Reshape:
      case ir::Movement::Transpose:
      case ir::Movement::Broadcast:
      case ir::Movement::Slice:
      case ir::Movement::Window: break;
    }
    const Id operand = instruction.operands[0];
    return element(operand, source_coordinates(instruction, shape_of(operand), at), guard);
  }

  int head_element(Id id, const Coordinates& at) {
    if (id != head_) return object("a kernel has only one matmul or convolution");
    if (at != element_) return object("the epilogue would read other elements than its own");
    return editor_.add({.kind = Expr::Kind::Head,
                        .dtype = compute_dtype(function_[id].type.dtype),
                        .axes = (AxisSet{1} << kernel_.rank()) - 1});
  }

  int apply_elementwise(const ir::Instruction& instruction, const std::vector<int>& operands) {
    const DType dtype = instruction.type.dtype;
    if (instruction.primitive == Primitive::Convert)
      return editor_.widen(editor_.convert(operands[0], dtype));
    if (instruction.primitive == Primitive::Bitcast) {
      return editor_.widen(
          editor_.apply(Primitive::Bitcast, dtype,
                        {editor_.convert(operands[0], function_[instruction.operands[0]].type.dtype)}));
    }
    const bool is_gate = instruction.primitive == Primitive::Erf || instruction.primitive == Primitive::Tanh;
    return editor_.add({.kind = Expr::Kind::Apply,
                        .dtype = compute_dtype(dtype),
                        .primitive = instruction.primitive,
                        .operands = operands,
                        .accuracy = is_gate && is_half(dtype) ? dtype : instruction.settings.accuracy});
  }

  /// Returns the guard under which the coordinate is in range, as it then counts.
  int confine(Index& coordinate, const Dim& extent, int guard) {
    if (coordinate.is_within(extent)) return guard;
    guard = editor_.also_in_range(guard, ranges_.resolved(coordinate), extent);
    coordinate = ranges_.within(coordinate, extent);
    return guard;
  }

  int compute_pad(const ir::Instruction& pad, Coordinates at, int guard) {
    const Dims shape = shape_of(pad.operands[0]);
    const Dims amounts = pad.offsets();
    int inside = guard;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      at[axis] = at[axis] + -amounts[axis];
      if (amounts[axis] != 0 || amounts[shape.size() + axis] != 0)
        inside = confine(at[axis], shape[axis], inside);
    }
    const int value = element(pad.operands[0], at, inside);
    return editor_.select(inside, value, element(pad.operands[1], {}, kNoGuard));
  }

  int compute_concat(const ir::Instruction& concat, Coordinates at, int guard) {
    const int64_t axis = concat.settings.axes[0];
    Index position = at[axis];
    std::optional<int> result;
    for (const Id piece : concat.operands) {
      const Dim extent = shape_of(piece)[axis];
      const Index actual = ranges_.resolved(position);
      if (!always_less(actual.highest(), 0) && !always_at_most(extent, actual.lowest())) {
        at[axis] = position;
        const int inside = confine(at[axis], extent, guard);
        const int value = element(piece, at, inside);
        result = result ? editor_.select(inside, value, *result) : value;
      }
      position = position + -extent;
    }
    return result ? *result : editor_.literal(compute_dtype(concat.type.dtype), 0);
  }

  /// An index that comes from an i32 is clamped as such, which is far cheaper in vectors.
  int clamped(int index, const Dim& extent) {
    const Expr& wide = kernel_.exprs[index];
    const bool is_narrow = wide.kind == Expr::Kind::Apply && wide.primitive == Primitive::Convert &&
                           kernel_.exprs[wide.operands[0]].dtype == DType::I32 &&
                           guard_less(extent, INT32_MAX);
    const DType dtype = is_narrow ? DType::I32 : DType::I64;
    if (is_narrow) index = wide.operands[0];
    index = editor_.apply(Primitive::Max, dtype, {index, editor_.literal(dtype, 0)});
    const int last = extent.is_static() ? editor_.literal(dtype, extent.fixed() - 1)
                                        : editor_.convert(editor_.size(extent - 1), dtype);
    return editor_.convert(editor_.apply(Primitive::Min, dtype, {index, last}), DType::I64);
  }

  int compute_gather(const ir::Instruction& gather, const Coordinates& at, int guard) {
    const int64_t axis = gather.settings.axes[0];
    const Dim extent = shape_of(gather.operands[0])[axis];
    const auto first = at.begin() + axis;
    const auto last = first + std::ssize(shape_of(gather.operands[1]));
    // A guard on another axis would make the index vary along that one too.
    const Dims shape = shape_of(gather.operands[1]);
    const auto is_within = [&](const Index& index, const Dim& length) {
      return ranges_.resolved(index).is_within(length);
    };
    const bool is_safe = !is_member(gather.operands[1]) && std::equal(first, last, shape.begin(), is_within);
    const int index = element(gather.operands[1], {first, last}, is_safe ? kNoGuard : guard);
    const std::optional<Index> terms = as_bounded_index(kernel_, index);
    Coordinates source(at.begin(), first);
    const bool is_offset = terms && terms->terms().size() > 1 && terms->is_within(extent);
    source.push_back(is_offset ? *terms : Index::value(clamped(index, extent), extent));
    source.insert(source.end(), last, at.end());
    return element(gather.operands[0], source, guard);
  }

  int compute_reduce(const ir::Instruction& reduction, Coordinates at) {
    const Id input = reduction.operands[0];
    const Dims reduced = shape_of(input).permuted(reduction.settings.axes);
    const Dims loops = kernel_.dims().from(kernel_.parallel_rank);
    if (!kernel_.reduces() || reduced.count() != loops.count() || reduction.dims().count() != row_count_)
      return object("the reductions have different rows");
    const Coordinates within =
        ir::reshape_coordinates(ir::loop_coordinates(loops, kernel_.parallel_rank), loops, reduced);
    for (size_t i = 0; i < within.size(); ++i) at[reduction.settings.axes[i]] = within[i];
    const int value = element(input, at, kNoGuard);
    return editor_.add({.kind = Expr::Kind::Reduce,
                        .dtype = compute_dtype(reduction.type.dtype),
                        .combiner = reduction.settings.combiner,
                        .operands = {value}});
  }

  void store(const ir::Group::Output& output) {
    std::optional<Coordinates> at = home_of(output.value);
    if (!at) {
      object("the outputs have different sizes");
      return;
    }
    const int value = element(output.value, *at, kNoGuard);
    const ir::Instruction& destination = function_[output.buffer];
    const int buffer = buffer_of(output.buffer, true);
    if (destination.primitive == Primitive::Check) {
      kernel_.stores.push_back(
          {buffer, 0, editor_.literal(DType::I32, 1), editor_.apply(Primitive::Not, DType::Bool, {value})});
      return;
    }
    if (output.buffer != output.value)
      (*at)[destination.settings.axes[0]] = (*at)[destination.settings.axes[0]] + output.start;
    kernel_.stores.push_back(
        {buffer, ir::linearize(*at, destination.dims()), editor_.convert(value, destination.type.dtype)});
  }

  const ir::Function& function_;
  const ir::Group& group_;
  const Target& target_;
  Kernel kernel_;
  KernelEditor editor_{kernel_};
  AssumedRanges ranges_;
  std::string objection_;
  Id head_ = -1;
  Dims row_shape_;
  Dims element_shape_;
  Dim row_count_;
  Dim element_count_;
  Coordinates row_;
  Coordinates element_;
  std::map<Id, Coordinates> homes_;
  std::map<Id, Id> home_sources_;  // of the reshapes whose home follows from their operand's
  std::map<Id, Coordinates> placed_;
  std::map<Id, int> buffers_;
  std::map<std::tuple<Id, Coordinates, int>, int> elements_;
};

/// What no target is asked about: heads other than products keep their result as it is.
std::string objection_to_epilogue(const Kernel& kernel) {
  if (!kernel.head) return "";
  const Primitive head = kernel.head->operation.primitive;
  const ir::HeadInfo::Epilogue epilogue = info(head).head.epilogue;
  if (epilogue == ir::HeadInfo::Epilogue::Any) return "";
  const Store& store = kernel.stores[0];
  const size_t conversions = is_half(kernel.head->operation.type.dtype) ? 1 : 0;
  const bool only_stores = kernel.stores.size() == 1 && kernel.exprs.size() == 1 + conversions &&
                           kernel.buffers[store.buffer].dtype == kernel.head->operation.type.dtype;
  const bool in_order = store.index == ir::linearize(ir::loop_coordinates(kernel.dims()), kernel.dims());
  return only_stores &&
                 (in_order || (epilogue == ir::HeadInfo::Epilogue::StridedStore && store.index.is_affine()))
             ? ""
             : format("a {} has no epilogue", head);
}

/// One that transposes only before is still on its way back, as a group norm with its channels last is.
bool transposes_after_reducing(const ir::Function& function, const ir::Group& group) {
  const auto is = [&](Primitive primitive) {
    return [&function, primitive](Id id) { return function[id].primitive == primitive; };
  };
  return std::any_of(std::ranges::find_if(group.members, is(Primitive::Reduce)), group.members.end(),
                     is(Primitive::Transpose));
}

}  // namespace

ir::FusionRules GroupKernels::fusion_rules(bool enabled) {
  const auto reads_in_place = [this](const ir::Function& function, Id consumer, size_t operand,
                                     const ir::View& view) {
    return target_.reads_in_place(function[consumer], operand,
                                  function[function[consumer].operands[operand]].dims().least_aligned(),
                                  view);
  };
  return {
      enabled, target_.repeats_interpolations(), target_.gathers_slowly(), reads_in_place,
      [this](const ir::Function& function, const ir::Group& group) { return objection_to(function, group); }};
}

std::string GroupKernels::objection_to(const ir::Function& function, const ir::Group& group) {
  GroupForms::Form form = forms_.of(function, group);
  const auto [entry, is_new] = objections_.try_emplace(form.key);
  std::string& reason = entry->second;
  if (!is_new) return reason;
  std::optional<Kernel> kernel = KernelBuilder(function, group, target_).build(reason);
  if (!kernel) return reason;
  reason = objection_to_epilogue(*kernel);
  if (reason.empty()) reason = target_.objection(*kernel);
  if (reason.empty() && (kernel->head || transposes_after_reducing(function, group)) &&
      would_transpose_slowly(typical(*kernel), target_.fewest_transposed_elements()))
    reason = "a map would transpose its result faster, in tiles";
  if (!reason.empty()) return reason;
  for (const Id absorbed : group.once) accepted_.erase(absorbed);
  accepted_.emplace(group.once.back(), Accepted{std::move(form), std::move(*kernel)});
  return "";
}

Kernel GroupKernels::kernel_of(const ir::Function& function, const ir::Group& group,
                               const GroupForms::Form& form) {
  auto accepted = accepted_.extract(group.once.back());
  if (accepted && accepted.mapped().form == form) return std::move(accepted.mapped().kernel);
  std::string objection;
  std::optional<Kernel> kernel = KernelBuilder(function, group, target_).build(objection);
  if (!kernel) fail_internal("%{} has no kernel: {}", group.once.back(), objection);
  return std::move(*kernel);
}

std::vector<Kernel> GroupKernels::build(const ir::Function& function, std::span<const ir::Group> groups) {
  struct Original {
    size_t kernel;
    std::vector<Id> values;
  };
  std::unordered_map<Hash, Original> originals;
  std::vector<Kernel> kernels;
  kernels.reserve(groups.size());
  for (const ir::Group& group : groups) {
    check_cancelled();
    GroupForms::Form form = forms_.of(function, group);
    if (const auto found = originals.find(form.key); found != originals.end()) {
      const auto& [kernel, values] = found->second;
      for (Buffer& buffer : kernels.emplace_back(kernels[kernel]).buffers)
        buffer.value = form.values[std::ranges::find(values, buffer.value) - values.begin()];
      continue;
    }
    kernels.push_back(kernel_of(function, group, form));
    originals[form.key] = {kernels.size() - 1, std::move(form.values)};
  }
  return kernels;
}

}  // namespace graphrun::codegen
