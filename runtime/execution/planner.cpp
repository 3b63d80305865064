#include "runtime/execution/planner.h"

#include <algorithm>
#include <chrono>

#include "graph/error.h"
#include "graph/log.h"
#include "runtime/plan/plan.h"

namespace graphrun {
namespace {

constexpr size_t kCachedPlans = 256;

/// On the host a binding is larger, a quarter of a megabyte for a hundred convolutions, and quicker to make
/// again.
constexpr size_t kCachedBindings = 256;
constexpr size_t kCachedHostBindings = 48;
constexpr size_t kAnticipatedBindings = 32;

/// An error that a size may have caused. It is raised again, with numbers in its message, by the exact plan.
bool may_come_from_sizes(const Error& error) {
  return error.kind() == ErrorKind::InvalidArgument || error.kind() == ErrorKind::Unsupported ||
         error.kind() == ErrorKind::RunFailed;
}

std::shared_ptr<const Executable> bound_executable(const PlannedFunction& function, ir::Sizes sizes,
                                                   SharedCache<const Executable>& cache) {
  if (!function.sizes_vary) return function.executable;
  // What is cached keeps its plan alive, and so that address taken.
  const Hash plan{0, reinterpret_cast<uintptr_t>(function.executable->plan())};
  return cache.get(combine(plan, hash_bytes(sizes.data(), sizes.size_bytes())),
                   [&] { return function.executable->bind(sizes); });
}

class StageBinder {
 public:
  StageBinder(const Integers& symbols, const std::vector<SizeOrigin>& origins, ir::Sizes sizes,
              uint64_t identity, SharedCache<const Executable>& executables)
      : symbols_(symbols), origins_(origins), sizes_(sizes), identity_(identity), executables_(executables) {}

  BoundStage bind(std::shared_ptr<const PlannedStage> planned) const {
    const ir::Stage& stage = planned->stage;
    BoundStage bound{.symbols = symbols_,
                     .symbol_origins = origins_,
                     .function = bind(planned->function),
                     .identity = identity_};
    for (size_t i = 0; i < stage.legs.size(); ++i) {
      BoundFunction& leg = bound.legs.emplace_back(bind(planned->legs[i]));
      const std::optional<ir::Leg::Repetition>& repetition = stage.legs[i].repetition;
      if (!repetition) continue;
      leg.turns = repetition->turns.evaluate(sizes_);
      leg.part_bytes = repetition->part_bytes.evaluate(sizes_);
    }
    for (const auto& [value, type, elements] : stage.sizes) {
      const Tensor numbers =
          Tensor::integers(elements.evaluate(sizes_)).cast(type.dtype).reshaped(type.shape);
      bound.sizes.emplace_back(Slot::of(ir::Constant(numbers))).origins = origins_of(elements);
    }
    for (const ir::Stage::Append& append : stage.appends) {
      bound.appended_lengths.push_back(append.length.evaluate(sizes_));
      bound.appended_origins.push_back(origin_of(append.length));
    }
    bound.planned = std::move(planned);
    return bound;
  }

 private:
  BoundFunction bind(const PlannedFunction& function) const {
    BoundFunction bound;
    for (const auto& [dtype, dims] : function.results)
      bound.results.push_back({.type = {dtype, dims.evaluate(sizes_)}, .origins = origins_of(dims)});
    bound.executable = bound_executable(function, sizes_, executables_);
    return bound;
  }

  SizeOrigin origin_of(const ir::Dim& dim) const {
    if (dim.is_static()) return {};
    const std::optional<int> variable = dim.as_variable();
    if (variable && *variable < std::ssize(origins_)) return origins_[*variable];
    return {(dim.spelling_hash() ^ identity_) | 1,
            std::clamp<int64_t>(dim.typical(), 3, kLargestTypical) | 1};
  }

  std::vector<SizeOrigin> origins_of(const ir::Dims& dims) const {
    std::vector<SizeOrigin> origins;
    for (size_t i = 0; i < dims.size() && !dims.is_static(); ++i) origins.push_back(origin_of(dims[i]));
    return origins;
  }

  /// Keeps products of typical sizes far from the limit on elements.
  static constexpr int64_t kLargestTypical = 1 << 16;

  const Integers& symbols_;
  const std::vector<SizeOrigin>& origins_;
  ir::Sizes sizes_;
  uint64_t identity_;
  SharedCache<const Executable>& executables_;
};

}  // namespace

Planner::Planner(const Graph& graph, Device& device)
    : graph_(graph),
      device_(device),
      plans_(kCachedPlans),
      bindings_(device.is_host() ? kCachedHostBindings : kCachedBindings),
      executables_(kAnticipatedBindings) {}

std::shared_ptr<const BoundStage> Planner::stage(Hash signature, const StageStart& start) {
  return bindings_.get(signature, [&] {
    const auto started = std::chrono::steady_clock::now();
    StageSymbols symbols(device_.options().exact_shapes);
    for (const ValueId id : start.live) symbols.add(start.slot_of(id));
    for (const Slot& answer : start.answers) symbols.add(answer);
    Integers sizes;
    std::shared_ptr<const PlannedStage> planned = find_plan(start, symbols, sizes);
    const Hash place = hash_of({std::ssize(start.region.region.nodes), static_cast<int64_t>(start.position),
                                std::ssize(start.answers)});
    auto bound = std::make_shared<const BoundStage>(
        StageBinder(symbols.values(), symbols.origins(), sizes, place.low, executables_)
            .bind(std::move(planned)));
    seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
    return bound;
  });
}

std::shared_ptr<const BoundStage> Planner::anticipate(const BoundStage& last, Hash signature,
                                                      const Integers& symbols) {
  Integers sizes;
  if (std::ranges::min(symbols) < ir::SizeScope::kLeastSymbol || !last.planned->guards.admit(symbols, sizes))
    return nullptr;
  try {
    return bindings_.get(signature, [&] {
      return std::make_shared<const BoundStage>(
          StageBinder(symbols, last.symbol_origins, sizes, last.identity, executables_).bind(last.planned));
    });
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Cancelled) throw;  // any other is for the run that has those sizes to meet
    return nullptr;
  }
}

