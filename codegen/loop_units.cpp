#include "codegen/loop_units.h"

#include <algorithm>
#include <numeric>

#include "codegen/kernel_editor.h"

namespace graphrun::codegen {
namespace {

constexpr int64_t kMostPartsOfRow = 8;

Integers lengths_of(const LoopRows& rows) {
  Integers lengths;
  for (const LoopRows::Phase& phase : rows.phases) lengths.push_back(phase.points);
  for (int buffer = 0; buffer < std::ssize(rows.values); ++buffer) {
    if (rows.values[buffer].is_passed_on()) lengths.push_back(rows.row_length(buffer));
  }
  return lengths;
}

class UnitSplitter {
 public:
  UnitSplitter(const LoopRows& rows, int64_t width) : rows_(rows), width_(width) {
    units_.values = rows.values;
    units_.kernel.buffers = rows.kernel.buffers;
    units_.kernel.set_extents(rows.kernel.dims().first(LoopRows::kPoint).followed_by({width}));
    units_.kernel.parallel_rank = units_.kernel.rank();
  }

  bool add(const LoopRows::Phase& phase) {
    units_.phases.push_back({.points = phase.points, .begin = expression_count(), .product = phase.product});
    for (int64_t part = 0; part < phase.points / width_; ++part) {
      if (!add_part(phase, part)) return false;
    }
    units_.phases.back().end = expression_count();
    return true;
  }

  LoopRows finish() { return std::move(units_); }

 private:
  int expression_count() const { return static_cast<int>(units_.kernel.exprs.size()); }

  bool add_part(const LoopRows::Phase& phase, int64_t part) {
    std::vector<int> renamed(phase.end);
    std::iota(renamed.begin() + phase.begin, renamed.end(), expression_count());
    for (int id = phase.begin; id < phase.end; ++id) {
      Expr expr = rows_.kernel.exprs[id];
      rename_inputs(expr, renamed);
      expr.index = expr.kind == Expr::Kind::Head ? Index(part) : in_part(expr.index, part);
      if (expr.kind == Expr::Kind::Load && !keeps_to_unit(expr)) return false;
      units_.kernel.exprs.push_back(std::move(expr));
    }
    for (Store store : phase.stores) {
      rename_inputs(store, renamed);
      store.index = in_part(store.index, part);
      if (!keeps_to_unit(store)) return false;
      units_.phases.back().stores.push_back(store);
      units_.kernel.stores.push_back(store);
    }
    return true;
  }

  Index unit() const { return Index::axis(LoopRows::kPoint, width_); }

  Index in_part(const Index& index, int64_t part) const {
    return index.substitute([&](const Index::Atom& atom) {
      if (atom.kind == Index::Atom::Kind::Value) return Index::value(atom.id, atom.max + 1);
      return atom.id == LoopRows::kPoint ? unit() + part * width_ : Index::axis(atom.id, atom.max + 1);
    });
  }

  /// If so, the index of a value that is passed on becomes its part.
  bool keeps_to_unit(auto& access) const {
    if (!rows_.values[access.buffer].is_passed_on()) return true;
    const Index start = access.index + unit() * -1;
    if (!start.terms().empty() || !start.offset().is_static() || start.constant() % width_ != 0) return false;
    access.index = start.constant() / width_;
    return true;
  }

  const LoopRows& rows_;
  const int64_t width_;
  LoopRows units_;
};

}  // namespace

std::optional<LoopRows> split_into_units(const LoopRows& rows) {
  const Integers lengths = lengths_of(rows);
  int64_t width = 0;
  for (const int64_t length : lengths) width = std::gcd(width, length);
  if (width == 0 || std::ranges::max(lengths) > kMostPartsOfRow * width) return std::nullopt;
  UnitSplitter splitter(rows, width);
  for (const LoopRows::Phase& phase : rows.phases) {
    if (!splitter.add(phase)) return std::nullopt;
  }
  return splitter.finish();
}

}  // namespace graphrun::codegen
