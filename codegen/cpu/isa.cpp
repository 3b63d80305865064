#include "codegen/cpu/isa.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <vector>

#include "graph/error.h"

namespace graphrun::codegen::cpu {
namespace {

struct FeatureInfo {
  Feature feature;
  const char* llvm_names;
  bool is_on_host;
};

// The tests also ask whether the operating system saves the registers.
std::vector<FeatureInfo> feature_table() {
  return {
      {Feature::Sse2, "+sse2", true},
      {Feature::Avx2, "+avx2", __builtin_cpu_supports("avx2") != 0},
      {Feature::Fma, "+fma", __builtin_cpu_supports("fma") != 0},
      {Feature::F16c, "+f16c", __builtin_cpu_supports("f16c") != 0},
      {Feature::Bmi2, "+bmi2", __builtin_cpu_supports("bmi2") != 0},
      {Feature::Avx512, "+avx512f,+avx512bw,+avx512dq,+avx512vl,+evex512",
       __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")},
      {Feature::AvxVnni, "+avxvnni", __builtin_cpu_supports("avxvnni") != 0},
      {Feature::Avx512Vnni, "+avx512vnni", __builtin_cpu_supports("avx512vnni") != 0},
  };
}

std::optional<Isa> isa_of_environment() {
  const char* name = std::getenv("GRAPHRUN_CPU_ISA");
  if (name == nullptr || *name == '\0') return std::nullopt;
  std::vector<std::string> names;
  for (const Isa& isa : kIsas) {
    if (isa.name == name) return isa;
    names.push_back(to_string(isa));
  }
  const std::string last = names.back();
  names.pop_back();
  fail_argument("GRAPHRUN_CPU_ISA is {}, but must be {} or {}", quote(name), join(names, ", "), last);
}

}  // namespace

std::string llvm_features(const Isa& isa) {
  std::vector<std::string> names;
  for (const FeatureInfo& info : feature_table()) {
    if (isa.has(info.feature)) names.emplace_back(info.llvm_names);
  }
  return join(names, ",");
}

Isa host_isa() {
  const std::optional<Isa> cap = isa_of_environment();
  Features usable;
  for (const FeatureInfo& info : feature_table()) {
    if (info.is_on_host && (!cap || cap->has(info.feature))) usable = usable.with({info.feature});
  }
  return *std::find_if(kIsas.rbegin(), kIsas.rend(),
                       [&](const Isa& isa) { return usable.includes(isa.features); });
}

}  // namespace graphrun::codegen::cpu
