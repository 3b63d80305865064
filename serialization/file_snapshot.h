// A mapped file shows whatever is later written to it, and raises SIGBUS if it is cut short. A snapshot is a
// copy that has no name, so nothing can change it. Being a file too, it takes memory only while its pages are
// in use.
#pragma once

#include <cstdint>

namespace graphrun {

/// The descriptor of a copy of the first `size` bytes of a regular file, in $TMPDIR or else /var/tmp. It
/// shares the file's blocks where the file system can. -1 if that folder cannot take it, or the file is
/// shorter.
int snapshot_file(int descriptor, int64_t size);

}  // namespace graphrun
