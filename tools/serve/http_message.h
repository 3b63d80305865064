// What the protocol needs to know of HTTP.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "tools/serve/refusal.h"

namespace graphrun::serve {

/// The header field that says where a body's JSON ends and its binary tensors begin.
inline constexpr char kJsonLengthField[] = "Inference-Header-Content-Length";

struct HttpRequest {
  std::string_view method;
  std::string_view target;
  std::string_view body;
  std::optional<std::string_view> json_length;
};

struct HttpResponse {
  Status status = Status::Ok;
  std::string body;
  const char* content_type = "application/json";
  std::optional<size_t> json_length;
};

/// Called by many threads at once.
using HttpHandler = std::function<HttpResponse(const HttpRequest& request)>;

}  // namespace graphrun::serve
