#include "codegen/cuda/joining.h"

#include <algorithm>

#include "codegen/cuda/families.h"
#include "codegen/cuda/vector_product.h"
#include "codegen/kernel_editor.h"
#include "codegen/run_time_sizes.h"

namespace graphrun::codegen::cuda {
namespace {

/// Each block keeps the row in shared memory: 8,192 elements in f16.
constexpr int64_t kMostPrologueBytes = 16 << 10;

/// Each block repeats the prologue. Beside a wider product, such as a vocabulary's, a launch costs less.
constexpr int64_t kMostPrologueColumns = 1 << 16;

constexpr size_t kMostJoinedBuffers = 48;

bool is_product_of_one_row(const Kernel& kernel) {
  return kernel.head && kernel.run_time_extents.empty() && kernel.rows() == kernel.extents.back() &&
         is_vector_product(with_transposed_weights(kernel));
}

const Buffer* find_written(const Kernel& kernel, ir::Id value) {
  const auto found = std::ranges::find_if(
      kernel.buffers, [&](const Buffer& buffer) { return buffer.is_written && buffer.value == value; });
  return found == kernel.buffers.end() ? nullptr : &*found;
}

std::optional<Kernel> with_prologue(Kernel product, Kernel reduction, const Hardware& hardware) {
  const Head::Operand& row = product.head->operands[0];
  const int64_t depth = row.shape.back();
  const Buffer read = product.buffers[row.buffer];
  const Buffer* const written = find_written(reduction, read.value);
  const auto is_its_result = [&](const Buffer& buffer) { return find_written(reduction, buffer.value); };
  if (product.prologue || written == nullptr || std::ranges::count_if(product.buffers, is_its_result) > 1)
    return std::nullopt;
  if (read.offset != 0 || written->offset != 0 || read.size != depth || !is_static(reduction) ||
      reduction.rows() != 1 || reduction.row_length() != depth ||
      !schedule_loops(reduction, hardware).row_is_contiguous)
    return std::nullopt;
  if (depth * size_of(read.dtype) > kMostPrologueBytes || product.extents.back() > kMostPrologueColumns)
    return std::nullopt;

  std::vector<int> numbers;
  for (const Buffer& buffer : reduction.buffers) {
    numbers.push_back(&buffer == written ? row.buffer : static_cast<int>(product.buffers.size()));
    (&buffer == written ? product.buffers[row.buffer] : product.buffers.emplace_back()) = buffer;
  }
  for (Expr& expr : reduction.exprs) expr.buffer = expr.kind == Expr::Kind::Load ? numbers[expr.buffer] : 0;
  for (Store& store : reduction.stores) store.buffer = numbers[store.buffer];
  reduction.buffers = product.buffers;
  product.prologue = std::make_shared<const Kernel>(std::move(reduction));
  return product;
}

/// Of an index that has no Value atom and no size that varies.
int64_t number_at(const Index& index, const Integers& point) {
  int64_t sum = index.constant();
  for (const auto& [coefficient, atom] : index.terms()) {
    const int64_t operand = atom.dividend ? number_at(*atom.dividend, point) : point[atom.id];
    const int64_t value = atom.kind == Index::Atom::Kind::Quotient    ? operand / atom.divisor.fixed()
                          : atom.kind == Index::Atom::Kind::Remainder ? operand % atom.divisor.fixed()
                                                                      : operand;
    sum += coefficient.fixed() * value;
  }
  return sum;
}

bool is_known_beforehand(const Index& index) {
  bool is_known = true;
  index.for_each_number([&](const ir::Dim& number) { is_known &= number.is_static(); });
  index.for_each_atom([&](const Index::Atom& atom) { is_known &= atom.kind != Index::Atom::Kind::Value; });
  return is_known;
}

/// The tests of a guard that depend on the point alone.
void find_bounds(const Kernel& kernel, int guard, std::vector<const Expr*>& bounds) {
  if (guard == kNoGuard) return;
  const Expr& test = kernel.exprs[guard];
  if (test.kind == Expr::Kind::InRange && is_known_beforehand(test.index) && test.extent.is_static())
    bounds.push_back(&test);
  if (test.kind != Expr::Kind::Apply || test.primitive != ir::Primitive::And) return;
  for (const int operand : test.operands) find_bounds(kernel, operand, bounds);
}

/// Moves a map into a product's epilogue. Each of its points goes to a column of its own, and may read the
/// results of that column and of its partner.
class EpilogueExtender {
 public:
  EpilogueExtender(Kernel product, const Kernel& map)
      : product_(std::move(product)),
        map_(map),
        column_(Index::axis(product_.rank() - 1, product_.extents.back())),
        distance_(partner_distance(product_)) {}

  std::optional<Kernel> extend() {
    if (!find_result_loads() || !find_first_column()) return std::nullopt;
    for (ResultLoad& load : loads_) {
      if (!find_side(load)) return std::nullopt;
    }
    if (distance_ && product_.extents.back() % (2 * *distance_) != 0) return std::nullopt;
    append_map();
    find_axes_and_passes(product_);
    return std::move(product_);
  }

 private:
  /// Where the map reads what the product has stored.
  struct ResultLoad {
    int expr;
    Index column;
    int stored;  // the product's expression
    std::vector<const Expr*> bounds;
    bool reads_partner = false;

    /// Nothing where its guard is known to fail.
    std::optional<int64_t> column_at(const Integers& point) const {
      for (const Expr* bound : bounds) {
        const int64_t number = number_at(bound->index, point);
        if (number < 0 || number >= bound->extent.fixed()) return std::nullopt;
      }
      return number_at(column, point);
    }
  };

