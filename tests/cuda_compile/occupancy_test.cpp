// How many blocks of the heavy kernels a multiprocessor holds, by what their real CUBINs ask for.
#include <elf.h>
#include <gtest/gtest.h>

#include <cstring>
#include <functional>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/generate.h"
#include "codegen/cuda/target.h"
#include "ir/text.h"
#include "runtime/cuda/platform/compiler.h"
#include "runtime/disk_cache.h"
#include "runtime/plan/plan.h"

namespace graphrun::test {
namespace {

/// Of the one kernel in a CUBIN.
struct KernelResources {
  int registers = 0;
  int stack_bytes = 0;
  int static_shared_bytes = 0;
};

template <class T>
T read_at(const std::string& bytes, size_t offset) {
  T value{};
  std::memcpy(&value, &bytes.at(offset), sizeof(T));
  return value;
}

/// .nv.info holds records of a format, an attribute, and a 16-bit value or length.
void read_attributes(const std::string& cubin, const Elf64_Shdr& section, KernelResources& resources) {
  constexpr char kWithPayload = 0x04;
  constexpr char kStackSize = 0x12;  // these two have a symbol, and then the number
  constexpr char kRegisterCount = 0x2f;
  for (size_t at = section.sh_offset; at < section.sh_offset + section.sh_size; at += 4) {
    if (cubin[at] != kWithPayload) continue;
    if (cubin[at + 1] == kStackSize) resources.stack_bytes = read_at<int32_t>(cubin, at + 8);
    if (cubin[at + 1] == kRegisterCount) resources.registers = read_at<int32_t>(cubin, at + 8);
    at += read_at<uint16_t>(cubin, at + 2);
  }
}

KernelResources resources_of(const std::string& cubin, const std::string& kernel) {
  const auto header = read_at<Elf64_Ehdr>(cubin, 0);
  const auto section_at = [&](size_t i) {
    return read_at<Elf64_Shdr>(cubin, header.e_shoff + i * header.e_shentsize);
  };
  KernelResources resources;
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr section = section_at(i);
    const std::string name = &cubin.at(section_at(header.e_shstrndx).sh_offset + section.sh_name);
    if (name == ".nv.info") read_attributes(cubin, section, resources);
    if (name == ".nv.shared." + kernel) resources.static_shared_bytes = static_cast<int>(section.sh_size);
  }
  return resources;
}

KernelResources resources_of(const codegen::cuda::CudaKernel& kernel, const cuda::Compiler& compiler) {
  const std::string source = codegen::cuda::prelude() + codegen::cuda::expand_includes(kernel.source);
  const Hash key = combine(hash_text(compiler.identity()), hash_text(source));
  std::optional<std::string> cubin = load_from_disk_cache(key);
  if (!cubin) store_in_disk_cache(key, cubin.emplace(compiler.compile(source)));
  return resources_of(*cubin, kernel.name);
}

std::string function_text(const std::vector<std::string>& operands, const std::string& operation) {
  std::string text;
  for (size_t i = 0; i < operands.size(); ++i)
    text += format("%{0} = parameter index={0} : {1}\n", i, operands[i]);
  return text + format("%9 = {}\nreturn %9\n", operation);
}

std::string attention_text(const std::string& queries, const std::string& keys) {
  return function_text({queries, keys, keys}, "attention %0, %1, %2 : " + queries);
}

std::string convolution_text(DType dtype) {
  return function_text(
      {format("{}[1,58,58,64]", dtype), format("{}[64,3,3,64]", dtype)},
      format("conv %0, %1 strides=[1,1] dilations=[1,1] before=[0,0] after=[0,0] : {}[1,56,56,64]", dtype));
}

class Occupancy : public ::testing::TestWithParam<int> {};

TEST_P(Occupancy, LeavesRoomForASecondBlockWithoutSpilling) {
  constexpr int kMostStackBytes = 128;
  const std::optional<cuda::Compiler> compiler = cuda::Compiler::find({GetParam()});
  if (!compiler) GTEST_SKIP() << "no NVRTC for sm_" << GetParam() << " was found";
  const codegen::cuda::Hardware card = codegen::cuda::typical_card(GetParam()).value();
  // 64 kB hold the tiles of only one block with heads of 128.
  const int wanted_blocks = card.shared_per_multiprocessor > 64 * 1024 ? 2 : 1;
  for (const std::string& text : {attention_text("f16[96,1500,64]", "f16[96,1500,64]"),
                                  attention_text("f32[96,1500,64]", "f32[96,1500,64]"),
                                  attention_text("f16[32,4096,128]", "f16[32,4096,128]"),
                                  attention_text("f16[8,4,128]", "f16[8,8192,128]"),
                                  convolution_text(DType::F16), convolution_text(DType::F32)}) {
    SCOPED_TRACE(text);
    const Plan plan = make_plan(ir::parse_function(text), codegen::cuda::CudaTarget(card), {});
    const codegen::cuda::CudaKernel kernel = generate(plan.steps.at(0).kernel, card).kernels.at(0);
    const KernelResources used = resources_of(kernel, *compiler);
    ASSERT_GT(used.registers, 0);
    // Where a kernel has a section for shared memory, newer cards count CUDA's own kilobyte in it.
    const int shared_bytes = kernel.shared_bytes > 0 ? kernel.shared_bytes : used.static_shared_bytes;
    // Warpgroups overlap loads and products within one block, which is meant to fill its multiprocessor.
    const bool has_warpgroups = kernel.source.find("WarpgroupAttention<Tiles>::run") != std::string::npos;
    EXPECT_GE(
        card.resident_blocks(kernel.threads, used.registers, shared_bytes),
        has_warpgroups ? 1 : std::min<int64_t>(wanted_blocks, ceil_div(kernel.blocks, card.multiprocessors)))
        << kernel.threads << " threads, " << used.registers << " registers, " << shared_bytes << " bytes";
    EXPECT_LE(used.stack_bytes, kMostStackBytes);
  }
}

/// A family of functions, of which the kernel with the most dynamic shared memory is the tightest.
using Family = std::function<std::string(int64_t size)>;

codegen::cuda::CudaKernel fullest_kernel(const Family& family, const codegen::cuda::Hardware& card) {
  codegen::cuda::CudaKernel fullest;
  for (int64_t size = 2048; size < 8'000'000; size += size / 512 * 8) {
    const Plan plan = make_plan(ir::parse_function(family(size)), codegen::cuda::CudaTarget(card), {});
    for (const codegen::cuda::CudaKernel& kernel : generate(plan.steps.back().kernel, card).kernels) {
      if (kernel.shared_bytes > fullest.shared_bytes) fullest = kernel;
    }
  }
  return fullest;
}

Family scatters(const std::string& combiner, int64_t columns, int64_t rows_per_update) {
  return [=](int64_t updates) {
    const std::string rows = format("f32[{},{}]", updates * rows_per_update, columns);
    return function_text({rows, format("i64[{}]", updates), format("f32[{},{}]", updates, columns)},
                         format("scatter.{} %0, %1, %2 : {}", combiner, rows));
  };
}

std::string shifted_rows(int64_t length) {
  return format(
      "%0 = parameter index=0 : f32[1000,{0}]\n%1 = reduce.max %0 axes=[1] : f32[1000,1]\n"
      "%2 = broadcast %1 : f32[1000,{0}]\n%3 = sub %0, %2 : f32[1000,{0}]\nreturn %3\n",
      length);
}

TEST_P(Occupancy, LeavesRoomForStaticSharedMemoryBesideTheLargestDynamic) {
  const std::optional<cuda::Compiler> compiler = cuda::Compiler::find({GetParam()});
  if (!compiler) GTEST_SKIP() << "no NVRTC for sm_" << GetParam() << " was found";
  const codegen::cuda::Hardware card = codegen::cuda::typical_card(GetParam()).value();
  // Newer cards count CUDA's own kilobyte as static.
  const int reserved_bytes = GetParam() >= 90 ? 1024 : 0;
  for (const Family& family : {scatters("sum", 1, 1), scatters("sum", 1, 3), scatters("max", 16, 8),
                               scatters("replace", 1, 100), Family(shifted_rows)}) {
    const codegen::cuda::CudaKernel kernel = fullest_kernel(family, card);
    if (kernel.shared_bytes == 0) continue;
    const int static_bytes =
        std::max(resources_of(kernel, *compiler).static_shared_bytes - reserved_bytes, 0);
    EXPECT_LE(static_bytes + kernel.shared_bytes, card.shared_per_block)
        << kernel.name << ", " << static_bytes << " static";
  }
}

INSTANTIATE_TEST_SUITE_P(, Occupancy, ::testing::Values(50, 61, 75, 86, 89, 90, 120),
                         [](const auto& info) { return format("sm_{}", info.param); });

}  // namespace
}  // namespace graphrun::test
