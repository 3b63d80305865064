#pragma once

#include <graphrun/graphrun.h>

#include <memory>

#include "tools/serve/request.h"

namespace graphrun::serve {

/// A context of the C API, which one thread at a time may use.
class Runner {
 public:
  explicit Runner(const graphrun_model& model);

  /// Fails with Cancelled once `should_stop` holds. The results own their memory.
  Tensors run(const Request& request, const StopCondition& should_stop);

 private:
  std::unique_ptr<graphrun_context, void (*)(graphrun_context*)> context_{nullptr, graphrun_context_release};
};

}  // namespace graphrun::serve
