#include "runtime/execution/stage_symbols.h"

namespace graphrun {
namespace {

// These keep the parts of a signature apart.
enum Mark : int64_t { kConstant = -1, kList = -2, kOrigins = -3, kRoom = -4, kSymbol = -5, kNumber = -6 };

constexpr SizeOrigin kCapacityOrigin{~uint64_t{0}, 1021};

void append_dtype_and_rank(Integers& signature, const TensorType& type) {
  signature.push_back(type.rank() << 8 | static_cast<int64_t>(type.dtype));
}

bool is_free(const Slot& slot) { return slot.room->filled == slot.type.shape[slot.room->axis]; }

/// What its origins are for.
Integers sizes_in(const Slot& slot) {
  return slot.constant ? slot.constant->value().to_integers() : slot.type.shape;
}

}  // namespace

void append_signature(Integers& signature, const Slot& slot) {
  if (slot.list) return signature.push_back(kList);
  if (slot.constant) {
    const Hash key = slot.constant->key();
    signature.insert(signature.end(),
                     {kConstant, static_cast<int64_t>(key.high), static_cast<int64_t>(key.low)});
  } else {
    append_dtype_and_rank(signature, slot.type);
    signature.insert(signature.end(), slot.type.shape.begin(), slot.type.shape.end());
  }
  for (const auto& [identity, typical] : slot.origins)
    signature.insert(signature.end(), {kOrigins, static_cast<int64_t>(identity), typical});
  if (slot.room)
    signature.insert(signature.end(), {kRoom, slot.room->axis, slot.room->capacity, is_free(slot)});
}

bool StageSymbols::varies(const SizeOrigin& origin, int64_t value) const {
  if (origin.identity == 0 || (is_exact_ && origin.identity != kCapacityOrigin.identity)) return false;
  return value >= ir::SizeScope::kLeastSymbol &&
         value < INT32_MAX;  // more than that is an open end, not a size
}

int StageSymbols::find(const SizeOrigin& origin, int64_t value) const {
  int symbol = 0;
  while (symbol < std::ssize(values_) &&
         (values_[symbol] != value || origins_[symbol].identity != origin.identity))
    ++symbol;
  return symbol;
}

void StageSymbols::add_size(const SizeOrigin& origin, int64_t value) {
  if (!varies(origin, value)) {
    pattern_.insert(pattern_.end(), {kNumber, value});
    return;
  }
  const int symbol = find(origin, value);
  if (symbol == std::ssize(values_)) {
    values_.push_back(value);
    origins_.push_back(origin);
  }
  pattern_.insert(pattern_.end(), {kSymbol, symbol, origins_[symbol].typical});
}

void StageSymbols::add(const Slot& slot) {
  if (slot.list || (slot.constant && slot.origins.empty())) return append_signature(pattern_, slot);
  append_dtype_and_rank(pattern_, slot.type);
  if (slot.constant) {
    pattern_.insert(pattern_.end(), slot.type.shape.begin(), slot.type.shape.end());
    pattern_.push_back(kConstant);
  }
  const Integers sizes = sizes_in(slot);
  for (size_t i = 0; i < sizes.size(); ++i)
    add_size(slot.origins.empty() ? SizeOrigin() : slot.origins[i], sizes[i]);
  if (!slot.room) return;
  pattern_.insert(pattern_.end(), {kRoom, slot.room->axis, is_free(slot)});
  add_size(kCapacityOrigin, slot.room->capacity);
}

std::shared_ptr<ir::SizeScope> StageSymbols::make_scope() const {
  std::vector<ir::SizeScope::Symbol> symbols;
  for (size_t i = 0; i < values_.size(); ++i) symbols.push_back({values_[i], origins_[i].typical});
  return std::make_shared<ir::SizeScope>(symbols);
}

ir::Binding StageSymbols::binding_of(const Slot& slot, ir::SizeScope& scope) const {
  const auto dim_of = [&](const SizeOrigin& origin, int64_t value) {
    return varies(origin, value) ? scope.symbol(find(origin, value)) : ir::Dim(value);
  };
  ir::Binding binding{slot.type, slot.constant, slot.list != nullptr};
  if (slot.room)
    binding.room = {slot.room->axis, dim_of(kCapacityOrigin, slot.room->capacity), is_free(slot)};
  if (slot.origins.empty()) return binding;
  ir::Dims dims;
  for (const int64_t size : sizes_in(slot)) dims.push_back(dim_of(slot.origins[dims.size()], size));
  if (dims.is_static()) return binding;
  if (slot.constant) {
    binding.elements = std::move(dims);
  } else {
    binding.run_time_shape = std::move(dims);
  }
  return binding;
}

}  // namespace graphrun
