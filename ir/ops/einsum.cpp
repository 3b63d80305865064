// Einstein summation as transposes and matrix products, of which that with the smallest result comes first.
#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "ir/ops/op.h"

namespace graphrun::ir {
namespace {

constexpr size_t kMostEinsumTerms = 64;

/// A letter labels an axis by its code. The axes under an ellipsis are ..., -2, -1.
struct LabelledValue {
  Value value;
  Integers labels;
};

/// `hidden` is the number of axes that an ellipsis stands for.
Integers parse_labels(std::string_view term, int64_t hidden) {
  Integers labels;
  const size_t ellipsis = term.find("...");
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == ellipsis) {
      labels = joined(labels, axis_range(-std::max<int64_t>(hidden, 0), 0));
      i += 2;
    } else if ((term[i] >= 'a' && term[i] <= 'z') || (term[i] >= 'A' && term[i] <= 'Z')) {
      labels.push_back(term[i]);
    } else {
      fail_argument("{} is not a term of an equation", quote(term));
    }
  }
  return labels;
}

int64_t axis_of_label(const Integers& labels, int64_t label) {
  return std::ranges::find(labels, label) - labels.begin();
}

Value in_label_order(const LabelledValue& term, const Integers& labels) {
  Integers order;
  for (const int64_t label : labels) order.push_back(axis_of_label(term.labels, label));
  return transpose(term.value, order);
}

/// Drops axes of size 1, which is how they broadcast, and takes the diagonal where a label repeats.
LabelledValue with_distinct_labels(LabelledValue term) {
  for (int64_t axis = term.value.rank() - 1; axis >= 0; --axis) {
    const int64_t first = axis_of_label(term.labels, term.labels[axis]);
    const Dim size = term.value.extent(axis);
    if (size == 1) {
      term.value = squeeze(term.value, {axis});
    } else if (first == axis) {
      continue;
    } else {
      if (!unify(term.value.extent(first), size)) fail_argument("{} has no such diagonal", term.value.type());
      const Value paired = move_axis(term.value, axis, first);
      Dims merged = paired.dims();
      merged.erase(merged.begin() + first);
      merged[first] = Dims{size, size}.count();
      term.value = slice_axis(reshape(paired, merged), first, 0, size, size.fixed() + 1);
    }
    term.labels.erase(term.labels.begin() + axis);
  }
  return term;
}

LabelledValue summed_down_to(LabelledValue term, const Integers& needed) {
  Integers axes;
  for (int64_t axis = 0; axis < term.value.rank(); ++axis) {
    if (!contains(needed, term.labels[axis])) axes.push_back(axis);
  }
  std::erase_if(term.labels, [&](int64_t label) { return !contains(needed, label); });
  return {squeeze(sum(term.value, axes), axes), term.labels};
}

class Einsum {
 public:
  Einsum(std::string equation, const Values& operands) {
    std::erase(equation, ' ');
    const size_t arrow = equation.find("->");
    std::string_view rest = std::string_view(equation).substr(0, arrow);
    if (std::ranges::count(rest, ',') + 1 != std::ssize(operands))
      fail_argument("the equation {} does not have {} terms", quote(equation), operands.size());
    if (operands.size() > kMostEinsumTerms)
      fail_unsupported("an equation of more than {} terms", kMostEinsumTerms);
    for (const Value operand : operands) {
      const std::string_view term = rest.substr(0, rest.find(','));
      rest.remove_prefix(std::min(rest.size(), term.size() + 1));
      add_term(operand, parse_labels(term, operand.rank() + 3 - std::ssize(term)));
    }
    if (arrow != std::string::npos) {
      result_ = parse_labels(equation.substr(arrow + 2), sizes_.empty() ? 0 : -sizes_.begin()->first);
    }
    for (const auto& [label, uses] : uses_) {
      if (arrow == std::string::npos && (label < 0 || uses == 1)) result_.push_back(label);
    }
    for (const int64_t label : result_) {
      if (!sizes_.contains(label) || std::ranges::count(result_, label) > 1)
        fail_argument("the result of {} has an unknown or repeated label", quote(equation));
    }
  }

