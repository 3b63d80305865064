// Failures that users of CUDA have reported, numbered as in docs/cuda.md, and what graphrun makes of each.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include "runtime/cuda/platform/installation.h"
#include "tests/cuda_doctor/fake_machine.h"

namespace graphrun::cuda {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

template <class... Parts>
auto says(Parts... parts) {
  return AllOf(HasSubstr(parts)...);
}

class Failure : public test::FakeMachine {
 protected:
  static constexpr char kToolkit[] = "/usr/local/cuda/lib64";
  static constexpr char kDriver[] = "/usr/lib/x86_64-linux-gnu/libcuda.so.1";

  // A GPU whose driver returns `status` from cuInit.
  void add_failing_gpu(CUresult status) const {
    add_gpu(86, 13000, format("init_status={}", static_cast<int>(status)));
  }

  void add_working_gpu() const {
    add_gpu(86, 13000);
    add_nvrtc(kSystem, "12.9");
    add_cublas(kSystem, "12.9.2");
  }

  // For the facts that no folder tree can show.
  std::string verdict(CUresult status, const std::function<void(MachineFacts&)>& change) const {
    add_modules();
    MachineFacts machine = read_machine_facts(host);
    change(machine);
    return to_string(diagnose_driver(machine, {.path = kDriver, .cuda = {13, 0}, .status = status}));
  }
};

TEST_F(Failure, F01_TheReleaseHasNoCodeForANewCard) {
  add_gpu(89, 12020);
  add_nvrtc(kToolkit, "11.3");
  EXPECT_THAT(doctor(), says("target    sm_86", "passed    kernel", "CUDA works"));
}

TEST_F(Failure, F02_AnyMinorReleaseWillDo) {
  add_gpu(50, 11050);
  add_nvrtc("/usr/local/cuda-11.5/lib64", "11.5");
  add_cublas("/usr/local/cuda-11.5/lib64", "11.7.4");
  add_cudnn(kSystem, 8301, 11);
  EXPECT_THAT(doctor(), says("using     NVRTC 11.5", "target    sm_50", "passed    matmul",
                             "passed    convolution", "CUDA works.\n"));
}

TEST_F(Failure, F03_OnlyCuda10IsInstalled) {
  add_gpu(61, 12020);
  add_nvrtc(kToolkit, "10.2");
  add_cudnn(kToolkit, 7605, 10);
  EXPECT_THAT(
      doctor(),
      says("Searched:\n  /usr/local/cuda/lib64 (toolkit)", "libnvrtc.so.10 (toolkit): it is too old",
           "libcudnn.so.7 (toolkit): graphrun works with cuDNN 8 and 9", "CUDA does not work here",
           "pip install --upgrade nvidia-cuda-nvrtc-cu12 nvidia-cublas-cu12 'nvidia-cudnn-cu12<9.11'\n"));
}

TEST_F(Failure, F04_TheUvmModuleIsNotLoaded) {
  add_gpu(50, 9020, "init_status=999");
  write("/proc/modules", "nvidia 1 0 - Live 0x0\n");
  remove("/dev/nvidia-uvm");
  EXPECT_THAT(open(), says("likely fails because it lacks the module nvidia_uvm", "sudo modprobe nvidia_uvm",
                           "the driver is for CUDA 9.2, and graphrun needs 11.0"));
  EXPECT_THAT(verdict(CUDA_ERROR_UNKNOWN,
                      [](MachineFacts& machine) {
                        machine.uvm_node = NodeAccess::Missing;
                        machine.has_modprobe_helper = true;
                      }),
              HasSubstr("Run: nvidia-modprobe -u -c=0"));
}

TEST_F(Failure, F05_NoToolkitHeaderOrVariableIsNeeded) {
  add_gpu(120, 13000);
  add_nvrtc("/usr/local/lib/python3.12/dist-packages/nvidia/cu13/lib", "13.0");
  EXPECT_THAT(doctor(),
              says("target    sm_120", "passed    kernel", "skipped   matmul", "CUDA works, with limits",
                   "pip install --upgrade 'nvidia-cublas==13.*' nvidia-cudnn-cu13\n"));
}

TEST_F(Failure, F06_AfterASuspend) {
  EXPECT_THAT(verdict(CUDA_ERROR_UNKNOWN, [](MachineFacts& machine) { machine.has_slept = true; }),
              says("likely did not survive a suspend", "sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm"));
  EXPECT_THAT(verdict(CUDA_ERROR_UNKNOWN, [](MachineFacts&) {}), says("CUDA error 999", "dmesg"));
}

TEST_F(Failure, F07_NoGpuOrNoDriver) {
  EXPECT_EQ(open(), "this machine has no NVIDIA GPU. Use --device cpu");
  add_card(0x2204, "");
  EXPECT_THAT(open(), says("has an NVIDIA GPU but no driver", "sudo ubuntu-drivers install"));
  install("libcuda.so.1", kDriver, "init_status=100");
  EXPECT_THAT(open(), says("likely because it was not built for this kernel", "dkms"));
  write("/sys/firmware/efi/efivars/SecureBoot-8be4df61", std::string("\6\0\0\0\1", 5));
  EXPECT_THAT(open(), says("likely because Secure Boot", "enroll-key"));
  add_card(0x2204, "nouveau");
  EXPECT_THAT(open(), HasSubstr("held by the nouveau driver"));
  add_modules();
  remove(kDriver);
  EXPECT_THAT(open(), says("libcuda.so.1 was not found", "libnvidia-compute-580"));
}

TEST_F(Failure, F08_AStubComesFirstOnThePath) {
  add_working_gpu();
  install("libcuda.so.1", "/usr/local/cuda/lib64/stubs/libcuda.so.1", "init_status=34");
  add_cublas("/usr/local/cuda/lib64/stubs", "12.9.2");
  host.variables["LD_LIBRARY_PATH"] = real("/usr/local/cuda/lib64/stubs");
  EXPECT_THAT(doctor(),
              says("not using /usr/local/cuda/lib64/stubs/libcuda.so.1", "it is a stub", "passed    matmul"));
  remove(kDriver);
  EXPECT_THAT(open(),
              says("stubs/libcuda.so.1 is a stub", "Take /usr/local/cuda/lib64/stubs off LD_LIBRARY_PATH"));
}

TEST_F(Failure, F09_TheDriverWasUpgradedUnderItsModule) {
  add_failing_gpu(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
  EXPECT_THAT(open(), says("likely upgraded", "sudo reboot"));
  install("libcuda.so.1", format("{}/libcuda.so.580.95.05", kSystem));
  link(kDriver, format("{}/libcuda.so.580.95.05", kSystem));
  EXPECT_THAT(open(),
              says("library is release 580.95.05 but the running kernel module is 580.65.06", "sudo reboot"));
}

TEST_F(Failure, F10_AForwardCompatibilityDriverOnAnUnsupportedCard) {
  add_working_gpu();
  install("libcuda.so.1", "/usr/local/cuda/compat/libcuda.so.1", "init_status=804");
  write("/etc/ld.so.conf.d/00-compat.conf", "/usr/local/cuda/compat\n");
  EXPECT_THAT(open(), HasSubstr("driver for CUDA 13.0"));
  remove(kDriver);
  EXPECT_THAT(open(), says("forward-compatibility driver", "taking /usr/local/cuda/compat off"));
}

TEST_F(Failure, F11_NoFabricManager) {
  add_failing_gpu(CUDA_ERROR_SYSTEM_NOT_READY);
  write("/dev/nvidia-nvswitch0");
  EXPECT_THAT(open(), says("this machine has NVSwitches", "systemctl enable --now nvidia-fabricmanager"));
}

TEST_F(Failure, F12_AContainerWithoutAGpu) {
  write("/.dockerenv");
  EXPECT_THAT(open(), says("no NVIDIA GPU", "--gpus all"));
  add_card();
  EXPECT_THAT(open(), says("this container was given no GPU", "--gpus all"));
  add_modules();
  host.variables["NVIDIA_DRIVER_CAPABILITIES"] = "utility";
  EXPECT_THAT(open(), says("('utility') lacks 'compute'", "NVIDIA_DRIVER_CAPABILITIES=compute,utility"));
}

TEST_F(Failure, F13_AContainerLosesItsGpu) {
  EXPECT_THAT(verdict(CUDA_ERROR_NO_DEVICE,
                      [](MachineFacts& machine) { machine.control_node = NodeAccess::Blocked; }),
              says("a reload of systemd on the host likely took its GPU", "--device /dev/nvidiactl"));
}

TEST_F(Failure, F14_ALinuxDriverInsideWsl) {
  write("/dev/dxg");
  add_nvrtc(kSystem, "12.9");
  install("libcuda.so.1", kDriver, "init_status=100");
  EXPECT_THAT(open(), says("likely hides the one that Windows gives", "apt purge"));
  install("libcuda.so.1", "/usr/lib/wsl/lib/libcuda.so.1", "cuda=12060");
  EXPECT_THAT(open(), HasSubstr("driver for CUDA 12.6"));
}

TEST_F(Failure, F15_EveryGpuIsHidden) {
  add_failing_gpu(CUDA_ERROR_NO_DEVICE);
  for (const std::string value : {"", "-1"}) {
    host.variables["CUDA_VISIBLE_DEVICES"] = value;
    EXPECT_THAT(open(),
                says("CUDA_VISIBLE_DEVICES is '" + value + "', which hides", "unset CUDA_VISIBLE_DEVICES"));
  }
  host.variables["CUDA_VISIBLE_DEVICES"] = "3";
  EXPECT_THAT(open(), HasSubstr("'3', which likely hides"));
}

TEST_F(Failure, F16_OnlyRootMayOpenTheDevice) {
  EXPECT_THAT(
      verdict(CUDA_ERROR_NO_DEVICE, [](MachineFacts& machine) { machine.control_node = NodeAccess::Denied; }),
      says("may not open /dev/nvidiactl", "sudo usermod -aG $(stat -c %G /dev/nvidiactl) $USER"));
}

TEST_F(Failure, F17_ExclusiveOrProhibitedMode) {
  add_nvrtc(kSystem, "12.9");
  add_gpu(86, 13000, "context_status=46 compute_mode=3");
  EXPECT_THAT(open(), says("exclusive mode", "sudo nvidia-smi -i 0 -c 0"));
  add_gpu(86, 13000, "context_status=46 compute_mode=2");
  EXPECT_THAT(open(), says("prohibits computing", "sudo nvidia-smi -i 0 -c 0"));
}

TEST_F(Failure, F18_Mig) {
  add_failing_gpu(CUDA_ERROR_NO_DEVICE);
  write("/proc/driver/nvidia/capabilities/gpu0/mig/.keep");
  EXPECT_THAT(open(), says("likely in MIG mode, with no instance", "nvidia-smi mig -cgi"));
  const DriverFacts driver{.gpus = {{.name = "NVIDIA A100-SXM4-40GB MIG 1g.5gb", .capability = 80}}};
  EXPECT_THAT(to_string(*diagnose_gpu(driver, 1)),
              says("a process sees one instance", "CUDA_VISIBLE_DEVICES=MIG-<uuid>"));
}

TEST_F(Failure, F19_AForkAfterCudaStarted) {
  add_working_gpu();
  EXPECT_THAT(in_child([&] {
                Installation installation(host);
                return in_child([&] { return to_string(*installation.open(0).failure); });
              }),
              says("this process was forked", "spawn"));
  EXPECT_THAT(in_child([&] {
                const Installation someone_elses(host);
                return open();
              }),
              HasSubstr("this process was likely forked"));
}

TEST_F(Failure, F20_LibrariesNewerThanTheDriver) {
  add_gpu(86, 11040);
  add_nvrtc("/usr/local/cuda-12.9/lib64", "12.9");
  EXPECT_THAT(open(),
              says("it is for CUDA 12, and the driver runs CUDA 11 at most",
                   "pip install --upgrade nvidia-cuda-nvrtc-cu11 nvidia-cublas-cu11 nvidia-cudnn-cu11"));
  add_nvrtc("/usr/local/cuda-11.8/lib64", "11.8");
  EXPECT_THAT(open(), HasSubstr("NVRTC 11.8 for sm_86"));
}

TEST_F(Failure, F21_PtxThatTheDriverCannotRead) {
  add_gpu(86, 12020);
  add_nvrtc(kSystem, "12.9");
  EXPECT_THAT(open(), HasSubstr("NVRTC 12.9 for sm_86"));
  host.variables["GRAPHRUN_CUDA_OPTIONS"] = "ptx";
  EXPECT_THAT(open(), HasSubstr("PTX of CUDA 12.9, which a driver for CUDA 12.2 cannot read"));
  add_gpu(86, 13000, "module_status=223");
  EXPECT_THAT(doctor(),
              says("failed    kernel", "CUDA does not work here", "Remedy: Run: unset CUDA_DISABLE_PTX_JIT"));
  for (const CUresult status : {CUDA_ERROR_UNSUPPORTED_PTX_VERSION, CUDA_ERROR_JIT_COMPILER_NOT_FOUND}) {
    EXPECT_THAT(to_string(*diagnose_module(status, {90, true}, {{13, 0}, 120})),
                says("PTX", "'nvidia-cuda-nvrtc==13.*'"));
  }
}

TEST_F(Failure, F22_AGpuNewerThanTheLibraries) {
  add_gpu(120, 13000);
  add_nvrtc(kToolkit, "11.8");
  add_cublas(kToolkit, "11.11.3");
  EXPECT_THAT(open(), says("NVRTC 11.8 for compute_90",
                           "libcublasLt.so.11: it has no code for compute capability 12.0",
                           "'nvidia-cuda-nvrtc==13.*' 'nvidia-cublas==13.*'"));
  add_nvrtc(kSystem, "12.9");
  EXPECT_THAT(doctor(), says("target    sm_120", "(toolkit): it is older than the GPU"));
}

TEST_F(Failure, F22_AGpuThatTheLibrariesHaveDropped) {
  add_gpu(61, 13000);
  add_nvrtc(kToolkit, "13.0");
  EXPECT_THAT(open(), says("no code for compute capability 6.1", "nvidia-cuda-nvrtc-cu12"));
  add_nvrtc(kSystem, "12.9");
  EXPECT_THAT(open(), HasSubstr("NVRTC 12.9 for sm_61"));
  add_gpu(35, 11040);
  EXPECT_THAT(open(), says("compute capability 3.5, and graphrun needs 5.0", "--device cpu"));
}

TEST_F(Failure, F23_NvrtcCannotFindItsBuiltins) {
  add_gpu(86, 13000);
  add_nvrtc(kToolkit, "12.4");
  EXPECT_THAT(doctor(), HasSubstr("passed    kernel"));
  remove(format("{}/libnvrtc-builtins.so.12.4", kToolkit));
  EXPECT_THAT(open(), says("libnvrtc-builtins.so.12.4 is not beside it", "pip install"));
}

TEST_F(Failure, F24_CudnnLacksAPartOrAborts) {
  add_working_gpu();
  add_cudnn(kSystem, 91002, 12, "abort_in=load");
  EXPECT_THAT(open(),
              says("cuBLASLt 12.9.2\nwarning: convolutions", "(Aborted: Cannot load symbol cudnnGetVersion)",
                   "pip install --upgrade nvidia-cudnn-cu12"));
  remove(format("{}/libcudnn_cnn.so.9", kSystem));
  EXPECT_THAT(open(), HasSubstr("its part libcudnn_cnn.so.9 is missing"));
}

TEST_F(Failure, F25_CudnnPartsOfMixedReleases) {
  add_working_gpu();
  add_cudnn(kToolkit, 91002, 12);
  install("libraries/libcudnn_graph.so.9", format("{}/libcudnn_ops.so.9", kToolkit), "version_status=1002");
  EXPECT_THAT(open(), HasSubstr("its part libcudnn_ops.so.9 is from another release"));
  add_cudnn(kSystem, 90800, 12);
  EXPECT_THAT(open(), HasSubstr("cuDNN 9.8.0"));
}

TEST_F(Failure, F26_CudnnHasDroppedTheGpu) {
  add_working_gpu();
  add_gpu(70, 13000);
  add_cudnn(kSystem, 91100, 12);
  EXPECT_THAT(open(),
              says("libcudnn.so.9: it has no code for compute capability 7.0", "'nvidia-cudnn-cu12<9.11'"));
  add_cudnn(kSystem, 91002, 12);
  EXPECT_THAT(open(), HasSubstr("cuDNN 9.10.2"));
  EXPECT_TRUE(
      judge_cudnn({.version = {8, 9}, .cuda_major = 12, .newest_capability = 90}, 12, {{13, 0}, 120}));
  EXPECT_FALSE(
      judge_cudnn({.version = {9, 1}, .cuda_major = 12, .newest_capability = 90}, 12, {{13, 0}, 120}));
}

TEST_F(Failure, F27_CublasAndCublasLtDiffer) {
  add_working_gpu();
  install("libraries/libcublasLt.so.99", format("{}/libcublas.so.12", kSystem), "version=12.0.1");
  add_cudnn(kSystem, 8907, 12);
  EXPECT_THAT(doctor(),
              says("passed    matmul", "libcublas.so.12: that is release 12.0.1, but cuBLASLt is 12.9.2"));
}

TEST_F(Failure, F28_TheHostHasLoadedAnotherCopy) {
  add_working_gpu();
  add_cudnn(kSystem, 91002, 12);
  add_cublas("/host", "12.4.5");
  add_cudnn("/host", 90100, 12);
  const auto load = [&](const char* path) { ASSERT_NE(dlopen(real(path).c_str(), RTLD_NOW), nullptr); };
  EXPECT_THAT(open([&] {
                load("/host/libcublasLt.so.12");
                load("/host/libcudnn.so.9");
              }),
              HasSubstr("cuBLASLt 12.4.5, cuDNN 9.1.0"));
  EXPECT_THAT(open([&] { load("/host/libcudnn_ops.so.9"); }),
              HasSubstr("it would be mixed with /host/libcudnn_ops.so.9"));
}

TEST_F(Failure, F29_ALibraryNeedsANewerGlibc) {
  add_working_gpu();
  add_cublas(kToolkit, "12.9.9");
  const std::string path = format("{}/libcublasLt.so.12", kToolkit);
  std::string bytes = read_text(real(path));
  write(path, bytes.replace(bytes.find("GLIBC_2."), 8, "GLIBC_9."));
  EXPECT_THAT(doctor(), says("(toolkit): it does not load", "version `GLIBC_9.", "using     cuBLASLt 12.9.2",
                             "passed    matmul"));
}

TEST_F(Failure, F30_TheWrongBranchOfTheDriver) {
  add_failing_gpu(CUDA_ERROR_NO_DEVICE);
  add_card(0x2b85);
  EXPECT_THAT(open(), says("likely a Blackwell", "nvidia-driver-580-open"));
  write("/proc/driver/nvidia/version",
        "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  590.44.01  Release\n");
  EXPECT_THAT(open(), Not(HasSubstr("Blackwell")));
  add_card(0x1b80);
  EXPECT_THAT(open(),
              says("driver 590.44.01 (open) likely no longer supports this GPU", "proprietary driver 580"));
}

TEST_F(Failure, F31_AGpuThatWasAskedForIsNeverSilentlyReplaced) {
  EXPECT_THAT(in_child([] {
                setenv("GRAPHRUN_CUDA_PATH", GRAPHRUN_SIMULATOR_FOLDER, 1);
                setenv("GRAPHRUN_SIMULATOR", "gpus=2", 1);
                try {
                  return Gpu::open(2).description();
                } catch (const Error& error) {
                  return format("{}: {}", error.kind() == ErrorKind::DeviceUnavailable, error.what());
                }
              }),
              "true: there is no GPU 2: the driver shows 2. Use --device cuda:0 to cuda:1");
}

}  // namespace
}  // namespace graphrun::cuda
