#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <random>
#include <utility>

#include "graph/shape.h"

namespace graphrun::test {

/// Seeded choices that are the same with every standard library. Compilers evaluate a call's arguments in
/// different orders, so roll at most once among them.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  uint64_t bits() { return engine_(); }
  int64_t below(int64_t count) { return static_cast<int64_t>(bits() % static_cast<uint64_t>(count)); }
  int64_t between(int64_t least, int64_t most) { return least + below(most - least + 1); }
  bool one_in(int64_t count) { return below(count) == 0; }

  template <class Choices>
  auto pick(const Choices& choices) {
    return std::begin(choices)[below(std::ssize(choices))];
  }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

  Integers shuffled(Integers values) {
    for (int64_t i = std::ssize(values) - 1; i > 0; --i) std::swap(values[i], values[below(i + 1)]);
    return values;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace graphrun::test