/// The plans of one pattern form a chain in the cache. The first whose guards hold is taken, and the first
/// gap is filled. The chain forks at a plan with fixed sizes, so that it stays short however many there are.
std::shared_ptr<const PlannedStage> Planner::find_plan(const StageStart& start, const StageSymbols& symbols,
                                                       Integers& sizes) {
  Hash key = combine(hash_of(symbols.pattern()), {start.region.id, start.position});
  while (true) {
    bool is_new = false;
    std::shared_ptr<const PlannedStage> planned = plans_.get(key, [&] {
      is_new = true;
      return std::make_shared<const PlannedStage>(plan(start, symbols));
    });
    if (planned->guards.admit(symbols.values(), sizes)) return planned;
    if (is_new) fail_internal("a plan does not serve the run that it was made for");
    Integers fixed;
    for (const int symbol : planned->fixed_symbols) fixed.push_back(symbols.values()[symbol]);
    key = combine(key, hash_of(fixed));
  }
}

/// Each attempt that fails leaves one symbol fewer.
PlannedStage Planner::plan(const StageStart& start, const StageSymbols& symbols) {
  const std::shared_ptr<ir::SizeScope> scope = symbols.make_scope();
  std::vector<std::string> culprits;
  while (true) {
    try {
      PlannedStage planned = try_plan(start, symbols, *scope);
      for (const std::string& culprit : culprits) note_fixed_size(culprit);
      ++plan_count_;
      return planned;
    } catch (const ir::Replan& replan) {
      if (replan.fixes_sizes)
        culprits.push_back(replan.culprit.empty() ? "the code generator" : replan.culprit);
    } catch (const Error& error) {
      if (scope->free_symbol_count() == 0 || !may_come_from_sizes(error)) throw;
      culprits.emplace_back(error.what());
      scope->fix_all();
    }
  }
}

PlannedStage Planner::try_plan(const StageStart& start, const StageSymbols& symbols, ir::SizeScope& scope) {
  const AnalyzedRegion& region = start.region;
  std::vector<ir::Binding> answers;
  for (const Slot& answer : start.answers) answers.push_back(symbols.binding_of(answer, scope));
  ir::DeviceTraits traits = device_.traits();
  traits.has_memory_limit = device_.options().memory_limit > 0;
  PlannedStage planned{
      ir::lower_stage(graph_, region.region, region.liveness, start.position,
                      [&](ValueId id) { return symbols.binding_of(start.slot_of(id), scope); }, answers,
                      {region.takes_gradients, traits})};
  ir::Stage& stage = planned.stage;
  for (const ValueId id : start.live) {
    if (region.locals.contains(id) && !region.liveness.is_needed_from(id, stage.end))
      planned.expiring.push_back(id);
  }
  for (ir::Leg& leg : stage.legs) planned.legs.push_back(compile(leg));
  planned.function = compile(std::move(stage.function));
  for (int symbol = 0; symbol < std::ssize(symbols.values()); ++symbol) {
    if (scope.symbol(symbol).is_static()) planned.fixed_symbols.push_back(symbol);
  }
  planned.guards = scope.guards();
  return planned;
}

PlannedFunction Planner::compile(ir::Function function) {
  PlannedFunction planned;
  for (const ir::Id result : function.results)
    planned.results.push_back({function[result].type.dtype, function[result].dims()});
  if (function.size() == 0) return planned;
  planned.executable = device_.compile(std::move(function));
  planned.sizes_vary = planned.executable->plan() != nullptr && planned.executable->plan()->sizes_vary;
  return planned;
}

PlannedFunction Planner::compile(ir::Leg& leg) {
  if (const auto& repetition = leg.repetition)
    leg.function.body_of_loop = {repetition->part_bytes.size(), repetition->state_count,
                                 repetition->is_backward};
  PlannedFunction planned = compile(std::move(leg.function));
  if (!leg.repetition) return planned;
  for (PlannedFunction::Result& output : std::span(planned.results).subspan(leg.repetition->state_count))
    output.dims.insert(output.dims.begin(), leg.repetition->turns);
  return planned;
}

void Planner::note_fixed_size(const std::string& culprit) {
  log_debug("the plan serves one size alone, because of {}", culprit);
  const std::lock_guard lock(fixing_mutex_);
  if (fixing_sizes_.size() < kCachedPlans) fixing_sizes_.insert(culprit);
}

Planner::Statistics Planner::statistics() const {
  const std::lock_guard lock(fixing_mutex_);
  return {plan_count_, seconds_, fixing_sizes_};
}

}  // namespace graphrun
