#include "graph/build_identity.h"

#include <link.h>

#include <algorithm>
#include <span>

namespace graphrun {
namespace {

int hash_notes_if_own(dl_phdr_info* file, size_t /*size*/, void* result) {
  const std::span segments(file->dlpi_phdr, file->dlpi_phnum);
  const uintptr_t own = reinterpret_cast<uintptr_t>(&hash_notes_if_own) - file->dlpi_addr;
  if (std::ranges::none_of(segments, [&](const auto& part) { return own - part.p_vaddr < part.p_memsz; }))
    return 0;
  Hash& notes = *static_cast<Hash*>(result);
  for (const auto& part : segments) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
    const auto* const start = reinterpret_cast<const void*>(file->dlpi_addr + part.p_vaddr);
    if (part.p_type == PT_NOTE) notes = combine(notes, hash_bytes(start, part.p_memsz));
  }
  return 1;
}

/// Read at loading, since the child of a fork may find the loader's lock held.
const Hash kOwnNotes = []() noexcept {
  Hash notes;
  ::dl_iterate_phdr(hash_notes_if_own, &notes);
  return notes;
}();

}  // namespace

Hash build_identity() { return kOwnNotes; }

}  // namespace graphrun
