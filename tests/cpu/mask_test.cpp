// Masked loads and stores, for each instruction set that this machine has.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "codegen/cpu/llvm/compiler.h"
#include "codegen/cpu/llvm/loader.h"
#include "graph/format.h"

namespace graphrun::test {
namespace {

using namespace codegen::cpu;

constexpr size_t kMostVectorBytes = 512;
using VectorBytes = std::array<uint8_t, kMostVectorBytes>;

struct MaskedCall {
  const uint8_t* source;
  uint8_t* loaded;
  uint8_t* stored;
  int64_t enables;
};

/// The lanes in [begin, end), if the call enables them: a mask that is known in part when it is compiled.
struct PartlyKnownMask {
  DType dtype;
  int lanes;
  int begin;
  int end;

  void emit(Builder& builder) const {
    const auto pointer = [&](size_t offset) { return builder.pointer_argument(offset, dtype); };
    const Value lane = builder.steps(DType::I32, lanes);
    const Value mask =
        (builder.integer_argument(offsetof(MaskedCall, enables)) > 0) & ((lane >= begin) & (lane < end));
    const Pointer source = pointer(offsetof(MaskedCall, source));
    store(pointer(offsetof(MaskedCall, loaded)), load(source, lanes, mask));
    store(pointer(offsetof(MaskedCall, stored)), load(source, lanes), mask);
  }

  void check(Isa isa) const {
    const LoadedCode code(Compilation(isa, [&](Builder& builder) { emit(builder); }).object_code());
    VectorBytes source{};
    source.fill(0x55);
    for (const int64_t enables : {0, 1}) {
      VectorBytes expected{};
      VectorBytes loaded{};
      VectorBytes stored{};
      std::fill_n(&expected[begin * size_of(dtype)], enables * (end - begin) * size_of(dtype), 0x55);
      const MaskedCall call{source.data(), loaded.data(), stored.data(), enables};
      code.entry()(&call);
      const std::string what = format("lanes {} to {} of {} {} with {}", begin, end, lanes, dtype, isa);
      EXPECT_TRUE(loaded == expected) << "load of " << what;
      EXPECT_TRUE(stored == expected) << "store of " << what;
    }
  }
};

TEST(MaskedAccess, TouchesNoLaneThatIsKnownToBeOff) {
  for (const Isa isa : {kAvx2, kAvx512}) {
    if (!host_isa().features.includes(isa.features)) continue;
    for (const DType dtype : {DType::U8, DType::F32, DType::F64}) {
      for (const int lanes : {4, 8, 16, 32, 64}) {
        for (const auto& [begin, end] :
             {std::pair{0, 1}, {0, 2}, {1, 3}, {1, 4}, {2, 4}, {3, 4}, {2, 3}, {0, 3}})
          PartlyKnownMask{dtype, lanes, begin * lanes / 4, end * lanes / 4}.check(isa);
      }
    }
  }
}

}  // namespace
}  // namespace graphrun::test
