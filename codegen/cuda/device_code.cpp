#include "codegen/cuda/device_code.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace graphrun::codegen::cuda {
namespace {

void append_device_file(std::string_view name, std::set<std::string_view>& included, std::string& code) {
  static const std::map<std::string_view, std::string_view> kFiles = {
#include "device_files.inc"
  };
  constexpr std::string_view kInclude = "#include \"";
  if (!included.insert(name).second) return;
  for (std::string_view rest = kFiles.at(name); !rest.empty();) {
    const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
    rest.remove_prefix(line.size());
    if (line.starts_with(kInclude)) {
      append_device_file(line.substr(kInclude.size(), line.rfind('"') - kInclude.size()), included, code);
    } else if (!line.starts_with("#pragma once")) {
      code += line;
    }
  }
  code += '\n';
}

}  // namespace

const std::string& prelude() {
  static const std::string text = device_code({"prelude.cuh"});
  return text;
}

std::string device_code(const std::vector<std::string_view>& files) {
  // Attention is generated again for each shape.
  thread_local std::map<std::vector<std::string>, std::string> joined;
  std::string& code = joined[{files.begin(), files.end()}];
  if (!code.empty()) return code;
  std::set<std::string_view> included;
  for (const std::string_view file : files) append_device_file(file, included, code);
  return code;
}

std::string format_of(DType dtype) {
  if (is_float(dtype)) {
    switch (as_float(dtype)) {
      case FloatType::F16: return "F16Format";
      case FloatType::BF16: return "BF16Format";
      case FloatType::F32:
      case FloatType::F64: break;
    }
  }
  return format("PlainFormat<{}>", dtype);
}

KernelWriter::KernelWriter(std::string name, const std::vector<std::string_view>& files, int threads,
                           int resident_blocks)
    : kernel_{.name = std::move(name), .source = device_code(files), .threads = threads},
      resident_blocks_(resident_blocks) {}

void KernelWriter::reads(const std::string& name, const std::string& type, int buffer) {
  pointers_.push_back(format("Input<{}> {}", type, name));
  kernel_.buffers.push_back(buffer);
}

void KernelWriter::writes(const std::string& name, const std::string& type, int buffer) {
  pointers_.push_back(format("{}* __restrict__ {}", type, name));
  kernel_.buffers.push_back(buffer);
}

void KernelWriter::scalar(const std::string& name, int64_t value) {
  scalars_.push_back(", i64 " + name);
  kernel_.scalars.push_back(value);
}

CudaKernel KernelWriter::finish(int64_t blocks, int shared_bytes) {
  kernel_.source += format(
      "{}\nextern \"C\" __global__ void __launch_bounds__({}{}) {}(\n    {}{}) {{\n{}}}\n",
      declarations.text(), kernel_.threads, resident_blocks_ > 0 ? format(", {}", resident_blocks_) : "",
      kernel_.name, join(pointers_, ", "), join(scalars_, ""), body.text());
  kernel_.blocks = blocks;
  kernel_.shared_bytes = shared_bytes;
  return std::move(kernel_);
}

}  // namespace graphrun::codegen::cuda
