// The primitives that every graph op is built from. They never broadcast or convert implicitly.
//
// Each is a row in the table of its category. Each category also has an enum of its own, so that a switch
// over it needs no default: after adding a row, the compiler lists the places that must decide something.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "graph/element.h"

namespace graphrun::ir {

// Every row starts X(enumerator, printed name, operands (-1 if it varies), Domain, rough cost in additions).
// clang-format off

// These go on with a Category.
#define GRAPHRUN_BASIC_PRIMITIVES(X)                                                      \
  X(Parameter, "parameter", 0, Any, 0, Leaf) /* the function's argument number `index` */ \
  X(Constant, "constant", 0, Any, 0, Leaf)                                                \
  X(Reduce, "reduce", 1, Any, 1, Reduction)  /* the reduced `axes` stay, with size 1 */   \
  X(Check, "check", 1, Any, 1, Effect)       /* the run fails with `message` if any element is false */

// These go on with the fields of ElementwiseInfo.
//
//   Integers wrap. Their div truncates; x / 0 and x % 0 are 0, and lowest / -1 is lowest. rem is C's % and fmod.
//   A shift by a count outside [0, bits) shifts everything out, and shr keeps the sign of a signed value.
//   round sends halves to the even neighbour. tanh and erf may err as if rounded to `accuracy`, if that is set.
//   max is a > b || a != a ? a : b, so a NaN wins, and min likewise. Comparisons are false for NaN.
//   select takes condition, if true, if false. convert is convert_element. bitcast keeps the size.
//   mark is its operand, kept apart by `index` for the sake of gradients, until the first pass removes it.
#define GRAPHRUN_ELEMENTWISE_PRIMITIVES(X)                        \
  X(Neg, "neg", 1, Number, 1, Same, Exact, "neg")                 \
  X(Abs, "abs", 1, Number, 1, Same, Exact, "abs")                 \
  X(Not, "not", 1, Bits, 1, Same, Exact, "not")                   \
  X(Floor, "floor", 1, Float, 1, Same, Exact, "floor")            \
  X(Ceil, "ceil", 1, Float, 1, Same, Exact, "ceil")               \
  X(Round, "round", 1, Float, 1, Same, Exact, "round")            \
  X(Sqrt, "sqrt", 1, Float, 8, Same, Correct, "sqrt")             \
  X(Exp, "exp", 1, Float, 16, Same, Close, "exp")                 \
  X(Expm1, "expm1", 1, Float, 32, Same, Close, "expm1")           \
  X(Log, "log", 1, Float, 16, Same, Close, "log")                 \
  X(Log1p, "log1p", 1, Float, 32, Same, Close, "log1p")           \
  X(Tanh, "tanh", 1, Float, 16, Same, Close, "tanh")              \
  X(Erf, "erf", 1, Float, 16, Same, Close, "erf")                 \
  X(Erfc, "erfc", 1, Float, 32, Same, Close, "erfc")              \
  X(Sin, "sin", 1, Float, 32, Same, Close, "sin")                 \
  X(Cos, "cos", 1, Float, 32, Same, Close, "cos")                 \
  X(Tan, "tan", 1, Float, 32, Same, Close, "tan")                 \
  X(Asin, "asin", 1, Float, 32, Same, Close, "asin")              \
  X(Acos, "acos", 1, Float, 32, Same, Close, "acos")              \
  X(Sinh, "sinh", 1, Float, 32, Same, Close, "sinh")              \
  X(Cosh, "cosh", 1, Float, 32, Same, Close, "cosh")              \
  X(Asinh, "asinh", 1, Float, 32, Same, Close, "asinh")           \
  X(Acosh, "acosh", 1, Float, 32, Same, Close, "acosh")           \
  X(Atanh, "atanh", 1, Float, 32, Same, Close, "atanh")           \
  X(Add, "add", 2, Number, 1, Same, Correct, "add")               \
  X(Sub, "sub", 2, Number, 1, Same, Correct, "sub")               \
  X(Mul, "mul", 2, Number, 1, Same, Correct, "mul")               \
  X(Div, "div", 2, Number, 8, Same, Correct, "div")               \
  X(Rem, "rem", 2, Number, 32, Same, Exact, "rem")                \
  X(Pow, "pow", 2, Float, 32, Same, Close, "pow")                 \
  X(Atan2, "atan2", 2, Float, 32, Same, Close, "atan2")           \
  X(Max, "max", 2, Any, 1, Same, Exact, "maximum")                \
  X(Min, "min", 2, Any, 1, Same, Exact, "minimum")                \
  X(And, "and", 2, Bits, 1, Same, Exact, "and")                   \
  X(Or, "or", 2, Bits, 1, Same, Exact, "or")                      \
  X(Xor, "xor", 2, Bits, 1, Same, Exact, "xor")                   \
  X(ShiftLeft, "shl", 2, Integer, 1, Same, Exact, "shift_left")   \
  X(ShiftRight, "shr", 2, Integer, 1, Same, Exact, "shift_right") \
  X(Equal, "eq", 2, Any, 1, Bool, Exact, "equal")                 \
  X(Less, "lt", 2, Any, 1, Bool, Exact, "less")                   \
  X(LessEqual, "le", 2, Any, 1, Bool, Exact, "less_equal")        \
  X(Select, "select", 3, Any, 1, Same, Exact, "select")           \
  X(Mark, "mark", 1, Any, 0, Same, Exact, "identity")             \
  X(Convert, "convert", 1, Any, 1, Given, Correct, "cast")        \
  X(Bitcast, "bitcast", 1, Number, 0, Given, Exact, "bitcast")

#define GRAPHRUN_MOVEMENT_PRIMITIVES(X)                                                              \
  X(Iota, "iota", 0, Any, 0)           /* i64 [0, 1, ..., n - 1] */                                  \
  X(Size, "size", 0, Any, 0)           /* the i64 scalar starts[0], which a run gives */             \
  X(Reshape, "reshape", 1, Any, 0)                                                                   \
  X(Transpose, "transpose", 1, Any, 0) /* result axis k is operand axis axes[k] */                   \
  X(Broadcast, "broadcast", 1, Any, 0) /* repeats axes of size 1; the rank stays */                  \
  X(Slice, "slice", 1, Any, 0)         /* reads starts + i * strides; a stride may be negative */    \
  X(Window, "window", 1, Any, 0)       /* sliding windows over `axes`: see ir/movement.h */          \
  X(Pad, "pad", 2, Any, 1)             /* operand, scalar fill; `before` and `after` on each axis */ \
  X(Concat, "concat", -1, Any, 1)      /* along axes[0] */                                           \
  X(Update, "update", 2, Any, 1)       /* memory, piece: written in place at starts[0] on axes[0] */ \
  X(Gather, "gather", 2, Any, 4)       /* operand, i64 indices (clamped) that replace axes[0] */

// These go on with the fields of HeadInfo. Their settings are in ir/settings.h.
//
//   matmul     [batch..., m, k] by [batch..., k, n]
//   conv       [n, space..., c] with [out, window..., c / groups]
//              Both take floats of one dtype, or else u8 by i8, which gives i32 sums that wrap.
//   packed_matmul  x [m, k] by the transpose of weights [n, k], given as u8 codes [n, k * bits / 8], float
//              scales [n, k / block], and perhaps zero points like those, or a table
//   attention  softmax(select(seen?, scale q k', 0) + bias?) v, of the operands q, k, v, bias?, seen?
//   scan       inclusive, along one axis
//   argsort    i64; last axis, ascending, stable, NaN last
//   fourier    unscaled, along axis 1 of [outer, length, inner, 1 or 2 parts], giving [outer, bins, inner, 2]. The second
//              operand is a table of roots of unity. ir/fourier.h says what that holds, and which lengths it takes
//   scatter    [n, ...], i64 [u], [u, ...]; in order, dropping indices out of range. A sorted one
//              has ascending indices from 0 to n, and a fourth operand: for each, the row of the updates that a gather would take
#define GRAPHRUN_HEAD_PRIMITIVES(X)                                 \
  X(MatMul, "matmul", 2, Number, 0, Any, Strided, 2)                \
  X(Conv, "conv", 2, Number, 0, Any, Dense, 2)                      \
  X(PackedMatMul, "packed_matmul", -1, Float, 0, Any, Dense, 1)     \
  X(Attention, "attention", -1, Float, 0, StridedStore, Strided, 3) \
  X(Scan, "scan", 1, Any, 0, DenseStore, Dense, 0)                  \
  X(ArgSort, "argsort", 1, Any, 0, DenseStore, Dense, 0)            \
  X(Fourier, "fourier", 2, Float, 0, DenseStore, Dense, 0)          \
  X(Scatter, "scatter", -1, Any, 0, DenseStore, Dense, 0)

#define GRAPHRUN_PRIMITIVES(X)       \
  GRAPHRUN_BASIC_PRIMITIVES(X)       \
  GRAPHRUN_ELEMENTWISE_PRIMITIVES(X) \
  GRAPHRUN_MOVEMENT_PRIMITIVES(X)    \
  GRAPHRUN_HEAD_PRIMITIVES(X)
// clang-format on

#define GRAPHRUN_ENUMERATOR(enumerator, ...) enumerator,
enum class Primitive : uint8_t { GRAPHRUN_PRIMITIVES(GRAPHRUN_ENUMERATOR) };
#undef GRAPHRUN_ENUMERATOR

#define GRAPHRUN_ENUMERATOR(enumerator, ...) enumerator = static_cast<uint8_t>(Primitive::enumerator),
enum class Elementwise : uint8_t { GRAPHRUN_ELEMENTWISE_PRIMITIVES(GRAPHRUN_ENUMERATOR) };
enum class Movement : uint8_t { GRAPHRUN_MOVEMENT_PRIMITIVES(GRAPHRUN_ENUMERATOR) };
enum class HeadKind : uint8_t { GRAPHRUN_HEAD_PRIMITIVES(GRAPHRUN_ENUMERATOR) };
#undef GRAPHRUN_ENUMERATOR

/// The primitive must be of that category.
constexpr Elementwise as_elementwise(Primitive primitive) { return static_cast<Elementwise>(primitive); }
constexpr Movement as_movement(Primitive primitive) { return static_cast<Movement>(primitive); }
constexpr HeadKind as_head(Primitive primitive) { return static_cast<HeadKind>(primitive); }

enum class Category : uint8_t {
  Leaf,
  Elementwise,
  Movement,  // an index map, which fusion turns into addresses rather than copies
  Reduction,
  Effect,  // kept although nothing reads it
  Head,    // has a loop structure of its own, reads its operands from memory, and starts a kernel
};

/// The dtypes that a primitive's data operands may have.
enum class Domain : uint8_t { Any, Number, Float, Integer, Bits };

struct ElementwiseInfo {
  /// The result's dtype: that of the data operands, bool, or the one that the instruction gives.
  enum class Result : uint8_t { Same, Bool, Given };

