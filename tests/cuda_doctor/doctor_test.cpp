#include "runtime/cuda/platform/doctor.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>

#include "graph/error.h"
#include "runtime/cuda/platform/child_process.h"
#include "runtime/cuda/platform/platform.h"
#include "tests/cuda_doctor/fake_machine.h"

namespace graphrun::cuda {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;

class Doctor : public test::FakeMachine {
 protected:
  Doctor() {
    add_gpu(86, 13000);
    add_nvrtc("/usr/lib", "12.9");
    add_cublas("/usr/lib", "12.9.2");
    add_cudnn("/usr/lib", 91002, 12);
  }
};

TEST_F(Doctor, ReportsAHealthyMachine) {
  add_nvrtc("/usr/lib", "11.8");
  const DoctorReport report = run_doctor(host);
  EXPECT_TRUE(report.usable);
  EXPECT_THAT(report.json, AllOf(HasSubstr(R"("usable": true,)"), HasSubstr(R"("problems": [],)"),
                                 HasSubstr(R"("target": "sm_86")")));
  EXPECT_EQ(doctor(), R"(Searched:
  /usr/lib/x86_64-linux-gnu (system)
  /usr/lib (system)

Driver: /usr/lib/x86_64-linux-gnu/libcuda.so.1, for CUDA 13.0

GPU 0: Simulated GPU, compute capability 8.6, 4.0 GiB
  using     NVRTC 12.9, /usr/lib/libnvrtc.so.12 (system)
  not using NVRTC 11, /usr/lib/libnvrtc.so.11.2 (system): not tried
  using     cuBLASLt 12.9.2, /usr/lib/libcublasLt.so.12 (system)
  using     cuDNN 9.10.2, /usr/lib/libcudnn.so.9 (system)
  target    sm_86
  passed    kernel
  passed    matmul
  passed    convolution

CUDA works.
)");
}

TEST_F(Doctor, ListsTheLibrariesOfAMachineWithoutAGpu) {
  for (const char* folder : {"/sys", "/proc", "/dev", kSystem}) remove(folder);
  EXPECT_FALSE(run_doctor(host).usable);
  EXPECT_THAT(doctor(),
              AllOf(HasSubstr("Driver: none found\n"), HasSubstr("NVRTC: /usr/lib/libnvrtc.so.12 (system)"),
                    EndsWith("CUDA does not work here.\n  Cause:  this machine has no NVIDIA GPU\n  Remedy: "
                             "Use --device cpu\n")));
}

TEST_F(Doctor, NoticesAWrongResult) {
  add_cublas("/usr/lib", "12.9.2", "error=1");
  EXPECT_THAT(doctor(), AllOf(HasSubstr("failed    matmul"), HasSubstr("passed    convolution"),
                              HasSubstr("CUDA does not work here"), HasSubstr("wrong result"),
                              HasSubstr("GRAPHRUN_CUDA_OPTIONS=no-cublas")));
}

TEST_F(Doctor, OutlivesALibraryThatAborts) {
  add_cudnn("/usr/lib", 91002, 12, "abort_in=launch");
  EXPECT_THAT(doctor(), AllOf(HasSubstr("passed    matmul\n  failed    convolution"),
                              HasSubstr("cuDNN likely crashed in the convolution check (Aborted)"),
                              HasSubstr("nvidia-cudnn-cu12 --force-reinstall")));
}

TEST_F(Doctor, ChecksACudnnThatHasOnlyItsLegacyCalls) {
  add_cudnn("/usr/lib", 91002, 12, "engines=0");
  EXPECT_THAT(doctor(), HasSubstr("passed    convolution"));
}

TEST_F(Doctor, WorksInAProcessThatAlreadyUsesCuda) {
  EXPECT_THAT(in_child([] {
                setenv("GRAPHRUN_CUDA_PATH", GRAPHRUN_SIMULATOR_FOLDER, 1);
                Gpu::open(0);
                return run_doctor(StandInCheck()).text;
              }),
              HasSubstr("passed    kernel"));
}

TEST_F(Doctor, ChecksWhatStandsInForAMissingLibrary) {
  const StandInCheck only_matmul_works = [](int, LibraryKind missing) {
    if (missing == LibraryKind::Cudnn) fail(ErrorKind::RunFailed, "wrong result");
  };
  EXPECT_THAT(in_child([&] {
                setenv("GRAPHRUN_CUDA_PATH", GRAPHRUN_SIMULATOR_FOLDER, 1);
                return run_doctor(only_matmul_works).text;
              }),
              AllOf(HasSubstr("passed    matmul\n  failed    convolution"),
                    HasSubstr("a generated kernel is likely at fault")));
}

TEST(ChildProcess, TellsHowItEnded) {
  const auto run = [](const std::function<void()>& end, int seconds = 60) {
    const ChildResult result = run_in_child(
        [&](const SendMessage& send) {
          send(std::string(100000, 'x'));
          send("second");
          end();
        },
        std::chrono::seconds(seconds));
    if (seconds != 0) {
      EXPECT_THAT(result.messages, ElementsAre(std::string(100000, 'x'), "second"));
    }
    return result.failure;
  };
  EXPECT_EQ(run([] {}), "");
  EXPECT_EQ(run([] { std::puts("giving up"), std::exit(0); }), "it ended the process: giving up");
  EXPECT_EQ(run([] { std::raise(SIGSEGV); }), "Segmentation fault");
  EXPECT_EQ(run([] { pause(); }, 0), "no answer in 0 s");

  const auto previous = std::signal(SIGCHLD, SIG_IGN);
  EXPECT_EQ(run([] {}), "");
  EXPECT_NE(run([] { std::abort(); }), "");
  std::signal(SIGCHLD, previous);
}

}  // namespace
}  // namespace graphrun::cuda
