// A folder tree that stands for a machine, with the simulator's mocks as its libraries.
//
// Whatever loads them does so in a child process, since a process keeps its libraries for good.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "runtime/cuda/platform/host.h"

namespace graphrun::test {

class FakeMachine : public ::testing::Test {
 protected:
  static constexpr char kSystem[] = "/usr/lib/x86_64-linux-gnu";

  FakeMachine();
  ~FakeMachine() override;

  /// Where the machine's `path` really is.
  std::string real(const std::string& path) const { return host.root + path; }

  void write(const std::string& path, const std::string& text = "") const;
  void link(const std::string& path, const std::string& target) const;
  void remove(const std::string& path) const;

  /// Copies the simulator's file `mock` to `path`.
  void install(const std::string& mock, const std::string& path, const std::string& settings = "") const;

  void add_card(int device_id = 0x2204, const std::string& driver = "nvidia") const;

  /// A card, with the running kernel modules and their device nodes.
  void add_modules(const std::string& release = "580.65.06") const;

  /// Those and a driver library for CUDA `cuda` (12020 is 12.2).
  void add_gpu(int capability, int cuda, const std::string& settings = "") const;

  /// It offers the targets of the real NVRTC of that version.
  void add_nvrtc(const std::string& folder, const std::string& version) const;
  void add_cublas(const std::string& folder, const std::string& version,
                  const std::string& settings = "") const;
  void add_cudnn(const std::string& folder, int version, int cuda_major,
                 const std::string& settings = "") const;

  /// The doctor's text, with the machine's paths as it would see them itself.
  std::string doctor() const;

  /// Opens GPU 0 and its libraries, and gives the description, any warnings and the files chosen, or else the
  /// error. `before` runs first in the same process.
  std::string open(const std::function<void()>& before = [] {}) const;

  /// What `body` returns in a child process.
  std::string in_child(const std::function<std::string()>& body) const;

  cuda::Host host;
};

}  // namespace graphrun::test
