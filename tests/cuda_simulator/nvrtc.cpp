// A libnvrtc that hands CUDA C++ to the host's compiler. Its "CUBIN" and its "PTX" both hold a shared object.
#include <unistd.h>

#include <cctype>
#include <cstdio>
#include <cstring>
#include <vector>

#include "kernel_abi.h"
#include "mock.h"
#include "runtime/cuda/platform/nvrtc.h"

using namespace graphrun::cuda;
using namespace graphrun::simulator;

struct graphrun::cuda::_nvrtcProgram {
  std::string source;
  std::string log;
  std::string image;
  bool is_ptx = false;
};

namespace {

std::string read_file(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

// One SIMULATOR_KERNEL line for each `__global__ void [__launch_bounds__(...)] [__cluster_dims__(n)] name(`.
std::string kernel_entries(const std::string& source) {
  std::string entries;
  for (size_t at = source.find("__global__"); at != source.npos; at = source.find("__global__", at)) {
    std::string bounds;
    std::string cluster_blocks = "1";
    while (true) {
      const size_t open = source.find('(', at);
      if (open == source.npos) return entries;
      const size_t end = source.find_last_not_of(" \n", open - 1) + 1;
      size_t begin = end;
      while (std::isalnum(source[begin - 1]) || source[begin - 1] == '_') --begin;
      const std::string name = source.substr(begin, end - begin);
      at = open + 1;
      if (name != "__launch_bounds__" && name != "__cluster_dims__") {
        entries += "SIMULATOR_KERNEL(" + name + ", " + cluster_blocks + ", " + bounds + ")\n";
        break;
      }
      (name == "__launch_bounds__" ? bounds : cluster_blocks) = source.substr(at, source.find(')', at) - at);
    }
  }
  return entries;
}

std::vector<int> capabilities() {
  std::istringstream list(text_setting("targets", "50,52,60,61,70,75,80,86,89,90,100,120"));
  std::vector<int> values;
  for (std::string value; std::getline(list, value, ',');) values.push_back(std::stoi(value));
  return values;
}

bool compile(_nvrtcProgram& program) {
  const char* temporary = std::getenv("TMPDIR");
  std::string folder = std::string(temporary ? temporary : "/tmp") + "/graphrun-simulator-XXXXXX";
  if (!mkdtemp(folder.data())) return false;
  const std::string source = folder + "/kernels.cpp", object = folder + "/kernels.so", log = folder + "/log";
  const bool needs_fibers = program.source.find("__sync") != std::string::npos ||
                            program.source.find("__shfl") != std::string::npos;
  std::ofstream(source) << "#define SIMULATOR_NEEDS_FIBERS " << needs_fibers << "\n#include \"" SHIM "\"\n"
                        << "#line 1 \"kernels.cu\"\n"
                        << program.source << "\n"
                        << kernel_entries(program.source);
  const std::string command =
      "PATH=\"$PATH:/usr/bin\" '" HOST_COMPILER
      "' -std=c++17 -O0 -w -pipe -shared -fPIC -nostdinc -nostdlib -fvisibility=hidden "
      "-fno-exceptions -fno-rtti -fno-stack-protector -ffp-contract=off -fsanitize=alignment "
      "-fsanitize-undefined-trap-on-error '" +
      source + "' -o '" + object + "' -l:libm.so.6 >'" + log + "' 2>&1";
  const bool compiled = std::system(command.c_str()) == 0;
  program.log = read_file(log);
  if (compiled) {
    const std::string bytes = read_file(object);
    const ImageHeader header{ImageHeader::kMagic, bytes.size()};
    program.image = std::string(reinterpret_cast<const char*>(&header), sizeof header) + bytes;
  }
  for (const std::string& path : {source, object, log, folder}) std::remove(path.c_str());
  return compiled;
}

nvrtcResult give_size(const std::string& bytes, size_t* size) {
  *size = bytes.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult give(const std::string& bytes, char* buffer) {
  std::memcpy(buffer, bytes.c_str(), bytes.size() + 1);
  return NVRTC_SUCCESS;
}

}  // namespace

MOCK_API nvrtcResult nvrtcVersion(int* major, int* minor) {
  std::sscanf(text_setting("version", "99.0").c_str(), "%d.%d", major, minor);
  return NVRTC_SUCCESS;
}

MOCK_API const char* nvrtcGetErrorString(nvrtcResult) { return "the simulator's compiler failed"; }

MOCK_API nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  *count = static_cast<int>(capabilities().size());
  return NVRTC_SUCCESS;
}

MOCK_API nvrtcResult nvrtcGetSupportedArchs(int* values) {
  for (const int capability : capabilities()) *values++ = capability;
  return NVRTC_SUCCESS;
}

MOCK_API nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int,
                                        const char* const*, const char* const*) {
  *program = new _nvrtcProgram{.source = source};
  return NVRTC_SUCCESS;
}

MOCK_API nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

MOCK_API nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  Version version;
  nvrtcVersion(&version.major, &version.minor);
  // Like the real one, it finds its builtins only by their soname, and knows some options only in later
  // releases.
  if (!dlopen("libnvrtc-builtins.so.99.0", RTLD_NOW)) {
    return NVRTC_ERROR_BUILTIN_OPERATION_FAILURE;
  }
  for (const std::string_view option : std::vector(options, options + count)) {
    if (option == "--no-cache" && version < Version{12, 9}) return NVRTC_ERROR_INVALID_OPTION;
    if (option == "--minimal" && version < Version{12, 4}) return NVRTC_ERROR_INVALID_OPTION;
    program->is_ptx |= option.starts_with("--gpu-architecture=compute_");
  }
  return compile(*program) ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

MOCK_API nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return give_size(program->log, size);
}
MOCK_API nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) { return give(program->log, log); }
MOCK_API nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) {
  return give_size(program->image, size);
}
MOCK_API nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* ptx) { return give(program->image, ptx); }

MOCK_API nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  return give_size(program->is_ptx ? "" : program->image, size);
}

MOCK_API nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  return give(program->is_ptx ? "" : program->image, cubin);
}
