// Decision trees in the form that the op `decision_trees` walks: every test is "x ≤ bound" or "−x ≤ bound",
// and fails for NaN. Which of the two a comparison becomes decides where a missing value goes.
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

  /// The op's operands, with an entry for each place that a walk can reach. The roots come first.
  struct Tables {
    Integers columns;
    Reals bounds;
    Integers children;
    Integers leaves;  // the number of the leaf at each place, or −1
  };

  /// Split n becomes branch n. Fails if a link leads nowhere, or in a circle.
  Forest(std::span<const Split> splits, int64_t leaf_count, std::vector<Link> roots);

  /// The most tests between the root of a tree and a leaf.
  int64_t depth(size_t tree) const { return depth_below(roots_[tree]); }

  Tables tables() const;

 private:
  struct Branch {
    int64_t column = 0;  // twice the feature, plus one for −x
    double bound = 0;
    Link if_true = 0;
    Link if_false = 0;
  };

  Branch branch_for(const Split& split);
  Link search(int64_t feature, std::span<const double> sorted, Link if_found, Link if_not);
  Link add(const Branch& branch);
  void measure_depths();
  int64_t depth_below(Link link) const { return link < 0 ? 0 : depths_[link]; }

  std::vector<Link> roots_;
  std::vector<Branch> branches_;
  Integers depths_;
};

}  // namespace graphrun::onnx
