#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "graph/format.h"

namespace graphrun {

/// A paragraph of Markdown for the pages that list what a reader translates.
inline std::string name_list(std::string_view title, std::vector<std::string> names) {
  std::ranges::sort(names);
  return format("\n**{}:** `{}`\n", title, join(names, "`, `"));
}

}  // namespace graphrun
