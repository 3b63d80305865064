#include "runtime/cuda/platform/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio_ext.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "graph/error.h"
#include "runtime/cuda/platform/host.h"

namespace graphrun::cuda {
namespace {

// Messages end in a zero byte. The child's last one is this, since a host that ignores SIGCHLD or reaps every
// child leaves no exit status to read.
constexpr char kFinished[] = "\x04";

class Pipe {
 public:
  Pipe() {
    if (pipe2(ends_, O_CLOEXEC) != 0) ends_[0] = ends_[1] = -1;
  }
  ~Pipe() {
    for (const int end : ends_) {
      if (end >= 0) close(end);
    }
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;

  bool is_open() const { return ends_[0] >= 0; }
  int reader() const { return ends_[0]; }
  int writer() const { return ends_[1]; }

  void close_writer() {
    close(ends_[1]);
    ends_[1] = -1;
  }

 private:
  int ends_[2];
};

void write_fully(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) _exit(1);
    if (written > 0) bytes.remove_prefix(written);
  }
}

[[noreturn]] void be_the_child(const std::function<void(const SendMessage&)>& body, int messages,
                               int printed) {
  // A crash here is an answer: it must not reach the host's crash reporter, exit handlers or core files.
  for (const int signal : {SIGABRT, SIGSEGV, SIGBUS, SIGILL, SIGFPE}) std::signal(signal, SIG_DFL);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  std::atexit([] {
    std::fflush(stdout);
    _exit(1);
  });
  __fpurge(stdout);
  messages = fcntl(messages, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);  // the host may have closed its own streams
  dup2(printed, STDOUT_FILENO);
  dup2(printed, STDERR_FILENO);

  const SendMessage send = [&](const std::string& message) { write_fully(messages, message + '\0'); };
  try {
    body(send);
    send(kFinished);
  } catch (const std::exception& error) {
    write_fully(STDERR_FILENO, error.what());
  } catch (...) {
    _exit(1);
  }
  _exit(0);
}

// Reads both pipes until the child has finished or died. False if `limit` passes first.
bool collect(pollfd (&pipes)[2], std::string (&received)[2], std::chrono::seconds limit) {
  using namespace std::chrono;
  const auto deadline = steady_clock::now() + limit;
  while (!received[0].ends_with(std::string_view(kFinished, sizeof kFinished)) &&
         (pipes[0].fd >= 0 || pipes[1].fd >= 0)) {
    const auto left = duration_cast<milliseconds>(deadline - steady_clock::now()).count();
    if (left <= 0) return false;
    if (poll(pipes, 2, static_cast<int>(left)) <= 0) continue;
    for (int k = 0; k < 2; ++k) {
      if (pipes[k].revents == 0) continue;
      char block[4096];
      const ssize_t size = read(pipes[k].fd, block, sizeof block);
      if (size > 0) received[k].append(block, size);
      if (size == 0 || (size < 0 && errno != EINTR)) pipes[k].fd = -1;
    }
  }
  return true;
}

}  // namespace

ChildResult run_in_child(const std::function<void(const SendMessage&)>& body, std::chrono::seconds limit) {
  Pipe messages;
  Pipe printed;
  const pid_t child = messages.is_open() && printed.is_open() ? fork() : -1;
  if (child < 0) return {.failure = format("no child process could be started ({})", std::strerror(errno))};
  if (child == 0) be_the_child(body, messages.writer(), printed.writer());

  messages.close_writer();
  printed.close_writer();
  pollfd pipes[2] = {{.fd = messages.reader(), .events = POLLIN}, {.fd = printed.reader(), .events = POLLIN}};
  std::string received[2];
  const bool in_time = collect(pipes, received, limit);
  if (!in_time) kill(child, SIGKILL);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;

  received[0].erase(received[0].rfind('\0') + 1);  // a message that was cut short
  ChildResult result{.messages = split(received[0], '\0')};
  if (!result.messages.empty() && result.messages.back() == kFinished) {
    result.messages.pop_back();
    return result;
  }
  result.failure = !in_time              ? format("no answer in {} s", limit.count())
                   : WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                         : "it ended the process";
  if (const auto lines = split(received[1], '\n'); !lines.empty())
    result.failure += ": " + escape(lines.back());
  return result;
}

}  // namespace graphrun::cuda
