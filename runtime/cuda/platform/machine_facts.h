// What the operating system shows of NVIDIA's hardware and kernel modules, read without root.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/cuda/platform/host.h"

namespace graphrun::cuda {

struct PciCard {
  int device_id = 0;
  std::string driver;  // the kernel driver bound to it, if any
};

enum class NodeAccess {
  Open,
  Missing,
  Denied,   // by the file's permissions
  Blocked,  // by a container's device rules
  Dead,     // no module answers
};

struct MachineFacts {
  std::vector<PciCard> cards;   // NVIDIA's display and compute controllers
  std::string module_release;   // of the running nvidia module: "580.65.06"; empty if there is none
  bool module_is_open = false;  // the open-source flavour
  bool uvm_loaded = false;
  NodeAccess control_node = NodeAccess::Missing;  // /dev/nvidiactl
  NodeAccess uvm_node = NodeAccess::Missing;      // /dev/nvidia-uvm
  bool has_modprobe_helper = false;               // nvidia-modprobe, setuid
  bool secure_boot = false;
  bool has_slept = false;  // since it booted
  bool has_nvswitch = false;
  bool mig_capable = false;
  bool has_mig_instance = false;
  bool in_container = false;
  bool in_wsl = false;
  std::optional<std::string> visible_devices;      // CUDA_VISIBLE_DEVICES
  std::optional<std::string> driver_capabilities;  // NVIDIA_DRIVER_CAPABILITIES
};

MachineFacts read_machine_facts(const Host& host);

}  // namespace graphrun::cuda
