// Tree ensembles. Trees of about one size form a group, which one op takes through all rows at once.
#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <utility>

#include "serialization/onnx/forest.h"
#include "serialization/onnx/ops/ml_common.h"

namespace graphrun::onnx {
namespace {

/// Of the table of leaf values, which has a column for each target unless each tree serves only one.
constexpr int64_t kMostLeafValues = int64_t{1} << 28;

/// Up to this many, making all of a tree's tests is faster than walking it, on a Zen core with AVX2.
constexpr int64_t kMostTestsOfSmallTree = 64;

/// In the order of TreeEnsemble's numbers for them.
enum class Aggregate { Average, Sum, Min, Max };

struct Vote {
  int64_t leaf;
  int64_t target;
  double weight;
};

/// What either way of writing an ensemble comes to.
struct Ensemble {
  std::vector<Forest::Split> splits;
  std::vector<Forest::Link> roots;
  int64_t leaf_count = 0;
  std::vector<Vote> votes;
  Integers tree_of_leaf;  // empty if trees may share leaves
};

void expect_one_length(const char* subject, std::initializer_list<size_t> lengths) {
  if (std::ranges::min(lengths) != std::ranges::max(lengths))
    fail_file("the lists that describe its {} differ in length", subject);
}

Forest::Test test_numbered(int64_t mode) {
  using enum Forest::Test;
  constexpr Forest::Test kTests[] = {LessEqual, Less, GreaterEqual, Greater, Member, NonMember, Member};
  if (mode < 0 || mode >= std::ssize(kTests)) fail_unsupported("node mode {}", mode);
  return kTests[mode];
}

Forest::Test test_named(const std::string& mode) {
  constexpr std::string_view kModes[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                         "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  const auto* found = std::ranges::find(kModes, mode);
  if (found == std::end(kModes)) fail_unsupported("node mode {}", quote(mode));
  return test_numbered(found - kModes);
}

Integers missing_value_flags(NodeContext& n, size_t count) {
  const Integers flags = n.integers("nodes_missing_value_tracks_true");
  return flags.empty() ? Integers(count, 0) : flags;
}

/// The form before opset 5, in which nodes are numbered within their tree, and its first is its root.
/// `prefix` is "class" or "target".
Ensemble read_numbered_nodes(NodeContext& n, const std::string& prefix) {
  n.accept("nodes_hitrates");
  n.accept("nodes_hitrates_as_tensor");
  const Integers trees = n.integers("nodes_treeids");
  const Integers numbers = n.integers("nodes_nodeids");
  const Texts modes = n.texts("nodes_modes");
  const Integers features = n.integers("nodes_featureids");
  const Reals values = precise_reals(n, "nodes_values");
  const Integers if_true = n.integers("nodes_truenodeids");
  const Integers if_false = n.integers("nodes_falsenodeids");
  const Integers if_missing = missing_value_flags(n, trees.size());
  expect_one_length("nodes", {trees.size(), numbers.size(), modes.size(), features.size(), values.size(),
                              if_true.size(), if_false.size(), if_missing.size()});

  Ensemble ensemble;
  std::map<int64_t, int64_t> tree_positions;
  std::map<std::pair<int64_t, int64_t>, Forest::Link> links;
  for (size_t i = 0; i < trees.size(); ++i) {
    const Forest::Link link =
        modes[i] == "LEAF" ? ~ensemble.leaf_count++ : static_cast<int64_t>(i) - ensemble.leaf_count;
    if (!links.emplace(std::pair(trees[i], numbers[i]), link).second)
      fail_file("tree {} has two nodes numbered {}", trees[i], numbers[i]);
    const auto [tree, is_new] = tree_positions.emplace(trees[i], std::ssize(ensemble.roots));
    if (is_new) ensemble.roots.push_back(link);
    if (link < 0) ensemble.tree_of_leaf.push_back(tree->second);
  }
  const auto link_to = [&](int64_t tree, int64_t number) {
    const auto found = links.find({tree, number});
    if (found == links.end()) fail_file("tree {} has no node {}", tree, number);
    return found->second;
  };
  for (size_t i = 0; i < trees.size(); ++i) {
    if (modes[i] == "LEAF") continue;
    ensemble.splits.push_back({features[i],
                               test_named(modes[i]),
                               {values[i]},
                               if_missing[i] != 0,
                               link_to(trees[i], if_true[i]),
                               link_to(trees[i], if_false[i])});
  }

  const Integers vote_trees = n.integers(prefix + "_treeids");
  const Integers vote_nodes = n.integers(prefix + "_nodeids");
  const Integers targets = n.integers(prefix + "_ids");
  const Reals weights = precise_reals(n, prefix + "_weights");
  expect_one_length("leaves", {vote_trees.size(), vote_nodes.size(), targets.size(), weights.size()});
  for (size_t i = 0; i < weights.size(); ++i) {
    // Old converters also give weights to branches, where they never count.
    if (const Forest::Link link = link_to(vote_trees[i], vote_nodes[i]); link < 0)
      ensemble.votes.push_back({~link, targets[i], weights[i]});
  }
  return ensemble;
}

/// The form of opset 5, with one list of branches and one of leaves.
Ensemble read_listed_nodes(NodeContext& n) {
  constexpr int64_t kMemberMode = 6;
  n.accept("nodes_hitrates");
  const Integers modes = n.tensor("nodes_modes").to_integers();
  const Integers features = n.integers("nodes_featureids");
  const Reals values = reals_of(n.tensor("nodes_splits"));
  const Integers if_missing = missing_value_flags(n, modes.size());
  const auto links = [&](const std::string& side) {
    Integers numbers = n.integers("nodes_" + side + "nodeids");
    const Integers are_leaves = n.integers("nodes_" + side + "leafs");
    expect_one_length("nodes", {modes.size(), features.size(), values.size(), if_missing.size(),
                                numbers.size(), are_leaves.size()});
    for (size_t i = 0; i < numbers.size(); ++i) {
      if (numbers[i] < 0) fail_file("a tree leads to node {}", numbers[i]);
      if (are_leaves[i] != 0) numbers[i] = ~numbers[i];
    }
    return numbers;
  };
  const Integers if_true = links("true");
  const Integers if_false = links("false");

  Ensemble ensemble;
  ensemble.roots = n.integers("tree_roots");
  const Reals members = n.has("membership_values") ? reals_of(n.tensor("membership_values")) : Reals{};
  auto next_set = members.begin();  // each ends with a NaN
  for (size_t i = 0; i < modes.size(); ++i) {
    Reals compared{values[i]};
    if (modes[i] == kMemberMode) {
      const auto end = std::find_if(next_set, members.end(), [](double x) { return std::isnan(x); });
      compared.assign(next_set, end);
      next_set = end == members.end() ? end : end + 1;
    }
    ensemble.splits.push_back({features[i], test_numbered(modes[i]), std::move(compared), if_missing[i] != 0,
                               if_true[i], if_false[i]});
  }
  const Integers targets = n.integers("leaf_targetids");
  const Reals weights = reals_of(n.tensor("leaf_weights"));
  expect_one_length("leaves", {targets.size(), weights.size()});
  for (const double weight : weights) {
    ensemble.votes.push_back({ensemble.leaf_count, targets[ensemble.leaf_count], weight});
    ++ensemble.leaf_count;
  }
  return ensemble;
}

/// The one target of each tree, as in boosting. Empty if a tree serves several.
Integers sole_targets(const Ensemble& ensemble) {
  if (ensemble.tree_of_leaf.empty()) return {};
  Integers targets(ensemble.roots.size(), -1);
  for (const Vote& vote : ensemble.votes) {
    int64_t& target = targets[ensemble.tree_of_leaf[vote.leaf]];
    if (target >= 0 && target != vote.target) return {};
    target = vote.target;
  }
  return targets;
}

/// Each tree costs as much as the first of its group, which is the largest.
std::vector<Integers> grouped_by_size(Integers trees, const std::function<int64_t(int64_t)>& size_of) {
  std::ranges::stable_sort(trees, std::greater(), size_of);
  std::vector<Integers> groups;
  for (const int64_t tree : trees) {
    if (groups.empty() || 3 * size_of(tree) + 4 < 2 * size_of(groups.back()[0])) groups.emplace_back();
    groups.back().push_back(tree);
  }
  return groups;
}

class EnsembleScorer {
 public:
  EnsembleScorer(const Ensemble& ensemble, int64_t targets, Aggregate aggregate)
      : ensemble_(ensemble),
        targets_(targets),
        aggregate_(aggregate),
        neutral_(aggregate == Aggregate::Min   ? INFINITY
                 : aggregate == Aggregate::Max ? -INFINITY
                                               : 0) {
    if (ensemble.roots.empty() || targets < 1) fail_file("it has no trees, or no targets");
    for (const Vote& vote : ensemble.votes) {
      if (vote.target < 0 || vote.target >= targets)
        fail_file("a leaf has target {} of {}", vote.target, targets);
    }
    if (neutral_ == 0 && targets > 1) sole_targets_ = sole_targets(ensemble);
    width_ = sole_targets_.empty() ? targets : 1;
    expect_room_for(ensemble.leaf_count);
    leaf_values_.resize(ensemble.leaf_count * width_, neutral_);
    for (const Vote& vote : ensemble.votes) {
      double& value = leaf_values_[vote.leaf * width_ + vote.target % width_];
      value = aggregate == Aggregate::Min   ? std::min(value, vote.weight)
              : aggregate == Aggregate::Max ? std::max(value, vote.weight)
                                            : value + vote.weight;
    }
  }

  /// [rows, targets] in f64, so that classes whose votes tie are not told apart by rounding.
  Var scores(Var x) const {
    GraphBuilder& g = *x.builder;
    const Forest forest(ensemble_.splits, ensemble_.leaf_count, ensemble_.roots);
    Integers small;
    Integers large;
    for (int64_t tree = 0; tree < std::ssize(ensemble_.roots); ++tree)
      (forest.tests(tree) <= kMostTestsOfSmallTree ? small : large).push_back(tree);
    Vars parts;
    for (const Integers& trees : grouped_by_size(small, [&](int64_t tree) { return forest.tests(tree); }))
      parts.push_back(joined_over(trees, values_by_testing(x, forest, trees)));
    for (const Integers& trees : grouped_by_size(large, [&](int64_t tree) { return forest.depth(tree); }))
      parts.push_back(joined_over(trees, values_by_walking(x, forest, trees)));
    if (aggregate_ == Aggregate::Sum) return g.op("add", parts);
    if (aggregate_ == Aggregate::Average)
      return g.op("add", parts) / static_cast<double>(ensemble_.roots.size());
    const Var extreme = g.op(aggregate_ == Aggregate::Min ? "minimum" : "maximum", parts);
    const Var has_no_vote = g.op("equal", {extreme, g.scalar_like(extreme, neutral_)});
    return g.op("select", {has_no_vote, g.scalar_like(extreme, 0), extreme});
  }

 private:
  void expect_room_for(int64_t leaves) const {
    if (leaves > kMostLeafValues / width_)
      fail_file("its nodes times its targets are over the limit of {}", kMostLeafValues);
  }

  Var values_by_testing(Var x, const Forest& forest, const Integers& trees) const {
    GraphBuilder& g = *x.builder;
    const Shape shape{std::ssize(trees), std::max<int64_t>(forest.tests(trees[0]), 1)};
    const Forest::SmallTables tables = forest.small_tables(trees, shape[1]);
    return g.op("small_decision_trees",
                {x, g.constant(Tensor::of(shape, tables.columns)),
                 g.constant(Tensor::of(shape, tables.bounds)), g.constant(Tensor::of(shape, tables.sources)),
                 values_like(x, tables.leaves, {shape[0], shape[1] + 1, width_})});
  }

  Var values_by_walking(Var x, const Forest& forest, const Integers& trees) const {
    GraphBuilder& g = *x.builder;
    const Forest::WalkTables tables = forest.walk_tables(trees);
    const int64_t places = std::ssize(tables.leaves);
    return g.op("decision_trees",
                {x, g.integers(axis_range(0, std::ssize(trees))), g.integers(tables.columns),
                 g.constant(Tensor::of({places}, tables.bounds)), g.integers(tables.children),
                 values_like(x, tables.leaves, {places, width_})},
                {{"depth", forest.depth(trees[0])}});
  }

  Var values_like(Var x, const Integers& leaves, const Shape& shape) const {
    expect_room_for(std::ssize(leaves));
    Tensor values = Tensor::full({DType::F64, shape}, 0);
    double* row = values.mutable_values<double>().data();
    for (const int64_t leaf : leaves) {
      if (leaf >= 0) std::copy_n(leaf_values_.begin() + leaf * width_, width_, row);
      row += width_;
    }
    return cast_like(x.builder->constant(values), x);
  }

  /// From [trees, rows, width] to [rows, targets].
  Var joined_over(const Integers& trees, Var reached) const {
    GraphBuilder& g = *reached.builder;
    reached = cast(reached, DType::F64);
    if (sole_targets_.empty()) {
      const char* op = aggregate_ == Aggregate::Min   ? "reduce_min"
                       : aggregate_ == Aggregate::Max ? "reduce_max"
                                                      : "reduce_sum";
      return g.op(op, {reached, g.integers({0})});
    }
    Integers served;
    for (const int64_t tree : trees) served.push_back(sole_targets_[tree]);
    const Var serves = g.op("one_hot", {g.integers(served), g.constant(Tensor::scalar(DType::I64, targets_)),
                                        g.scalar_like(reached, 1), g.scalar_like(reached, 0)});
    return g.op("matmul", {element(reached, 0, 2), serves}, {{"transpose_a", true}});
  }

  const Ensemble& ensemble_;
  int64_t targets_;
  Aggregate aggregate_;
  double neutral_;  // the value of a leaf for a target that it has no vote on
  Integers sole_targets_;
  int64_t width_ = 1;  // of each leaf's values
  Reals leaf_values_;
};

Var with_base_values(Var scores, const Reals& base) {
  return base.empty() ? scores : scores + table_like(scores, {std::ssize(base)}, base);
}

Results translate_tree_regressor(NodeContext& n) {
  constexpr std::string_view kAggregates[] = {"AVERAGE", "SUM", "MIN", "MAX"};
  const std::string name = n.text("aggregate_function", "SUM");
  const auto* found = std::ranges::find(kAggregates, name);
  if (found == std::end(kAggregates)) fail_unsupported("aggregate_function {}", quote(name));
  const Ensemble ensemble = read_numbered_nodes(n, "target");
  const EnsembleScorer scorer(ensemble, n.integer("n_targets"), static_cast<Aggregate>(found - kAggregates));
  const Var scores =
      with_base_values(scorer.scores(feature_rows(n.input(0))), precise_reals(n, "base_values"));
  return cast(transformed(scores, regression_transform(n, n.integer("n_targets"))), DType::F32);
}

Results translate_tree_classifier(NodeContext& n) {
  const ClassLabels labels = class_labels(n, "classlabels_int64s");
  const ScoreTransform transform = score_transform(n);
  const Ensemble ensemble = read_numbered_nodes(n, "class");
  const Reals base = precise_reals(n, "base_values");

  // Converters give two classes one score, and write the first class beside it. It is that of the second: a
  // chance if it is never negative and nothing follows, and else a margin.
  const bool has_one_score =
      labels.count == 2 && base.size() < 2 &&
      std::ranges::all_of(ensemble.votes, [](const Vote& vote) { return vote.target == 0; });
  const EnsembleScorer scorer(ensemble, has_one_score ? 1 : labels.count, Aggregate::Sum);
  Var scores = with_base_values(scorer.scores(feature_rows(n.input(0))), base);
  scores = cast(scores, DType::F32);
  if (has_one_score) {
    const bool is_chance =
        transform == ScoreTransform::None &&
        std::ranges::all_of(ensemble.votes, [](const Vote& vote) { return vote.weight >= 0; });
    scores = n.g.op("concat", {is_chance ? 1 - scores : -scores, scores}, {{"axis", 1}});
  }
  return Vars{best_label(n, labels, scores), transformed(scores, transform)};
}

Results translate_tree_ensemble(NodeContext& n) {
  const int64_t aggregate = n.integer("aggregate_function", 1);
  const int64_t transform = n.integer("post_transform", 0);
  if (aggregate < 0 || aggregate > static_cast<int64_t>(Aggregate::Max))
    fail_unsupported("aggregate_function {}", aggregate);
  if (transform < 0 || transform > static_cast<int64_t>(ScoreTransform::Probit))
    fail_unsupported("post_transform {}", transform);
  const Ensemble ensemble = read_listed_nodes(n);
  const EnsembleScorer scorer(ensemble, n.integer("n_targets"), static_cast<Aggregate>(aggregate));
  const Var scores = scorer.scores(feature_rows(n.input(0)));
  return cast_like(transformed(scores, static_cast<ScoreTransform>(transform)), n.input(0));
}

constexpr Translation kTreeTranslations[] = {
    {"TreeEnsembleRegressor", translate_tree_regressor},
    {"TreeEnsembleClassifier", translate_tree_classifier},
    {"TreeEnsemble", translate_tree_ensemble},
};

}  // namespace

Translations ml_tree_translations() { return kTreeTranslations; }

}  // namespace graphrun::onnx
