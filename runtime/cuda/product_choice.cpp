#include "runtime/cuda/product_choice.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <list>
#include <mutex>
#include <sstream>

#include "codegen/cuda/device_code.h"
#include "codegen/cuda/product_limits.h"
#include "codegen/head_rewrites.h"
#include "codegen/key.h"
#include "graph/error.h"
#include "graph/log.h"
#include "graph/random.h"
#include "runtime/disk_cache.h"
#include "runtime/parallel.h"

namespace graphrun::cuda {
namespace {

constexpr int kTunedCandidates = 8;  // of each way

/// A library's workspace may take this part of the free memory. The weights and the arena are yet to come.
constexpr int64_t kFreeMemoryPerWorkspace = 4;

/// Up to this, it is taken without asking the driver what is free, which is slow beside a new shape's other
/// costs.
constexpr int64_t kSmallWorkspace = 32 << 20;

/// With more rows than this, a run is long beside the loading of its kernels.
constexpr int64_t kMostPreloadedM = 8192;

enum class Way { Library, LibraryThenEpilogue, Generated };

struct Candidate {
  Way way;
  int index;
  LaunchPointer launch;
  std::string summary;
};

/// The library's calls for a product; none if the library is absent or declines.
LibraryCalls calls_for(const LibraryProduct& product, const Gpu& gpu, int count, int first_index) {
  const auto ask = [&](const auto* library, const auto& problem) {
    return library == nullptr ? LibraryCalls() : library->candidates(problem, count, first_index);
  };
  if (const auto* matmul = std::get_if<MatmulProblem>(&product.problem)) return ask(gpu.cublas(), *matmul);
  return ask(gpu.cudnn(), std::get<ConvolutionProblem>(product.problem));
}

/// The library's name and version; empty if it is absent.
std::string library_for(const LibraryProduct& product, const Gpu& gpu) {
  const auto identity = [](const auto* opened) { return opened == nullptr ? "" : opened->identity(); };
  return std::holds_alternative<MatmulProblem>(product.problem) ? identity(gpu.cublas())
                                                                : identity(gpu.cudnn());
}

std::optional<LibraryProduct> library_product(const codegen::Kernel& kernel, bool allows_tf32,
                                              int64_t row_unit) {
  std::optional<LibraryProduct> product = codegen::cuda::match_library_product(kernel, allows_tf32);
  if (auto* matmul = product ? std::get_if<MatmulProblem>(&product->problem) : nullptr)
    matmul->m_unit = row_unit;
  return product;
}

class ProductChooser {
 public:
  ProductChooser(const Gpu& gpu, const codegen::cuda::Hardware& hardware, const codegen::Kernel& kernel,
                 int64_t memory_limit, int64_t row_unit)
      : gpu_(gpu),
        hardware_(hardware),
        kernel_(kernel),
        product_(library_product(kernel, hardware.allows_tf32, row_unit)),
        memory_limit_(memory_limit),
        prefers_library_(row_unit > 0) {}

  std::optional<Candidate> remembered() const {
    std::istringstream entry(load_from_disk_cache(key()).value_or(""));
    int way = 0;
    int index = 0;
    std::string maker;
    if (!std::getline(entry >> way >> index >> std::ws, maker) || maker != maker_of(static_cast<Way>(way)))
      return std::nullopt;
    const std::vector<Candidate> found = candidates(static_cast<Way>(way), 1, index);
    return found.empty() ? std::nullopt : std::optional(found[0]);
  }

  Candidate first_that_works() const {
    for (const Way way : ways()) {
      if (const std::vector<Candidate> found = candidates(way, 1, 0); !found.empty()) return found[0];
    }
    fail_internal("a product has no kernel");
  }

  Candidate fastest() const {
    std::vector<Candidate> all;
    for (const Way way : ways()) {
      for (Candidate& candidate : candidates(way, kTunedCandidates, 0)) all.push_back(std::move(candidate));
    }
    const std::vector<double> times = time_each(all);
    const size_t best = std::ranges::min_element(times) - times.begin();
    log_info("tuned {}{}: {:.1f} us, against {:.1f} us untuned ({} candidates)", kind_of(kernel_),
             kernel_.extents, times[best], times[0], all.size());
    store_in_disk_cache(
        key(), format("{} {} {}", static_cast<int>(all[best].way), all[best].index, maker_of(all[best].way)));
    return all[best];
  }

