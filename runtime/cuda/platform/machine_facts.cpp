#include "runtime/cuda/platform/machine_facts.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <ctime>

namespace graphrun::cuda {
namespace {

std::vector<PciCard> read_pci_cards(const Host& host) {
  constexpr int kNvidia = 0x10de;
  constexpr int kDisplayController = 0x03;
  std::vector<PciCard> cards;
  for (const std::string& device : matching_paths(host.root, "/sys/bus/pci/devices/*")) {
    const auto number = [&](const char* file) {
      return static_cast<int>(std::strtol(read_text(device + file).c_str(), nullptr, 16));
    };
    if (number("/vendor") != kNvidia || number("/class") >> 16 != kDisplayController) continue;
    const std::string driver = device + "/driver";
    cards.push_back({number("/device"), path_exists(driver) ? file_name_of(real_path(driver)) : ""});
  }
  return cards;
}

// From "NVRM version: NVIDIA UNIX x86_64 Kernel Module  580.65.06  Sun Jul 27 ...".
std::string release_in(const std::string& version_line) {
  for (const std::string& word : split(version_line, ' ')) {
    if (std::isdigit(static_cast<unsigned char>(word[0])) && mentions(word, ".")) return word;
  }
  return "";
}

NodeAccess try_node(const std::string& path) {
  const int node = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (node >= 0) {
    close(node);
    return NodeAccess::Open;
  }
  switch (errno) {
    case ENOENT: return NodeAccess::Missing;
    case EACCES: return NodeAccess::Denied;
    case EPERM: return NodeAccess::Blocked;
    default: return NodeAccess::Dead;
  }
}

bool is_setuid(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && (status.st_mode & S_ISUID) != 0;
}

bool secure_boot_is_on(const Host& host) {
  const auto variables = matching_paths(host.root, "/sys/firmware/efi/efivars/SecureBoot-*");
  return !variables.empty() && read_text(variables.front()).ends_with('\1');
}

// One clock runs through a suspend and the other does not.
bool machine_has_slept() {
  timespec awake{};
  timespec total{};
  clock_gettime(CLOCK_MONOTONIC, &awake);
  clock_gettime(CLOCK_BOOTTIME, &total);
  return total.tv_sec - awake.tv_sec > 1;
}

}  // namespace

MachineFacts read_machine_facts(const Host& host) {
  const auto has = [&](const char* pattern) { return !matching_paths(host.root, pattern).empty(); };
  const std::string version = read_text(host.root + "/proc/driver/nvidia/version");
  const std::string version_line = version.substr(0, version.find('\n'));
  return {.cards = read_pci_cards(host),
          .module_release = release_in(version_line),
          .module_is_open = mentions(version_line, " Open "),
          .uvm_loaded = mentions(read_text(host.root + "/proc/modules"), "nvidia_uvm "),
          .control_node = try_node(host.root + "/dev/nvidiactl"),
          .uvm_node = try_node(host.root + "/dev/nvidia-uvm"),
          .has_modprobe_helper = is_setuid(host.root + "/usr/bin/nvidia-modprobe"),
          .secure_boot = secure_boot_is_on(host),
          .has_slept = host.root.empty() && machine_has_slept(),
          .has_nvswitch = has("/dev/nvidia-nvswitch[0-9]*"),
          .mig_capable = has("/proc/driver/nvidia/capabilities/gpu*/mig"),
          .has_mig_instance = has("/proc/driver/nvidia/capabilities/gpu*/mig/gi*"),
          .in_container = has("/{.dockerenv,run/.containerenv}") || host.variable("NVIDIA_VISIBLE_DEVICES") ||
                          host.variable("KUBERNETES_SERVICE_HOST"),
          .in_wsl = has("/dev/dxg"),
          .visible_devices = host.variable("CUDA_VISIBLE_DEVICES"),
          .driver_capabilities = host.variable("NVIDIA_DRIVER_CAPABILITIES")};
}

}  // namespace graphrun::cuda