  Value lower() const {
    std::vector<LabelledValue> terms = terms_;
    while (terms.size() > 1) {
      const auto [first, second] = pair_with_smallest_product(terms);
      const Integers needed = labels_needed_beside(terms, first, second);
      const LabelledValue a = terms[first];
      const LabelledValue b = terms[second];
      terms.erase(terms.begin() + second);
      terms[first] = contract(summed_down_to(a, joined(needed, b.labels)),
                              summed_down_to(b, joined(needed, a.labels)), needed);
    }
    const LabelledValue& total = terms[0];
    Integers wide = result_;
    std::erase_if(wide, [&](int64_t label) { return sizes_.at(label) == 1; });
    return reshape(in_label_order(summed_down_to(total, result_), wide), shape_of(result_));
  }

 private:
  void add_term(Value operand, const Integers& labels) {
    if (std::ssize(labels) != operand.rank())
      fail_argument("a term of {} labels does not fit {}", labels.size(), operand.type());
    for (int64_t axis = 0; axis < operand.rank(); ++axis) {
      Dim& size = sizes_.try_emplace(labels[axis], 1).first->second;
      size = broadcast_dims({size}, {operand.extent(axis)})[0];
      ++uses_[labels[axis]];
    }
    terms_.push_back(with_distinct_labels({operand, labels}));
  }

  Dims shape_of(const Integers& labels) const {
    Dims shape;
    for (const int64_t label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  Integers labels_needed_beside(const std::vector<LabelledValue>& terms, int64_t first,
                                int64_t second) const {
    Integers needed = result_;
    for (int64_t other = 0; other < std::ssize(terms); ++other) {
      if (other != first && other != second) needed = joined(needed, terms[other].labels);
    }
    return needed;
  }

  /// Of those that share a label. The leftmost of equals, and the first two if none does.
  std::pair<int64_t, int64_t> pair_with_smallest_product(const std::vector<LabelledValue>& terms) const {
    std::pair<int64_t, int64_t> best{0, 1};
    double least = std::numeric_limits<double>::infinity();
    for (int64_t second = 1; second < std::ssize(terms); ++second) {
      for (int64_t first = 0; first < second; ++first) {
        const Integers both = joined(terms[first].labels, terms[second].labels);
        const std::set<int64_t> labels(both.begin(), both.end());
        if (labels.size() == both.size()) continue;
        const Integers needed = labels_needed_beside(terms, first, second);
        double size = 1;
        for (const int64_t label : labels)
          size *= contains(needed, label) ? static_cast<double>(sizes_.at(label).typical()) : 1;
        if (size >= least) continue;
        least = size;
        best = {first, second};
      }
    }
    return best;
  }

  LabelledValue contract(const LabelledValue& a, const LabelledValue& b, const Integers& needed) const {
    Integers batch;
    Integers rows;
    Integers inner;
    for (const int64_t label : a.labels)
      (!contains(b.labels, label) ? rows : contains(needed, label) ? batch : inner).push_back(label);
    Integers columns = b.labels;
    std::erase_if(columns, [&](int64_t label) { return contains(a.labels, label); });

    const auto matrices = [&](const LabelledValue& term, const Integers& first, const Integers& second) {
      return reshape(in_label_order(term, joined(joined(batch, first), second)),
                     shape_of(batch).followed_by({shape_of(first).count(), shape_of(second).count()}));
    };
    const Value left = matrices(a, rows, inner);
    const Value right = matrices(b, inner, columns);
    const Integers labels = joined(joined(batch, rows), columns);
    return {reshape(inner.empty() ? left * right : matmul(left, right), shape_of(labels)), labels};
  }

  std::vector<LabelledValue> terms_;
  std::map<int64_t, Dim> sizes_;
  std::map<int64_t, int64_t> uses_;
  Integers result_;
};

constexpr OpDefinition kEinsumOps[] = {
    {"einsum", "x more...", "equation", "NumPy's einsum",
     [](OpContext& c) -> Outputs { return Einsum(c.attributes.text("equation"), c.inputs()).lower(); }},
};

}  // namespace

OpFamily einsum_ops() { return {"Einstein summation", kEinsumOps}; }

}  // namespace graphrun::ir