  /// Of floats: it never rounds, is correctly rounded, or is within a few ulps.
  enum class Rounding : uint8_t { Exact, Correct, Close };

  Result result;
  Rounding rounding;
  std::string_view graph_op;  // that does the same
};

struct HeadInfo {
  /// What its kernel can do with the result: store it in order, store it with any strides, or compute on.
  enum class Epilogue : uint8_t { DenseStore, StridedStore, Any };

  /// How its operands may lie in memory.
  enum class Layout : uint8_t { Dense, Strided };

  Epilogue epilogue;
  Layout operand_layout;
  int factor_count;  // the leading operands that it multiplies; 0 if it is no product
};

struct PrimitiveInfo {
  std::string_view name;
  Category category;
  int operand_count;
  Domain domain;
  int cost;
  ElementwiseInfo elementwise{};  // each in its own category alone
  HeadInfo head{};
};

const PrimitiveInfo& info(Primitive primitive);
inline Category category(Primitive primitive) { return info(primitive).category; }
inline bool is_elementwise(Primitive primitive) { return category(primitive) == Category::Elementwise; }
inline bool is_head(Primitive primitive) { return category(primitive) == Category::Head; }
bool is_comparison(Primitive primitive);
bool in_domain(DType dtype, Domain domain);
std::string to_string(Primitive primitive);
std::optional<Primitive> parse_primitive(std::string_view name);

/// How Reduce, Scan and Scatter join two values. Replace is for Scatter alone.
enum class Combiner : uint8_t { Sum, Product, Max, Min, Replace };

Primitive primitive_of(Combiner combiner);
Scalar identity_of(Combiner combiner, DType dtype);
std::string to_string(Combiner combiner);

}  // namespace graphrun::ir
