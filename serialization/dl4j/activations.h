#pragma once

#include <optional>
#include <string>

#include "graph/builder.h"
#include "serialization/dl4j/config.h"

namespace graphrun::dl4j {

class Activation {
 public:
  /// From a member that holds an IActivation; the identity if it is absent.
  Activation(const Config& owner, std::string_view key);

  /// From a name such as "TANH", as the layers defined in SameDiff give it.
  explicit Activation(std::string enumerator);

  Var operator()(Var x) const;

  /// How the recurrent ops name an activation.
  struct Builtin {
    std::string op;
    double alpha = 0;
    double beta = 0;
  };

  /// Absent if no single op computes it.
  std::optional<Builtin> builtin() const;

 private:
  double setting(std::string_view key, double fallback) const;
  Var general_relu(Var x) const;

  std::string name_;  // in lower case, without "Activation"
  const Config* config_ = nullptr;
};

}  // namespace graphrun::dl4j
