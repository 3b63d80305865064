// What the translation of one SameDiff op sees of its node.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/builder.h"
#include "graph/error.h"
#include "serialization/samediff/source_graph.h"

namespace graphrun::samediff {

/// A translated variable. SameDiff declares every dtype, so unlike shapes those are known here.
struct Operand {
  Var var;
  DType dtype = DType::F32;
  const SourceVariable* fixed = nullptr;  // the constant, weight or string that it is, if any
};

/// The narrowest dtype that serves for both, as in C++.
DType promote(DType a, DType b);

Var converted(const Operand& operand, DType dtype);

/// The arguments of one kind, which remember whether they were read.
template <class T>
class Arguments {
 public:
  Arguments(char letter, std::vector<T> values)
      : letter_(letter), values_(std::move(values)), read_(values_.size()) {}

  size_t size() const { return values_.size(); }
  bool has(size_t index) const { return index < size(); }

  T operator()(size_t index, std::optional<T> fallback = {}) {
    if (!has(index) && !fallback) fail_argument("argument {}{} is missing", letter_, index);
    if (!has(index)) return *fallback;
    read_[index] = true;
    return values_[index];
  }

  std::vector<T> range(size_t first, size_t count) {
    std::vector<T> result;
    for (size_t i = 0; i < count; ++i) result.push_back((*this)(first + i));
    return result;
  }
  std::vector<T> from(size_t first) { return range(first, has(first) ? size() - first : 0); }

  /// For arguments that repeat what is known otherwise, or that do not affect the result.
  void ignore_from(size_t first) { from(first); }

  /// Zero is what an absent argument means to ND4J, and Java pads its lists with it.
  void check_all_read() const {
    for (size_t i = 0; i < size(); ++i) {
      if (!read_[i] && values_[i] != 0) fail_unsupported("argument {}{} is {}", letter_, i, +values_[i]);
    }
  }

 private:
  char letter_;
  std::vector<T> values_;
  std::vector<bool> read_;
};

class OpCall {
 public:
  OpCall(GraphBuilder& builder, const SourceNode& node, std::vector<Operand> inputs,
         std::vector<DType> declared, size_t operand_count);

  GraphBuilder& g;
  const SourceNode& node;
  Arguments<int64_t> integers;
  Arguments<double> reals;
  Arguments<uint8_t> flags;

  size_t input_count() const { return inputs_.size(); }
  size_t output_count() const { return declared_.size(); }
  bool has_input(size_t index) const { return index < inputs_.size(); }
  const Operand& operand(size_t index);
  void ignore_inputs_from(size_t first);

  /// The dtype in which the op computes: the promotion of its operands and its declared result.
  DType dtype() const { return dtype_; }

  /// Makes that f32 for f16 and bf16, so that a formula of several steps rounds only once.
  void widen() { dtype_ = compute_dtype(dtype_); }

  /// An input in dtype(), as i64, or as bool.
  Var input(size_t index) { return converted(operand(index), dtype_); }
  Var indices(size_t index) { return converted(operand(index), DType::I64); }
  Var condition(size_t index) { return converted(operand(index), DType::Bool); }
  Var optional_input(size_t index) { return has_input(index) ? input(index) : Var{}; }
  Vars inputs(size_t first = 0);

  /// The contents of an input that is a constant.
  std::optional<Integers> constant_integers(size_t index);

  /// An input that must be a constant of one element, since graph ops take it as an attribute.
  int64_t constant_integer(size_t index);

  /// i64 values from input `index` if there is one, else from the I arguments from `first` on.
  Var input_or_integers(size_t index, size_t first);

  /// The one of `choices` at the position that an I argument gives, which is 0 if absent.
  const char* choice(size_t index, std::initializer_list<const char*> choices);

  /// Likewise, for an enum that ends with `last`.
  template <class Enum>
  Enum enumerator(size_t index, Enum last) {
    return static_cast<Enum>(position_among(index, static_cast<int64_t>(last) + 1));
  }

  Var scalar(Scalar value) { return g.constant(Tensor::scalar(dtype_, value)); }
  Var index(int64_t value) { return g.constant(Tensor::scalar(DType::I64, value)); }

  /// Results are taken to be in dtype(), unless they pass through here.
  Var with_dtype(DType dtype, Var result);

  /// The results in their declared dtypes. Fails if the translation left an argument or input unread.
  std::vector<Operand> finish(const Vars& results) const;

 private:
  int64_t position_among(size_t index, int64_t count);

  std::vector<Operand> inputs_;
  std::vector<bool> inputs_read_;
  std::vector<DType> declared_;
  DType dtype_ = DType::Bool;
  std::unordered_map<ValueId, DType> result_dtypes_;
};

/// A translation may give more results than its node has; the rest are dropped.
struct Results : Vars {
  Results(Var result) : Vars{result} {}
  Results(Vars results) : Vars(std::move(results)) {}
};

inline constexpr size_t kAllInputs = -1;

struct OpTranslation {
  std::string_view names;  // with spaces between them
  size_t operand_count;    // how many of the first inputs are operands, rather than indices, shapes or masks
  Results (*translate)(OpCall&);
};

struct OpGroup {
  std::string_view title;
  Role role;
  std::span<const OpTranslation> ops;
};

/// Null if the op is not translated.
const OpTranslation* find_translation(Role role, std::string_view name);

}  // namespace graphrun::samediff
