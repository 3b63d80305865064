#include "runtime/cuda/platform/diagnosis.h"

#include <algorithm>
#include <cstdlib>

#include "graph/format.h"

namespace graphrun::cuda {
namespace {

constexpr char kInstallDriver[] =
    "Install NVIDIA's driver and reboot (on Ubuntu: sudo ubuntu-drivers install && sudo reboot)";
constexpr char kPassGpus[] =
    "Start the container with: --gpus all -e NVIDIA_DRIVER_CAPABILITIES=compute,utility";

// NVIDIA numbers its PCI devices by generation.
constexpr int kFirstMaxwellId = 0x1340;
constexpr int kFirstTuringId = 0x1e00;
constexpr int kFirstBlackwellId = 0x2900;

using Finding = std::optional<Diagnosis>;

// The driver library itself is at fault.
Finding find_library_fault(const MachineFacts& machine, const DriverFacts& driver) {
  const std::string path = escape(driver.path);
  if (!driver.load_error.empty()) {
    return Diagnosis{format("the driver library {} is unusable: {}", path, driver.load_error),
                     kInstallDriver};
  }
  if (driver.status == CUDA_ERROR_STUB_LIBRARY || mentions(path, "/stubs/")) {
    return Diagnosis{format("{} is a stub made for linking, and no real driver library was found", path),
                     format("Take {} off LD_LIBRARY_PATH. {}", folder_of(path),
                            machine.in_container ? kPassGpus : kInstallDriver)};
  }
  const bool refused = driver.status == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH ||
                       driver.status == CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE;
  if (refused && mentions(path, "/compat")) {
    return Diagnosis{
        format("the forward-compatibility driver {} does not support this GPU or host driver", path),
        format("Use the host's own driver by taking {} off the library path, or upgrade it",
               folder_of(path))};
  }
  const bool releases_differ = !driver.release().empty() && !machine.module_release.empty() &&
                               driver.release() != machine.module_release && !mentions(path, "/compat");
  if (releases_differ || refused) {
    return Diagnosis{releases_differ
                         ? format("the driver library is release {} but the running kernel module is {}",
                                  driver.release(), machine.module_release)
                         : "the driver was likely upgraded while its old kernel module kept running",
                     "Run: sudo reboot (if that does not help, two drivers are installed: remove one)"};
  }
  return std::nullopt;
}

Finding find_hidden_gpus(const MachineFacts& machine, const DriverFacts& driver) {
  const bool none_visible =
      driver.status == CUDA_ERROR_NO_DEVICE || driver.status == CUDA_ERROR_INVALID_DEVICE;
  if (!none_visible || !machine.visible_devices) return std::nullopt;
  const std::string& value = *machine.visible_devices;
  const bool certain = value.empty() || value.starts_with('-');
  return Diagnosis{
      format("CUDA_VISIBLE_DEVICES is {}, which {}hides every GPU", quote(value), certain ? "" : "likely "),
      "Set it to a GPU that nvidia-smi -L lists, or run: unset CUDA_VISIBLE_DEVICES"};
}

// WSL has no kernel module or device nodes of NVIDIA's: Windows supplies the driver.
Diagnosis diagnose_wsl(const DriverFacts& driver) {
  if (driver.path.empty() || mentions(driver.path, "/wsl/")) {
    return {"Windows likely has no NVIDIA GPU, or no driver that serves WSL",
            "Install NVIDIA's current driver on Windows, then run there: wsl --shutdown"};
  }
  return {format("the Linux driver {} likely hides the one that Windows gives to WSL", escape(driver.path)),
          "Remove it (on Ubuntu: sudo apt purge 'libnvidia-compute-*') and install NVIDIA's driver on "
          "Windows only"};
}

Finding find_container_fault(const MachineFacts& machine, const DriverFacts& driver) {
  if (machine.control_node == NodeAccess::Blocked) {
    return Diagnosis{
        "this container may not open /dev/nvidiactl: a reload of systemd on the host likely took its GPU",
        "Recreate the container, adding: --device /dev/nvidiactl --device /dev/nvidia-uvm --device "
        "/dev/nvidia0"};
  }
  if (!machine.in_container) return std::nullopt;
  if (machine.control_node == NodeAccess::Missing)
    return Diagnosis{"this container was given no GPU", kPassGpus};
  if (!driver.path.empty()) return std::nullopt;
  return Diagnosis{format("this container has a GPU but no CUDA driver library, likely because "
                          "NVIDIA_DRIVER_CAPABILITIES ({}) lacks 'compute'",
                          machine.driver_capabilities ? quote(*machine.driver_capabilities) : "not set"),
                   kPassGpus};
}

// The card needs another branch or flavour of the driver.
Finding find_wrong_branch(const MachineFacts& machine) {
  const int branch = std::atoi(machine.module_release.c_str());
  for (const PciCard& card : machine.cards) {
    if (card.device_id < kFirstMaxwellId) {
      if (machine.cards.size() > 1) continue;
      return Diagnosis{"this GPU is likely from before Maxwell, and graphrun needs compute capability 5.0",
                       "Use --device cpu"};
    }
    if (card.device_id >= kFirstBlackwellId && branch != 0 && (branch < 570 || !machine.module_is_open)) {
      return Diagnosis{
          "this GPU is likely a Blackwell, which needs the open kernel module of driver 570 or later",
          "Install it and reboot (on Ubuntu: sudo apt install nvidia-driver-580-open)"};
    }
    if (card.device_id < kFirstTuringId && (branch > 580 || machine.module_is_open)) {
      return Diagnosis{
          format("driver {}{} likely no longer supports this GPU, which is from before Turing",
                 machine.module_release, machine.module_is_open ? " (open)" : ""),
          "Install the proprietary driver 580 and reboot (on Ubuntu: sudo apt install nvidia-driver-580)"};
    }
  }
  return std::nullopt;
}

Finding find_missing_driver(const MachineFacts& machine, const DriverFacts& driver) {
  if (!machine.module_release.empty() || machine.control_node == NodeAccess::Open) {
    if (!driver.path.empty()) return std::nullopt;
    const std::string branch = machine.module_release.substr(0, machine.module_release.find('.'));
    return Diagnosis{
        "NVIDIA's kernel module is running, but its library libcuda.so.1 was not found",
        format("Install it (on Ubuntu: sudo apt install libnvidia-compute-{}), or name its folder in "
               "GRAPHRUN_CUDA_PATH",
               branch.empty() ? "580" : branch)};
  }
  for (const PciCard& card : machine.cards) {
    if (card.driver.empty() || card.driver == "nvidia") continue;
    return Diagnosis{format("the GPU is held by the {} driver, which has no CUDA", escape(card.driver)),
                     kInstallDriver};
  }
  if (driver.path.empty())
    return Diagnosis{"this machine has an NVIDIA GPU but no driver for it", kInstallDriver};
  if (machine.secure_boot) {
    return Diagnosis{"NVIDIA's kernel module is not loaded, likely because Secure Boot refuses it unsigned",
                     "Enrol its key and reboot (on Ubuntu: sudo update-secureboot-policy --enroll-key)"};
  }
  return Diagnosis{"NVIDIA's kernel module is not loaded, likely because it was not built for this kernel",
                   "Run: sudo dkms autoinstall && sudo modprobe nvidia"};
}

Finding find_node_fault(const MachineFacts& machine, const DriverFacts& driver) {
  for (const auto& [access, node] :
       {std::pair(machine.control_node, "/dev/nvidiactl"), std::pair(machine.uvm_node, "/dev/nvidia-uvm")}) {
    if (access != NodeAccess::Denied) continue;
    return Diagnosis{
        format("this user may not open {}", node),
        format("Join its group and log in again: sudo usermod -aG $(stat -c %G {}) $USER", node)};
  }
  if (driver.status != CUDA_ERROR_UNKNOWN) return std::nullopt;
  if (machine.uvm_node != NodeAccess::Open) {
    const char* command = machine.has_modprobe_helper ? "nvidia-modprobe -u -c=0"
                          : machine.uvm_loaded        ? "sudo nvidia-modprobe -u -c=0"
                                                      : "sudo modprobe nvidia_uvm";
    return Diagnosis{
        format("CUDA likely fails because {}, which nvidia-smi does not need",
               machine.uvm_loaded ? "it lacks /dev/nvidia-uvm" : "it lacks the module nvidia_uvm"),
        format("Run: {}", command)};
  }
  if (!machine.has_slept) return std::nullopt;
  return Diagnosis{"the module nvidia_uvm likely did not survive a suspend",
                   "Stop all GPU programs and run: sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm"};
}

Finding find_datacenter_fault(const MachineFacts& machine, const DriverFacts& driver) {
  if (driver.status == CUDA_ERROR_SYSTEM_NOT_READY) {
    return Diagnosis{
        format("this machine {}has NVSwitches, and Fabric Manager has not set them up",
               machine.has_nvswitch ? "" : "likely "),
        "Install the nvidia-fabricmanager of the driver's release and run: sudo systemctl enable --now "
        "nvidia-fabricmanager"};
  }
  if (driver.status == CUDA_ERROR_NO_DEVICE && machine.mig_capable && !machine.has_mig_instance) {
    return Diagnosis{"the GPU is likely in MIG mode, with no instance created",
                     "Create one: sudo nvidia-smi mig -cgi 0 -C (or leave the mode: sudo nvidia-smi -mig 0)"};
  }
  return std::nullopt;
}

Diagnosis diagnose_failure(const MachineFacts& machine, const DriverFacts& driver) {
  const bool sign_of_gpu = !machine.cards.empty() || !machine.module_release.empty() ||
                           machine.control_node != NodeAccess::Missing || machine.in_wsl;
  if (!sign_of_gpu && !driver.was_loaded) {
    return {"this machine has no NVIDIA GPU",
            machine.in_container
                ? "Use --device cpu, or start this container with --gpus all on a host that has one"
                : "Use --device cpu"};
  }
  if (Finding found = find_library_fault(machine, driver)) return *found;
  if (driver.status == CUDA_ERROR_NOT_INITIALIZED && driver.was_loaded)
    return diagnose_fork(/*certain=*/false);
  if (Finding found = find_hidden_gpus(machine, driver)) return *found;
  if (machine.in_wsl) return diagnose_wsl(driver);
  if (Finding found = find_container_fault(machine, driver)) return *found;
  if (Finding found = find_node_fault(machine, driver); found && !machine.module_release.empty())
    return *found;
  if (Finding found = find_wrong_branch(machine)) return *found;
  if (Finding found = find_missing_driver(machine, driver)) return *found;
  if (Finding found = find_datacenter_fault(machine, driver)) return *found;
  return {format("the driver does not start: {}", describe(driver.status)),
          "See what the kernel says of it (sudo dmesg | grep NVRM), then reboot"};
}

}  // namespace

std::string to_string(const Diagnosis& diagnosis) { return diagnosis.cause + ". " + diagnosis.remedy; }

Diagnosis diagnose_driver(const MachineFacts& machine, const DriverFacts& driver) {
  if (driver.cuda == Version{} || driver.cuda >= kOldestDriver) return diagnose_failure(machine, driver);
  const std::string too_old = format("the driver is for CUDA {}, and graphrun needs {} (driver 450) or later",
                                     driver.cuda, kOldestDriver);
  if (driver.status == CUDA_SUCCESS) return {too_old, kInstallDriver};
  const Diagnosis failure = diagnose_failure(machine, driver);
  return {format("{}; also, {}", failure.cause, too_old), format("{}. {}", failure.remedy, kInstallDriver)};
}

std::optional<Diagnosis> diagnose_gpu(const DriverFacts& driver, int ordinal) {
  const int count = static_cast<int>(driver.gpus.size());
  if (ordinal < 0 || ordinal >= count) {
    if (count > 0 && mentions(driver.gpus.front().name, " MIG ")) {
      return Diagnosis{
          format("there is no GPU {}: under MIG a process sees one instance", ordinal),
          "Choose it with CUDA_VISIBLE_DEVICES=MIG-<uuid> (see nvidia-smi -L) and use --device cuda"};
    }
    return Diagnosis{
        format("there is no GPU {}: the driver shows {}", ordinal, count),
        count == 1 ? "Use --device cuda:0" : format("Use --device cuda:0 to cuda:{}", count - 1)};
  }
  const GpuFacts& gpu = driver.gpus[ordinal];
  if (gpu.capability >= kOldestCapability) return std::nullopt;
  return Diagnosis{format("the {} has compute capability {}, and graphrun needs {}", gpu.name,
                          capability_text(gpu.capability), capability_text(kOldestCapability)),
                   "Use --device cpu"};
}

Diagnosis diagnose_context(const GpuFacts& gpu, CUresult status) {
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    return {format("other programs have filled the memory of GPU {}", gpu.ordinal),
            "Stop one of those that nvidia-smi lists, or use another GPU"};
  }
  const std::string allow_sharing = format("sudo nvidia-smi -i {} -c 0", gpu.ordinal);
  if (gpu.compute_mode == CU_COMPUTEMODE_PROHIBITED) {
    return {format("GPU {} is in a mode that prohibits computing", gpu.ordinal), "Run: " + allow_sharing};
  }
  if (gpu.compute_mode == CU_COMPUTEMODE_EXCLUSIVE_PROCESS) {
    return {format("GPU {} is in exclusive mode, and likely held by another process", gpu.ordinal),
            "Wait for it, use another GPU, or run: " + allow_sharing};
  }
  return {format("GPU {} gives no context: {}", gpu.ordinal, describe(status)),
          "See what the kernel says of it (sudo dmesg | grep NVRM), then reboot"};
}

