#include "ir/settings.h"

#include <algorithm>

namespace graphrun::ir {

AttentionSettings::Keys AttentionSettings::seen_keys(int64_t query, int64_t queries, int64_t keys) const {
  const int64_t place = query + (from_end ? keys - queries : 0);
  const int64_t begin = std::clamp<int64_t>(place - before, 0, keys);
  return {begin, std::clamp(place + after + 1, begin, keys)};
}

HeadSettings::Any HeadSettings::defaults_for(Primitive primitive) {
  if (!is_head(primitive)) return NoSettings{};
  switch (as_head(primitive)) {
    case HeadKind::Conv: return ConvSettings{};
    case HeadKind::PackedMatMul: return PackedSettings{};
    case HeadKind::Attention: return AttentionSettings{};
    case HeadKind::Scan: return ScanSettings{};
    case HeadKind::Scatter: return ScatterSettings{};
    case HeadKind::ArgSort: return SortSettings{};
    case HeadKind::Fourier: return FourierSettings{};
    case HeadKind::MatMul: break;
  }
  return NoSettings{};
}

const HeadSettings::Any& HeadSettings::any() const {
  static const Any none;
  return shared_ ? *shared_ : none;
}

bool HeadSettings::operator==(const HeadSettings& other) const {
  return shared_ == other.shared_ || any() == other.any();
}

}  // namespace graphrun::ir