  /// The next after a library call that fits in the workspace which was set aside for that.
  std::optional<Candidate> next_after(const Candidate& failed, int64_t workspace_bytes) const {
    for (const Way way : {Way::Library, Way::LibraryThenEpilogue, Way::Generated}) {
      if (way == Way::Library && failed.way != Way::Library) continue;
      std::vector<Candidate> found = candidates(way, 1, way == failed.way ? failed.index + 1 : 0);
      for (; !found.empty(); found = candidates(way, 1, found[0].index + 1)) {
        if (found[0].launch->workspace_bytes() <= workspace_bytes) return found[0];
      }
    }
    return std::nullopt;
  }

  /// cuBLASLt loads a kernel at its first launch, even if that is only captured.
  void load_for_other_sizes() const {
    const auto* matmul = product_ ? std::get_if<MatmulProblem>(&product_->problem) : nullptr;
    if (matmul == nullptr || !matmul->has_steady_method()) return;
    constexpr CUdeviceptr kUnused = 256;
    const Owned<CUstream> stream = create_stream_on(gpu_);
    MatmulProblem other = *matmul;
    other.m = 1;
    for (other.m = other.steady_m(); other.m <= kMostPreloadedM; other.m *= 2) {
      for (const auto& call : gpu_.cublas()->candidates(other, 1, 0)) {
        capture_graph(gpu_, stream.get(), [&] {
          call->launch({kUnused, kUnused, kUnused, kUnused, kUnused}, kUnused, stream.get());
        });
      }
    }
  }

 private:
  Hash key() const {
    return codegen::key_of("tuned product", gpu_.facts().name, gpu_.compiler().identity(),
                           hardware_.allows_tf32, prefers_library_, to_text(kernel_));
  }

  std::vector<Way> ways() const {
    if (prefers_library_ || wants_library(kernel_, hardware_))
      return {Way::Library, Way::LibraryThenEpilogue, Way::Generated};
    return {Way::Generated, Way::Library, Way::LibraryThenEpilogue};
  }

  /// A candidate's index means something only to the same release of what listed it.
  std::string maker_of(Way way) const {
    if (way == Way::Generated)
      return to_string(
          hash_text(codegen::cuda::expand_includes(generate(kernel_, hardware_).kernels[0].source)));
    return product_ ? library_for(*product_, gpu_) : "";
  }

  std::vector<Candidate> generated_candidates(int count, int first_index) const {
    std::vector<Candidate> found(std::clamp(variant_count(kernel_, hardware_) - first_index, 0, count));
    std::vector<std::function<void()>> compilations;
    for (int index = first_index; Candidate & candidate : found) {
      candidate = {Way::Generated, index++};
      compilations.emplace_back([this, &candidate] {
        const ContextGuard guard(gpu_);
        codegen::cuda::CudaProgram program = generate(kernel_, hardware_, candidate.index);
        candidate.summary = program.kernels[0].summary;
        candidate.launch = generated_launch(gpu_, std::move(program));
      });
    }
    run_in_parallel(compilations);
    return found;
  }

  int64_t most_workspace_bytes() const {
    size_t free = 0;
    size_t total = 0;
    gpu_.driver().cuMemGetInfo(&free, &total);
    const auto room = static_cast<int64_t>(free);
    return (memory_limit_ > 0 ? std::min(room, memory_limit_) : room) / kFreeMemoryPerWorkspace;
  }

