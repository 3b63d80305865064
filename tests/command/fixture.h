// Runs the built command as a user would.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

#include "graph/builder.h"
#include "tests/support/environment.h"
#include "tests/support/temporary_folder.h"

namespace graphrun::test {

using Words = std::vector<std::string>;

struct Finished {
  int code = -1;  // 128 + its number for a signal
  std::string out;
  std::string err;
};

/// A child process, whose output goes to files. One that is still running at the end is killed.
class Process {
 public:
  explicit Process(Words words);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  Finished wait();
  void signal(int number) const;
  std::string err_so_far() const;

 private:
  TemporaryFolder folder_;
  pid_t id_ = 0;
};

std::string contents_of(const std::filesystem::path& path);

/// Each test works in an empty folder, with an empty disk cache.
class Command : public ::testing::Test {
 protected:
  Command();
  ~Command() override;

  static Words command_line(Words arguments);
  static Finished graphrun(Words arguments) { return Process(command_line(std::move(arguments))).wait(); }

  /// Expects this exit code, no results, and one message, at the end of standard error, that holds
  /// `fragment`.
  static void expect_refusal(const Words& arguments, int code, const std::string& fragment);

  static void save(GraphBuilder& builder, const std::string& path);

  /// The example: "hypotenuse" and "perimeter" from "legs", of f32[?,2].
  const std::string triangles_ = GRAPHRUN_BUILD_FOLDER "/pythagoras.fb";

 private:
  TemporaryFolder folder_;
  ScopedVariable cache_{"GRAPHRUN_CACHE_DIR", folder_ / "cache"};
  ScopedVariable log_{"GRAPHRUN_LOG", std::nullopt};
  std::filesystem::path before_ = std::filesystem::current_path();
};

}  // namespace graphrun::test
