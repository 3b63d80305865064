#include "tests/cuda_doctor/fake_machine.h"

#include <filesystem>
#include <fstream>

#include "graph/log.h"
#include "runtime/cuda/platform/child_process.h"
#include "runtime/cuda/platform/doctor.h"
#include "runtime/cuda/platform/installation.h"

namespace graphrun::test {
namespace {

namespace fs = std::filesystem;

std::string without(std::string text, const std::string& part) {
  for (size_t at = 0; (at = text.find(part, at)) != text.npos;) text.erase(at, part.size());
  return text;
}

std::string major_of(const std::string& version) { return version.substr(0, version.find('.')); }

std::string real_targets(const std::string& version) {
  if (version.starts_with("13.")) return "75,80,86,87,88,89,90,100,103,110,120,121";
  if (version == "12.9") return "50,52,53,60,61,62,70,72,75,80,86,87,89,90,100,101,103,120,121";
  if (version.starts_with("12.")) return "50,52,53,60,61,62,70,72,75,80,86,87,89,90";
  if (version == "11.8") return "35,37,50,52,53,60,61,62,70,72,75,80,86,87,89,90";
  return "35,37,50,52,53,60,61,62,70,72,75,80,86";
}

}  // namespace

FakeMachine::FakeMachine() {
  std::string folder =
      fs::temp_directory_path() / "graphrun [machine] XXXXXX";  // no pattern may trip on its name
  host.root = cuda::real_path(mkdtemp(folder.data()));
}

FakeMachine::~FakeMachine() { fs::remove_all(host.root); }

void FakeMachine::write(const std::string& path, const std::string& text) const {
  fs::create_directories(cuda::folder_of(real(path)));
  std::ofstream(real(path), std::ios::binary) << text;
}

void FakeMachine::link(const std::string& path, const std::string& target) const {
  fs::create_directories(cuda::folder_of(real(path)));
  fs::remove(real(path));
  fs::create_symlink(real(target), real(path));
}

void FakeMachine::remove(const std::string& path) const { fs::remove_all(real(path)); }

void FakeMachine::install(const std::string& mock, const std::string& path,
                          const std::string& settings) const {
  write(cuda::folder_of(path) + "/settings-" + cuda::file_name_of(path), settings);
  fs::copy_file(GRAPHRUN_SIMULATOR_FOLDER "/" + mock, real(path), fs::copy_options::overwrite_existing);
}

void FakeMachine::add_card(int device_id, const std::string& driver) const {
  const std::string device = "/sys/bus/pci/devices/0000:01:00.0";
  write(device + "/vendor", "0x10de\n");
  write(device + "/class", "0x030000\n");
  write(device + "/device", format("{:#x}\n", device_id));
  if (driver.empty()) return;
  write("/sys/bus/pci/drivers/" + driver + "/bind");
  link(device + "/driver", "/sys/bus/pci/drivers/" + driver);
}

void FakeMachine::add_modules(const std::string& release) const {
  add_card();
  write("/proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX x86_64 Kernel Module  " + release +
                                           "  Sun Jul 27 2025\nGCC version: 12.2.0\n");
  write("/proc/modules", "nvidia_uvm 1 0 - Live 0x0\nnvidia 1 1 nvidia_uvm, Live 0x0\n");
  write("/dev/nvidiactl");
  write("/dev/nvidia-uvm");
}

void FakeMachine::add_gpu(int capability, int cuda, const std::string& settings) const {
  add_modules();
  install("libcuda.so.1", format("{}/libcuda.so.1", kSystem),
          format("capability={} cuda={} {}", capability, cuda, settings));
}

void FakeMachine::add_nvrtc(const std::string& folder, const std::string& version) const {
  const std::string suffix = version.starts_with("11.") ? "11.2" : major_of(version);
  install("libnvrtc.so.99", folder + "/libnvrtc.so." + suffix,
          format("version={} targets={}", version, real_targets(version)));
  install("libnvrtc-builtins.so.99.0", folder + "/libnvrtc-builtins.so." + version);
}

void FakeMachine::add_cublas(const std::string& folder, const std::string& version,
                             const std::string& settings) const {
  for (const char* name : {"libcublasLt", "libcublas"}) {
    install("libraries/libcublasLt.so.99", format("{}/{}.so.{}", folder, name, major_of(version)),
            format("version={} {}", version, settings));
  }
}

void FakeMachine::add_cudnn(const std::string& folder, int version, int cuda_major,
                            const std::string& settings) const {
  const int major = version < 90000 ? version / 1000 : version / 10000;
  install("libraries/libcudnn.so.9", format("{}/libcudnn.so.{}", folder, major),
          format("version={} cudart={}000 {}", version, cuda_major, settings));
  const char* parts = major == 8 ? "ops_infer cnn_infer"
                                 : "graph ops cnn heuristic engines_precompiled engines_runtime_compiled";
  for (const std::string& part : cuda::split(parts, ' ')) {
    install("libraries/libcudnn_graph.so.9", format("{}/libcudnn_{}.so.{}", folder, part, major));
  }
}

std::string FakeMachine::doctor() const { return without(cuda::run_doctor(host).text, host.root); }

std::string FakeMachine::in_child(const std::function<std::string()>& body) const {
  const cuda::ChildResult child =
      cuda::run_in_child([&](const cuda::SendMessage& send) { send(body()); }, std::chrono::seconds(120));
  EXPECT_EQ(child.failure, "");
  return without(join(child.messages, "\n"), host.root);
}

std::string FakeMachine::open(const std::function<void()>& before) const {
  return in_child([&] {
    before();
    cuda::Installation installation(host);
    const auto [gpu, failure] = installation.open(0);
    if (failure) return to_string(*failure);
    std::string lines;
    set_log_handler([&](LogLevel, const std::string& line) { lines += "\nwarning: " + line; },
                    LogLevel::Warning);
    for (int round = 0; round < 2; ++round) {
      gpu->cublas();
      gpu->cudnn();
    }
    for (const cuda::Candidate& candidate : gpu->candidates()) {
      if (candidate.chosen) lines += "\nchose " + candidate.file.path;
    }
    return gpu->description() + lines;
  });
}

}  // namespace graphrun::test
