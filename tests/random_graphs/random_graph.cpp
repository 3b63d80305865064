// A graph is a few steps, each applied to an earlier value. Some steps are one primitive, and others are the
// shapes of computation that the optimiser and fusion look for.
#include "tests/random_graphs/random_graph.h"

#include <algorithm>
#include <cmath>

#include "graph/random.h"
#include "ir/math.h"
#include "ir/movement.h"
#include "tests/random_graphs/stock.h"

namespace graphrun::test {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

/// Steps that multiply sizes or work are not applied to more elements than this.
constexpr int64_t kLargestGrown = 8'000;

class GraphGrower {
 public:
  explicit GraphGrower(uint64_t seed) : dice_(seed), stock_(dice_) {}

  RandomGraph grow() {
    stock_.keep(stock_.leaf({stock_.any_dtype(), stock_.any_shape()}));
    if (dice_.one_in(100)) stock_.keep(epilogue(large_product()));
    for (int64_t steps = dice_.between(2, 9); steps > 0; --steps) stock_.keep(step(stock_.recent()));
    Values results{stock_.values.back()};
    while (dice_.one_in(2)) results.push_back(dice_.pick(stock_.values));
    return {builder().finish(results),
            stock_.arguments,
            {.threads = dice_.pick({1, 1, 1, 3}), .fuse = !dice_.one_in(25)}};
  }

 private:
  using Step = Value (GraphGrower::*)(Value);

  Value step(Value x) {
    using G = GraphGrower;
    if (dice_.one_in(3)) return arithmetic(x);
    if (x.rank() == 0) return broadcasted(x);
    if (x.size() == 0)
      return (this->*dice_.pick<Step>({&G::padded, &G::concatenated, &G::reduced, &G::multiplied}))(x);
    if (dice_.one_in(2) || x.size() > kLargestGrown) {
      return (this->*dice_.pick<Step>({&G::reshaped, &G::reshaped, &G::transposed, &G::transposed, &G::sliced,
                                       &G::sliced, &G::padded, &G::reduced, &G::normalized}))(x);
    }
    return (this->*dice_.pick<Step>({&G::broadcasted, &G::windowed, &G::windowed, &G::concatenated,
                                     &G::concatenated, &G::gathered, &G::gathered, &G::reduced,
                                     &G::normalized, &G::ordered, &G::multiplied, &G::multiplied,
                                     &G::convolved, &G::convolved, &G::attended, &G::attended, &G::masked}))(
        x);
  }

  Builder& builder() { return stock_.builder; }
  int64_t any_axis(Value x) { return dice_.below(x.rank()); }
  Value as_float(Value x) { return is_float(x.dtype()) ? x : convert(x, DType::F32); }

  Integers some_axes(Value x) {
    Integers axes = dice_.shuffled(axis_range(0, x.rank()));
    axes.resize(std::min(x.rank(), dice_.pick<int64_t>({1, 1, 1, 2, 3})));
    return dice_.one_in(3) ? Integers{x.rank() - 1} : axes;
  }

  Combiner any_combiner(Value x) {
    if (x.dtype() == DType::Bool || dice_.one_in(3)) return dice_.pick({Combiner::Max, Combiner::Min});
    return dice_.one_in(8) ? Combiner::Product : Combiner::Sum;
  }

  Primitive any_primitive(DType dtype, int operands, bool only_cheap) {
    while (true) {
      const auto primitive = static_cast<Primitive>(dice_.below(static_cast<int64_t>(Primitive::Select)));
      const PrimitiveInfo& facts = info(primitive);
      if (is_elementwise(primitive) && facts.operand_count == operands && in_domain(dtype, facts.domain) &&
          !is_comparison(primitive) && (!only_cheap || facts.cost == 1))
        return primitive;
    }
  }

  Value arithmetic(Value x) {
    const int64_t kind = dice_.below(12);
    if (kind == 0) return convert(x, dice_.pick(kAllDTypes));
    if (kind == 1) {
      const DType dtype = dice_.pick(kAllDTypes);
      const bool same_bits =
          size_of(dtype) == size_of(x.dtype()) && dtype != DType::Bool && x.dtype() != DType::Bool;
      if (same_bits || x.rank() == 0) return same_bits ? bitcast(x, dtype) : x;
      return maximum(x, convert(positions_along(x, any_axis(x)), x.dtype()));
    }
    if (kind < 5) return unary(any_primitive(x.dtype(), 1, false), x);
    const Value y = stock_.beside(x);
    if (kind < 7) {
      const Value condition =
          binary(dice_.pick({Primitive::Equal, Primitive::Less, Primitive::LessEqual}), x, y);
      return dice_.one_in(5) ? condition : select(condition, x, stock_.beside(x));
    }
    const Primitive primitive = any_primitive(x.dtype(), 2, dice_.one_in(2));
    return dice_.one_in(3) ? binary(primitive, y, x) : binary(primitive, x, y);
  }

