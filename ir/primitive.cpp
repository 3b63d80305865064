#include "ir/primitive.h"

#include <iterator>

#include "graph/error.h"

namespace graphrun::ir {
namespace {

using Result = ElementwiseInfo::Result;
using Rounding = ElementwiseInfo::Rounding;

// clang-format off
#define GRAPHRUN_BASIC_ROW(enumerator, name, operands, domain, cost, category) \
  {name, Category::category, operands, Domain::domain, cost},
#define GRAPHRUN_ELEMENTWISE_ROW(enumerator, name, operands, domain, cost, result, rounding, graph_op) \
  {name, Category::Elementwise, operands, Domain::domain, cost, {Result::result, Rounding::rounding, graph_op}},
#define GRAPHRUN_MOVEMENT_ROW(enumerator, name, operands, domain, cost) \
  {name, Category::Movement, operands, Domain::domain, cost},
#define GRAPHRUN_HEAD_ROW(enumerator, name, operands, domain, cost, epilogue, layout, factors) \
  {name, Category::Head, operands, Domain::domain, cost, {},                                   \
   {HeadInfo::Epilogue::epilogue, HeadInfo::Layout::layout, factors}},

/// In the order of GRAPHRUN_PRIMITIVES.
constexpr PrimitiveInfo kPrimitives[] = {
    GRAPHRUN_BASIC_PRIMITIVES(GRAPHRUN_BASIC_ROW)
    GRAPHRUN_ELEMENTWISE_PRIMITIVES(GRAPHRUN_ELEMENTWISE_ROW)
    GRAPHRUN_MOVEMENT_PRIMITIVES(GRAPHRUN_MOVEMENT_ROW)
    GRAPHRUN_HEAD_PRIMITIVES(GRAPHRUN_HEAD_ROW)
};
// clang-format on

}  // namespace

const PrimitiveInfo& info(Primitive primitive) { return kPrimitives[static_cast<size_t>(primitive)]; }

bool is_comparison(Primitive primitive) {
  return is_elementwise(primitive) && info(primitive).elementwise.result == Result::Bool;
}

bool in_domain(DType dtype, Domain domain) {
  switch (domain) {
    case Domain::Number: return dtype != DType::Bool;
    case Domain::Float: return is_float(dtype);
    case Domain::Integer: return is_integer(dtype);
    case Domain::Bits: return !is_float(dtype);
    case Domain::Any: break;
  }
  return true;
}

std::string to_string(Primitive primitive) { return std::string(info(primitive).name); }

std::optional<Primitive> parse_primitive(std::string_view name) {
  for (size_t i = 0; i < std::size(kPrimitives); ++i) {
    if (kPrimitives[i].name == name) return static_cast<Primitive>(i);
  }
  return std::nullopt;
}

Primitive primitive_of(Combiner combiner) {
  switch (combiner) {
    case Combiner::Sum: return Primitive::Add;
    case Combiner::Product: return Primitive::Mul;
    case Combiner::Max: return Primitive::Max;
    case Combiner::Min: return Primitive::Min;
    case Combiner::Replace: break;
  }
  fail_internal("only a scatter can replace");
}

Scalar identity_of(Combiner combiner, DType dtype) {
  switch (combiner) {
    case Combiner::Max: return Scalar::lowest(dtype);
    case Combiner::Min: return Scalar::highest(dtype);
    case Combiner::Product: return Scalar(1).converted(dtype);
    case Combiner::Sum:
    case Combiner::Replace: break;
  }
  return Scalar(0).converted(dtype);
}

std::string to_string(Combiner combiner) {
  switch (combiner) {
    case Combiner::Sum: return "sum";
    case Combiner::Product: return "product";
    case Combiner::Max: return "max";
    case Combiner::Min: return "min";
    case Combiner::Replace: break;
  }
  return "replace";
}

}  // namespace graphrun::ir
