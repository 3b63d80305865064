// The one error type. It gains context as it travels up, and becomes a status at the C boundary.
#pragma once

#include <exception>
#include <string>

#include "graph/format.h"

namespace graphrun {

enum class ErrorKind {
  InvalidArgument,    // a bad request, input or graph
  InvalidFile,        // missing, truncated, foreign or past a limit
  Unsupported,        // sound, but not implemented
  DeviceUnavailable,  // the device that was asked for cannot be used
  OutOfMemory,
  Cancelled,
  RunFailed,   // an assertion in the model, an index out of range, a call that the device refused
  Internal,    // a fault of graphrun's own
  DeviceLost,  // a fault that has ended the device's context, for the whole process
};

class Error : public std::exception {
 public:
  Error(ErrorKind kind, std::string message) : kind_(kind), message_(std::move(message)) {}

  ErrorKind kind() const { return kind_; }
  const char* what() const noexcept override { return message_.c_str(); }

  /// Puts "<context>: " before the message.
  void add_context(const std::string& context) { message_.insert(0, context + ": "); }

 private:
  ErrorKind kind_;
  std::string message_;
};

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, FormatString<Args...> pattern, const Args&... args) {
  throw Error(kind, format(pattern, args...));
}

template <class... Args>
[[noreturn]] void fail_argument(FormatString<Args...> pattern, const Args&... args) {
  fail(ErrorKind::InvalidArgument, pattern, args...);
}

template <class... Args>
[[noreturn]] void fail_file(FormatString<Args...> pattern, const Args&... args) {
  fail(ErrorKind::InvalidFile, pattern, args...);
}

template <class... Args>
[[noreturn]] void fail_unsupported(FormatString<Args...> pattern, const Args&... args) {
  fail(ErrorKind::Unsupported, pattern, args...);
}

template <class... Args>
[[noreturn]] void fail_internal(FormatString<Args...> pattern, const Args&... args) {
  throw Error(ErrorKind::Internal, "internal error: " + format(pattern, args...));
}

/// Calls `body`; an Error that leaves it gains `context`.
template <class Body>
decltype(auto) with_context(const std::string& context, Body&& body) {
  try {
    return body();
  } catch (Error& error) {
    error.add_context(context);
    throw;
  }
}

}  // namespace graphrun
