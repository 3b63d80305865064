#include "runtime/plan/joining.h"

#include <algorithm>
#include <iterator>

namespace graphrun {
namespace {

/// Producers are looked for among this many steps before their consumer.
constexpr size_t kFarthestProducer = 16;

bool depends_on(const Step& consumer, const Step& producer) {
  return std::ranges::any_of(consumer.kernel.buffers, [&](const codegen::Buffer& read) {
    return !read.is_written &&
           std::ranges::count(producer.group.outputs, read.value, &ir::Group::Output::buffer) > 0;
  });
}

std::vector<ir::Id> joined_ids(const std::vector<ir::Id>& a, const std::vector<ir::Id>& b) {
  std::vector<ir::Id> both;
  std::ranges::set_union(a, b, std::back_inserter(both));
  return both;
}

Step joined_step(Step producer, const Step& consumer, codegen::Kernel kernel) {
  producer.kernel = std::move(kernel);
  for (const std::string& origin : consumer.origins) {
    if (std::ranges::count(producer.origins, origin) == 0) producer.origins.push_back(origin);
  }
  ir::Group& group = producer.group;
  group.members = joined_ids(group.members, consumer.group.members);
  group.once = joined_ids(group.once, consumer.group.once);
  group.outputs.insert(group.outputs.end(), consumer.group.outputs.begin(), consumer.group.outputs.end());
  return producer;
}

/// The joined step stands where the producer did, unless the consumer waits for a later one. Then it goes
/// last, unless a later one waits for the producer.
void append_or_join(std::vector<Step>& steps, Step consumer, const codegen::Target& target) {
  bool waits_for_later = false;
  const auto farthest = steps.end() - static_cast<ptrdiff_t>(std::min(steps.size(), kFarthestProducer));
  for (auto producer = steps.end(); producer != farthest;) {
    if (!depends_on(consumer, *--producer)) continue;
    const bool is_awaited = std::any_of(producer + 1, steps.end(),
                                        [&](const Step& later) { return depends_on(later, *producer); });
    std::optional<codegen::Kernel> kernel;
    if (!waits_for_later || !is_awaited) kernel = target.joined(producer->kernel, consumer.kernel);
    if (kernel) {
      *producer = joined_step(std::move(*producer), consumer, std::move(*kernel));
      if (waits_for_later) std::rotate(producer, producer + 1, steps.end());
      return;
    }
    waits_for_later = true;
  }
  steps.push_back(std::move(consumer));
}

bool write_one_concat(const Step& a, const Step& b) {
  return std::ranges::any_of(a.group.outputs, [&](const ir::Group::Output& piece) {
    return piece.buffer != piece.value &&
           std::ranges::count(b.group.outputs, piece.buffer, &ir::Group::Output::buffer) > 0;
  });
}

std::optional<codegen::Kernel> beside_last(const std::vector<Step>& steps, const Step& next,
                                           const codegen::Target& target) {
  if (steps.empty() || !write_one_concat(next, steps.back()) || depends_on(next, steps.back()))
    return std::nullopt;
  return target.side_by_side(steps.back().kernel, next.kernel);
}

}  // namespace

void join_steps(Plan& plan, const codegen::Target& target) {
  std::vector<Step> steps;
  steps.reserve(plan.steps.size());
  for (Step& step : plan.steps) {
    if (std::optional<codegen::Kernel> both = beside_last(steps, step, target)) {
      steps.back() = joined_step(std::move(steps.back()), step, std::move(*both));
    } else {
      append_or_join(steps, std::move(step), target);
    }
  }
  plan.steps = std::move(steps);
}

}  // namespace graphrun
