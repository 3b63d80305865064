// How the server says no to a request.
#pragma once

#include <string>

#include "graph/format.h"

namespace graphrun::serve {

enum class Status {
  Ok = 200,
  BadRequest = 400,
  Forbidden = 403,
  NotFound = 404,
  MethodNotAllowed = 405,
  RequestTimeout = 408,
  ContentTooLarge = 413,
  UnsupportedMediaType = 415,
  HeaderTooLarge = 431,
  ClientLeft = 499,  // counted, and never sent
  InternalError = 500,
  Unavailable = 503,
  RunTimeout = 504,
};

struct Refusal {
  Status status;
  std::string message;
  bool device_is_lost = false;
};

template <class... Args>
[[noreturn]] void refuse(Status status, FormatString<Args...> pattern, const Args&... args) {
  throw Refusal{status, format(pattern, args...)};
}

/// For the exception that is being handled: a Refusal, the library's Error, or any other.
Refusal current_refusal();

}  // namespace graphrun::serve
