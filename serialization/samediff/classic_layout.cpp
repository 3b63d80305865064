#include "serialization/samediff/classic_layout.h"

#include "graph/error.h"
#include "graph/limits.h"

namespace graphrun::samediff {
namespace {

int64_t flag_of_dtype(DType dtype) {
  switch (as_float(dtype)) {
    case FloatType::BF16: return 1 << 11;
    case FloatType::F16: return 1 << 12;
    case FloatType::F32: return 1 << 13;
    case FloatType::F64: return 1 << 14;
  }
  fail_internal("{} is no float", dtype);
}

}  // namespace

std::optional<ClassicLayout> ClassicLayout::parse(const Integers& fields, int64_t buffer_elements) {
  constexpr int64_t kSparseOrCompressed = 2 | 4;
  constexpr int64_t kEmpty = 8;
  if (fields.empty() || fields[0] < 0 || fields[0] > limits::kRank) return std::nullopt;
  const int64_t rank = fields[0];
  if (std::ssize(fields) != 2 * rank + 4 || (fields.back() != 'c' && fields.back() != 'f'))
    return std::nullopt;

  ClassicLayout layout{{&fields[1], &fields[1 + rank]}, {&fields[1 + rank], &fields[1 + 2 * rank]}};
  const int64_t flags = fields[1 + 2 * rank];
  if ((flags & kEmpty) != 0 && buffer_elements == 0) {
    return contains(layout.shape, 0) ? layout : ClassicLayout{{0}, {1}};
  }
  if (element_count(layout.shape) != buffer_elements) return std::nullopt;
  if ((flags & kSparseOrCompressed) != 0) fail_unsupported("sparse and compressed arrays are not supported");
  return layout;
}

Integers ClassicLayout::fields_of(const TensorType& type) {
  Integers fields{type.rank()};
  for (const Integers& part :
       {type.shape, row_major_strides(type.shape), Integers{flag_of_dtype(type.dtype), 1, 'c'}})
    fields.insert(fields.end(), part.begin(), part.end());
  return fields;
}

}  // namespace graphrun::samediff
