#pragma once

#include <memory>

#include "tools/serve/health.h"
#include "tools/serve/http_message.h"
#include "tools/serve/served_model.h"

namespace graphrun::serve {

/// Decodes the request and queues it. Whatever becomes of it, the client is answered and the model's metrics
/// count it.
void start_inference(ServedModel& model, const HttpRequest& request,
                     const std::shared_ptr<HttpClient>& client, const Settings& settings, Health& health);

}  // namespace graphrun::serve
