#include "codegen/cuda/source.h"

#include <cmath>
#include <cstring>

#include "graph/error.h"
#include "graph/tensor.h"

namespace graphrun::codegen::cuda {
namespace {

using ir::Primitive;

/// The name in C's math library, without its suffix; empty if the primitive is no such call.
std::string math_function(Primitive primitive) {
  using enum ir::Elementwise;
  // clang-format off
  switch (as_elementwise(primitive)) {
    case Abs: return "fabs";
    case Round: return "rint";
    case Rem: return "fmod";
    case Floor: case Ceil: case Sqrt: case Exp: case Expm1: case Log: case Log1p: case Tanh: case Erf: case Erfc:
    case Sin: case Cos: case Tan: case Asin: case Acos: case Sinh: case Cosh: case Asinh: case Acosh: case Atanh:
    case Pow: case Atan2:
      return to_string(primitive);
    case Neg: case Not: case Add: case Sub: case Mul: case Div: case Max: case Min: case And: case Or: case Xor:
    case ShiftLeft: case ShiftRight: case Equal: case Less: case LessEqual: case Select: case Convert: case Bitcast:
    case Mark:
      break;
  }
  // clang-format on
  return "";
}

const char* infix_operator(Primitive primitive) {
  switch (primitive) {
    case Primitive::Add: return "+";
    case Primitive::Sub: return "-";
    case Primitive::Mul: return "*";
    case Primitive::Div: return "/";
    case Primitive::And: return "&";
    case Primitive::Or: return "|";
    case Primitive::Xor: return "^";
    case Primitive::Equal: return "==";
    case Primitive::Less: return "<";
    case Primitive::LessEqual: return "<=";
    default: fail_internal("CUDA has no operator for {}", primitive);
  }
}

/// Signed overflow is undefined in C++, so wrapping arithmetic is done without sign.
std::string integer_operation(Primitive primitive, DType dtype, const std::string& a, const std::string& b) {
  const char* wrapping = size_of(dtype) == 8 ? "u64" : "u32";
  switch (primitive) {
    case Primitive::Neg: return format("({})(0 - ({}){})", dtype, wrapping, a);
    case Primitive::Abs:
      return is_signed(dtype) ? format("{0} < 0 ? ({1})(0 - ({2}){0}) : {0}", a, dtype, wrapping) : a;
    case Primitive::Not: return dtype == DType::Bool ? "!" + a : format("({})~{}", dtype, a);
    case Primitive::Div: return format("divide<{}>({}, {})", dtype, a, b);
    case Primitive::Rem: return format("modulo<{}>({}, {})", dtype, a, b);
    case Primitive::ShiftLeft: return format("shift_left<{}>({}, {})", dtype, a, b);
    case Primitive::ShiftRight: return format("shift_right<{}>({}, {})", dtype, a, b);
    case Primitive::Add:
    case Primitive::Sub:
    case Primitive::Mul:
      return format("({0})(({1}){2} {3} ({1}){4})", dtype, wrapping, a, infix_operator(primitive), b);
    default: return format("{} {} {}", a, infix_operator(primitive), b);
  }
}

}  // namespace

void Source::block(const std::string& header, const std::function<void()>& body) {
  if (header.empty()) return body();
  line("{} {{", header);
  ++depth_;
  body();
  --depth_;
  line("}}");
}

void Source::structure(const std::string& name, const std::function<void()>& body) {
  block("struct " + name, body);
  text_.insert(text_.size() - 1, ";");
}

void Source::lambda(const std::string& name, const std::string& parameters,
                    const std::function<void()>& body) {
  block(format("const auto {} = [&]({})", name, parameters), body);
  text_.insert(text_.size() - 1, ";");
}

std::string kernel_heading(const std::string& name, LaunchBounds bounds) {
  return format("extern \"C\" __global__ void __launch_bounds__({}{}){} {}", bounds.threads,
                bounds.resident_blocks > 0 ? format(", {}", bounds.resident_blocks) : "",
                bounds.cluster_blocks > 1 ? format(" __cluster_dims__({})", bounds.cluster_blocks) : "",
                name);
}

std::string parameter_list(const Kernel& kernel, const std::vector<std::string>& scalars,
                           const std::vector<std::string>& tensor_maps) {
  std::vector<std::string> parameters;
  for (const Buffer& buffer : kernel.buffers) {
    const std::string type = buffer.is_written    ? format("{}* __restrict__", buffer.dtype)
                             : buffer.is_constant ? format("const {}* __restrict__", buffer.dtype)
                                                  : format("Input<{}>", buffer.dtype);
    parameters.push_back(format("{} b{}", type, parameters.size()));
  }
  for (const std::string& scalar : scalars) parameters.push_back("i64 " + scalar);
  for (const std::string& map : tensor_maps) parameters.push_back("const __grid_constant__ TensorMap " + map);
  return join(parameters, ", ");
}

std::string signature(const std::string& name, const Kernel& kernel, LaunchBounds bounds,
                      const std::vector<std::string>& scalars, const std::vector<std::string>& tensor_maps) {
  return format("{}(\n    {})", kernel_heading(name, bounds), parameter_list(kernel, scalars, tensor_maps));
}

std::string fill_in(std::string text, std::initializer_list<std::pair<std::string, std::string>> values) {
  for (const auto& [name, value] : values) {
    for (size_t at = text.find(name); at != std::string::npos; at = text.find(name, at + value.size()))
      text.replace(at, name.size(), value);
  }
  return text;
}

std::string literal(DType dtype, Scalar value) {
  if (dtype == DType::Bool) return value.as<bool>() ? "true" : "false";
  if (is_integer(dtype)) {
    const bool is_small = std::abs(value.as<double>()) < 1e9;
    return is_small ? format("({}){}", dtype, value) : format("({}){:#x}ull", dtype, value.as<uint64_t>());
  }
  if (!std::isfinite(value.as<double>()))
    return format("({})__uint_as_float({:#x}u)", dtype, std::bit_cast<uint32_t>(value.as<float>()));
  std::string text = dtype == DType::F64 ? format("{}", value.as<double>()) : format("{}", value.as<float>());
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  if (dtype != DType::F64) text += "f";
  return text[0] == '-' ? "(" + text + ")" : text;
}

std::string infinity_bits(DType dtype) {
  const Tensor infinity = Tensor::scalar(dtype, Scalar::highest(dtype));
  uint64_t bits = 0;
  std::memcpy(&bits, infinity.data(), size_of(dtype));
  return format("{:#x}", bits);
}

std::string conversion(DType from, DType to, const std::string& value) {
  if (from == to) return value;
  if (is_half(from)) return conversion(DType::F32, to, format("{}_to_f32({})", from, value));
  if (is_half(to)) return format("f32_to_{}({})", to, conversion(from, DType::F32, value));
  if (!is_float(from) || !is_integer(to)) return format("({}){}", to, value);
  return format("saturate<{}>({}, {}, {})", to, value, literal(to, Scalar::lowest(to)),
                literal(to, Scalar::highest(to)));
}

std::string operation(Primitive primitive, DType from, DType to, const std::vector<std::string>& operands) {
  const std::string& a = operands.front();
  const std::string& b = operands.back();
  switch (primitive) {
    case Primitive::Mark: return a;
    case Primitive::Convert: return conversion(from, to, a);
    case Primitive::Bitcast: return format("bit_cast<{}>({})", to, a);
    case Primitive::Select: return format("{} ? {} : {}", a, operands[1], b);
    case Primitive::Max: return format("maximum<{}>({}, {})", to, a, b);
    case Primitive::Min: return format("minimum<{}>({}, {})", to, a, b);
    default: break;
  }
  if (!is_float(from)) return integer_operation(primitive, from, a, b);
  if (primitive == Primitive::Neg) return "-" + a;
  const std::string function = math_function(primitive);
  if (function.empty()) return format("{} {} {}", a, infix_operator(primitive), b);
  return format("{}{}({})", function, from == DType::F32 ? "f" : "", join(operands, ", "));
}

}  // namespace graphrun::codegen::cuda
