// Training for C++17 and later, over graphrun/training.h, which gives the contracts.
//
//   graphrun::Trainer trainer("model.zip");
//   double loss = trainer.fit({{"input", features}, {"output.labels", labels}});
//   trainer.save("trained.zip");
#ifndef GRAPHRUN_TRAINING_HPP
#define GRAPHRUN_TRAINING_HPP

#include <graphrun/training.h>

#include <graphrun/graphrun.hpp>
#include <memory>
#include <string>
#include <vector>

namespace graphrun {
inline namespace v0 {

class Trainer {
 public:
  explicit Trainer(const std::string& path, const Options& options = {}) {
    graphrun_trainer* trainer = nullptr;
    check(graphrun_trainer_load(path.c_str(), &options, &trainer));
    handle_.reset(trainer);
  }

  Trainer(const void* bytes, size_t size, const Options& options = {}) {
    graphrun_trainer* trainer = nullptr;
    check(graphrun_trainer_load_bytes(bytes, size, &options, &trainer));
    handle_.reset(trainer);
  }

  std::vector<graphrun_input_info> inputs() const {
    std::vector<graphrun_input_info> inputs;
    while (const graphrun_input_info* input = graphrun_trainer_input(get(), inputs.size()))
      inputs.push_back(*input);
    return inputs;
  }

  double fit(const Tensors& batch) { return loss_from(graphrun_trainer_fit, batch); }
  double score(const Tensors& batch) { return loss_from(graphrun_trainer_score, batch); }
  void end_epoch() { graphrun_trainer_end_epoch(get()); }
  void save(const std::string& path) { check(graphrun_trainer_save(get(), path.c_str())); }

  int64_t iterations() const { return graphrun_trainer_iterations(get()); }
  int64_t epochs() const { return graphrun_trainer_epochs(get()); }
  std::string device() const { return graphrun_trainer_device(get()); }
  std::string device_description() const { return graphrun_trainer_device_description(get()); }
  graphrun_trainer* get() const { return handle_.get(); }

 private:
  double loss_from(decltype(graphrun_trainer_fit) call, const Tensors& batch) const {
    std::vector<graphrun_tensor> tensors;
    for (const auto& [name, tensor] : batch) tensors.push_back(tensor.get(name.c_str()));
    double loss = 0;
    check(call(get(), tensors.data(), tensors.size(), &loss));
    return loss;
  }

  std::unique_ptr<graphrun_trainer, void (*)(graphrun_trainer*)> handle_{nullptr, graphrun_trainer_release};
};

}  // namespace v0
}  // namespace graphrun

#endif
