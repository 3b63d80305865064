// A tensor array is written by side effect through its handle, while "flow" values and control dependencies
// put the accesses in order. graphrun's lists are values instead, so each flow becomes the list at that
// point:
//
//   flow1 = write(handle, 0, a, flow0)         list1 = write(list0, 0, a)
//   b = read(handle, 0, flow1)           ->    b = read(list1, 0)
#pragma once

#include <vector>

#include "serialization/samediff/dataflow.h"

namespace graphrun::samediff {

/// Gives each tensor array op its newest name, the list as input 0 and no flow input. Where flows do not
/// order all writes, the reads get a problem. Returns which variables are lists.
std::vector<bool> thread_lists(SourceGraph& graph, const Dataflow& flow);

}  // namespace graphrun::samediff
