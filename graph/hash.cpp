#include "graph/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "graph/format.h"

namespace graphrun {

Hash hash_bytes(const void* data, size_t size) {
  const XXH128_hash_t hash = XXH3_128bits(data, size);
  return {hash.high64, hash.low64};
}

Hash combine(Hash first, Hash second) {
  const Hash both[] = {first, second};
  return hash_bytes(both, sizeof(both));
}

std::string to_string(Hash hash) { return format("{:016x}{:016x}", hash.high, hash.low); }

}  // namespace graphrun