  Value reshaped(Value x) { return reshape(x, stock_.regrouped(x.shape())); }
  Value transposed(Value x) { return transpose(x, dice_.shuffled(axis_range(0, x.rank()))); }

  Value broadcasted(Value x) {
    x = expand_dims(x, {dice_.between(0, x.rank())});
    Shape shape = x.shape();
    for (int64_t& extent : shape) extent = extent == 1 ? dice_.pick({1, 2, 3, 4}) : extent;
    return broadcast_to(x, shape);
  }

  Value sliced(Value x) {
    for (const int64_t axis : some_axes(x)) {
      const int64_t stride = dice_.pick({1, 1, 1, 2, 3, -1, -2});
      const int64_t skipped = dice_.one_in(2) ? dice_.below(x.dim(axis)) / 2 : 0;
      const int64_t most = ceil_div(x.dim(axis) - skipped, std::abs(stride));
      const int64_t count = dice_.one_in(2) ? most : dice_.between(1, most);
      x = slice_axis(x, axis, stride > 0 ? skipped : x.dim(axis) - 1 - skipped, count, stride);
    }
    return x;
  }

  Value padded(Value x) {
    const Value fill = dice_.one_in(2) ? builder().scalar(x.dtype(), 0) : stock_.of_type({x.dtype(), {}});
    Integers before(x.rank());
    Integers after(x.rank());
    for (const int64_t axis : some_axes(x)) {
      before[axis] = dice_.pick({0, 1, 1, 2, 4});
      after[axis] = dice_.pick({0, 1, 3, 4});
    }
    return pad(x, before, after, fill);
  }

  Value windowed(Value x) {
    if (dice_.one_in(2)) x = padded(x);
    Integers axes = normalize_axes(some_axes(x), x.rank());
    Integers sizes;
    Integers strides;
    Integers dilations;
    for (const int64_t axis : axes) {
      dilations.push_back(dice_.pick({1, 1, 2}));
      sizes.push_back(dice_.between(1, std::min<int64_t>(3, ceil_div(x.dim(axis), dilations.back()))));
      strides.push_back(dice_.between(1, 3));
    }
    const Value windows = window(x, axes, sizes, strides, dilations);
    if (dice_.one_in(3)) return windows;
    const Integers taps = axis_range(x.rank(), windows.rank());
    return squeeze(reduce(any_combiner(x), windows, taps), taps);
  }

  Value concatenated(Value x) {
    const int64_t axis = any_axis(x);
    Values pieces{x};
    for (int64_t more = dice_.pick({1, 1, 2, 3, 4, 6}); more > 0; --more) {
      TensorType type = x.type();
      if (dice_.one_in(2) && x.dim(axis) > 0) type.shape[axis] = dice_.between(0, 4);
      Value piece = stock_.of_type(type);
      if (dice_.one_in(3)) piece = unary(any_primitive(x.dtype(), 1, true), piece);
      pieces.insert(pieces.begin() + dice_.between(0, std::ssize(pieces)), piece);
    }
    return concat(pieces, axis);
  }

  /// Unchecked ones may stray, as the primitives allow.
  Value indices(const Shape& shape, int64_t extent) {
    if (dice_.one_in(5)) return stock_.of_type({DType::I64, shape});
    const auto bound = static_cast<double>(extent);
    const TensorType type{dice_.pick({DType::I32, DType::I64}), shape};
    const Value chosen = stock_.leaf(random_tensor(type, dice_.bits(), -bound, bound));
    return dice_.one_in(2) ? checked_indices(chosen, extent) : abs(chosen);
  }

  Value gathered(Value x) {
    const int64_t axis = any_axis(x);
    Shape shape(dice_.between(0, 2));
    for (int64_t& extent : shape) extent = dice_.between(1, 4);
    return gather(x, indices(shape, x.dim(axis)), axis);
  }

