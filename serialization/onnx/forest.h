// Decision trees in the form that the ops `decision_trees` and `small_decision_trees` take. Every test is
// "x ≤ bound" or "−x ≤ bound", and fails for NaN. Which of the two a comparison becomes decides where a
// missing value goes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/attributes.h"

namespace graphrun::onnx {

class Forest {
 public:
  /// Branch number n, or leaf number ~n if it is negative.
  using Link = int64_t;

  enum class Test { LessEqual, Less, GreaterEqual, Greater, Member, NonMember };

  struct Split {
    int64_t feature = 0;
    Test test = Test::LessEqual;
    Reals values;  // the one to compare with, or the members
    bool holds_if_missing = false;
    Link if_true = 0;
    Link if_false = 0;
  };

  /// For `decision_trees`, with an entry for each place that a walk can reach. The roots come first.
  struct WalkTables {
    Integers columns;
    Reals bounds;
    Integers children;
    Integers leaves;  // the number of the leaf at each place, or −1
  };

  /// For `small_decision_trees`, with a row for each tree.
  struct SmallTables {
    Integers columns;
    Reals bounds;
    Integers sources;
    Integers leaves;  // with one more in each row; −1 where a tree has fewer than others
  };

  /// Split n becomes branch n. Fails if a link leads nowhere, or in a circle.
  Forest(std::span<const Split> splits, int64_t leaf_count, std::vector<Link> roots);

  /// The most tests between the root of a tree and a leaf.
  int64_t depth(int64_t tree) const { return size_below(roots_[tree]).depth; }

  /// The tests in a tree, counting a shared branch once for each way to it. The count saturates.
  int64_t tests(int64_t tree) const { return size_below(roots_[tree]).tests; }

  WalkTables walk_tables(const Integers& trees) const;

  /// No tree may have more tests than `width`.
  SmallTables small_tables(const Integers& trees, int64_t width) const;

 private:
  struct Branch {
    int64_t column = 0;  // twice the feature, plus one for −x
    double bound = 0;
    Link if_true = 0;
    Link if_false = 0;
  };

  struct Size {
    int64_t depth = 0;
    int64_t tests = 0;
  };

  Branch branch_for(const Split& split);
  Link search(int64_t feature, std::span<const double> sorted, Link if_found, Link if_not);
  Link add(const Branch& branch);
  void measure();
  Size size_below(Link link) const { return link < 0 ? Size{} : sizes_[link]; }

  std::vector<Link> roots_;
  std::vector<Branch> branches_;
  std::vector<Size> sizes_;
};

}  // namespace graphrun::onnx
