#include "runtime/cuda/platform/cublas.h"

#include "graph/error.h"
#include "runtime/cuda/platform/host.h"
#include "runtime/cuda/platform/shared_library.h"

namespace graphrun::cuda {
namespace {

using GetProperty = cublasStatus_t (*)(libraryPropertyType, int*);

int cublas_property(GetProperty get, libraryPropertyType which) {
  int value = 0;
  if (get(which, &value) != CUBLAS_STATUS_SUCCESS) {
    fail(ErrorKind::DeviceUnavailable, "it does not tell its version, and is likely a stub");
  }
  return value;
}

std::string cublas_version(GetProperty get) {
  return format("{}.{}.{}", cublas_property(get, MAJOR_VERSION), cublas_property(get, MINOR_VERSION),
                cublas_property(get, PATCH_LEVEL));
}

// The library has had a call for this only since 11.4.
const char* cublas_status_words(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_NOT_INITIALIZED: return "the library could not start";
    case CUBLAS_STATUS_ALLOC_FAILED: return "out of memory";
    case CUBLAS_STATUS_INVALID_VALUE: return "invalid value";
    case CUBLAS_STATUS_ARCH_MISMATCH: return "not supported on this GPU";
    case CUBLAS_STATUS_EXECUTION_FAILED: return "a kernel failed to launch";
    case CUBLAS_STATUS_NOT_SUPPORTED: return "not supported";
    default: return "a fault inside the library";
  }
}

}  // namespace

CublasLt load_cublas(const std::string& path) {
  const SharedLibrary library(path);
  CublasLt lt;
#define GRAPHRUN_BIND(result, name, ...) library.bind(lt.name, #name);
  GRAPHRUN_CUBLAS_CALLS(GRAPHRUN_BIND)
#undef GRAPHRUN_BIND
  lt.path = path;
  lt.version = {cublas_property(lt.cublasLtGetProperty, MAJOR_VERSION),
                cublas_property(lt.cublasLtGetProperty, MINOR_VERSION)};
  lt.full_version = cublas_version(lt.cublasLtGetProperty);
  return lt;
}

void load_classic_cublas(const CublasLt& lt) {
  const std::string path = format("{}/libcublas.so.{}", folder_of(lt.path), lt.version.major);
  with_context("it needs " + escape(path), [&] {
    GetProperty get = nullptr;
    SharedLibrary(path).bind(get, "cublasGetProperty");
    // An older libcublas loads over a newer libcublasLt without complaint, and then computes nothing.
    if (const std::string version = cublas_version(get); version != lt.full_version) {
      fail(ErrorKind::DeviceUnavailable, "that is release {}, but cuBLASLt is {}", version, lt.full_version);
    }
  });
}

void check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorKind::OutOfMemory : ErrorKind::RunFailed,
       "{} failed: {} (cuBLAS status {})", call, cublas_status_words(status), static_cast<int>(status));
}

}  // namespace graphrun::cuda
