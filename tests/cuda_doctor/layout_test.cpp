// The libraries are found wherever an installer puts them, and one set that fits is chosen.
#include <gmock/gmock.h>

#include "runtime/cuda/platform/installation.h"
#include "tests/cuda_doctor/fake_machine.h"
#include "tests/support/errors.h"

namespace graphrun::cuda {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class Layout : public test::FakeMachine {
 protected:
  Layout() { add_gpu(86, 13000); }

  // Installs a CUDA 12 set, and expects that exactly it is chosen.
  void expect_found(const std::string& nvrtc, const std::string& cublas, const std::string& cudnn) {
    add_nvrtc(nvrtc, "12.9");
    add_cublas(cublas, "12.9.2");
    add_cudnn(cudnn, 91002, 12);
    EXPECT_EQ(open(), format("Simulated GPU (compute capability 8.6), driver for CUDA 13.0, NVRTC 12.9 for "
                             "sm_86, cuBLASLt 12.9.2, cuDNN 9.10.2\n"
                             "chose {}/libnvrtc.so.12\nchose {}/libcublasLt.so.12\nchose {}/libcudnn.so.9",
                             nvrtc, cublas, cudnn));
  }

  void expect_found(const std::string& folder) { expect_found(folder, folder, folder); }

  void expect_wheels(const std::string& site) {
    expect_found(site + "/nvidia/cuda_nvrtc/lib", site + "/nvidia/cublas/lib", site + "/nvidia/cudnn/lib");
  }