  LibraryCalls affordable_calls(const LibraryProduct& product, int count, int first_index) const {
    LibraryCalls kept;
    while (std::ssize(kept) < count) {
      const LibraryCalls more = calls_for(product, gpu_, count - static_cast<int>(kept.size()), first_index);
      if (more.empty()) break;
      for (const auto& call : more) {
        const bool is_small = call->workspace_size() <= (memory_limit_ > 0 ? 0 : kSmallWorkspace);
        if (is_small || call->workspace_size() <= most_workspace_bytes()) kept.push_back(call);
      }
      first_index = more.back()->index() + 1;
    }
    return kept;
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
    for (const auto& call : affordable_calls(product, count, first_index)) {
      LaunchPointer launch = library_launch(product, call);
      if (apart)
        launch = chained_launch(launch, kernel_.head->operation.type.byte_size(),
                                generated_launch(gpu_, generate(epilogue_of(kernel_), hardware_)));
      found.push_back({way, call->index(), launch, call->name()});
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
      log_debug("{}{} of {}, candidate {}.{}: {:.2f} us {}", kind_of(kernel_), kernel_.extents,
                kernel_.head->operands[1].shape, static_cast<int>(candidate.way), candidate.index,
                times.back(), candidate.summary);
    }
    return times;
  }

  const Gpu& gpu_;
  const codegen::cuda::Hardware hardware_;
  const codegen::Kernel kernel_;
  const std::optional<LibraryProduct> product_;
  const int64_t memory_limit_;
  const bool prefers_library_;
};

/// A library's heuristic may offer a call that then fails to launch on this card.
class ReplaceableLaunch : public Launch {
 public:
  ReplaceableLaunch(ProductChooser chooser, Candidate first)
      : chooser_(std::move(chooser)),
        workspace_bytes_(first.launch->workspace_bytes()),
        tried_{std::move(first)},
        current_(&tried_.back()) {}

  void enqueue(std::span<const CUdeviceptr> buffers, CUdeviceptr workspace, CUstream stream) const override {
    while (true) {
      const Candidate* candidate = current_;
      try {
        return candidate->launch->enqueue(buffers, workspace, stream);
      } catch (const Error& error) {
        const bool is_call_at_fault =
            error.kind() == ErrorKind::RunFailed || error.kind() == ErrorKind::OutOfMemory;
        if (candidate->way == Way::Generated || !is_call_at_fault || !replace(candidate, error)) throw;
      }
    }
  }

  int64_t workspace_bytes() const override { return workspace_bytes_; }
  void load_for_other_sizes() const override { chooser_.load_for_other_sizes(); }
  std::string source() const override { return current_.load()->launch->source(); }

 private:
  bool replace(const Candidate* failed, const Error& error) const {
    const std::lock_guard lock(mutex_);
    if (current_ != failed) return true;  // another stream has
    std::optional<Candidate> next = chooser_.next_after(*failed, workspace_bytes_);
    if (!next) return false;
    log_info("{} gives way to {}: {}", failed->summary,
             next->way == Way::Generated ? "a generated kernel" : next->summary, error.what());
    current_ = &tried_.emplace_back(std::move(*next));
    return true;
  }

  const ProductChooser chooser_;
  const int64_t workspace_bytes_;
  mutable std::mutex mutex_;
  mutable std::list<Candidate> tried_;  // other streams and captured graphs may still use the earlier ones
  mutable std::atomic<const Candidate*> current_;
};

}  // namespace

bool may_have_tuned_products(const DeviceOptions& options) {
  const Hash key = codegen::key_of("products have been tuned");
  if (options.tune) store_in_disk_cache(key, "");
  return options.tune || load_from_disk_cache(key).has_value();
}

LaunchPointer choose_product(const Gpu& gpu, const codegen::cuda::Hardware& hardware,
                             const codegen::Kernel& kernel, const DeviceOptions& options,
                             ProductWishes wishes) {
  ProductChooser chooser(gpu, hardware, kernel, options.memory_limit, wishes.library_row_unit);
  std::optional<Candidate> chosen = wishes.may_be_tuned ? chooser.remembered() : std::nullopt;
  if (!chosen) chosen = options.tune ? chooser.fastest() : chooser.first_that_works();
  if (chosen->way == Way::Generated) return chosen->launch;
  return std::make_shared<ReplaceableLaunch>(std::move(chooser), std::move(*chosen));
}

}  // namespace graphrun::cuda