Diagnosis diagnose_library(LibraryKind kind, const std::vector<Candidate>& candidates, Needs needs,
                           std::optional<int> cuda_major) {
  std::vector<std::string> refusals;
  for (const Candidate& candidate : candidates) {
    if (candidate.file.kind != kind || !candidate.objection) continue;
    refusals.push_back(format("{}: {}", escape(candidate.file.path), *candidate.objection));
  }
  const std::string cause = refusals.empty() ? format("{} was not found", kind)
                                             : format("no {} can be used ({})", kind, join(refusals, "; "));

  // The rest of the set in use is enough, unless its CUDA is older than the GPU.
  const int fitting = fitting_cuda_major(needs);
  const bool keep_set = cuda_major && (*cuda_major >= fitting || !judge_cublas({*cuda_major, 99}, needs));
  std::vector<LibraryKind> wanted = {LibraryKind::Nvrtc, LibraryKind::CublasLt, LibraryKind::Cudnn};
  if (keep_set) std::erase_if(wanted, [&](LibraryKind other) { return other < kind; });
  return {cause, "Run: " + pip_command(wanted, keep_set ? *cuda_major : fitting, needs)};
}

std::optional<Diagnosis> diagnose_module(CUresult status, Architecture target, Needs needs) {
  const std::string get_cubins = "Get an NVRTC that knows this GPU: " +
                                 pip_command({LibraryKind::Nvrtc}, fitting_cuda_major(needs), needs);
  switch (status) {
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
      return Diagnosis{"the driver cannot read PTX as new as this NVRTC's",
                       "Upgrade the driver. " + get_cubins};
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
      return Diagnosis{"the driver's PTX compiler, libnvidia-ptxjitcompiler.so.1, is missing", get_cubins};
    case CUDA_ERROR_JIT_COMPILATION_DISABLED:
      return Diagnosis{"the driver's PTX compiler is switched off", "Run: unset CUDA_DISABLE_PTX_JIT"};
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
      return Diagnosis{format("the driver does not run code for {} on compute capability {}", target,
                              capability_text(needs.capability)),
                       "Run: unset CUDA_FORCE_PTX_JIT (if it is set). " + get_cubins};
    default: return std::nullopt;
  }
}

Diagnosis diagnose_fork(bool certain) {
  return {
      format("this process was {}forked from one that had started CUDA", certain ? "" : "likely "),
      "Fork before the first use of CUDA, or start the child afresh (in Python: the 'spawn' start method)"};
}

}  // namespace graphrun::cuda
