#include "tests/command/fixture.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <iterator>
#include <utility>

#include "serialization/model_io.h"

namespace graphrun::test {

Process::Process(Words words) {
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, (folder_ / "out").c_str(), O_WRONLY | O_CREAT,
                                     0600);
  ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, (folder_ / "err").c_str(), O_WRONLY | O_CREAT,
                                     0600);
  const int error = ::posix_spawnp(&id_, argv[0], &actions, nullptr, argv.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail_internal("cannot start {}", words[0]);
}

Process::~Process() {
  if (id_ == 0) return;
  signal(SIGKILL);
  wait();
}

Finished Process::wait() {
  int status = 0;
  ::waitpid(std::exchange(id_, 0), &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), contents_of(folder_ / "out"),
          err_so_far()};
}

void Process::signal(int number) const {
  if (id_ != 0) ::kill(id_, number);
}

std::string Process::err_so_far() const { return contents_of(folder_ / "err"); }

std::string contents_of(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

Command::Command() { std::filesystem::current_path(folder_.path()); }

Command::~Command() { std::filesystem::current_path(before_); }

Words Command::command_line(Words arguments) {
  arguments.insert(arguments.begin(), GRAPHRUN_BUILD_FOLDER "/bin/graphrun");
  return arguments;
}

void Command::expect_refusal(const Words& arguments, int code, const std::string& fragment) {
  SCOPED_TRACE(join(arguments, " "));
  const Finished done = graphrun(arguments);
  EXPECT_EQ(done.code, code);
  EXPECT_EQ(done.out, "");
  const size_t message = done.err.find("graphrun: ");
  ASSERT_NE(message, std::string::npos) << done.err;
  EXPECT_EQ(done.err.rfind("graphrun: "), message) << done.err;
  EXPECT_THAT(done.err.substr(message), ::testing::HasSubstr(fragment));
}

void Command::save(GraphBuilder& builder, const std::string& path) { write_model(builder.finish(), path); }

}  // namespace graphrun::test
