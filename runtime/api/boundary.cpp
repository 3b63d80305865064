#include "runtime/api/boundary.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <new>
#include <string>

#include "graph/limits.h"
#include "graph/log.h"

struct graphrun_status {
  graphrun::ErrorKind kind;
  std::string message;
};

namespace graphrun::api {
namespace {

// The public numbers are fixed for ever. The engine's enumerations follow their order.
static_assert(static_cast<int>(ErrorKind::DeviceLost) + 1 == GRAPHRUN_DEVICE_LOST);
static_assert(static_cast<int>(DType::F64) == GRAPHRUN_F64 && static_cast<int>(DType::U8) == GRAPHRUN_U8);
static_assert(std::size(kAllDTypes) == GRAPHRUN_F64 + 1,
              "a new dtype needs a name in graphrun.h and in each binding");
static_assert(static_cast<int>(LogLevel::Warning) == GRAPHRUN_LOG_WARNING);

// Reporting this must not allocate; the message is short enough to lie inside its std::string.
graphrun_status out_of_memory_status{ErrorKind::OutOfMemory, "out of memory"};

bool is_dtype(graphrun_dtype dtype) { return dtype >= 0 && dtype < std::ssize(kAllDTypes); }

}  // namespace

graphrun_status* current_status() noexcept {
  try {
    try {
      throw;
    } catch (const Error& error) {
      return new graphrun_status{error.kind(), error.what()};
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      return new graphrun_status{ErrorKind::Internal, format("internal error: {}", error.what())};
    } catch (...) {
      return new graphrun_status{ErrorKind::Internal, "internal error: an unknown exception"};
    }
  } catch (const std::bad_alloc&) {
    return &out_of_memory_status;
  }
}

void check(graphrun_status* status) {
  if (status == nullptr) return;
  const std::unique_ptr<graphrun_status, void (*)(graphrun_status*)> owner(status, graphrun_status_release);
  throw Error(status->kind, status->message);
}

DType dtype_from(graphrun_dtype dtype) {
  if (!is_dtype(dtype)) fail_argument("{} is not a dtype", dtype);
  return static_cast<DType>(dtype);
}

void read_type(const graphrun_tensor& tensor, TensorType& type) {
  if (tensor.rank > limits::kRank)
    fail_argument("rank {} is over the limit of {}", tensor.rank, limits::kRank);
  const std::span shape = items_of(tensor.shape, tensor.rank, "the shape");
  type.dtype = dtype_from(tensor.dtype);
  type.shape.assign(shape.begin(), shape.end());
  element_count(type.shape);
}

graphrun_tensor tensor_for(const char* name, const TensorType& type, graphrun_memory memory,
                           const void* data) {
  return {name, static_cast<graphrun_dtype>(type.dtype), memory, type.shape.size(), type.shape.data(), data};
}

}  // namespace graphrun::api

using namespace graphrun;

const char* graphrun_version() { return GRAPHRUN_VERSION; }

graphrun_error_kind graphrun_status_kind(const graphrun_status* status) {
  return status != nullptr ? static_cast<graphrun_error_kind>(status->kind) + 1 : GRAPHRUN_OK;
}

const char* graphrun_status_message(const graphrun_status* status) {
  return status != nullptr ? status->message.c_str() : "";
}

void graphrun_status_release(graphrun_status* status) {
  if (status != &api::out_of_memory_status) delete status;
}

void graphrun_set_log_callback(graphrun_log_callback callback, void* user, graphrun_log_level least) {
  LogHandler handler;
  if (callback != nullptr) {
    handler = [callback, user](LogLevel level, const std::string& message) {
      callback(user, static_cast<graphrun_log_level>(level), message.c_str());
    };
  }
  const int level = std::clamp<int>(least, GRAPHRUN_LOG_DEBUG, GRAPHRUN_LOG_WARNING);
  set_log_handler(std::move(handler), static_cast<LogLevel>(level));
}

size_t graphrun_dtype_size(graphrun_dtype dtype) {
  return api::is_dtype(dtype) ? size_of(static_cast<DType>(dtype)) : 0;
}
