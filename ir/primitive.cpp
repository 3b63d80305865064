#include "ir/primitive.h"

#include <iterator>

#include "graph/error.h"

namespace graphrun::ir {
namespace {

constexpr PrimitiveInfo kPrimitives[] = {
#define GRAPHRUN_ROW(enumerator, name, category, operands, domain, cost) \
  {name, Category::category, operands, Domain::domain, cost},
    GRAPHRUN_PRIMITIVES(GRAPHRUN_ROW)
#undef GRAPHRUN_ROW
};

}  // namespace

const PrimitiveInfo& info(Primitive primitive) { return kPrimitives[static_cast<size_t>(primitive)]; }

bool is_comparison(Primitive primitive) {
  return primitive == Primitive::Equal || primitive == Primitive::Less || primitive == Primitive::LessEqual;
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
  if (combiner == Combiner::Max) return Scalar::lowest(dtype);
  if (combiner == Combiner::Min) return Scalar::highest(dtype);
  return Scalar(combiner == Combiner::Product ? 1 : 0).converted(dtype);
}

std::string to_string(Combiner combiner) {
  constexpr const char* kNames[] = {"sum", "product", "max", "min", "replace"};
  return kNames[static_cast<size_t>(combiner)];
}

}  // namespace graphrun::ir
