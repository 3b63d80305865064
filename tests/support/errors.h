#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>

#include "graph/error.h"

namespace graphrun::test {

/// Use as EXPECT_TRUE(fails_with(ErrorKind::InvalidFile, "truncated", [&] { ... })).
inline ::testing::AssertionResult fails_with(ErrorKind kind, std::string_view fragment,
                                             const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    if (error.kind() == kind && std::string_view(error.what()).find(fragment) != std::string_view::npos) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure()
           << "failed with kind " << static_cast<int>(error.kind()) << ": " << error.what();
  }
  return ::testing::AssertionFailure() << "did not fail";
}

}  // namespace graphrun::test
