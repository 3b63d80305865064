#include <algorithm>
#include <cstring>

#include "graph/log.h"
#include "runtime/api/boundary.h"
#include "runtime/api/request.h"
#include "runtime/execution/shape_range.h"

namespace graphrun::api {
namespace {

/// A device may record a plan for replay only once it has seen the same addresses twice. And state that grows
/// reaches its last plan at the third run.
constexpr int kWarmUpRuns = 3;

/// How closely a range is sampled where that needs no run, and where it does.
struct Sweep {
  int64_t consecutive;
  double growth;
};
constexpr Sweep kSweepOfBindings{48, 1.1};
constexpr Sweep kSweepOfRuns{12, 1.5};

/// More would mean that the model plans for each size, which no sample can cover.
constexpr int64_t kMostWarmUpPlans = 128;

/// Gives zeros to each input that has no data, and returns their memory.
std::vector<std::shared_ptr<std::byte>> fill_absent_inputs(Executor& executor, std::span<Input> inputs) {
  std::vector<std::shared_ptr<std::byte>> memory;
  Stream& stream = executor.stream();
  for (Input& input : inputs) {
    if (input.data != nullptr) continue;
    const int64_t bytes = input.type.byte_size();
    const std::shared_ptr<std::byte> zeros = executor.control().host_memory().allocate(bytes, allocate_host);
    std::memset(zeros.get(), 0, bytes);
    std::byte* data =
        memory.emplace_back(input.memory == Memory::Device ? stream.allocate(bytes) : zeros).get();
    if (input.memory == Memory::Device) stream.copy(data, zeros.get(), bytes, Transfer::ToDevice);
    input.data = data;
  }
  return memory;
}

bool rejects_inputs(const Error& error) {
  return error.kind() == ErrorKind::InvalidArgument || error.kind() == ErrorKind::RunFailed;
}

/// Goes on from the state that the last run left. An input that must grow with a cache, as an attention mask
/// does, fits only the state `before`, so then it starts from that again.
void run_again(graphrun_context& context, std::span<graphrun_output> requests, const State& before) {
  try {
    run_request(context, requests, Draws::Repeat);
  } catch (const Error& error) {
    if (before.pairs().empty() || !rejects_inputs(error)) throw;
    context.executor.state() = before;
    run_request(context, requests, Draws::Repeat);
  }
}

/// Leaves the context's state, and its place in the sequence of random numbers, as they were.
void rehearse(graphrun_context& context, std::span<graphrun_output> requests, int runs) {
  const std::vector<std::shared_ptr<std::byte>> zeros = fill_absent_inputs(context.executor, context.inputs);
  const State before = context.executor.state();
  try {
    run_request(context, requests, Draws::Repeat);
    for (int run = 1; run < runs; ++run) run_again(context, requests, before);
  } catch (...) {
    context.executor.state() = before;
    throw;
  }
  context.executor.state() = before;
  context.executor.stream().synchronize();
}

class RangeWarmer {
 public:
  RangeWarmer(graphrun_context& context, ShapeRange range, std::span<graphrun_output> requests)
      : context_(context), range_(std::move(range)), requests_(requests), plans_before_(plan_count()) {}

  void run() {
    move_to(range_.largest());
    rehearse(context_, requests_, kWarmUpRuns);
    const bool needs_runs = !context_.executor.prepare(context_.inputs, context_.outputs);
    const Sweep sweep = needs_runs ? kSweepOfRuns : kSweepOfBindings;
    for (const ShapeRange::Point& point : range_.samples(sweep.consecutive, sweep.growth)) {
      if (plan_count() - plans_before_ > kMostWarmUpPlans) {
        log_warning(
            "warming up stopped short, since this model is planned for each size; `graphrun inspect` says "
            "why");
        break;
      }
      try_point(point);
    }
    move_to(range_.largest());
    rehearse(context_, requests_, 1);
  }

 private:
  int64_t plan_count() const { return context_.executor.engine().planner().statistics().plans; }

  void move_to(const ShapeRange::Point& point) {
    std::vector<Shape> shapes = range_.shapes_at(point);
    for (size_t i = 0; i < shapes.size(); ++i) {
      context_.inputs[i].type.shape = std::move(shapes[i]);
      context_.inputs[i].data = nullptr;
    }
  }

  void try_point(const ShapeRange::Point& point) {
    move_to(point);
    try {
      if (!context_.executor.prepare(context_.inputs, context_.outputs))
        rehearse(context_, requests_, kWarmUpRuns);
    } catch (const Error& error) {
      // A model need not take every size between two that it does.
      if (!rejects_inputs(error)) throw;
    }
  }

  graphrun_context& context_;
  const ShapeRange range_;
  const std::span<graphrun_output> requests_;
  const int64_t plans_before_;
};

std::vector<Shape> shapes_of(const std::vector<Input>& inputs) {
  std::vector<Shape> shapes;
  for (const Input& input : inputs) shapes.push_back(input.type.shape);
  return shapes;
}

}  // namespace
}  // namespace graphrun::api

using namespace graphrun;
using namespace graphrun::api;

graphrun_status* graphrun_warm_up(graphrun_context* context, const graphrun_tensor* inputs,
                                  size_t input_count, graphrun_output* outputs, size_t output_count) {
  return guarded([&] {
    const std::span requests = items_of(outputs, output_count, "outputs");
    translate_request(*required(context, "context"), items_of(inputs, input_count, "inputs"), requests);
    rehearse(*context, requests, kWarmUpRuns);
  });
}

graphrun_status* graphrun_warm_up_range(graphrun_context* context, const graphrun_tensor* least,
                                        const graphrun_tensor* most, size_t input_count,
                                        graphrun_output* outputs, size_t output_count) {
  return guarded([&] {
    const std::span requests = items_of(outputs, output_count, "outputs");
    translate_request(*required(context, "context"), items_of(least, input_count, "least"), requests);
    const std::vector<Input> smallest = context->inputs;
    translate_request(*context, items_of(most, input_count, "most"), requests);
    if (!std::ranges::equal(smallest, context->inputs, {}, &Input::value, &Input::value))
      fail_argument("the two ends of the range must name the same inputs, in the same order");
    RangeWarmer(*context, ShapeRange(shapes_of(smallest), shapes_of(context->inputs)), requests).run();
  });
}
