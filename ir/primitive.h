// The primitives that every graph op is built from. They never broadcast or convert implicitly.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "graph/element.h"

namespace graphrun::ir {

// X(enumerator, printed name, category, operands (-1 if it varies), dtypes, rough cost in additions)
// clang-format off
#define GRAPHRUN_PRIMITIVES(X)                                                                                 \
  X(Parameter, "parameter", Leaf, 0, Any, 0)      /* the function's argument number `index` */                 \
  X(Constant, "constant", Leaf, 0, Any, 0)                                                                     \
  X(Iota, "iota", Movement, 0, Any, 0)            /* i64 [0, 1, ..., n - 1] */                                 \
                                                                                                               \
  X(Neg, "neg", Elementwise, 1, Number, 1)        /* integers wrap, here and below */                          \
  X(Abs, "abs", Elementwise, 1, Number, 1)                                                                     \
  X(Not, "not", Elementwise, 1, Bits, 1)                                                                       \
  X(Floor, "floor", Elementwise, 1, Float, 1)                                                                  \
  X(Ceil, "ceil", Elementwise, 1, Float, 1)                                                                    \
  X(Round, "round", Elementwise, 1, Float, 1)     /* halves go to the even neighbour */                        \
  X(Sqrt, "sqrt", Elementwise, 1, Float, 8)                                                                    \
  X(Exp, "exp", Elementwise, 1, Float, 16)                                                                     \
  X(Expm1, "expm1", Elementwise, 1, Float, 32)                                                                 \
  X(Log, "log", Elementwise, 1, Float, 16)                                                                     \
  X(Log1p, "log1p", Elementwise, 1, Float, 32)                                                                 \
  X(Tanh, "tanh", Elementwise, 1, Float, 16)      /* these two may err as if rounded to `accuracy`, if set */  \
  X(Erf, "erf", Elementwise, 1, Float, 16)                                                                     \
  X(Erfc, "erfc", Elementwise, 1, Float, 32)                                                                   \
  X(Sin, "sin", Elementwise, 1, Float, 32)                                                                     \
  X(Cos, "cos", Elementwise, 1, Float, 32)                                                                     \
  X(Tan, "tan", Elementwise, 1, Float, 32)                                                                     \
  X(Asin, "asin", Elementwise, 1, Float, 32)                                                                   \
  X(Acos, "acos", Elementwise, 1, Float, 32)                                                                   \
  X(Sinh, "sinh", Elementwise, 1, Float, 32)                                                                   \
  X(Cosh, "cosh", Elementwise, 1, Float, 32)                                                                   \
  X(Asinh, "asinh", Elementwise, 1, Float, 32)                                                                 \
  X(Acosh, "acosh", Elementwise, 1, Float, 32)                                                                 \
  X(Atanh, "atanh", Elementwise, 1, Float, 32)                                                                 \
                                                                                                               \
  X(Add, "add", Elementwise, 2, Number, 1)                                                                     \
  X(Sub, "sub", Elementwise, 2, Number, 1)                                                                     \
  X(Mul, "mul", Elementwise, 2, Number, 1)                                                                     \
  X(Div, "div", Elementwise, 2, Number, 8)        /* integers truncate; x / 0 is 0, lowest / -1 is lowest */   \
  X(Rem, "rem", Elementwise, 2, Number, 32)       /* C's % and fmod; integer x % 0 is 0 */                     \
  X(Pow, "pow", Elementwise, 2, Float, 32)                                                                     \
  X(Atan2, "atan2", Elementwise, 2, Float, 32)                                                                 \
  X(Max, "max", Elementwise, 2, Any, 1)           /* a > b || a != a ? a : b, so a NaN wins */                 \
  X(Min, "min", Elementwise, 2, Any, 1)           /* a < b || a != a ? a : b */                                \
  X(And, "and", Elementwise, 2, Bits, 1)                                                                       \
  X(Or, "or", Elementwise, 2, Bits, 1)                                                                         \
  X(Xor, "xor", Elementwise, 2, Bits, 1)                                                                       \
  X(ShiftLeft, "shl", Elementwise, 2, Integer, 1) /* a count outside [0, bits) shifts everything out */        \
  X(ShiftRight, "shr", Elementwise, 2, Integer, 1) /* likewise; signed values keep their sign */               \
  X(Equal, "eq", Elementwise, 2, Any, 1)          /* comparisons give bool, and false for NaN */               \
  X(Less, "lt", Elementwise, 2, Any, 1)                                                                        \
  X(LessEqual, "le", Elementwise, 2, Any, 1)                                                                   \
  X(Select, "select", Elementwise, 3, Any, 1)     /* condition, if true, if false */                           \
  X(Convert, "convert", Elementwise, 1, Any, 1)   /* as convert_element */                                     \
  X(Bitcast, "bitcast", Elementwise, 1, Number, 0) /* between dtypes of one size */                            \
                                                                                                               \
  X(Reshape, "reshape", Movement, 1, Any, 0)                                                                   \
  X(Transpose, "transpose", Movement, 1, Any, 0)  /* result axis k is operand axis axes[k] */                  \
  X(Broadcast, "broadcast", Movement, 1, Any, 0)  /* repeats axes of size 1; the rank stays */                 \
  X(Slice, "slice", Movement, 1, Any, 0)          /* reads starts + i * strides; a stride may be negative */   \
  X(Window, "window", Movement, 1, Any, 0)        /* sliding windows over `axes`: see ir/movement.h */         \
  X(Pad, "pad", Movement, 2, Any, 1)              /* operand, scalar fill; `before` and `after` on each axis */ \
  X(Concat, "concat", Movement, -1, Any, 1)       /* along axes[0] */                                          \
  X(Gather, "gather", Movement, 2, Any, 4)        /* operand, i64 indices (clamped) that replace axes[0] */    \
                                                                                                               \
  X(Reduce, "reduce", Reduction, 1, Any, 1)       /* the reduced `axes` stay, with size 1 */                   \
  X(Check, "check", Effect, 1, Any, 1)            /* the run fails with `message` if any element is false */   \
                                                                                                               \
  X(MatMul, "matmul", Whole, 2, Float, 0)         /* [batch..., m, k] by [batch..., k, n] */                   \
  X(Conv, "conv", Whole, 2, Float, 0)             /* [n, space..., c] with [out, window..., c / groups] */     \
  X(Attention, "attention", Whole, -1, Float, 0)  /* softmax(scale q k' + bias?) v; operands q, k, v, bias? */ \
  X(Scan, "scan", Whole, 1, Any, 0)               /* inclusive, along axes[0] */                               \
  X(ArgSort, "argsort", Whole, 1, Any, 0)         /* i64; last axis, ascending, stable, NaN last */            \
  X(Scatter, "scatter", Whole, 3, Any, 0)         /* [n, ...], i64 [u], [u, ...]; in order, dropping strays */
// clang-format on

enum class Primitive : uint8_t {
#define GRAPHRUN_ENUMERATOR(enumerator, ...) enumerator,
  GRAPHRUN_PRIMITIVES(GRAPHRUN_ENUMERATOR)
#undef GRAPHRUN_ENUMERATOR
};

enum class Category : uint8_t {
  Leaf,
  Elementwise,
  Movement,  // an index map, which fusion turns into addresses rather than copies
  Reduction,
  Effect,  // kept although nothing reads it
  Whole,   // has a loop structure of its own, and reads its operands from memory
};

/// The dtypes that a primitive's data operands may have.
enum class Domain : uint8_t { Any, Number, Float, Integer, Bits };

struct PrimitiveInfo {
  std::string_view name;
  Category category;
  int operand_count;
  Domain domain;
  int cost;
};

const PrimitiveInfo& info(Primitive primitive);
inline Category category(Primitive primitive) { return info(primitive).category; }
inline bool is_elementwise(Primitive primitive) { return category(primitive) == Category::Elementwise; }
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
