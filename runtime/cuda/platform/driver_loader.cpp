#include "runtime/cuda/platform/driver_loader.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <optional>
#include <set>

#include "graph/error.h"
#include "graph/log.h"
#include "runtime/cuda/platform/compatibility.h"
#include "runtime/cuda/platform/shared_library.h"

namespace graphrun::cuda {
namespace {

constexpr char kDriverName[] = "libcuda.so.1";

// Of the driver that this process has settled on.
std::atomic<CUresult (*)(CUresult, const char**)> get_error_string = nullptr;

std::vector<std::string> drivers_to_try(const Host& host, const std::vector<LibraryFile>& files) {
  std::vector<std::string> first;
  std::vector<std::string> last;
  for (const LibraryFile& file : files) {
    // Only the link with the soname marks an installed driver: upgrades leave older files beside it.
    if (file.kind != LibraryKind::Driver || (file.major != 1 && file.origin != Origin::Process)) continue;
    const bool before_loader = file.origin <= Origin::CudaPath || mentions(file.path, "/wsl/");
    (before_loader ? first : last).push_back(file.path);
  }
  if (host.root.empty()) first.emplace_back(kDriverName);
  first.insert(first.end(), last.begin(), last.end());
  return first;
}

GpuFacts query_gpu(const Driver& driver, int ordinal, CUresult& status) {
  const auto note = [&](CUresult result) {
    if (status == CUDA_SUCCESS) status = result;
  };
  CUdevice device = 0;
  char name[256] = {};
  size_t memory = 0;
  note(driver.cuDeviceGet.unchecked(&device, ordinal));
  note(driver.cuDeviceGetName.unchecked(name, sizeof name - 1, device));
  note(driver.cuDeviceTotalMem.unchecked(&memory, device));
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    note(driver.cuDeviceGetAttribute.unchecked(&value, which, device));
    return value;
  };
  return {
      .ordinal = ordinal,
      .name = escape(name),
      .capability = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                    attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
      .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .threads_per_multiprocessor = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
      .registers_per_multiprocessor = attribute(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR),
      .shared_memory_per_multiprocessor = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
      .shared_memory = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK),
      .shared_memory_opt_in = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
      .l2_cache = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
      .memory = static_cast<int64_t>(memory),
      .compute_mode = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)};
}

void start_driver(const SharedLibrary& library, Driver& driver, DriverFacts& facts) {
  // These two come first, so that a driver too old to have all the others can still be named as such.
  library.bind(driver.cuInit.unchecked, "cuInit");
  library.bind(driver.cuDriverGetVersion.unchecked, "cuDriverGetVersion");
  int version = 0;
  driver.cuDriverGetVersion.unchecked(&version);
  facts.cuda = {version / 1000, version % 1000 / 10};
  facts.status = driver.cuInit.unchecked(0);
  library.bind_if_present(driver.cuGetErrorString.unchecked, "cuGetErrorString");
  if (facts.status != CUDA_SUCCESS || facts.cuda < kOldestDriver) return;

#define GRAPHRUN_BIND(name, suffix, ...) library.bind(driver.name.unchecked, #name #suffix);
  GRAPHRUN_DRIVER_CALLS(GRAPHRUN_BIND)
#undef GRAPHRUN_BIND
#define GRAPHRUN_BIND(name, suffix, ...) library.bind_if_present(driver.name.unchecked, #name #suffix);
  GRAPHRUN_OPTIONAL_DRIVER_CALLS(GRAPHRUN_BIND)
#undef GRAPHRUN_BIND

  int count = 0;
  facts.status = driver.cuDeviceGetCount.unchecked(&count);
  for (int ordinal = 0; ordinal < count; ++ordinal)
    facts.gpus.push_back(query_gpu(driver, ordinal, facts.status));
  if (facts.status == CUDA_SUCCESS && count == 0) facts.status = CUDA_ERROR_NO_DEVICE;
  if (facts.status != CUDA_SUCCESS) facts.gpus.clear();
}

bool file_is_at_fault(const DriverFacts& facts) {
  return !facts.load_error.empty() || facts.status == CUDA_ERROR_STUB_LIBRARY ||
         facts.status == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH ||
         facts.status == CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE ||
         (facts.status != CUDA_SUCCESS &&
          mentions(facts.path, "/stubs/"));  // older stubs have no code of their own
}

}  // namespace

