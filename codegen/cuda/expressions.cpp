#include "codegen/cuda/expressions.h"

#include <algorithm>
#include <cmath>

#include "codegen/gelu_pattern.h"
#include "graph/error.h"

namespace graphrun::codegen::cuda {
namespace {

/// Further sizes are written out, which keeps a kernel's arguments well under CUDA's 4 kB.
constexpr size_t kMostRunTimeSizes = 64;

bool fits_32_bits(const Kernel& kernel) {
  constexpr int64_t kLimit = (int64_t{1} << 31) - (1 << 16);  // less what a last block may overshoot by
  const ir::Dims dims = kernel.dims();
  bool fits = guard_less(dims.first(kernel.parallel_rank).count(), kLimit) &&
              guard_less(dims.from(kernel.parallel_rank).count(), kLimit);
  const auto check = [&](const Index& index) {
    fits &= guard_less(-kLimit, index.lowest()) && guard_less(index.highest(), kLimit);
  };
  for (const Expr& expr : kernel.exprs) {
    check(expr.index);
    check(expr.extent);
    expr.index.for_each_atom(
        [&](const Index::Atom& atom) { check(atom.dividend ? *atom.dividend : Index()); });
  }
  for (const Store& store : kernel.stores) check(store.index);
  return fits;
}

bool results_are_halves(const Kernel& kernel) {
  const auto writes = [&](auto test) {
    return std::ranges::any_of(kernel.buffers,
                               [&](const Buffer& buffer) { return buffer.is_written && test(buffer.dtype); });
  };
  return writes([](DType dtype) { return is_half(dtype); }) &&
         !writes([](DType dtype) { return !is_half(dtype); });
}

bool is_apply(const Expr& expr, ir::Primitive primitive) {
  return expr.kind == Expr::Kind::Apply && expr.primitive == primitive;
}

/// 1 + exp(x), as in a sigmoid.
bool is_logistic_divisor(const Kernel& kernel, const Expr& expr) {
  const auto has = [&](auto test) {
    return std::ranges::any_of(expr.operands, [&](int id) { return test(kernel.exprs[id]); });
  };
  return is_apply(expr, ir::Primitive::Add) &&
         has([](const Expr& term) { return is_apply(term, ir::Primitive::Exp); }) &&
         has([](const Expr& term) {
           return term.kind == Expr::Kind::Constant && term.value.as<double>() == 1;
         });
}

bool divides_by_logistic(const Kernel& kernel, const Expr& expr) {
  return is_apply(expr, ir::Primitive::Div) && expr.dtype == DType::F32 &&
         is_logistic_divisor(kernel, kernel.exprs[expr.operands[1]]);
}

bool is_only_in_logistic_divisors(const Kernel& kernel, int id) {
  return std::ranges::all_of(kernel.exprs, [&](const Expr& reader) {
    return std::ranges::count(reader.operands, id) == 0 || is_logistic_divisor(kernel, reader);
  });
}

/// The function of prelude.cuh that is close enough for a result in f16 or bf16; null if there is none.
const char* quick_function(const Kernel& kernel, int id) {
  const Expr& expr = kernel.exprs[id];
  if (expr.dtype != DType::F32) return nullptr;
  if (expr.primitive == ir::Primitive::Erf && (expr.accuracy || results_are_halves(kernel)))
    return "erf_for_halves";
  if (!results_are_halves(kernel)) return nullptr;
  if (expr.primitive == ir::Primitive::Exp)
    return is_only_in_logistic_divisors(kernel, id) ? "exp_beside_one" : "exp_for_halves";
  if (expr.primitive == ir::Primitive::Expm1) return "expm1_for_halves";
  return divides_by_logistic(kernel, expr) ? "divide_by_logistic" : nullptr;
}

std::optional<int> gelu_argument(const Kernel& kernel, int id) {
  const auto is_gate = [](const Expr& expr) { return expr.accuracy.has_value(); };
  const bool may_end_gelu = is_apply(kernel.exprs[id], ir::Primitive::Mul) &&
                            kernel.exprs[id].dtype == DType::F32 &&
                            std::any_of(kernel.exprs.begin(), kernel.exprs.begin() + id, is_gate);
  return may_end_gelu ? match_half_precision_gelu(kernel, id) : std::nullopt;
}

/// Whether the expression is only converted to bytes, perhaps after adding a zero point.
bool becomes_byte(const Kernel& kernel, int id, bool may_add) {
  for (int reader = id + 1; reader < std::ssize(kernel.exprs); ++reader) {
    const Expr& expr = kernel.exprs[reader];
    if (std::ranges::count(expr.operands, id) == 0) continue;
    const bool converts =
        is_apply(expr, ir::Primitive::Convert) && is_integer(expr.dtype) && size_of(expr.dtype) == 1;
    if (!converts && !(may_add && is_apply(expr, ir::Primitive::Add) && becomes_byte(kernel, reader, false)))
      return false;
  }
  return std::ranges::count(kernel.stores, id, &Store::value) == 0;
}

bool quantizes(const Kernel& kernel, int id) {
  const Expr& expr = kernel.exprs[id];
  return is_apply(expr, ir::Primitive::Round) && expr.dtype == DType::F32 &&
         is_apply(kernel.exprs[expr.operands[0]], ir::Primitive::Div) &&
         kernel.exprs[expr.operands[0]].pass == expr.pass && becomes_byte(kernel, id, true);
}

bool is_whole_number(const Kernel& kernel, int id) {
  const Expr& expr = kernel.exprs[id];
  const auto is_whole = [&](int term) {
    return !is_apply(kernel.exprs[term], ir::Primitive::Add) && is_whole_number(kernel, term);
  };
  if (expr.kind == Expr::Kind::Constant)
    return std::floor(expr.value.as<double>()) == expr.value.as<double>();
  if (is_apply(expr, ir::Primitive::Convert)) return is_integer(kernel.exprs[expr.operands[0]].dtype);
  return is_apply(expr, ir::Primitive::Round) ||
         (is_apply(expr, ir::Primitive::Add) && std::ranges::all_of(expr.operands, is_whole));
}

/// Of a code that is dequantised again at once, the whole f32 that it was made from. A clamp then does for
/// both conversions.
std::optional<int> unsaturated_code(const Kernel& kernel, const Expr& expr) {
  if (!is_apply(expr, ir::Primitive::Convert) || expr.dtype != DType::F32) return std::nullopt;
  const Expr& code = kernel.exprs[expr.operands[0]];
  if (!is_apply(code, ir::Primitive::Convert) || code.dtype != DType::U8) return std::nullopt;
  const int source = code.operands[0];
  return kernel.exprs[source].dtype == DType::F32 && is_whole_number(kernel, source) ? std::optional(source)
                                                                                     : std::nullopt;
}

}  // namespace

ExprWriter::ExprWriter(const Kernel& kernel, Lanes lanes, Source& source)
    : kernel_(kernel),
      lanes_(lanes),
      source_(source),
      index_type_(fits_32_bits(kernel) ? "u32" : "u64"),
      uses_(kernel.exprs.size()),
      variables_(kernel.exprs.size()),
      kept_in_(kernel.exprs.size()) {
  for (const Expr& expr : kernel.exprs) {
    varies_.push_back(find_whether_varies(expr));
    for (const int operand : expr.operands) ++uses_[operand];
  }
}

bool ExprWriter::find_whether_varies(const Expr& expr) const {
  if (lanes_.count == 1 || (expr.axes >> lanes_.axis & 1) == 0) return false;
  const std::vector<int> inputs = inputs_of(expr);
  if (expr.kind == Expr::Kind::Reduce ||
      std::ranges::any_of(inputs, [&](int input) { return varies_[input]; }))
    return true;
  // All lanes are on the same side of a bound that is a multiple of their number.
  if (expr.kind == Expr::Kind::InRange && expr.extent.content() % lanes_.count == 0 &&
      is_vector_access(-1, expr.index, kNoGuard))
    return false;
  return lane_stride(kernel_, expr.index, lanes_.axis, lanes_.count) != 0;
}

bool ExprWriter::is_vector_access(int buffer, const Index& index, int guard) const {
  if (lanes_.count == 1 || (guard != kNoGuard && varies_[guard])) return false;
  const int64_t bytes =
      buffer < 0 ? 0 : std::min<int64_t>(16, lanes_.count * size_of(kernel_.buffers[buffer].dtype));
  return (buffer < 0 || kernel_.buffers[buffer].alignment >= bytes) &&
         lane_stride(kernel_, index, lanes_.axis, lanes_.count) == 1 &&
         lanes_are_aligned(kernel_, index, lanes_.axis, lanes_.count);
}

int ExprWriter::access_count() const {
  const auto pieces = [&](const auto& access, bool has_lanes) {
    return has_lanes && !is_vector_access(access.buffer, access.index, access.guard) ? lanes_.count : 1;
  };
  int count = 0;
  for (int id = 0; id < std::ssize(kernel_.exprs); ++id)
    count += kernel_.exprs[id].kind == Expr::Kind::Load ? pieces(kernel_.exprs[id], varies(id)) : 0;
  for (const Store& store : kernel_.stores) count += pieces(store, (store.axes >> lanes_.axis & 1) != 0);
  return count;
}

std::string ExprWriter::argument(const ir::Dim& value) {
  const size_t index = std::ranges::find(*sizes_, value) - sizes_->begin();
  if (index == sizes_->size()) sizes_->push_back(value);
  return format("({})s{}", index_type_, index);
}

std::string ExprWriter::size(const ir::Dim& value) {
  if (!value.is_static()) {
    // The compiler is to know what divides it.
    const int64_t factor = value.content();
    const std::string rest = argument(*value.divided_exactly(factor));
    return factor == 1 ? rest : format("({} * {})", factor, rest);
  }
  const bool is_passed = passes_fixed_sizes_ && std::abs(value.fixed()) > 1 &&
                         (sizes_->size() < kMostRunTimeSizes || std::ranges::count(*sizes_, value) > 0);
  return is_passed ? argument(value) : to_string(value);
}

std::vector<std::string> ExprWriter::scalar_names() const {
  std::vector<std::string> names{"n"};
  for (size_t i = 0; i < sizes_->size(); ++i) names.push_back(format("s{}", i));
  return names;
}

CudaKernel ExprWriter::finish(const std::string& name, LaunchBounds bounds,
                              std::vector<RunTimeLaunch::Tiling> grid,
                              const std::vector<std::string>& tensor_maps) const {
  if (bounds.cluster_blocks > 1) grid.push_back({bounds.cluster_blocks});
  return bound(
      {.name = name,
       .source = fill_in(source_.text(),
                         {{"$SIGNATURE", signature(name, kernel_, bounds, scalar_names(), tensor_maps)}}),
       .threads = bounds.threads,
       .run_time = {std::move(grid), scalars()}},
      &ir::Dim::typical);
}

void ExprWriter::declare_axes(const std::vector<int>& axes, const std::string& position) {
  ir::Dim inner = 1;
  for (size_t i = axes.size(); i-- > 0;) {
    const int step = axes[i] == lanes_.axis ? lanes_.count : 1;
    const ir::Dim count = kernel_.extent(axes[i]) / step;
    const auto text = [&](const ir::Dim& value) {
      return axes[i] < kernel_.parallel_rank || !value.is_static() ? size(value) : to_string(value);
    };
    source_.line("const {} a{} = {}{}{}{};", index_type_, axes[i], position,
                 inner != 1 ? " / " + text(inner) : "", i > 0 ? " % " + text(count) : "",
                 step > 1 ? format(" * {}", step) : "");
    inner = inner * count;
  }
}

std::string ExprWriter::position_count(const std::vector<int>& axes) {
  std::string outer;
  ir::Dim count = 1;
  for (const int axis : axes) {
    const int step = axis == lanes_.axis ? lanes_.count : 1;
    if (axis == 0) outer = format("({})n{}", index_type_, step > 1 ? format(" / {}", step) : "");
    if (axis != 0) count = count * (kernel_.extent(axis) / step);
  }
  return outer.empty() ? size(count) : count == 1 ? outer : format("{} * {}", outer, size(count));
}

std::string ExprWriter::type_of(int expr) const {
  const DType dtype = kernel_.exprs[expr].dtype;
  return varies(expr) ? format("Vec<{}, {}>", dtype, lanes_.count) : to_string(dtype);
}

std::string ExprWriter::per_lane(int expr, const std::string& statement) const {
  return varies(expr) ? format("LANES({}) {}", lanes_.count, statement) : statement;
}

std::string ExprWriter::value(int expr) {
  if (kernel_.exprs[expr].kind == Expr::Kind::Constant)
    return literal(kernel_.exprs[expr].dtype, kernel_.exprs[expr].value);
  if (variables_[expr].empty()) define(expr);
  return varies(expr) ? variables_[expr] + "[l]" : variables_[expr];
}

std::string ExprWriter::address(const Index& index, bool at_lane) {
  const auto name = [&](const Index::Atom& atom) {
    if (atom.kind == Index::Atom::Kind::Value) return format("({}){}", index_type_, value(atom.id));
    return at_lane && atom.id == lanes_.axis ? format("(a{} + l)", atom.id) : format("a{}", atom.id);
  };
  if (!passes_fixed_sizes_)
    return index_text(index, name, [this](const ir::Dim& value) { return size(value); });

  std::vector<std::string> terms;
  Index rest = index + -index.constant();
  for (const auto& [coefficient, atom] : index.terms()) {
    if (atom.kind != Index::Atom::Kind::Axis || atom.id >= kernel_.parallel_rank || coefficient == 1)
      continue;
    terms.push_back(format("{}*{}", size(coefficient), name(atom)));
    rest = rest + Index::axis(atom.id, atom.max + 1) * -coefficient;
  }
  if (rest != 0) terms.push_back(index_text(rest, name));
  if (index.constant() != 0 || terms.empty()) terms.push_back(size(index.constant()));
  return join(terms, " + ");
}

std::string ExprWriter::formula(int id) {
  const Expr& expr = kernel_.exprs[id];
  if (const std::optional<int> code = unsaturated_code(kernel_, expr))
    return format("fminf(fmaxf({}, 0.0f), 255.0f)", value(*code));
  if (const std::optional<int> x = approximates_gelu_ ? gelu_argument(kernel_, id) : std::nullopt)
    return format("gelu_for_halves({})", conversion(kernel_.exprs[*x].dtype, DType::F32, value(*x)));
  const bool is_quantizing = quantizes(kernel_, id);
  std::vector<std::string> operands;
  for (const int operand : (is_quantizing ? kernel_.exprs[expr.operands[0]] : expr).operands)
    operands.push_back(value(operand));
  if (is_quantizing) return format("quantization_steps({})", join(operands, ", "));
  const std::string index = address(expr.index, varies(id));
  switch (expr.kind) {
    case Expr::Kind::Load:
      if (expr.guard == kNoGuard) return format("b{}[{}]", expr.buffer, index);
      return format("{} ? b{}[{}] : ({})0", value(expr.guard), expr.buffer, index, expr.dtype);
    case Expr::Kind::Position:
      // The address is unsigned.
      return format(
          "(i64){}({})",
          index_type_ == std::string_view("u32") && !always_at_most(0, expr.index.lowest()) ? "(i32)" : "",
          index);
    case Expr::Kind::InRange: return format("({})({}) < {}", index_type_, index, size(expr.extent));
    case Expr::Kind::Partner: return format("product.from_partner({})", operands[0]);
    case Expr::Kind::Apply:
      // Contracted into an FMA for one reader but not another, x * s - max(x * s) could exceed 0.
      if (expr.primitive == ir::Primitive::Mul && is_float(expr.dtype) && uses_[id] > 1) {
        return format("__{}mul_rn({})", expr.dtype == DType::F32 ? 'f' : 'd', join(operands, ", "));
      }
      if (approximates_sigmoid_ && divides_by_logistic(kernel_, expr))
        return format("divide_by_logistic({})", join(operands, ", "));
      if (const char* quick = quick_function(kernel_, id))
        return format("{}({})", quick, join(operands, ", "));
      return operation(expr.primitive, kernel_.exprs[expr.operands.back()].dtype, expr.dtype, operands);
    default: fail_internal("e{} is read before the schedule has computed it", id);
  }
}

void ExprWriter::define(int id) {
  const Expr& expr = kernel_.exprs[id];
  const bool is_kept = !kept_in_[id].empty();
  const std::string variable = is_kept ? kept_in_[id] : format("e{}", id);
  const std::string declaration = is_kept ? variable : format("const {} {}", type_of(id), variable);
  if (expr.kind == Expr::Kind::Load && is_vector_access(expr.buffer, expr.index, expr.guard)) {
    const std::string from = format("b{} + ({})", expr.buffer, address(expr.index, false));
    source_.line("{} = {};", declaration,
                 expr.guard == kNoGuard ? format("load<{}>({})", lanes_.count, from)
                                        : format("Fetched<{}, {}>::from({}, {}).elements()", expr.dtype,
                                                 lanes_.count, from, value(expr.guard)));
  } else if (varies(id)) {
    const std::string assignment = per_lane(id, format("{}[l] = {};", variable, formula(id)));
    source_.line("{}{}", is_kept ? "" : format("{} {}; ", type_of(id), variable), assignment);
  } else {
    source_.line("{} = {};", declaration, formula(id));
  }
  variables_[id] = variable;
}

void ExprWriter::block(const std::string& header, const std::function<void()>& body) {
  const std::vector<std::string> outside = variables_;
  source_.block(header, body);
  for (size_t id = 0; id < outside.size() && !header.empty(); ++id) {
    if (kept_in_[id].empty()) variables_[id] = outside[id];
  }
}

void ExprWriter::store(const Store& store, const std::string& condition) {
  const std::string stored = value(store.value);
  std::string test = condition;
  if (store.guard != kNoGuard) test += (test.empty() ? "" : " && ") + value(store.guard);
  if (!test.empty()) test = "if (" + test + ") ";
  if (is_vector_access(store.buffer, store.index, store.guard)) {
    const std::string vector =
        varies(store.value)
            ? variables_[store.value]
            : format("splat<{}, {}>({})", kernel_.buffers[store.buffer].dtype, lanes_.count, stored);
    source_.line("{}store(b{} + ({}), {});", test, store.buffer, address(store.index, false), vector);
    return;
  }
  const bool each_lane = lanes_.count > 1 && (store.axes >> lanes_.axis & 1) != 0;
  source_.line("{}{}b{}[{}] = {};", each_lane ? format("LANES({}) ", lanes_.count) : "", test, store.buffer,
               address(store.index, each_lane), stored);
}

}  // namespace graphrun::codegen::cuda