  bool find_result_loads() {
    for (int id = 0; id < std::ssize(map_.exprs); ++id) {
      const Expr& load = map_.exprs[id];
      if (load.kind != Expr::Kind::Load) continue;
      const Buffer& buffer = map_.buffers[load.buffer];
      const Buffer* const written = find_written(product_, buffer.value);
      if (written == nullptr) continue;
      const auto store =
          std::ranges::find(product_.stores, written - product_.buffers.data(), &Store::buffer);
      if (store == product_.stores.end() || store->guard != kNoGuard || store->index != column_ ||
          written->offset != 0 || written->size != product_.extents.back() ||
          !is_known_beforehand(load.index))
        return false;
      loads_.push_back({id, load.index + buffer.offset, store->value});
      find_bounds(map_, load.guard, loads_.back().bounds);
    }
    return true;
  }

  /// The least that the first point reads.
  bool find_first_column() {
    for (const ResultLoad& load : loads_) {
      if (const std::optional<int64_t> column = load.column_at(Integers(map_.rank())))
        first_column_ = std::min(*column, first_column_);
    }
    return first_column_ <= product_.extents.back() - map_.rows();
  }

  /// By trying every point, so that any spelling of a rotation will do.
  bool find_side(ResultLoad& load) {
    bool reads_own = false;
    Integers point(map_.rank());
    for (int64_t own = first_column_, end = own + map_.rows(); own < end; ++own) {
      if (const std::optional<int64_t> column = load.column_at(point)) {
        const int64_t step = *column - own;
        (step == 0 ? reads_own : load.reads_partner) = true;
        if (step != 0 && !distance_) distance_ = std::abs(step);
        if (step != 0 && step != (own / *distance_ % 2 == 0 ? *distance_ : -*distance_)) return false;
      }
      for (int axis = map_.rank() - 1; axis >= 0 && ++point[axis] == map_.extents[axis]; --axis)
        point[axis] = 0;
    }
    return !(reads_own && load.reads_partner);
  }

  void append_map() {
    // Columns that have no point compute another's, so only the stores need a guard.
    const int64_t points = map_.rows();
    const Index position = (column_ + (round_up(first_column_, points) - first_column_)) % points;
    const ir::Coordinates point = ir::delinearize(position, map_.dims());
    std::vector<int> renamed;
    const auto moved = [&](const Index& index) {
      return index.substitute([&](const Index::Atom& atom) {
        return atom.kind == Index::Atom::Kind::Axis ? point[atom.id] : Index::value(atom.id, atom.max + 1);
      });
    };
    std::vector<int> buffers;
    for (const Buffer& buffer : map_.buffers) buffers.push_back(number_of(buffer));
    for (Expr expr : map_.exprs) {
      const auto load = std::ranges::find(loads_, std::ssize(renamed), &ResultLoad::expr);
      rename_inputs(expr, renamed);
      expr.index = moved(expr.index);
      if (expr.kind == Expr::Kind::Load) expr.buffer = buffers[expr.buffer];
      renamed.push_back(load == loads_.end() ? editor_.add(std::move(expr)) : result_for(*load, expr));
    }
    const int has_point = editor_.also_in_range(kNoGuard, column_ + -first_column_, points);
    for (Store store : map_.stores) {
      rename_inputs(store, renamed);
      product_.stores.push_back({buffers[store.buffer], moved(store.index), store.value,
                                 store.guard == kNoGuard ? has_point
                                 : has_point == kNoGuard ? store.guard
                                                         : editor_.apply(ir::Primitive::And, DType::Bool,
                                                                         {has_point, store.guard})});
    }
  }

  int result_for(const ResultLoad& load, const Expr& expr) {
    int value = editor_.widen(load.stored);
    const DType wide = compute_dtype(expr.dtype);
    if (load.reads_partner)
      value = editor_.add(
          {.kind = Expr::Kind::Partner, .dtype = wide, .operands = {value}, .extent = *distance_});
    if (expr.guard != kNoGuard) value = editor_.select(expr.guard, value, editor_.literal(wide, 0));
    return editor_.convert(value, expr.dtype);
  }

  int number_of(const Buffer& buffer) {
    std::vector<Buffer>& buffers = product_.buffers;
    const auto same = std::ranges::find_if(buffers, [&](const Buffer& other) {
      return other.value == buffer.value &&
             (other.offset == buffer.offset || other.is_written != buffer.is_written);
    });
    if (same != buffers.end()) return static_cast<int>(same - buffers.begin());
    buffers.push_back(buffer);
    return static_cast<int>(buffers.size()) - 1;
  }

  Kernel product_;
  KernelEditor editor_{product_};
  const Kernel& map_;
  const Index column_;
  std::optional<int64_t> distance_;
  int64_t first_column_ = INT64_MAX;
  std::vector<ResultLoad> loads_;
};

}  // namespace

std::optional<Kernel> join_with_vector_product(const Kernel& producer, const Kernel& consumer,
                                               const Hardware& hardware) {
  if (producer.buffers.size() + consumer.buffers.size() > kMostJoinedBuffers) return std::nullopt;
  if (producer.reduces() && is_product_of_one_row(consumer))
    return with_prologue(consumer, producer, hardware);
  const bool is_fixed_map = !consumer.head && !consumer.reduces() && consumer.run_time_extents.empty();
  if (is_fixed_map && is_product_of_one_row(producer)) return EpilogueExtender(producer, consumer).extend();
  return std::nullopt;
}

}  // namespace graphrun::codegen::cuda
