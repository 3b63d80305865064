#include "codegen/cuda/device_code.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace graphrun::codegen::cuda {
namespace {

void append_expanded(std::string_view text, std::set<std::string_view>& included, std::string& code) {
  static const std::map<std::string_view, std::string_view> kFiles = {
#include "device_files.inc"
  };
  constexpr std::string_view kInclude = "#include \"";
  while (!text.empty()) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(line.size());
    if (line.starts_with(kInclude)) {
      const std::string_view name = line.substr(kInclude.size(), line.rfind('"') - kInclude.size());
      if (!included.insert(name).second) continue;
      append_expanded(kFiles.at(name), included, code);
      code += '\n';
    } else if (!line.starts_with("#pragma once")) {
      code += line;
    }
  }
}

}  // namespace

const std::string& prelude() {
  static const std::string text = expand_includes(include_lines({"prelude.cuh"}));
  return text;
}

std::string include_lines(const std::vector<std::string_view>& files) {
  std::string lines;
  for (const std::string_view file : files) lines += format("#include \"{}\"\n", file);
  return lines;
}

std::string expand_includes(std::string_view source) {
  std::set<std::string_view> included;
  std::string code;
  append_expanded(source, included, code);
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

KernelWriter::KernelWriter(std::string name, const std::vector<std::string_view>& files, LaunchBounds bounds)
    : kernel_{.name = std::move(name), .source = include_lines(files), .threads = bounds.threads},
      bounds_(bounds) {}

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
  kernel_.source +=
      format("{}\n{}(\n    {}{}) {{\n{}}}\n", declarations.text(), kernel_heading(kernel_.name, bounds_),
             join(pointers_, ", "), join(scalars_, ""), body.text());
  kernel_.blocks = blocks;
  kernel_.shared_bytes = shared_bytes;
  return std::move(kernel_);
}

}  // namespace graphrun::codegen::cuda
