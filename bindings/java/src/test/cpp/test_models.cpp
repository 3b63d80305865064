// Writes the models of the Java tests, since the graph builder is not in Java.
#include <graphrun/graphrun.hpp>
#include <string>

int main() {
  using namespace graphrun;
  Graph affine;
  const Var doubled = affine.placeholder("x", GRAPHRUN_F32, Shape{GRAPHRUN_UNKNOWN_DIM, 2}) * 2;
  affine.name("doubled \U0001F600", doubled);
  affine.output("y", doubled + 1);
  affine.save("affine.fb");

  Graph transposes;  // the input "11" is f32, and its transpose is "11t"
  for (graphrun_dtype dtype = GRAPHRUN_BOOL; dtype <= GRAPHRUN_F64; ++dtype) {
    const std::string name = std::to_string(dtype);
    transposes.output(name + "t", transposes.op("transpose", {transposes.placeholder(name, dtype)}));
  }
  transposes.save("transposes.fb");

  Graph cache;  // appends to the past, and sums it
  const Var past = cache.placeholder("past", GRAPHRUN_F32, Shape{GRAPHRUN_UNKNOWN_DIM, GRAPHRUN_UNKNOWN_DIM});
  const Var added = cache.placeholder("x", GRAPHRUN_F32, Shape{GRAPHRUN_UNKNOWN_DIM, GRAPHRUN_UNKNOWN_DIM});
  const Var present = cache.op("concat", {past, added}, {{"axis", 1}});
  cache.output("present", present);
  cache.output("sum", cache.op("reduce_sum", {present, cache.integers({1})}));
  cache.save("cache.fb");

  Graph endless;  // for a positive x
  const auto is_positive = [&](const Vars& x) {
    return endless.op("greater", {x[0], endless.scalar_like(x[0], 0)});
  };
  const auto increment = [](const Vars& x) { return Vars{x[0] + 1}; };
  endless.output("y",
                 endless.while_loop({endless.placeholder("x", GRAPHRUN_F32)}, is_positive, increment)[0]);
  endless.save("endless.fb");
}
