#include "runtime/cuda/product_choice.h"

#include <algorithm>
#include <limits>
#include <mutex>
#include <sstream>

#include "codegen/head_rewrites.h"
#include "graph/error.h"
#include "graph/log.h"
#include "graph/random.h"
#include "runtime/disk_cache.h"
#include "runtime/parallel.h"

namespace graphrun::cuda {
namespace {

constexpr int kTunedCandidates = 8;  // of each way

enum class Way { Library, LibraryThenEpilogue, Generated };

struct Candidate {
  Way way;
  int index;
  LaunchPointer launch;
};

class ProductChooser {
 public:
  ProductChooser(const Gpu& gpu, const codegen::cuda::Hardware& hardware, const codegen::Kernel& kernel)
      : gpu_(gpu),
        hardware_(hardware),
        kernel_(kernel),
        product_(match_library_product(kernel, hardware.allows_tf32)),
        key_(hash_text(format("tuned on {} with {}, tf32={}\n{}", gpu.facts().name, gpu.compiler().identity(),
                              hardware.allows_tf32, to_text(kernel)))) {}

  LaunchPointer remembered() const {
    std::istringstream entry(load_from_disk_cache(key_).value_or(""));
    int way = 0;
    int index = 0;
    std::string maker;
    if (!std::getline(entry >> way >> index >> std::ws, maker) || maker != maker_of(static_cast<Way>(way)))
      return nullptr;
    const std::vector<Candidate> found = candidates(static_cast<Way>(way), 1, index);
    return found.empty() ? nullptr : found[0].launch;
  }

  LaunchPointer first_that_works() const {
    for (const Way way : ways()) {
      if (const std::vector<Candidate> found = candidates(way, 1, 0); !found.empty()) return found[0].launch;
    }
    fail_internal("a product has no kernel");
  }

  LaunchPointer fastest() const {
    std::vector<Candidate> all;
    for (const Way way : ways()) {
      for (Candidate& candidate : candidates(way, kTunedCandidates, 0)) all.push_back(std::move(candidate));
    }
    const std::vector<double> times = time_each(all);
    const size_t best = std::ranges::min_element(times) - times.begin();
    log_info("tuned {}{}: {:.1f} us, against {:.1f} us untuned ({} candidates)", kind_of(kernel_),
             kernel_.extents, times[best], times[0], all.size());
    store_in_disk_cache(
        key_, format("{} {} {}", static_cast<int>(all[best].way), all[best].index, maker_of(all[best].way)));
    return all[best].launch;
  }

 private:
  std::vector<Way> ways() const {
    if (wants_library(kernel_, hardware_)) return {Way::Library, Way::LibraryThenEpilogue, Way::Generated};
    return {Way::Generated, Way::Library, Way::LibraryThenEpilogue};
  }

  /// A candidate's index means something only to the same release of what listed it.
  std::string maker_of(Way way) const {
    if (way == Way::Generated) return to_string(hash_text(generate(kernel_, hardware_).source));
    return product_ ? product_->library(gpu_) : "";
  }

  std::vector<Candidate> generated_candidates(int count, int first_index) const {
    std::vector<Candidate> found(std::clamp(variant_count(kernel_, hardware_) - first_index, 0, count));
    std::vector<std::function<void()>> compilations;
    for (int index = first_index; Candidate & candidate : found) {
      candidate = {Way::Generated, index++};
      compilations.emplace_back([this, &candidate] {
        const ContextGuard guard(gpu_);
        candidate.launch = generated_launch(gpu_, generate(kernel_, hardware_, candidate.index));
      });
    }
    run_in_parallel(compilations);
    return found;
  }

  std::vector<Candidate> candidates(Way way, int count, int first_index) const {
    if (way == Way::Generated) return generated_candidates(count, first_index);
    const bool apart = way == Way::LibraryThenEpilogue;
    const bool has_epilogue = std::ranges::any_of(kernel_.exprs, [](const codegen::Expr& expr) {
      return expr.kind != codegen::Expr::Kind::Head && expr.primitive != ir::Primitive::Convert;
    });
    if (!product_ || (apart && !has_epilogue)) return {};
    const LibraryProduct product =
        apart ? product_->without_epilogue(static_cast<int>(kernel_.buffers.size())) : *product_;
    std::vector<Candidate> found;
    for (const auto& call : product.candidates(gpu_, count, first_index)) {
      LaunchPointer launch = library_launch(product, call);
      if (apart)
        launch = chained_launch(launch, kernel_.head->operation.type.byte_size(),
                                generated_launch(gpu_, generate(epilogue_of(kernel_), hardware_)));
      found.push_back({way, call->index(), launch});
    }
    return found;
  }

  /// On random data, since tensor cores run faster on zeros. A candidate that fails takes for ever.
  std::vector<double> time_each(const std::vector<Candidate>& all) const {
    static std::mutex one_at_a_time;
    const std::lock_guard lock(one_at_a_time);
    const Owned<CUstream> stream = create_stream_on(gpu_);
    std::vector<std::shared_ptr<std::byte>> memory;
    std::vector<CUdeviceptr> buffers;
    for (const codegen::Buffer& buffer : kernel_.buffers) {
      const Tensor data = random_tensor({buffer.dtype, {buffer.size}}, buffers.size());
      buffers.push_back(device_pointer(memory.emplace_back(allocate_on(gpu_, data.byte_size())).get()));
      gpu_.driver().cuMemcpyHtoDAsync(buffers.back(), data.data(), data.byte_size(), stream.get());
    }
    int64_t most_workspace = 0;
    for (const Candidate& candidate : all)
      most_workspace = std::max(most_workspace, candidate.launch->workspace_bytes());
    const std::shared_ptr<std::byte> workspace = allocate_on(gpu_, most_workspace);
    std::vector<double> times;
    for (const Candidate& candidate : all) {
      try {
        times.push_back(time_on_gpu(gpu_, stream.get(), [&] {
          candidate.launch->enqueue(buffers, device_pointer(workspace.get()), stream.get());
        }));
      } catch (const Error& error) {
        log_debug("a candidate failed: {}", error.what());
        times.push_back(std::numeric_limits<double>::infinity());
      }
      const std::string source = candidate.launch->source();
      const size_t comment =
          std::min(source.find(candidate.way == Way::Generated ? "// Tiles" : "//"), source.size());
      log_debug("{}{} of {}, candidate {}.{}: {:.2f} us {}", kind_of(kernel_), kernel_.extents,
                kernel_.head->operands[1].shape, static_cast<int>(candidate.way), candidate.index,
                times.back(), source.substr(comment, source.find('\n', comment) - comment));
    }
    return times;
  }

  const Gpu& gpu_;
  const codegen::cuda::Hardware& hardware_;
  const codegen::Kernel& kernel_;
  const std::optional<LibraryProduct> product_;
  const Hash key_;
};

}  // namespace

LaunchPointer choose_product(const Gpu& gpu, const codegen::cuda::Hardware& hardware,
                             const codegen::Kernel& kernel, bool tune) {
  const ProductChooser chooser(gpu, hardware, kernel);
  if (LaunchPointer winner = chooser.remembered()) return winner;
  return tune ? chooser.fastest() : chooser.first_that_works();
}

}  // namespace graphrun::cuda
