// Builds and saves a model that gives the hypotenuse and the perimeter of right triangles:
//
//   build_model pythagoras.fb
//   graphrun pythagoras.fb --input 'legs=[[3,4],[5,12]]'    # hypotenuse 5 and 13, perimeter 12 and 30
#include <graphrun/graphrun.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: build_model OUT.fb\n";
    return 2;
  }
  graphrun::Graph g;
  const graphrun::Var legs = g.placeholder("legs", GRAPHRUN_F32, graphrun::Shape{GRAPHRUN_UNKNOWN_DIM, 2});
  const auto sum_of_rows = [&](graphrun::Var x) { return g.op("reduce_sum", {x, g.integers({1})}); };
  const graphrun::Var hypotenuse = g.op("sqrt", {sum_of_rows(legs * legs)});
  g.output("hypotenuse", hypotenuse);
  g.output("perimeter", sum_of_rows(legs) + hypotenuse);
  g.save(argv[1]);
} catch (const graphrun::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