std::string DriverFacts::release() const {
  const std::string name = file_name_of(path);
  const std::string suffix = name.substr(std::min(name.size(), std::string_view("libcuda.so.").size()));
  return suffix.find('.') != suffix.npos && suffix.find('.') >= 3 ? suffix : "";
}

LoadedDriver load_driver(const Host& host, const std::vector<LibraryFile>& files) {
  const std::vector<std::string> already_loaded = loaded_library_paths();
  LoadedDriver loaded;
  std::set<std::string> tried;
  for (const std::string& path : drivers_to_try(host, files)) {
    DriverFacts facts{.path = real_path(path)};
    if (path != kDriverName && tried.contains(facts.path)) continue;
    Driver calls;
    std::optional<SharedLibrary> library;
    try {
      library.emplace(path);
      facts.path = real_path(library->path());
      facts.was_loaded = std::count(already_loaded.begin(), already_loaded.end(), library->path()) != 0;
      start_driver(*library, calls, facts);
    } catch (const Error& error) {
      facts.load_error = error.what();
    }
    log_debug("driver {}: {}", escape(facts.path),
              facts.load_error.empty()
                  ? format("CUDA {}, status {}", facts.cuda, static_cast<int>(facts.status))
                  : facts.load_error);
    if (!file_is_at_fault(facts)) {
      get_error_string = calls.cuGetErrorString.unchecked;
      loaded.calls = calls;
      loaded.facts = std::move(facts);
      return loaded;
    }
    if (library) library->close();
    const bool is_a_file = library || path != kDriverName;
    if (is_a_file && tried.insert(facts.path).second) loaded.passed_over.push_back(std::move(facts));
  }
  if (loaded.passed_over.empty()) return loaded;

  // A real driver's refusal says more than a stub's, or than a file that does not load.
  auto telling = std::find_if(
      loaded.passed_over.begin(), loaded.passed_over.end(),
      [](const DriverFacts& facts) { return facts.status >= CUDA_ERROR_SYSTEM_DRIVER_MISMATCH; });
  if (telling == loaded.passed_over.end()) telling = loaded.passed_over.begin();
  loaded.facts = std::move(*telling);
  loaded.passed_over.erase(telling);
  return loaded;
}

void preload_ptx_compiler(const std::string& driver_path) {
  const std::string path = folder_of(driver_path) + "/libnvidia-ptxjitcompiler.so.1";
  try {
    const SharedLibrary library(path);
  } catch (const Error& error) {
    log_debug("{}: {}", escape(path), error.what());  // the driver may still find it elsewhere
  }
}

std::string describe(CUresult status) {
  const char* words = nullptr;
  if (const auto get = get_error_string.load()) get(status, &words);
  const std::string code = format("CUDA error {}", static_cast<int>(status));
  return words ? format("{} ({})", words, code) : code;
}

void fail_call(CUresult status, const char* call) {
  // After these, the driver fails every call until the process ends: an uncorrectable error of memory or of
  // NVLink, a stray or misaligned address, a time-out, a destroyed context, an assertion, a fault of the
  // stack, an instruction or the program counter, a failed launch, and a contained error.
  constexpr std::array kFatal{214, 220, 700, 716, 717, 702, 709, 710, 714, 715, 718, 719, 226};
  if (std::ranges::find(kFatal, static_cast<int>(status)) != kFatal.end()) {
    fail(ErrorKind::DeviceLost, "{} failed: {}; this process cannot use the GPU again", call,
         describe(status));
  }
  fail(status == CUDA_ERROR_OUT_OF_MEMORY ? ErrorKind::OutOfMemory : ErrorKind::RunFailed, "{} failed: {}",
       call, describe(status));
}

CUgraphExec Driver::instantiate(CUgraph graph) const {
  CUgraphExec launchable = nullptr;
  if (cuGraphInstantiateWithFlags) {
    cuGraphInstantiateWithFlags(&launchable, graph, 0);
  } else {
    cuGraphInstantiate(&launchable, graph, nullptr, nullptr, 0);
  }
  return launchable;
}

}  // namespace graphrun::cuda
