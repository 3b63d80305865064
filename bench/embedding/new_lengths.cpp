// new_lengths MODEL DEVICE: what a text model's first call costs at batch sizes and lengths that it has not
// seen. Every input is taken to be i64[batch, length]. Start it with an empty GRAPHRUN_CACHE_DIR.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <graphrun/graphrun.hpp>
#include <random>
#include <set>
#include <vector>

namespace {

constexpr size_t kShapes = 41;
constexpr int64_t kLargestBatch = 32;
constexpr int64_t kLongest = 256;

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::fputs("usage: new_lengths MODEL DEVICE\n", stderr);
    return 2;
  }
  graphrun::Options options;
  options.device = argv[2];
  const graphrun::Model model(argv[1], options);
  graphrun::Context context(model);

  const std::vector<int64_t> ones(kLargestBatch * kLongest, 1);
  const auto milliseconds = [&](int64_t batch, int64_t length) {
    graphrun::Tensors inputs;
    for (const auto& input : model.inputs())
      inputs.emplace(input.name, graphrun::Tensor::view(ones.data(), {batch, length}));
    const auto start = std::chrono::steady_clock::now();
    context.run(inputs);
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  };

  std::set<std::pair<int64_t, int64_t>> seen{{1, 128}};
  milliseconds(1, 128);
  std::vector<double> times;
  for (std::mt19937 random; times.size() < kShapes;) {
    const int64_t batch =
        1 + random() % (times.size() % 2 == 0 ? 2 : kLargestBatch);  // small ones are the commonest
    const int64_t length = 8 + random() % (kLongest - 7);
    if (seen.emplace(batch, length).second) times.push_back(milliseconds(batch, length));
  }
  std::ranges::sort(times);
  std::printf("{\"shapes\": %zu, \"median_ms\": %.1f, \"p90_ms\": %.1f, \"worst_ms\": %.1f}\n", kShapes,
              times[kShapes / 2], times[kShapes * 9 / 10], times.back());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
