// The two ways in which the server says no: to one request, and to being started.
#pragma once

#include <graphrun/graphrun.hpp>
#include <stdexcept>
#include <string>
#include <string_view>

namespace graphrun::serve {

enum class Status {
  Ok = 200,
  BadRequest = 400,
  NotFound = 404,
  MethodNotAllowed = 405,
  RequestTimeout = 408,
  ContentTooLarge = 413,
  UnsupportedMediaType = 415,
  HeaderTooLarge = 431,
  InternalError = 500,
  Unavailable = 503,
  RunTimeout = 504,
};

class Refusal : public std::runtime_error {
 public:
  Refusal(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  Status status() const { return status_; }

 private:
  Status status_;
};

[[noreturn]] inline void refuse(const std::string& message) { throw Refusal(Status::BadRequest, message); }

[[noreturn]] inline void fail_to_start(const std::string& message) {
  throw Error(GRAPHRUN_INVALID_ARGUMENT, message);
}

/// Text from a client may be of any length, so it is cut short.
inline std::string in_quotes(std::string_view text) {
  constexpr size_t kLongest = 200;
  return "'" + std::string(text.substr(0, kLongest)) + (text.size() > kLongest ? "...'" : "'");
}

}  // namespace graphrun::serve
