// Random numbers. A node's name is its seed, so that nodes differ from one another.
#include "graph/hash.h"
#include "serialization/samediff/compose.h"

namespace graphrun::samediff {
namespace {

/// From the standard form of a distribution, in the shape that the node states.
Var draw(OpCall& c, const char* op) {
  c.widen();
  if (!c.node.shape) fail_argument("it does not state its shape");
  const DType dtype = c.dtype() == DType::F64 ? DType::F64 : DType::F32;
  return apply(op, c.g.integers(*c.node.shape),
               {{"dtype", dtype}, {"seed", static_cast<int64_t>(hash_text(c.node.name).low)}});
}

Results as_drawn(OpCall& c, Var values) { return cast(values, c.dtype()); }

Var gaussian(OpCall& c) { return draw(c, "random_normal") * c.reals(1) + c.reals(0); }

constexpr OpTranslation kLegacyRandomOps[] = {
    {"distribution_uniform", 0,
     [](OpCall& c) {
       return as_drawn(c, draw(c, "random_uniform") * (c.reals(1) - c.reals(0)) + c.reals(0));
     }},
    {"distribution_gaussian", 0, [](OpCall& c) { return as_drawn(c, gaussian(c)); }},
    {"distribution_lognormal", 0, [](OpCall& c) { return as_drawn(c, exp(gaussian(c))); }},
    {"distribution_bernoulli", 0,
     [](OpCall& c) { return as_drawn(c, combine("less", draw(c, "random_uniform"), c.reals(0))); }},
};

}  // namespace

// T0 is the chance of keeping an element, and only the inverted form makes up for the rest.
Var dropped_in_training(OpCall& c, Var x) {
  if (!c.node.is_training) return x;
  if (c.node.op == "alpha_dropout") fail_unsupported("it is to be trained");
  const double keep = c.reals(0);
  const Var draws =
      apply("random_uniform", shape_of(x), {{"seed", static_cast<int64_t>(hash_text(c.node.name).low)}});
  return where(combine("less", draws, keep), c.node.op == "dropout_inverted" ? x / keep : x, 0);
}

OpGroup random_group() { return {"Random numbers", Role::Legacy, kLegacyRandomOps}; }

}  // namespace graphrun::samediff
