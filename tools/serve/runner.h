#pragma once

#include <graphrun/graphrun.h>

#include <memory>

#include "tools/serve/request.h"

namespace graphrun::serve {

/// A context of the C API, which one thread at a time may use.
class Runner {
 public:
  /// Of the pairs of `state`, as in SequenceSettings, it binds those that the model has.
  explicit Runner(const graphrun_model& model, const Names& state = {});

  Names state_inputs() const;

  /// The default outputs that are not state.
  Names default_outputs() const;

  /// Fails with Cancelled once `should_stop` holds. The results own their memory.
  Tensors run(const Request& request, const StopCondition& should_stop);

  /// Compiles for all shapes between those of the two requests. Their data are not read.
  void warm_up(const Request& least, const Request& most, const StopCondition& should_stop);

 private:
  std::unique_ptr<graphrun_context, void (*)(graphrun_context*)> context_{nullptr, graphrun_context_release};
};

}  // namespace graphrun::serve
