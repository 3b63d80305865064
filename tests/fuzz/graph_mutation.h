#pragma once

#include "graph/graph.h"
#include "tests/support/dice.h"

namespace graphrun::test {

/// Gives one node an unlikely op, attribute or input. Changed bytes seldom get as far as an op's function.
void mutate_graph(Graph& graph, Dice& dice);

}  // namespace graphrun::test
