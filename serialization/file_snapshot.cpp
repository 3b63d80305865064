#include "serialization/file_snapshot.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace graphrun {
namespace {

bool copy_contents(int from, int to, int64_t size) {
  if (::ioctl(to, FICLONE, from) == 0) return true;
  for (off_t copied = 0; copied < size;) {
    const ssize_t count = ::sendfile(to, from, &copied, size - copied);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
  }
  return true;
}

}  // namespace

int snapshot_file(int descriptor, int64_t size) {
  rlimit largest_file{};
  if (::getrlimit(RLIMIT_FSIZE, &largest_file) != 0 || largest_file.rlim_cur < static_cast<rlim_t>(size))
    return -1;  // writing past it raises SIGXFSZ
  // /tmp is often memory.
  const char* folder = std::getenv("TMPDIR");
  const int copy = ::open(folder != nullptr && *folder != '\0' ? folder : "/var/tmp",
                          O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
  if (copy < 0 || copy_contents(descriptor, copy, size)) return copy;
  ::close(copy);
  return -1;
}

}  // namespace graphrun
