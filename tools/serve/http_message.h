// What the protocol needs to know of HTTP.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/tensor.h"
#include "tools/serve/refusal.h"

namespace graphrun::serve {

/// The header field that says where a body's JSON ends and its binary tensors begin.
inline constexpr char kJsonLengthField[] = "Inference-Header-Content-Length";

struct HttpRequest {
  std::string method;
  std::string target;
  std::string body;
  std::optional<std::string> json_length;
};

struct HttpResponse {
  Status status = Status::Ok;
  std::string body;
  const char* content_type = "application/json";
  std::vector<Tensor> binary_tensors;  // sent after the body, from where they lie
};

/// The client's end of a request that is yet to be answered. Any thread may call it.
class HttpClient {
 public:
  virtual ~HttpClient() = default;

  virtual bool has_left() const = 0;

  /// Once for each request. `encode` is called later, on a thread that suits the `bytes` it must go through,
  /// and must not throw.
  virtual void answer(size_t bytes, std::function<HttpResponse()> encode) = 0;
};

/// Called by many threads at once. It must neither throw nor wait.
using HttpHandler =
    std::function<void(const HttpRequest& request, const std::shared_ptr<HttpClient>& client)>;

}  // namespace graphrun::serve
