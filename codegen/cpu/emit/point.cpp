#include "codegen/cpu/emit/point.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "codegen/cpu/emit/elementwise.h"
#include "codegen/cpu/emit/math.h"
#include "codegen/cpu/emit/shuffles.h"
#include "codegen/cpu/schedule/loop_costs.h"
#include "graph/error.h"

namespace graphrun::codegen::cpu {
namespace {

/// The plain terms that are the same all along `axis`.
Index shared_by_lanes(const Kernel& kernel, const Index& index, int axis) {
  Index shared;
  for (const auto& [coefficient, atom] : index.terms()) {
    if (atom.dividend) continue;
    const Index term =
        (atom.kind == Index::Atom::Kind::Axis ? Index::axis : Index::value)(atom.id, atom.max + 1);
    if ((axes_of(kernel, term) >> axis & 1) == 0) shared = shared + term * coefficient;
  }
  return shared;
}

bool is_less_its_maximum(const Kernel& kernel, int id) {
  const Expr& difference = kernel.exprs[id];
  if (difference.kind != Expr::Kind::Apply || difference.primitive != ir::Primitive::Sub) return false;
  const Expr& shift = kernel.exprs[difference.operands[1]];
  const bool is_raised = shift.kind == Expr::Kind::Apply && shift.primitive == ir::Primitive::Max;
  const Expr& largest = is_raised ? kernel.exprs[shift.operands[0]] : shift;
  return largest.kind == Expr::Kind::Reduce && largest.combiner == ir::Combiner::Max &&
         largest.operands[0] == difference.operands[0];
}

bool is_added_to_one(const Kernel& kernel, int id) {
  return std::ranges::any_of(kernel.exprs, [&](const Expr& sum) {
    if (sum.kind != Expr::Kind::Apply || sum.primitive != ir::Primitive::Add ||
        std::ranges::count(sum.operands, id) != 1)
      return false;
    const Expr& other = kernel.exprs[sum.operands[sum.operands[0] == id ? 1 : 0]];
    return other.kind == Expr::Kind::Constant && other.value.as<double>() == 1;
  });
}

std::vector<int> conjuncts_of(const Kernel& kernel, int guard) {
  const Expr& expr = kernel.exprs[guard];
  if (expr.kind != Expr::Kind::Apply || expr.primitive != ir::Primitive::And) return {guard};
  std::vector<int> all = conjuncts_of(kernel, expr.operands[0]);
  std::ranges::copy(conjuncts_of(kernel, expr.operands[1]), std::back_inserter(all));
  return all;
}

/// Whether it is the last of several gathers from one table, as the taps of an interpolation are.
bool is_last_tap(const Kernel& kernel, const Expr& load) {
  const auto is_tap = [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && expr.buffer == load.buffer && expr.guard == kNoGuard &&
           !inputs_of(expr).empty();
  };
  return is_tap(load) && std::ranges::count_if(kernel.exprs, is_tap) > 1 &&
         &*std::find_if(kernel.exprs.rbegin(), kernel.exprs.rend(), is_tap) == &load;
}

/// A gather takes as long with no lane on, as for the pieces of a concat that lie elsewhere.
Value gather_if_any(Pointer from, Value mask) {
  const Variable result(splat(from.builder->constant(from.dtype, 0), from.lanes));
  from.builder->when(mask.lanes > 1 ? any_lane(mask) : mask,
                     [&] { result.set(load(from, from.lanes, mask)); });
  return result.get();
}

}  // namespace

Point::Point(const Kernel& kernel, const VectorLoop& loop, Pointer buffers)
    : kernel_(&kernel),
      builder_(buffers.builder),
      loop_(loop),
      size_arguments_(std::make_shared<SizeArguments>(kernel)),
      uses_(kernel.exprs.size()),
      coordinates_(kernel.rank()),
      values_(kernel.exprs.size()),
      known_(kernel.exprs.size()),
      is_chased_(find_chased_loads(kernel, loop.axis)) {
  for (const Buffer& buffer : kernel.buffers)
    buffers_.push_back(load_pointer(buffers, std::ssize(buffers_), buffer.dtype));
  for (int64_t i = 0; i < std::ssize(size_arguments_->values()); ++i)
    sizes_.push_back(load(load_pointer(buffers, std::ssize(buffers_), DType::I64) + i));
  for (const Expr& expr : kernel.exprs) {
    for (const int operand : expr.operands) ++uses_[operand];
  }
  for (const Store& store : kernel.stores) ++uses_[store.value];
}

Value Point::size(const ir::Dim& dim) const {
  if (dim.is_static()) return builder_->integer(dim.fixed());
  const auto [factor, number] = size_arguments_->find(dim);
  return sizes_[number] * factor;
}

Point Point::at(int axis, Value coordinate) const {
  Point point = *this;
  point.coordinates_[axis] = coordinate;
  point.fixed_ |= AxisSet{1} << axis;
  return point;
}

Point Point::in_kernel(const Kernel& kernel) const {
  Point point = *this;
  point.kernel_ = &kernel;
  return point;
}

Point Point::at_vector(Value first, int64_t count) const {
  Point point = at(loop_.axis, first);
  point.lanes_ = loop_.lanes;
  point.is_aligned_ = false;
  if (count < loop_.lanes) point.keep_lanes(builder_->integer(count));
  return point;
}

Point Point::at_rows(int axis, Value first, Value count) const {
  Point point = *this;
  point.loop_.axis = axis;
  point = point.at_vector(first, loop_.lanes);
  point.keep_lanes(count);
  return point;
}

void Point::keep_lanes(Value count) {
  active_ = count;
  mask_ = builder_->steps(DType::I32, lanes_) < cast(count, DType::I32);
}

void Point::for_each_vector(Value begin, Value end, int64_t granule, const std::function<void(Point&)>& body,
                            bool is_aligned) const {
  const auto run = [&](Value from, Value to, int lanes, bool may_overshoot) {
    const bool overlaps = may_overshoot && loop_.overlaps_at_end;
    builder_->loop(from, to, lanes, [&](Value first) {
      Point point = at(loop_.axis, overlaps ? at_most(first, end - lanes) : first);
      point.lanes_ = lanes;
      point.is_aligned_ = is_aligned && !overlaps;
      if (may_overshoot && !overlaps) point.keep_lanes(at_most(end - first, lanes));
      body(point);
    });
  };
  if (granule % loop_.wide_lanes == 0) return run(begin, end, loop_.wide_lanes, false);
  const Value tail = end - ((end - begin) & (loop_.wide_lanes - 1));
  run(begin, tail, loop_.wide_lanes, false);
  run(tail, end, loop_.lanes, granule % loop_.lanes != 0);
}

void Point::hoist(std::span<const int> roots) {
  const std::vector<Expr>& exprs = kernel_->exprs;
  std::vector<bool> needed(exprs.size());
  for (const int root : roots) needed[root] = true;
  for (size_t id = exprs.size(); id-- > 0;) {
    if (!needed[id] || values_[id]) continue;
    for (const int input : inputs_of(exprs[id])) needed[input] = true;
  }
  for (int id = 0; id < std::ssize(exprs); ++id) {
    const Expr& expr = exprs[id];
    if (!needed[id] || values_[id] || (expr.axes & ~fixed_) != 0) continue;
    const auto is_known = [&](int input) { return static_cast<bool>(values_[input]); };
    if (!std::ranges::all_of(inputs_of(expr), is_known)) continue;
    if (!read_with_next_tap(id, needed)) values_[id] = compute(id);
  }
}

/// Of a warp, or of a table that is interpolated. False if no such gather follows this one.
bool Point::read_with_next_tap(int id, const std::vector<bool>& needed) {
  const std::vector<Expr>& exprs = kernel_->exprs;
  const Expr& left = exprs[id];
  const auto is_tap = [&](int tap) {
    const Expr& expr = exprs[tap];
    return expr.kind == Expr::Kind::Load && expr.buffer == left.buffer && expr.axes == left.axes &&
           needed[tap] && !values_[tap] && !is_chased_[tap] && expr.guard == kNoGuard &&
           !inputs_of(expr).empty() && !stride_of(expr.index) && gathers_words(expr);
  };
  if (!is_tap(id) || enlarges(left) || short_table_of(left)) return false;
  int next = id + 1;
  while (next < std::ssize(exprs) && !is_tap(next)) ++next;
  if (next == std::ssize(exprs)) return false;
  const Expr& right = exprs[next];
  const Index shared = shared_by_lanes(*kernel_, left.index, loop_.axis);
  if (shared != shared_by_lanes(*kernel_, right.index, loop_.axis)) return false;
  hoist(inputs_of(right));
  if (!std::ranges::all_of(inputs_of(right), [&](int input) { return static_cast<bool>(values_[input]); }))
    return false;
  prefetch_table(left);
  const std::array<Value, 2> taps =
      gather_neighbours(address(left.buffer, shared), each_lane(left.index + shared * -1),
                        each_lane(right.index + shared * -1), mask_, reuses_positions(left));
  values_[id] = taps[0];
  values_[next] = taps[1];
  return true;
}

/// Whether its lanes fill one register, which can be permuted.
bool Point::gathers_words(const Expr& load) const {
  const Isa isa = builder_->isa();
  return loop_.has_narrow_indices && size_of(load.dtype) == 4 && lanes_ == isa.float_lanes() &&
         isa.has(Feature::Avx2);
}

std::optional<int64_t> Point::short_table_of(const Expr& load) const {
  const std::optional<int64_t> length =
      gathers_words(load) ? permuted_table(*kernel_, load, loop_.axis, builder_->isa()) : std::nullopt;
  return length && enlarges(load) && *length > 2 * lanes_ ? std::nullopt : length;
}

/// As a resize may. Its lanes then lie close together, which one test finds for all lines.
bool Point::enlarges(const Expr& load) const {
  return reuses_positions(load) && kernel_->rows() > load.index.highest().typical() + 1;
}

/// Whether its lanes lie alike in all lines.
bool Point::reuses_positions(const Expr& load) const {
  const Index own = load.index + shared_by_lanes(*kernel_, load.index, loop_.axis) * -1;
  return axes_of(*kernel_, own) == AxisSet{1} << loop_.axis && kernel_->rank() > 1;
}

Value Point::value(int id) {
  if (!values_[id]) hoist({&id, 1});
  if (!values_[id]) fail_internal("e{} is used before its loops have run:\n{}", id, to_text(*kernel_));
  return values_[id];
}

Value Point::holds_throughout(int check) const {
  const Expr& expr = kernel_->exprs[check];
  Index corner = expr.index;
  int64_t below = 0;
  int64_t above = 0;
  for (int axis = 0; axis < kernel_->rank(); ++axis) {
    const bool is_reduced = axis >= kernel_->parallel_rank;
    if (!is_reduced && axis != loop_.axis) continue;
    const int64_t stride = expr.index.stride(axis);
    (stride < 0 ? below : above) += stride * ((is_reduced ? kernel_->extents[axis] : lanes_) - 1);
    if (is_reduced) corner = corner + Index::axis(axis, kernel_->extents[axis]) * -stride;
  }
  const Value first = first_lane(corner);
  return (first + below >= 0) & (first + above < size(expr.extent));
}

void Point::assume(std::span<const int> checks, bool hold) {
  for (const int check : checks) known_[check] = hold;
  for (int id = 0; id < std::ssize(values_); ++id) {
    const Expr& expr = kernel_->exprs[id];
    if (expr.kind == Expr::Kind::Apply && expr.primitive == ir::Primitive::And) {
      const std::optional<bool> first = known_[expr.operands[0]];
      const std::optional<bool> second = known_[expr.operands[1]];
      if (first == false || second == false) known_[id] = false;
      if (first == true && second == true) known_[id] = true;
    }
    if (const std::optional<bool> holds = known_[id]) values_[id] = builder_->constant(DType::Bool, *holds);
  }
}

Value Point::compute(int id) const {
  const Expr& expr = kernel_->exprs[id];
  switch (expr.kind) {
    case Expr::Kind::Constant: return builder_->constant(expr.dtype, expr.value);
    case Expr::Kind::Load: return read(expr, is_chased_[id]);
    case Expr::Kind::Position: return cast(each_lane(expr.index), DType::I64);
    case Expr::Kind::InRange: {
      // Seen without its sign, a negative index is beyond any extent.
      const Value index = each_lane(expr.index);
      if (index.dtype == DType::I64) return cast(index, DType::U64) < cast(size(expr.extent), DType::U64);
      return cast(index, DType::U32) < cast(at_most(size(expr.extent), INT32_MAX), DType::U32);
    }
    case Expr::Kind::Apply: return apply(id);
    case Expr::Kind::Head:
    case Expr::Kind::Partner:
    case Expr::Kind::Reduce: break;
  }
  return {};
}

Value Point::apply(int id) const {
  const Expr& expr = kernel_->exprs[id];
  std::vector<Value> operands;
  operands.reserve(expr.operands.size());
  for (const int operand : expr.operands) operands.push_back(values_[operand]);
  const Value a = operands.front();
  const Value b = operands.back();

  if (expr.primitive == ir::Primitive::Select && known_[expr.operands[0]])
    return operands[known_[expr.operands[0]] == true ? 1 : 2];

  if (is_masked_fill(expr)) {
    const Expr& padded = kernel_->exprs[expr.operands[1]];
    if (stride_of(padded.index) != 1) return read_padded_line(padded, b);
    return load(mapped_address(padded, a), lanes_, both(a), b);
  }

  // All readers of a product must see the same rounding, or x - max(x) could be far above 0.
  if (expr.primitive == ir::Primitive::Mul && uses_[id] == 1) return fusible_product(a, b);

  if (expr.primitive == ir::Primitive::Exp && expr.dtype == DType::F32) {
    if (is_less_its_maximum(*kernel_, expr.operands[0])) return emit_exp_of_negative(a);
    if (uses_[id] == 1 && is_added_to_one(*kernel_, id)) return emit_exp_beside_one(a);
  }

  // Against a number, as in ReLU, one comparison also finds a NaN.
  const Expr& last = kernel_->exprs[expr.operands.back()];
  if (last.kind == Expr::Kind::Constant && !std::isnan(last.value.as<double>())) {
    if (expr.primitive == ir::Primitive::Max) return select(a <= b, b, a);
    if (expr.primitive == ir::Primitive::Min) return select(a >= b, b, a);
  }
  return emit_primitive(expr.primitive, expr.dtype, operands, active_);
}

/// Whether it only fills the lanes of a window's tap that lie in the padding, as a masked load can.
bool Point::is_masked_fill(const Expr& choice) const {
  if (choice.primitive != ir::Primitive::Select || !kernel_->reduces() || choice.dtype == DType::Bool)
    return false;
  const Expr& padded = kernel_->exprs[choice.operands[1]];
  return padded.kind == Expr::Kind::Load && padded.guard == choice.operands[0] &&
         uses_[choice.operands[1]] == 1 && values_[padded.guard].lanes > 1 &&
         (stride_of(padded.index) == 1 ||
          (values_[choice.operands[2]].lanes == 1 && bound_of_strided_line(padded) != nullptr));
}

/// The one check in the load's guard that differs between lanes, if both take the same few steps. It then
/// bounds the line that they lie in.
const Expr* Point::bound_of_strided_line(const Expr& load) const {
  const std::optional<int64_t> stride = stride_of(load.index);
  if (!stride || !is_shuffled_stride(*stride, load.dtype, true, builder_->isa()) || !load.index.is_affine() ||
      !loop_.has_narrow_indices || !builder_->isa().has(Feature::Avx512))
    return nullptr;
  std::vector<int> checks = conjuncts_of(*kernel_, load.guard);
  std::erase_if(checks, [&](int id) { return values_[id].lanes == 1; });
  if (checks.size() != 1) return nullptr;
  const Expr& check = kernel_->exprs[checks[0]];
  return check.kind == Expr::Kind::InRange && check.index.is_affine() && check.index.highest().is_static() &&
                 check.index.min() <= 0 && stride_of(check.index) == stride
             ? &check
             : nullptr;
}

/// It reads whole strides of the line, so the masks need no shuffles, and the taps within one share their
/// loads.
Value Point::read_padded_line(const Expr& expr, Value fill) const {
  const Expr& bound = *bound_of_strided_line(expr);
  const auto stride = static_cast<int>(*stride_of(expr.index));
  Point strides = *this;
  Value phase = builder_->integer(0);
  const int tap = kernel_->rank() - 1;
  // In a loop over the taps, every phase would be shuffled for each.
  if (bound.index.coefficient(tap) == 1 && expr.index.coefficient(tap) == 1 &&
      (stride == 2 || may_unroll_rows(*kernel_))) {
    phase = (at(loop_.axis, phase).first_lane(bound.index) % stride + stride) % stride;
    strides = at(tap, coordinates_[tap] - phase);
  }
  Value end = at_most(size(bound.extent), std::max<int64_t>(bound.index.max() + 1, 0));
  for (const int check : conjuncts_of(*kernel_, expr.guard)) {
    if (values_[check].lanes == 1) end = select(values_[check], end, 0);
  }
  const Value positions =
      cast(strides.first_lane(bound.index), DType::I32) + builder_->steps(DType::I32, lanes_);
  const Pointer from = strides.address(expr.buffer, expr.index);
  builder_->when(phase < 1, [&] { prefetch_beyond(from, stride * lanes_, CacheLevel::First); });
  std::vector<Value> pieces;
  for (int first = 0; first < stride * lanes_; first += lanes_)
    pieces.push_back(
        load(from + first, lanes_, cast(positions + first, DType::U32) < cast(end, DType::U32), fill));
  const std::vector<Value> phases = deinterleave(pieces);
  Value line = phases[0];
  for (int other = 1; other < stride; ++other) line = select(equal(phase, other), phases[other], line);
  return line;
}

Value Point::read(const Expr& expr, bool is_chased) const {
  if (expr.guard != kNoGuard && known_[expr.guard] == false) return builder_->constant(expr.dtype, 0);
  const Value guard = expr.guard == kNoGuard || known_[expr.guard] ? Value() : values_[expr.guard];
  const std::optional<int64_t> stride = stride_of(expr.index);
  if (stride == 0) {
    if (!guard || guard.lanes == 1) return load(address(expr.buffer, expr.index), 1, guard);
    return select(guard, load(address(expr.buffer, expr.index), 1, any_lane(both(guard))), 0);
  }
  if (const std::optional<int64_t> length = short_table_of(expr)) {
    const Index shared = shared_by_lanes(*kernel_, expr.index, loop_.axis) + expr.index.offset();
    const Pointer table = address(expr.buffer, shared);
    if (!shared.terms().empty()) prefetch_beyond(table, *length, CacheLevel::First);
    return permute_table(table, *length, each_lane(expr.index + shared * -1));
  }
  // Its lanes lie far apart, and nothing tells where they go next.
  if (is_chased && !stride) return load(buffers_[expr.buffer] + each_lane(expr.index), lanes_, both(guard));
  const bool is_shuffled =
      stride && is_shuffled_stride(*stride, expr.dtype, static_cast<bool>(both(guard)), builder_->isa());
  if (is_shuffled) {
    if (guard && guard.lanes > 1 && kernel_->reduces() && bound_of_strided_line(expr) != nullptr)
      return read_padded_line(expr, builder_->constant(expr.dtype, 0));
    const Pointer from = mapped_address(expr, guard);
    prefetch_beyond(from, lanes_ * *stride, CacheLevel::First);
    if (mask_ && !guard) return load_first_of_every(static_cast<int>(*stride), from, lanes_, active_);
    return load_every(static_cast<int>(*stride), from, lanes_, both(guard));
  }
  if (stride == -1 && !both(guard))
    return reversed(load(address(expr.buffer, expr.index) + (1 - lanes_), lanes_));
  if (stride && *stride < 0 &&
      is_shuffled_stride(std::max<int64_t>(-*stride, 2), expr.dtype, static_cast<bool>(both(guard)),
                         builder_->isa()))
    return load_every(static_cast<int>(*stride), mapped_address(expr, guard), lanes_, both(guard));
  if (const std::optional<int> phases =
          stride ? std::nullopt : phases_of(*kernel_, expr.index, loop_.axis, builder_->isa().float_lanes()))
    return read_phases(expr, *phases, both(guard));
  if (!stride) prefetch_table(expr);
  if (!stride && !guard && gathers_words(expr)) {
    // With the terms that all lanes share left out, the test of their distances can leave outer loops.
    const Index shared = shared_by_lanes(*kernel_, expr.index, loop_.axis);
    return gather_or_permute(address(expr.buffer, shared), each_lane(expr.index + shared * -1), mask_,
                             reuses_positions(expr));
  }
  if (stride != 1 && guard) return gather_if_any(buffers_[expr.buffer] + each_lane(expr.index), both(guard));
  if (stride != 1) return load(buffers_[expr.buffer] + each_lane(expr.index), lanes_, mask_);
  if (is_last_tap(*kernel_, expr) ||
      (guard && loop_.axis < kernel_->parallel_rank && (guard.lanes > 1 || kernel_->reduces())))
    prefetch_beyond(address(expr.buffer, expr.index), lanes_);
  if (std::ranges::count(loop_.prefetched_buffers, expr.buffer) > 0)
    prefetch_beyond(address(expr.buffer, expr.index), lanes_, CacheLevel::First);
  if (guard && guard.lanes == 1) return read_or_zeros(expr, guard);
  return load(mapped_address(expr, guard), lanes_, both(guard));
}

/// The piece of a concat may be far from here, unlike a window's padding. Even with no lane on, an unmapped
/// page costs hundreds of cycles.
Pointer Point::mapped_address(const Expr& expr, Value guard) const {
  const Pointer from = address(expr.buffer, expr.index);
  const auto bounds_piece = [&](int check) { return kernel_->exprs[check].index.terms().size() == 1; };
  if (!guard ||
      (kernel_->reduces() && std::ranges::none_of(conjuncts_of(*kernel_, expr.guard), bounds_piece)))
    return from;
  return select(guard.lanes > 1 ? any_lane(guard) : guard, from, builder_->zeros(expr.dtype));
}

Value Point::read_phases(const Expr& expr, int phases, Value mask) const {
  std::vector<Value> pieces;
  for (int phase = 0; phase < phases; ++phase) {
    const Value on = mask ? every_nth_of_mask(splat(mask, lanes_), phases, phase) : Value();
    const Pointer from = at(loop_.axis, coordinates_[loop_.axis] + phase).address(expr.buffer, expr.index);
    const Pointer line = on ? select(any_lane(on), from, builder_->zeros(expr.dtype)) : from;
    prefetch_beyond(line, 0);
    pieces.push_back(load(line, lanes_ / phases, on));
  }
  return interleave(pieces);
}

/// The processor does not fetch ahead of masked loads and gathers. Most gathers of single elements, as in
/// resizing or warping an image, also move on through memory.
void Point::prefetch_beyond(Pointer first, int64_t span, CacheLevel level) const {
  constexpr int64_t kBytesAhead = 2048;
  if (!prefetches_) return;
  for (int64_t byte = 0; byte < std::max<int64_t>(span * size_of(first.dtype), 1); byte += kCacheLine)
    prefetch(first.as(DType::U8) + (kBytesAhead + byte), level);
}

/// Indices that pick from each row in turn go through a table as the results go through theirs, and may touch
/// several lines for each vector.
void Point::prefetch_table(const Expr& load) const {
  constexpr int64_t kSmallestTable = 1 << 16;
  constexpr int64_t kMostElementsPerResult = 8;
  constexpr int kFractionBits = 20;
  const Index& place = kernel_->stores.back().index;
  const int64_t table = load.index.highest().typical() + 1;
  const int64_t results = kernel_->rows();
  const auto picks_for_each_result = [&](const Index::Term& term) {
    return term.atom.kind == Index::Atom::Kind::Value &&
           kernel_->exprs[term.atom.id].axes == kernel_->stores.back().axes;
  };
  const bool picks_elements =
      !kernel_->reduces() && !kernel_->head && std::ranges::any_of(load.index.terms(), picks_for_each_result);
  if (!picks_elements || !place.is_affine() || place.coefficient(loop_.axis) != 1 ||
      table < std::max(kSmallestTable, results + 1) || table > kMostElementsPerResult * results)
    return prefetch_beyond(address(load.buffer, load.index), 0);
  const Value reached =
      first_lane(place) * ((table << kFractionBits) / results) / (int64_t{1} << kFractionBits);
  prefetch_beyond(buffers_[load.buffer] + reached, ceil_div(lanes_ * table, results));
}

/// With one guard for all lanes, as in padding, it is cheaper to choose the address than to mask the load.
Value Point::read_or_zeros(const Expr& expr, Value guard) const {
  const Pointer zeros = builder_->zeros(expr.dtype);
  const int64_t extent = kernel_->extents[loop_.axis];
  const bool zeros_span_axis = loop_.axis != 0 && kernel_->extent(loop_.axis).is_static() &&
                               extent * size_of(expr.dtype) <= kZerosBytes;
  if (!zeros_span_axis || !expr.index.is_affine()) {
    return load(select(guard, address(expr.buffer, expr.index), zeros), lanes_, mask_);
  }
  // Then the choice can be made outside the loop.
  const Pointer start = address(expr.buffer, expr.index + Index::axis(loop_.axis, extent) * -1);
  return load(select(guard, start, zeros) + coordinates_[loop_.axis], lanes_, mask_);
}

void Point::perform(const Store& target) {
  hoist(roots_of({target}));
  const Value guard = target.guard == kNoGuard ? Value() : value(target.guard);
  const Pointer to = lanes_ == 1 || stride_of(target.index) == 1
                         ? address(target.buffer, target.index)
                         : buffers_[target.buffer] + splat(each_lane(target.index), lanes_);
  // Such lines have only masked stores, ahead of which the processor does not fetch.
  if (mask_ && to.lanes == 1 && loop_.axis > 0 && kernel_->extents[loop_.axis] < lanes_)
    prefetch_beyond(to, lanes_);
  const Value result = splat(value(target.value), lanes_);
  const Value mask = both(guard);
  loop_.streams_results && !mask ? stream(to, result) : store(to, result, mask);
}

void Point::finish(const std::function<Value(DType)>& head) {
  for (int id = 0; id < std::ssize(kernel_->exprs); ++id) {
    if (kernel_->exprs[id].kind == Expr::Kind::Head) define(id, head(kernel_->exprs[id].dtype));
  }
  for (const Store& store : kernel_->stores) perform(store);
}

/// The lanes that are in the loop's range and pass the guard.
Value Point::both(Value guard) const { return guard && mask_ ? guard & mask_ : guard ? guard : mask_; }

std::optional<int64_t> Point::stride_of(const Index& index) const {
  if (lanes_ == 1 || (axes_of(*kernel_, index) >> loop_.axis & 1) == 0) return 0;
  if (index.is_affine() || !is_aligned_) return steady_stride(*kernel_, index, loop_.axis);
  return lane_stride(*kernel_, index, loop_.axis, lanes_);
}

Value Point::each_lane(const Index& index) const {
  const DType dtype = loop_.has_narrow_indices ? DType::I32 : DType::I64;
  const std::optional<int64_t> stride = stride_of(index);
  if (!stride) return splat(evaluate(index, dtype, true), lanes_);
  const Value first = first_lane(index);
  return stride == 0 ? first : cast(first, dtype) + builder_->steps(dtype, lanes_, *stride);
}

Value Point::evaluate(const Index& index, DType dtype, bool in_each_lane) const {
  using Kind = Index::Atom::Kind;
  Value sum = cast(size(index.offset()), dtype);
  for (const auto& [coefficient, atom] : index.terms()) {
    Value term;
    if (atom.kind == Kind::Axis) {
      term = cast(coordinates_[atom.id], dtype);
      if (in_each_lane && atom.id == loop_.axis) term = term + builder_->steps(dtype, lanes_);
    } else if (atom.kind == Kind::Value) {
      term = cast(in_each_lane ? values_[atom.id] : slice_lanes(values_[atom.id], 0, 1), dtype);
    } else {
      const Value dividend =
          cast(evaluate(*atom.dividend, dtype, in_each_lane), dtype == DType::I32 ? DType::U32 : DType::U64);
      const Value divisor = cast(size(atom.divisor), dividend.dtype);
      if (dividend.lanes > 1 && dtype == DType::I32 && !atom.divisor.is_static()) {
        // No vector divides integers. Below 2^30, the half keeps this product clear of a whole number.
        const Value inverse = builder_->constant(DType::F64, 1) / cast(divisor, DType::F64);
        const Value quotient = cast((cast(cast(dividend, dtype), DType::F64) + 0.5) * inverse, dtype);
        term =
            atom.kind == Kind::Quotient ? quotient : cast(dividend, dtype) - quotient * cast(divisor, dtype);
      } else {
        term = cast(atom.kind == Kind::Quotient ? dividend / divisor : dividend % divisor, dtype);
      }
    }
    sum = sum + term * cast(size(coefficient), dtype);
  }
  return sum;
}

}  // namespace graphrun::codegen::cpu
