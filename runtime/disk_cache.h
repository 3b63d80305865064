// Compiled kernels and tuning results, kept between processes. It is only ever a cache: nothing here fails.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "graph/hash.h"

namespace graphrun {

/// `key` must cover everything that the bytes depend on: content, target and compiler version. Nothing is
/// returned for an entry that is missing or damaged.
std::optional<std::string> load_from_disk_cache(Hash key);

void store_in_disk_cache(Hash key, std::string_view bytes);

/// The entry, which is made and stored first if need be.
std::string cached_on_disk(Hash key, const std::function<std::string()>& make);

}  // namespace graphrun