  Value reduced(Value x) {
    const Integers axes = some_axes(x);
    const Value result = reduce(any_combiner(x), x, axes);
    return dice_.one_in(2) ? result : squeeze(result, axes);
  }

  /// Reductions whose results rejoin their rows, which may share one kernel.
  Value normalized(Value x) {
    Integers axes = some_axes(x);
    if (dice_.one_in(5)) return softmax(as_float(x), axes[0]);
    if (dice_.one_in(6)) return arg_extreme(dice_.pick({Combiner::Max, Combiner::Min}), x, axes[0]);
    for (int64_t rounds = dice_.between(1, 3); rounds > 0; --rounds) {
      Value row = reduce(any_combiner(x), x, axes);
      if (dice_.one_in(3)) row = binary(Primitive::Min, row, stock_.beside(row));
      stock_.keep(row);
      x = binary(any_primitive(x.dtype(), 2, true), x, row);
      if (dice_.one_in(5)) axes = some_axes(x);
    }
    return x;
  }

  Value ordered(Value x) {
    if (dice_.one_in(3)) return arg_sort(x, dice_.one_in(2));
    const Combiner combiner = any_combiner(x);
    if (dice_.one_in(2)) return scan(combiner, x, any_axis(x));
    TensorType updates = x.type();
    updates.shape[0] = dice_.between(1, 6);
    const Value rows = indices({updates.shape[0]}, x.dim(0));
    const Value values = stock_.of_type(updates);
    return scatter(dice_.one_in(2) ? Combiner::Replace : combiner, x, rows, values);
  }

  /// Scales and biases for each channel, residuals and ReLUs.
  Value epilogue(Value y) {
    while (!dice_.one_in(3)) {
      if (dice_.one_in(6)) stock_.keep(y);
      const Primitive primitive =
          dice_.pick({Primitive::Add, Primitive::Add, Primitive::Sub, Primitive::Mul});
      if (dice_.one_in(4)) {
        y = maximum(y, 0);
      } else {
        y = binary(primitive, y,
                   dice_.one_in(3) ? stock_.of_type(y.type()) : stock_.leaf({y.dtype(), {y.dim(-1)}}));
      }
    }
    return y;
  }

  Value product_operand(Value x) { return x.dtype() == DType::Bool || !dice_.one_in(3) ? as_float(x) : x; }

  Value multiplied(Value x) {
    x = product_operand(x.rank() == 1 ? expand_dims(x, {0}) : x);
    if (x.rank() >= 2 && dice_.one_in(8)) {  // one view as both operands
      const int64_t size = std::min(x.dim(-1), x.dim(-2));
      const Value square = swap_axes(slice_axis(slice_axis(x, -1, 0, size), -2, 0, size), -1, -2);
      return epilogue(matmul(square, square));
    }
    const bool is_batched = dice_.one_in(2);
    const int64_t rows = element_count({x.shape().begin(), x.shape().end() - 1});
    const auto times_something = [&] {
      Shape shape(x.shape().begin(), is_batched ? x.shape().end() - 2 : x.shape().begin());
      for (int64_t& extent : shape) extent = dice_.one_in(4) ? 1 : extent;
      const bool has_room = rows <= 256 && x.size() <= 2048;
      const int64_t columns = has_room ? dice_.pick({1, 2, 5, 8, 16, 17, 40, 67}) : dice_.between(1, 4);
      return epilogue(matmul(x, stock_.of_type({x.dtype(), joined(shape, {x.dim(-1), columns})})));
    };
    while (dice_.one_in(4)) stock_.keep(times_something());  // siblings, which may be merged
    if (!dice_.one_in(5)) return times_something();
    return epilogue(matmul(stock_.of_type({x.dtype(), {dice_.between(1, 9), x.dim(-2)}}), x));
  }

