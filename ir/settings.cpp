#include "ir/settings.h"

namespace graphrun::ir {

HeadSettings::Any HeadSettings::defaults_for(Primitive primitive) {
  if (!is_head(primitive)) return NoSettings{};
  switch (as_head(primitive)) {
    case HeadKind::Conv: return ConvSettings{};
    case HeadKind::Attention: return AttentionSettings{};
    case HeadKind::Scan: return ScanSettings{};
    case HeadKind::Scatter: return ScatterSettings{};
    case HeadKind::MatMul:
    case HeadKind::ArgSort: break;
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