  void set(const std::string& variable, const std::string& path) { host.variables[variable] = real(path); }
};

TEST_F(Layout, WheelsInAVirtualEnvironment) {
  set("VIRTUAL_ENV", "/venv");
  expect_wheels("/venv/lib/python3.12/site-packages");
}

TEST_F(Layout, WheelsOfThePythonOnPath) {
  write("/opt/python/bin/python3");
  set("PATH", "/opt/python/bin/");
  expect_wheels("/opt/python/lib/python3.9/site-packages");
}

TEST_F(Layout, WheelsOfTheUser) {
  set("HOME", "/home/user");
  expect_wheels("/home/user/.local/lib/python3.11/site-packages");
}

TEST_F(Layout, WheelsOfTheSetUpScript) {
  set("HOME", "/home/user");
  expect_wheels("/home/user/.local/share/graphrun/lib/python3.11/site-packages");
}

TEST_F(Layout, WheelsOfDebiansPython) { expect_wheels("/usr/local/lib/python3.12/dist-packages"); }

TEST_F(Layout, WheelsOnPythonPath) {
  set("PYTHONPATH", "/site");
  expect_wheels("/site");
}

TEST_F(Layout, WheelsOfCuda13) {
  set("VIRTUAL_ENV", "/venv");
  const std::string nvidia = "/venv/lib/python3.12/site-packages/nvidia";
  add_nvrtc(nvidia + "/cu13/lib", "13.0");
  install("libnvrtc.so.99", nvidia + "/cu13/lib/libnvrtc.alt.so.13");
  add_cublas(nvidia + "/cu13/lib", "13.1.0");
  add_cudnn(nvidia + "/cudnn/lib", 91900, 13);
  EXPECT_THAT(open(), HasSubstr("NVRTC 13.0 for sm_86, cuBLASLt 13.1.0, cuDNN 9.19.0"));
  EXPECT_THAT(doctor(), Not(HasSubstr(".alt.")));
}

TEST_F(Layout, AnOlderPyTorchWithCudnn8) {
  set("VIRTUAL_ENV", "/venv");
  const std::string torch = "/venv/lib/python3.10/site-packages/torch/lib";
  install("libnvrtc.so.99", torch + "/libnvrtc-672ee683.so.11.2", "version=11.8");
  install("libnvrtc-builtins.so.99.0", torch + "/libnvrtc-builtins.so.11.8");
  add_cublas(torch, "11.11.3");
  add_cudnn(torch, 8700, 11);
  EXPECT_THAT(open(), HasSubstr("NVRTC 11.8 for sm_86, cuBLASLt 11.11.3, cuDNN 8.7.0"));
}

TEST_F(Layout, CondaWithLinksIntoTargets) {
  set("CONDA_PREFIX", "/conda");
  add_nvrtc("/conda/targets/x86_64-linux/lib", "12.9");
  write("/conda/lib/settings-libnvrtc.so.12", "version=12.9");
  link("/conda/lib/libnvrtc.so.12", "/conda/targets/x86_64-linux/lib/libnvrtc.so.12");
  EXPECT_THAT(open(), HasSubstr("chose /conda/lib/libnvrtc.so.12"));
  EXPECT_THAT(doctor(), Not(HasSubstr("not using")));
}

TEST_F(Layout, AToolkitInItsUsualPlace) {
  const std::string toolkit = "/usr/local/cuda-12.9/targets/x86_64-linux/lib";
  expect_found(toolkit, toolkit, kSystem);
}

TEST_F(Layout, AToolkitAtCudaHome) {
  set("CUDA_HOME", "/apps/cuda");
  expect_found("/apps/cuda/lib64");
}

TEST_F(Layout, AToolkitBehindNvcc) {
  write("/apps/cuda/bin/nvcc");
  link("/usr/bin/nvcc", "/apps/cuda/bin/nvcc");
  set("PATH", "/usr/bin");
  expect_found("/apps/cuda/lib64");
}

TEST_F(Layout, Debian) { expect_found(kSystem); }
TEST_F(Layout, Arch) { expect_found("/opt/cuda/lib64", "/opt/cuda/lib64", "/usr/lib"); }
TEST_F(Layout, Fedora) { expect_found("/usr/lib64"); }

TEST_F(Layout, TheLoadersOwnFolders) {
  write("/etc/ld.so.conf.d/cuda.conf", "# CUDA\n/apps/one  # the compiler\n");
  set("LD_LIBRARY_PATH", "/apps/two");
  expect_found("/apps/one", "/apps/two", "/apps/two");
}

TEST_F(Layout, JavaCppsCache) {
  set("HOME", "/home/user");
  const auto folder = [](const char* artifact) {
    return format(
        "/home/user/.javacpp/cache/{}-12.9-9.10-1.5.12-linux-x86_64.jar/org/bytedeco/cuda/linux-x86_64",
        artifact);
  };
  expect_found(folder("cuda-redist"), folder("cuda-redist-cublas"), folder("cuda-redist-cudnn"));
}

TEST_F(Layout, DriversInOtherPlaces) {
  add_nvrtc(kSystem, "12.9");
  remove(format("{}/libcuda.so.1", kSystem));
  for (const std::string folder :
       {"/usr/lib/x86_64-linux-gnu/nvidia/current", "/usr/local/nvidia/lib64", "/run/opengl-driver/lib"}) {
    install("libcuda.so.1", folder + "/libcuda.so.1", "cuda=12090");
    EXPECT_THAT(open(), HasSubstr("driver for CUDA 12.9")) << folder;
    remove(folder);
  }
}

TEST_F(Layout, CudaPathComesFirstAndTakesAnyKindOfTop) {
  add_nvrtc(kSystem, "13.0");
  add_cublas(kSystem, "13.1.0");
  host.variables["GRAPHRUN_CUDA_PATH"] = real("/plain") + ":" + real("/toolkit") + ":" + real("/venv");
  expect_found("/plain", "/toolkit/lib64", "/venv/lib/python3.12/site-packages/nvidia/cudnn/lib");
}

TEST_F(Layout, ACompleteSetBeatsANewerCompilerAlone) {
  add_nvrtc("/usr/local/cuda-13.0/lib64", "13.0");
  expect_found(kSystem);
}

TEST_F(Layout, LibrariesOfAnotherMajorAreNotMixedIn) {
  add_cublas("/usr/local/cuda-13.0/lib64", "13.1.0");
  add_cudnn("/usr/local/cuda-13.0/lib64", 91900, 13);
  expect_found(kSystem);
  EXPECT_THAT(doctor(), HasSubstr("it is built for CUDA 13, and the other libraries for CUDA 12"));
}

TEST_F(Layout, RelativeEntriesOfOtherProgramsVariablesAreIgnored) {
  host.variables = {{"LD_LIBRARY_PATH", ".::.."}, {"PYTHONPATH", "."}};
  for (const SearchFolder& folder : search_folders(host))
    EXPECT_TRUE(folder.path.starts_with(host.root)) << folder.path;
}

TEST_F(Layout, OptionsNarrowTheChoice) {
  expect_found(kSystem);
  const auto with = [&](const char* options) {
    host.variables["GRAPHRUN_CUDA_OPTIONS"] = options;
    return open();
  };
  EXPECT_THAT(with("ptx"), HasSubstr("NVRTC 12.9 for compute_86, cuBLASLt 12.9.2, cuDNN"));
  EXPECT_THAT(with("no-cudnn"),
              HasSubstr("cuBLASLt 12.9.2\nwarning: convolutions run on slower generated kernels"));
  EXPECT_THAT(with("no-cublas,no-cudnn"), HasSubstr("for sm_86\nwarning: matrix products"));
  EXPECT_THAT(with("only-path"), HasSubstr("NVRTC was not found in GRAPHRUN_CUDA_PATH"));
  host.variables["GRAPHRUN_CUDA_OPTIONS"] = "ptx,fast";
  EXPECT_TRUE(test::fails_with(ErrorKind::InvalidArgument, "'fast' is none of", [&] { host.options(); }));
  EXPECT_THAT(doctor(), HasSubstr("'fast' is none of"));
}

TEST_F(Layout, EachMissingLibraryGetsOneLine) {
  add_nvrtc(kSystem, "12.9");
  EXPECT_EQ(open(),
            "Simulated GPU (compute capability 8.6), driver for CUDA 13.0, NVRTC 12.9 for sm_86\n"
            "warning: matrix products run on slower generated kernels: cuBLASLt was not found. "
            "Run: pip install --upgrade nvidia-cublas-cu12 nvidia-cudnn-cu12\n"
            "warning: convolutions run on slower generated kernels: cuDNN was not found. "
            "Run: pip install --upgrade nvidia-cublas-cu12 nvidia-cudnn-cu12\n"
            "chose /usr/lib/x86_64-linux-gnu/libnvrtc.so.12");
}

TEST_F(Layout, ABrokenLibraryIsDoneWithout) {
  add_nvrtc(kSystem, "12.9");
  add_cublas(kSystem, "12.9.2", "create_status=1");
  EXPECT_THAT(open(), HasSubstr("libcublasLt.so.12: cublasLtCreate failed: the library could not start"));
  const std::string path = format("{}/libcublasLt.so.12", kSystem);
  write(path, read_text(real(path)).substr(0, 5000));
  EXPECT_THAT(open(), HasSubstr("libcublasLt.so.12: the file is cut short"));
  write(path, "");
  EXPECT_THAT(open(), HasSubstr("libcublasLt.so.12: it does not load"));
  install("libnvrtc-builtins.so.99.0", path);
  EXPECT_THAT(open(), HasSubstr("libcublasLt.so.12: it lacks the function cublasLtGetProperty"));
}

TEST(Targets, ACubinIfOneRunsElsePtx) {
  const std::vector<int> offered = {50, 52, 60, 70, 75, 80, 86};
  EXPECT_EQ(to_string(*choose_target(86, offered, false)), "sm_86");
  EXPECT_EQ(to_string(*choose_target(89, offered, false)), "sm_86");
  EXPECT_EQ(to_string(*choose_target(61, offered, false)), "sm_60");
  EXPECT_EQ(to_string(*choose_target(120, offered, false)), "compute_86");
  EXPECT_EQ(to_string(*choose_target(75, offered, true)), "compute_75");
  EXPECT_EQ(choose_target(37, offered, false), std::nullopt);
}

}  // namespace
}  // namespace graphrun::cuda
