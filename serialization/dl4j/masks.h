// Feature masks, which hold 1 for real steps and 0 for padding.
//
// A mask that the caller leaves out is an empty tensor. Every use is an `if` on the mask's size, which is
// decided when the graph is compiled, so an absent mask costs nothing.
#pragma once

#include <functional>

#include "graph/builder.h"

namespace graphrun::dl4j {

struct Mask {
  enum class Form {
    None,    // no mask can reach this value
    Series,  // [batch, time]
    Rows,    // [time * batch, 1]
    Image,   // [batch, 1, height or 1, width or 1]
  };

  Form form = Form::None;
  Var value;

  /// This mask if it has that form, else none.
  Mask only(Form wanted) const { return form == wanted ? *this : Mask{}; }

  /// What `masked` builds if the mask is given, else `otherwise`. It must not build another branch.
  Var choose(const std::function<Var()>& masked, Var otherwise) const;

  /// Builds nothing if there is no mask.
  Mask transformed(Form result, const std::function<Var(Var)>& transform) const;

  /// x times the mask, which first gains unit axes at these positions.
  Var apply_to(Var x, const Integers& new_axes = {}) const;
};

/// `op` of all the masks, which must be alike; none if any is absent.
Mask combine_masks(const std::vector<Mask>& masks, const char* op);

/// Of a series [batch, time, channels]: each example's last step that is not masked.
Var last_step(Var series, const Mask& mask);

/// Of such a series: the steps that are not masked in reverse order, and zeros elsewhere.
Var reverse_steps(Var series, const Mask& mask);

}  // namespace graphrun::dl4j
