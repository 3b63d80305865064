#include "serialization/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>

#include "graph/error.h"

namespace graphrun {
namespace {

constexpr mode_t kNewFileMode = 0666;  // narrowed by the umask

std::filesystem::path temporary_beside(const std::filesystem::path& target) {
  std::random_device random;
  return target.parent_path() / format(".graphrun-{:08x}{:08x}.partial", random(), random());
}

}  // namespace

AtomicFile::AtomicFile(const std::filesystem::path& path) : path_(path) {
  struct stat existing{};
  const bool exists = ::stat(path.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    descriptor_ = ::open(path.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) fail_to_write();
    return;
  }
  if (exists && ::access(path.c_str(), W_OK) != 0) fail_to_write();

  std::error_code error;
  target_ = exists ? std::filesystem::canonical(path, error) : std::filesystem::absolute(path, error);
  if (error) fail_file("{}: cannot be written: {}", escape(path.string()), error.message());

  // A file without a name can only be given one through /proc.
  if (::access("/proc/self/fd", X_OK) == 0) {
    descriptor_ = ::open(target_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kNewFileMode);
  }
  if (descriptor_ < 0) {
    temporary_ = temporary_beside(target_);
    descriptor_ = ::open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kNewFileMode);
  }
  if (descriptor_ < 0) fail_to_write();
  if (exists) ::fchmod(descriptor_, existing.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to_write();
    bytes.remove_prefix(count);
    position_ += count;
  }
}

void AtomicFile::commit(bool durable) {
  if (target_.empty()) return;
  if (durable && ::fsync(descriptor_) != 0) fail_to_write();
  if (temporary_.empty()) {
    const std::filesystem::path name = temporary_beside(target_);
    const std::string unnamed = format("/proc/self/fd/{}", descriptor_);
    if (::linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) fail_to_write();
    temporary_ = name;
  }
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) fail_to_write();
  temporary_.clear();
}

void AtomicFile::fail_to_write() const {
  const std::string reason = std::generic_category().message(errno);
  fail_file("{}: cannot be written: {}", escape(path_.string()), reason);
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace graphrun