  Value convolved(Value x) {
    x = product_operand(x);
    while (x.rank() < 3 || (x.rank() == 3 && dice_.one_in(2))) x = expand_dims(x, {0});
    if (x.rank() > 5) return x;
    const bool channels_first = dice_.one_in(2);
    if (channels_first) x = move_axis(x, 1, -1);
    ConvSettings geometry{.groups = dice_.pick<int64_t>({1, 1, 2, x.dim(-1)})};
    if (x.dim(-1) % geometry.groups != 0) geometry.groups = 1;
    Shape filters{geometry.groups *
                  (geometry.groups > 2 || x.size() > 2048 ? dice_.between(1, 2) : dice_.pick({1, 3, 8, 17}))};
    for (int64_t axis = 1; axis < x.rank() - 1; ++axis) {
      const int64_t padded = x.dim(axis) + geometry.before.emplace_back(dice_.between(0, 1));
      const int64_t room = padded + geometry.after.emplace_back(dice_.between(0, 1));
      geometry.strides.push_back(dice_.pick({1, 1, 2}));
      geometry.dilations.push_back(dice_.pick({1, 1, 2}));
      filters.push_back(dice_.between(1, std::min<int64_t>(3, ceil_div(room, geometry.dilations.back()))));
    }
    filters.push_back(x.dim(-1) / geometry.groups);
    const Value y = epilogue(conv(x, stock_.of_type({x.dtype(), filters}), geometry));
    return channels_first ? move_axis(y, -1, 1) : y;
  }

  Value attended(Value x) {
    const DType dtype = as_float(x).dtype();
    const Shape batch{dice_.between(1, 2), dice_.between(1, 3)};
    const int64_t width = dice_.pick({3, 8, 16, 32, 64});
    const int64_t queries = dice_.pick({1, 5, 16, 19});
    const int64_t keys = dice_.pick({1, 7, 16, 67});
    const auto heads = [&](int64_t length) {
      return swap_axes(stock_.of_type({dtype, {batch[0], length, batch[1], width}}), 1, 2);
    };
    const Value is_filled = stock_.of_type({DType::Bool, {batch[0], 1, 1, keys}});
    const Value q = heads(queries);
    Value k = swap_axes(heads(keys), 2, 3);
    if (dice_.one_in(2)) k = spoiled(k, is_filled);
    Value scores = matmul(q, k) * 0.125;
    for (int64_t masks = dice_.between(0, 2); masks > 0; --masks) {
      const Value seen = dice_.one_in(3) ? stock_.of_type({DType::Bool, {queries, keys}}) : is_filled;
      const double fill = dice_.pick<double>({-INFINITY, -3e38, -1e9, -1e4});
      switch (dice_.below(4)) {
        case 0: scores = scores + stock_.beside(scores); break;
        case 1: scores = scores + select(seen, builder().scalar(dtype, 0), fill); break;
        default: scores = select(seen, scores, fill);
      }
    }
    Value weights = softmax(scores, -1);
    if (dice_.one_in(3)) weights = select(is_nan(weights), 0, weights);
    return swap_axes(matmul(weights, heads(keys)), 1, 2);
  }

  /// With what memory that was never written may hold, outside `is_kept`.
  Value spoiled(Value x, Value is_kept) {
    const Value all = select(is_kept, x, dice_.pick<double>({NAN, INFINITY, -INFINITY}));
    return dice_.one_in(2) ? all : select(stock_.of_type({DType::Bool, x.shape()}), x, all);
  }

  /// Spoils some rows, works on them all, and masks those rows out again.
  Value masked(Value x) {
    x = as_float(x.rank() == 1 ? expand_dims(x, {1}) : x);
    Shape rows = x.shape();
    rows.back() = 1;
    const Value is_kept = stock_.of_type({DType::Bool, rows});
    x = spoiled(x, is_kept);
    if (dice_.one_in(2)) x = matmul(x, stock_.leaf({x.dtype(), {x.dim(-1), dice_.between(1, 4)}}));
    x = epilogue(x);
    return dice_.one_in(4) ? x * convert(is_kept, x.dtype()) : select(is_kept, x, 0);
  }

  /// Large enough for tiles, threads and the GPU's libraries.
  Value large_product() {
    const DType dtype = dice_.pick({DType::F32, DType::F32, DType::F16, DType::BF16, DType::F64});
    const int64_t depth = dice_.pick({160, 161, 176});
    const int64_t columns = dice_.pick({144, 151, 160});
    if (dice_.one_in(2)) {
      const Value a = stock_.of_type({dtype, {dice_.pick({192, 197}), depth}});
      return matmul(a, stock_.of_type({dtype, {depth, columns}}));
    }
    const Value image = stock_.of_type({dtype, {2, 15, 16, depth / 4}});
    return conv(image, stock_.leaf({dtype, {columns / 4, 3, 3, depth / 4}}),
                {{1, 1}, {1, 1}, {1, 1}, {1, 1}});
  }

  Dice dice_;
  Stock stock_;
};

}  // namespace

RandomGraph random_graph(uint64_t seed) { return GraphGrower(seed).grow(); }

}  // namespace graphrun::test
