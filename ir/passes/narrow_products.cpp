// Runs f32 matmuls, convolutions and attention in f16 or bf16, as the user asked.
//
//   %1 = matmul %x, %w : f32                    %1 = matmul convert(%x), convert(%w) : f16
//   %2 = add %1, %bias : f32            =>      %2 = add %1, convert(%bias) : f16
//   %3 = exp %2 : f32                           %3 = exp convert(%2) : f32
//
// Sums, maxima and movement stay narrow when all that they read is narrow already, which lets a library fuse
// a bias, a residual and a ReLU. Everything else stays f32, and so do norms, softmax, a residual stream that
// no product reads, and whatever touches a constant outside the narrow range.
#include <algorithm>
#include <unordered_set>

#include "graph/log.h"
#include "ir/math.h"
#include "ir/passes/constants.h"
#include "ir/passes/passes.h"
#include "ir/passes/rewriter.h"

namespace graphrun::ir {
namespace {

int factor_count(Value value) { return info(value.definition().primitive).head.factor_count; }
bool is_product(Value value) { return factor_count(value) > 0; }

/// Whether it loses no more in a narrow dtype than one rounding of its result.
bool may_follow_product(Value value) {
  const Primitive primitive = value.definition().primitive;
  if (primitive == Primitive::Reduce)
    return value.settings().combiner == Combiner::Max || value.settings().combiner == Combiner::Min;
  return category(primitive) == Category::Movement || primitive == Primitive::Add ||
         primitive == Primitive::Max || primitive == Primitive::Min || primitive == Primitive::Select;
}

class Narrower {
 public:
  Narrower(DType narrow, const AttentionFilter& accepts) : narrow_(narrow), accepts_(accepts) {}

  Value rewrite_value(Value value) {
    if (value.dtype() != DType::F32 || value.builder->is_constant(value)) return {};
    if (is_product(value)) return narrow_product(value);
    if (!may_follow_product(value) || value.is(Primitive::Update)) return {};
    Values operands = operands_of(value);
    const auto is_widened = [&](Value operand) {
      return operand.is(Primitive::Convert) && operand.operand(0).dtype() == narrow_;
    };
    const auto is_available = [&](Value operand) {
      if (operand.dtype() != DType::F32 || is_widened(operand)) return true;
      const Value source = under_views(operand);
      return source.builder->is_constant(source) ? is_in_range(source) : narrowed_.contains(source.id);
    };
    if (std::ranges::none_of(operands, is_widened) || !std::ranges::all_of(operands, is_available)) return {};
    for (Value& operand : operands) {
      if (operand.dtype() == DType::F32) operand = narrowed(operand);
    }
    return widen(with_operands(value, operands));
  }

 private:
  Value narrow_product(Value product) {
    // An outer product, such as positions times frequencies, has precision to lose and no speed to gain.
    if (product.is(Primitive::MatMul) && product.operand(0).extent(-1) == 1) return {};
    Values operands = operands_of(product);
    const std::span factors = std::span(operands).first(factor_count(product));
    if (product.is(Primitive::Attention) && !has_narrow_kernel(operands, factors.size())) return {};
    for (const Value factor : factors) {
      const Value source = under_views(factor);
      if (!source.builder->is_constant(source) || is_in_range(source)) continue;
      log_debug("{} stays in f32: its weights do not suit the range of {}",
                quote(product.definition().origin), narrow_);
      return {};
    }
    for (Value& factor : factors) factor = narrowed(factor);
    return widen(with_operands(product, operands));
  }

  /// That the target has an attention for some sizes in f32 does not mean that it has one in every dtype.
  bool has_narrow_kernel(const Values& operands, size_t factors) const {
    std::vector<TensorType> types;
    for (const Value operand : operands)
      types.push_back({types.size() < factors ? narrow_ : operand.dtype(), operand.dims().typical()});
    return accepts_ && accepts_(types);
  }

  bool is_in_range(Value constant) { return suits_range_of(narrow_, magnitudes_.largest(constant)); }

  /// Collects the views on the way, outermost first.
  static Value under_views(Value value, Values* views = nullptr) {
    constexpr int kMostViews = 8;
    for (int count = 0; count < kMostViews; ++count, value = value.operand(0)) {
      if (!value.is(Primitive::Reshape) && !value.is(Primitive::Transpose) && !value.is(Primitive::Broadcast))
        break;
      if (views != nullptr) views->push_back(value);
    }
    return value;
  }

  /// Converts below any views, which then stay strides that a product can read in place.
  Value narrowed(Value value) {
    Values views;
    const Value source = under_views(value, &views);
    narrowed_.insert(source.id);
    Value result = convert(source, narrow_);
    for (auto view = views.rbegin(); view != views.rend(); ++view) result = with_operands(*view, {result});
    return result;
  }

  DType narrow_;
  const AttentionFilter& accepts_;
  Magnitudes magnitudes_;
  std::unordered_set<Id> narrowed_;  // f32 values that a product reads in the narrow dtype
};

}  // namespace

Function narrow_products(const Function& function, DType narrow, const AttentionFilter& accepts) {
  Narrower narrower(narrow, accepts);
  return rewrite(function, [&](Value value, Id) { return narrower.rewrite_value(value); });
}

}  // namespace graphrun::ir
