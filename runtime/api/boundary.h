// The C boundary: exceptions become statuses, and what a caller passes is checked before it is trusted.
#pragma once

#include <graphrun/graphrun.h>

#include <span>

#include "graph/error.h"
#include "graph/tensor.h"

namespace graphrun::api {

/// The status for the exception that is being handled.
graphrun_status* current_status() noexcept;

template <class Body>
graphrun_status* guarded(Body&& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return current_status();
  }
}

/// The way back, for clients inside the project: releases a status and throws it as an Error.
void check(graphrun_status* status);

/// `what` names the argument in the message.
template <class T>
T* required(T* pointer, const char* what) {
  if (pointer == nullptr) fail_argument("{} is null", what);
  return pointer;
}

/// Clears an out-parameter, so that releasing it is safe after a failure.
template <class T>
T*& cleared(T** handle, const char* what) {
  return *required(handle, what) = nullptr;
}

template <class T>
std::span<T> items_of(T* items, size_t count, const char* what) {
  return {count > 0 ? required(items, what) : items, count};
}

DType dtype_from(graphrun_dtype dtype);

/// Assigns to `type`, so that its storage is used again.
void read_type(const graphrun_tensor& tensor, TensorType& type);

graphrun_tensor tensor_for(const char* name, const TensorType& type, graphrun_memory memory,
                           const void* data);

}  // namespace graphrun::api
