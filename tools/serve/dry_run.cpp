#include "tools/serve/dry_run.h"

#include <algorithm>
#include <vector>

#include "runtime/api/handles.h"
#include "runtime/host_stream.h"

namespace graphrun::serve {
namespace {

struct DryFunction : Executable {
  Integers result_bytes;
};

class DryStream : public HostStream {
 public:
  using HostStream::HostStream;

  void launch(const std::shared_ptr<const Executable>& executable,
              std::span<void* const> arguments) override {
    const Integers& result_bytes = static_cast<const DryFunction&>(*executable).result_bytes;
    const std::span results = arguments.last(result_bytes.size());
    for (size_t i = 0; i < results.size(); ++i)
      std::fill_n(static_cast<char*>(results[i]), result_bytes[i], 0);
  }
};

class DryDevice : public Device {
 public:
  using Device::Device;

  std::string name() const override { return "dry"; }
  std::string description() const override { return "dry: types only"; }
  std::unique_ptr<Stream> create_stream() override { return std::make_unique<DryStream>(shared_from_this()); }

  std::shared_ptr<const Executable> compile(ir::Function function) override {
    auto executable = std::make_shared<DryFunction>();
    for (const ir::Id result : function.results)
      executable->result_bytes.push_back(function[result].type.byte_size());
    return executable;
  }
};

}  // namespace

std::shared_ptr<graphrun_model> model_for_dry_runs(const graphrun_model& model) {
  const Engine& engine = *model.engine;
  return std::make_shared<graphrun_model>(engine.graph(),
                                          std::make_shared<DryDevice>(engine.device().options()));
}

}  // namespace graphrun::serve
