#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "tests/ops/op_case.h"
#include "tests/samediff/saved_graph.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"
#include "tests/training/fixture.h"

namespace graphrun::test {
namespace {

class GraphTraining : public DeviceTest {};
GRAPHRUN_ON_EACH_DEVICE(GraphTraining);

/// The variable "w", which is 2, and the placeholder "x". The value "loss" is yet to be added.
SavedGraph graph_trained_by(const std::string& updater) {
  SavedGraph graph;
  graph.placeholder("x");
  graph.weights("w", f32({1}, {2}));
  graph.losses = {"loss"};
  graph.training_config = "{'updater': " + updater + "}";
  std::ranges::replace(graph.training_config, '\'', '"');
  return graph;
}

TEST_P(GraphTraining, MomentsAreAddedToTheFileOnceAndThenOverwritten) {
  SavedGraph graph = graph_trained_by(adam());
  graph.add({"multiply", {"w", "x"}, {"loss"}});
  const Batch batch{{"x", f32({1}, {4})}};
  Trainee first(graph.bytes(), GetParam());
  EXPECT_EQ(first.fit(batch), 8);
  const std::string once = first.saved();
  EXPECT_THAT(stored_state(once), ::testing::Pointwise(::testing::DoubleNear(1e-6), Reals{1.875, 2, 4}));

  Trainee resumed(once, GetParam());
  EXPECT_EQ(resumed.fit(batch), first.fit(batch));
  EXPECT_EQ(stored_state(resumed.saved()), stored_state(first.saved()));
  EXPECT_EQ(resumed.trainer().counts().iteration, 2);
}

TEST(GraphRefusals, NameWhatIsMissing) {
  SavedGraph graph = graph_trained_by(sgd(1));
  graph.add({"multiply", {"x", "x"}, {"loss"}});
  EXPECT_TRUE(fails_with(ErrorKind::Unsupported, "depends on no variable", [&] { Trainee(graph.bytes()); }));
  graph.losses.clear();
  EXPECT_TRUE(fails_with(ErrorKind::Unsupported, "setLossVariables", [&] { Trainee(graph.bytes()); }));
  graph.training_config.clear();
  EXPECT_TRUE(fails_with(ErrorKind::Unsupported, "setTrainingConfig", [&] { Trainee(graph.bytes()); }));
}

}  // namespace
}  // namespace graphrun::test
