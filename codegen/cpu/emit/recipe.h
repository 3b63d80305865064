// A function to generate, as an emitter of emit.h and its arguments.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <type_traits>

#include "codegen/cpu/emit/emit.h"
#include "codegen/cpu/llvm/compiler.h"
#include "codegen/key.h"
#include "graph/build_identity.h"
#include "graph/format.h"

namespace graphrun::codegen::cpu {

// What emitters take. See Key.
void add_fields(Key& key, const VectorLoop& loop);
void add_fields(Key& key, const LoopSchedule& schedule);
void add_fields(Key& key, const TileShape& tile);
void add_fields(Key& key, const Epilogue& epilogue);
void add_fields(Key& key, const DirectConv& conv);
void add_fields(Key& key, const BiasRow& bias);
void add_fields(Key& key, const WinogradTransforms& transforms);

/// An emitter can read nothing but its arguments, so within a build equal keys give equal code for one Isa.
class Recipe {
 public:
  /// `title` is a literal, for listings.
  template <class... Parameters>
  Recipe(std::string_view title, void (*emitter)(Builder&, Parameters...),
         const std::remove_cvref_t<Parameters>&... arguments)
      : key(key_of(place_in_build(emitter), arguments...)),
        emit([=](Builder& builder) { emitter(builder, arguments...); }),
        describe([=] { return std::string(title) + (line_about(arguments) + ...); }) {}

  Hash key;
  Emitter emit;
  std::function<std::string()> describe;

 private:
  template <class T>
  static std::string line_about(const T& argument) {
    if constexpr (std::is_same_v<T, Kernel>) {
      return "\n" + to_text(argument, /*with_outer_extent=*/false);
    } else if constexpr (requires { argument.has_value(); }) {
      return argument ? line_about(*argument) : "";
    } else if constexpr (std::is_arithmetic_v<T> || requires { to_string(argument); }) {
      return format("\n{}", argument);
    } else {
      return "";
    }
  }
};

}  // namespace graphrun::codegen::cpu
