#include "ir/dim.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "graph/error.h"
#include "ir/symbolic/scope.h"

namespace graphrun::ir {
namespace {

Shape number_for_each(const Dims& dims, const auto& number_for) {
  Shape shape(dims.size());
  std::ranges::transform(dims, shape.begin(), number_for);
  return shape;
}

}  // namespace

SizeScope& Dim::scope_of(const Dim& a, const Dim& b) { return *(a.is_static() ? b : a).form_->scope; }
Polynomial Dim::polynomial() const { return is_static() ? Polynomial(value_) : *form_->polynomial; }
int64_t Dim::evaluate_form(Sizes sizes) const { return form_->polynomial->evaluate(sizes); }
int64_t Dim::content() const { return is_static() ? std::abs(value_) : form_->polynomial->content(); }

std::optional<int> Dim::as_variable() const {
  return is_static() ? std::nullopt : form_->polynomial->as_variable();
}

uint64_t Dim::spelling_hash() const {
  if (is_static()) return value_;
  uint64_t hash = 0;
  const auto mix = [&](int64_t number) {
    hash = (hash ^ static_cast<uint64_t>(number)) * 0x9e3779b97f4a7c15 + 1;
  };
  for (const auto& [variables, coefficient] : form_->polynomial->terms()) {
    mix(coefficient);
    std::ranges::for_each(variables, mix);
  }
  return hash;
}

int64_t Dim::example() const { return is_static() ? value_ : form_->example; }

int64_t Dim::fix() const {
  const std::lock_guard lock(form_->scope->mutex_);
  form_->scope->fix(*form_->polynomial);
}

Dim Dim::add(const Dim& a, const Dim& b) {
  if (a == 0 || b == 0) return a == 0 ? b : a;
  return *SizeScope::ask(SizeScope::Question::Sum, a, b);
}

Dim Dim::multiply(const Dim& a, const Dim& b) {
  if (a == 0 || b == 0) return 0;
  if (a == 1 || b == 1) return a == 1 ? b : a;
  return *SizeScope::ask(SizeScope::Question::Product, a, b);
}

Dim Dim::divide(const Dim& a, const Dim& b) {
  if (a == 0 || b == 1) return a;
  return *SizeScope::ask(SizeScope::Question::Quotient, a, b);
}

std::optional<Dim> Dim::divided_exactly(const Dim& divisor) const {
  if (are_static(*this, divisor)) {
    if (divisor.value_ == 0 || value_ % divisor.value_ != 0) return std::nullopt;
    return value_ / divisor.value_;
  }
  return SizeScope::ask(SizeScope::Question::ExactQuotient, *this, divisor);
}

std::strong_ordering Dim::compare_forms(const Dim& a, const Dim& b) {
  if (a.is_static() || b.is_static()) return b.is_static() <=> a.is_static();
  return a.form_ == b.form_ ? std::strong_ordering::equal : *a.form_->polynomial <=> *b.form_->polynomial;
}

bool always_at_most(const Dim& a, const Dim& b) {
  if (Dim::are_static(a, b)) return a.value_ <= b.value_;
  return *SizeScope::ask(SizeScope::Question::AlwaysAtMost, a, b) == 1;
}

bool guard_at_most(const Dim& a, const Dim& b) {
  if (Dim::are_static(a, b)) return a.value_ <= b.value_;
  return *SizeScope::ask(SizeScope::Question::AtMost, a, b) == 1;
}

bool guard_equal(const Dim& a, const Dim& b) {
  if (a == b || Dim::are_static(a, b)) return a == b;
  return *SizeScope::ask(SizeScope::Question::Equal, a, b) == 1;
}

bool unify(const Dim& a, const Dim& b) {
  if (a == b) return true;
  if (!guard_equal(a, b)) return false;
  if (a.is_static() || b.is_static()) return a.fixed() == b.fixed();
  SizeScope& scope = Dim::scope_of(a, b);
  const std::lock_guard lock(scope.mutex_);
  scope.merge(b.polynomial(), a.polynomial());
  scope.merge(a.polynomial(), b.polynomial());
  return true;
}

std::string to_string(const Dim& dim) {
  return dim.is_static() ? std::to_string(dim.value_) : to_string(*dim.form_->polynomial);
}

bool Dims::is_static() const { return std::all_of(begin(), end(), std::mem_fn(&Dim::is_static)); }

Shape Dims::fixed() const { return number_for_each(*this, std::mem_fn(&Dim::fixed)); }
Shape Dims::example() const { return number_for_each(*this, std::mem_fn(&Dim::example)); }

Shape Dims::evaluate(Sizes sizes) const {
  return number_for_each(*this, [&](const Dim& dim) { return dim.evaluate(sizes); });
}

Shape Dims::typical() const {
  return number_for_each(*this, [](const Dim& dim) {
    return dim.is_static() ? dim.fixed() : std::max(dim.typical(), SizeScope::kLeastSymbol);
  });
}

Shape Dims::least_aligned() const {
  return number_for_each(*this, [](const Dim& dim) {
    if (dim.is_static()) return dim.fixed();
    const int64_t varying = std::abs(dim.typical()) / dim.content();
    const int64_t odd = varying == 0 ? 1 : varying >> std::countr_zero(static_cast<uint64_t>(varying));
    return dim.content() * std::max<int64_t>(odd, 3) * (guard_less(dim, 0) ? -1 : 1);
  });
}

Shape Dims::declared() const {
  return number_for_each(*this, [](const Dim& dim) { return dim.is_static() ? dim.fixed() : kUnknownDim; });
}

Dim Dims::count() const {
  Dim product = 1;
  for (const Dim& dim : *this) {
    if (!dim.is_static()) product = product * dim;
  }
  return product * element_count(number_for_each(
                       *this, [](const Dim& dim) { return dim.is_static() ? dim.fixed() : 1; }));
}

Dims Dims::row_major_strides() const {
  Dims strides(size(), 1);
  for (size_t axis = size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * (*this)[axis - 1];
  return strides;
}

Dims Dims::permuted(const Integers& order) const {
  Dims result;
  result.reserve(order.size());
  for (const int64_t axis : order) result.push_back(at(axis));
  return result;
}

Dims Dims::followed_by(const Dims& more) const {
  Dims both = *this;
  both.insert(both.end(), more.begin(), more.end());
  return both;
}

bool unify(const Dims& a, const Dims& b) {
  return std::ranges::equal(a, b, [](const Dim& left, const Dim& right) { return unify(left, right); });
}

Dims broadcast_dims(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    Dim& dim = result[result.size() - shorter.size() + i];
    if (dim == 1) dim = shorter[i];
    if (shorter[i] == 1 || unify(dim, shorter[i])) continue;
    // If either is 1 in this run, it is fixed at that.
    unify(dim, 1);
    unify(shorter[i], 1);
    fail_argument("shapes {} and {} do not broadcast", a, b);
  }
  return result;
}

std::string to_string(const Dims& dims) {
  std::vector<std::string> parts;
  for (const Dim& dim : dims) parts.push_back(to_string(dim));
  return "[" + join(parts, ",") + "]";
}

}  // namespace graphrun::ir
