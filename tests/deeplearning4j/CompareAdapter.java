import static org.nd4j.linalg.indexing.NDArrayIndex.all;
import static org.nd4j.linalg.indexing.NDArrayIndex.interval;

import java.io.File;
import java.io.IOException;
import java.util.*;
import java.util.function.UnaryOperator;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.RNNFormat;
import org.deeplearning4j.nn.conf.WorkspaceMode;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayer;
import org.deeplearning4j.nn.conf.layers.recurrent.*;
import org.deeplearning4j.nn.conf.layers.util.MaskZeroLayer;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.util.ModelSerializer;
import org.graphrun.Model;
import org.graphrun.Options;
import org.graphrun.Tensor;
import org.graphrun.dl4j.*;
import org.nd4j.autodiff.samediff.*;
import org.nd4j.evaluation.classification.Evaluation;
import org.nd4j.evaluation.regression.RegressionEvaluation;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.ViewIterator;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.dataset.api.preprocessor.NormalizerStandardize;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.indexing.INDArrayIndex;
import org.nd4j.linalg.learning.config.Sgd;

/** Usage: CompareAdapter VARIATIONS. Calls org.graphrun.dl4j and Deeplearning4j alike, and fails where they differ. */
public final class CompareAdapter {
  private static final double TOLERANCE = 1e-4; // of the largest magnitude, as for saved networks

  /** The same values in memory of each kind. */
  private static final Map<String, UnaryOperator<INDArray>> FORMS = new TreeMap<>(Map.of(
      "c", x -> x.dup('c'),
      "f", x -> x.dup('f'),
      "rows", x -> sliced(x, 0, 'c'),
      "columns", x -> sliced(x, x.rank() - 1, 'c'),
      "rows of f", x -> sliced(x, 0, 'f'),
      "double f", x -> x.castTo(DataType.DOUBLE).dup('f')));

  private static final Case RANDOM = new Case("adapter");
  private static int compared;

  public static void main(String[] arguments) throws IOException {
    int networks = 0;
    for (var recipe : NetworkRecipes.ALL.entrySet()) {
      for (int variation = 1; variation <= Integer.parseInt(arguments[0]); ++variation) {
        String name = recipe.getKey() + "_" + variation;
        SavedNetwork network;
        Map<String, INDArray> expected;
        try {
          network = recipe.getValue().apply(new NetworkRecipes(name));
          expected = network.outputs();
        } catch (RuntimeException refusedByDeeplearning4j) {
          continue;
        }
        compareOutputs(name, network, expected);
        ++networks;
      }
    }
    compareLayersAndEvaluations();
    compareLabelsMasks();
    compareStackSteps();
    compareStepsThroughWrappers();
    compareGraphSteps();
    compareNormalizing();
    compareSameDiff();
    System.out.printf("%d arrays match, from %d generated networks and the other methods%n", compared, networks);
  }

  private static void compareOutputs(String name, SavedNetwork saved, Map<String, INDArray> expected) {
    try (GraphrunNetwork ours = saved.model() instanceof MultiLayerNetwork stack
        ? GraphrunMultiLayerNetwork.of(stack)
        : GraphrunComputationGraph.of((ComputationGraph) saved.model())) {
      FORMS.forEach((form, convert) -> {
        Map<String, INDArray> inputs = new HashMap<>(saved.inputs());
        inputs.replaceAll((input, values) -> convert.apply(values));
        if (ours instanceof GraphrunMultiLayerNetwork stack) {
          expectClose(name + " " + form, expected.get("output"),
              stack.output(inputs.get("input"), false, inputs.get("input_mask"), null));
          return;
        }
        INDArray[] results = ((GraphrunComputationGraph) ours).output(
            false, new INDArray[] {inputs.get("x")}, new INDArray[] {inputs.get("x_mask")});
        List<String> outputs = ((ComputationGraph) saved.model()).getConfiguration().getNetworkOutputs();
        for (int i = 0; i < results.length; ++i) expectClose(name + " " + form, expected.get(outputs.get(i)), results[i]);
      });
    }
  }

  private static void compareLayersAndEvaluations() {
    MultiLayerNetwork theirs = stack(InputType.feedForward(4), new DenseLayer.Builder().name("twin").nOut(6).build(),
        new DenseLayer.Builder().name("twin").nOut(2).build(), new OutputLayer.Builder().nOut(3).build());
    INDArray x = values(23, 4).mul(4);
    DataSet data = new DataSet(x, Nd4j.eye(3).getRows(new Random(1).ints(23, 0, 3).toArray()));
    try (var ours = GraphrunMultiLayerNetwork.of(theirs); var graph = GraphrunComputationGraph.of(theirs.toComputationGraph())) {
      for (int i = 0; i < 4; ++i) expectClose("feedForward", theirs.feedForward(x).get(i), ours.feedForward(x).get(i));
      expectEqual("feedForwardToLayer", theirs.feedForwardToLayer(1, x).size(), ours.feedForwardToLayer(1, x).size());
      expectClose("decoder", theirs.output(x), ours.activateSelectedLayers(1, 2, theirs.feedForward(x).get(1).dup('f')));
      for (DataType narrow : List.of(DataType.HALF, DataType.BFLOAT16)) {
        expectClose(narrow.name(), theirs.output(x.castTo(narrow).castTo(DataType.FLOAT)), ours.output(x.castTo(narrow).dup('f')));
      }
      expectClose("one row", theirs.output(x.getRow(5, true).dup()), ours.output(x.getRow(5, true)));
      expectEqual("predict", Arrays.toString(theirs.predict(x)), Arrays.toString(ours.predict(x)));
      expectClose("iterator", theirs.output(batches(data)), ours.output(batches(data)));
      expectClose("graph iterator", theirs.output(x), graph.outputSingle(batches(data)));
      Map<String, INDArray> activations = graph.feedForward(x, false);
      expectEqual("vertices", theirs.toComputationGraph().feedForward(x, false).keySet(), activations.keySet());
      theirs.toComputationGraph().feedForward(x, false).forEach((name, y) -> expectClose(name, y, activations.get(name)));

      Evaluation expected = theirs.evaluate(batches(data));
      DataSetIterator used = batches(data);
      expectEqual("evaluate", expected.stats(), ours.<Evaluation>evaluate(used).stats());
      expectEqual("evaluate again", expected.stats(), graph.<Evaluation>evaluate(used).stats());
      expectClose("regression", Nd4j.scalar(theirs.<RegressionEvaluation>evaluateRegression(batches(data)).averageMeanSquaredError()),
          Nd4j.scalar(ours.<RegressionEvaluation>evaluateRegression(batches(data)).averageMeanSquaredError()));
      expectFailure(UnsupportedOperationException.class, () -> ours.output(x, true));
    }
  }

  private static void compareLabelsMasks() {
    INDArray mask = values(3, 5).gt(-0.3).castTo(DataType.FLOAT);
    for (RNNFormat format : RNNFormat.values()) {
      MultiLayerNetwork theirs = stack(InputType.recurrent(2, format), new LSTM.Builder().dataFormat(format).nOut(4).build(),
          new RnnOutputLayer.Builder().dataFormat(format).nOut(3).activation(Activation.SOFTMAX).build());
      INDArray x = format == RNNFormat.NCW ? values(3, 2, 5) : values(3, 5, 2);
      try (var ours = GraphrunMultiLayerNetwork.of(theirs)) {
        expectClose("labels mask " + format, theirs.output(x, false, mask, mask), ours.output(x, false, mask, mask));
      }
    }
  }

  private static void compareStackSteps() {
    for (Activation activation : List.of(Activation.TANH, Activation.HARDTANH)) { // the recurrent ops lack the second
      MultiLayerNetwork theirs = stack(InputType.recurrent(3), new LSTM.Builder().nOut(4).activation(activation).build(),
          new GravesLSTM.Builder().nOut(5).build(), new DenseLayer.Builder().nOut(4).build(),
          new SimpleRnn.Builder().nOut(3).activation(activation).build(),
          new RnnOutputLayer.Builder().nOut(3).activation(Activation.SOFTMAX).build());
      try (var ours = GraphrunMultiLayerNetwork.of(theirs)) {
        Runnable step = () -> {
          INDArray x = RANDOM.coin() ? values(2, 3) : values(2, 3, RANDOM.between(1, 3));
          expectClose("step", theirs.rnnTimeStep(x), ours.rnnTimeStep(x.dup('f')));
        };
        expectEqual("no state yet", theirs.rnnGetPreviousState(0), ours.rnnGetPreviousState(0));
        for (int i = 0; i < 50; ++i) step.run();
        ours.output(values(2, 3, 2)); // leaves the state alone
        for (int layer : new int[] {0, 1, 3}) expectClose(theirs.rnnGetPreviousState(layer), ours.rnnGetPreviousState(layer));
        expectFailure(IllegalStateException.class, () -> ours.rnnTimeStep(values(1, 3)));
        step.run();

        theirs.rnnClearPreviousState();
        ours.rnnClearPreviousState();
        Map<String, INDArray> chosen = Map.of("prevAct", values(2, 5).dup('f'), "prevMem", values(2, 5).dup('f'));
        ours.rnnSetPreviousState(1, chosen);
        theirs.rnnSetPreviousState(1, chosen);
        step.run();
        step.run();
        ours.rnnSetPreviousState(0, Map.of()); // this layer alone starts anew
        theirs.rnnSetPreviousState(0, Map.of());
        step.run();

        theirs.rnnClearPreviousState();
        ours.rnnClearPreviousState();
        INDArray x = values(5, 3);
        expectClose("another batch", theirs.rnnTimeStep(x), ours.rnnTimeStep(x));
      }
    }
    try (var both = GraphrunMultiLayerNetwork.of(stack(null, new Bidirectional(new LSTM.Builder().nIn(3).nOut(2).build())))) {
      expectFailure(UnsupportedOperationException.class, () -> both.rnnTimeStep(values(2, 3)));
    }
  }

  private static void compareStepsThroughWrappers() {
    LSTM.Builder lstm = new LSTM.Builder().nIn(3).nOut(4).activation(Activation.TANH);
    for (Layer first : List.of(new FrozenLayer(lstm.build()), new MaskZeroLayer(lstm.build(), 0),
        new Convolution1DLayer.Builder(1).nIn(3).nOut(4).build())) {
      MultiLayerNetwork theirs = stack(null, first, new RnnOutputLayer.Builder().nIn(4).nOut(3).activation(Activation.SOFTMAX).build());
      try (var ours = GraphrunMultiLayerNetwork.of(theirs)) {
        for (int t = 0; t < 4; ++t) {
          INDArray x = values(2, 3, 1 + t % 2);
          expectClose("step through " + first.getClass().getSimpleName(), theirs.rnnTimeStep(x), ours.rnnTimeStep(x));
        }
      }
    }
  }

  private static void compareGraphSteps() {
    ComputationGraph theirs = new ComputationGraph(new NeuralNetConfiguration.Builder()
        .inferenceWorkspaceMode(WorkspaceMode.NONE).graphBuilder() // with workspaces, M2.1 cannot step this graph
        .addInputs("tokens", "extra").addLayer("embedded", new EmbeddingLayer.Builder().nIn(7).nOut(3).build(), "tokens")
        .addLayer("words", new LSTM.Builder().nOut(4).build(), "embedded")
        .addLayer("both", new GravesLSTM.Builder().nOut(5).build(), "words", "extra")
        .addLayer("next", new RnnOutputLayer.Builder().nOut(7).activation(Activation.SOFTMAX).build(), "both")
        .setOutputs("next", "words").setInputTypes(InputType.feedForward(7), InputType.recurrent(2)).build());
    theirs.init();
    theirs.params().assign(values(theirs.params().shape()));
    try (var ours = GraphrunComputationGraph.of(theirs); var resumed = GraphrunComputationGraph.of(theirs)) {
      for (int t = 0; t < 20; ++t) {
        INDArray[] x = {Nd4j.createFromArray(new int[][] {{t % 7}, {3 * t % 7}}), values(2, 2, 1)};
        resumed.rnnSetPreviousStates(ours.rnnGetPreviousStates());
        INDArray[] expected = theirs.rnnTimeStep(x[0].castTo(DataType.FLOAT), x[1]);
        for (INDArray[] actual : List.of(ours.rnnTimeStep(x), resumed.rnnTimeStep(x))) {
          for (int i = 0; i < expected.length; ++i) expectClose("graph step", expected[i], actual[i]);
        }
      }
      expectEqual("layers with state", theirs.rnnGetPreviousStates().keySet(), ours.rnnGetPreviousStates().keySet());
      expectClose(theirs.rnnGetPreviousState("both"), ours.rnnGetPreviousState("both"));
    }
    ComputationGraph plain = stack(InputType.recurrent(3), new LSTM.Builder().nOut(4).build(),
        new RnnOutputLayer.Builder().nOut(3).activation(Activation.SOFTMAX).build()).toComputationGraph();
    try (var ours = GraphrunComputationGraph.of(plain)) {
      for (INDArray x : List.of(values(2, 3), values(2, 3), values(2, 3, 2), values(2, 3))) {
        expectClose("graph step without time", plain.rnnTimeStep(x)[0], ours.rnnTimeStep(x)[0]);
      }
    }
  }

  private static void compareNormalizing() throws IOException {
    MultiLayerNetwork theirs = stack(InputType.feedForward(4), new OutputLayer.Builder().nOut(2).build());
    NormalizerStandardize normalizer = new NormalizerStandardize();
    normalizer.fitLabel(true);
    normalizer.fit(new DataSet(values(20, 4).mul(30), values(20, 2).mul(9).add(50)));
    File file = File.createTempFile("network", ".zip");
    file.deleteOnExit();
    theirs.save(file);
    ModelSerializer.addNormalizerToModel(file, normalizer);
    INDArray raw = values(3, 4).mul(30);
    INDArray normalized = raw.dup();
    normalizer.transform(normalized);
    INDArray reverted = theirs.output(normalized);
    normalizer.revertLabels(reverted);
    Options reverting = new Options().revertLabels(true);
    try (var ours = GraphrunMultiLayerNetwork.load(file); var oursReverted = GraphrunMultiLayerNetwork.load(file, reverting);
        Model whole = Model.load(file.toPath(), reverting)) {
      expectClose("normalized once", theirs.output(normalized), ours.output(normalized));
      expectClose("reverted", reverted, oursReverted.output(normalized));
      float[] y = whole.run(Map.of("input", Tensor.of(raw.dup('c').data().asFloat(), 3, 4))).get("output").toFloatArray();
      expectClose("raw to raw", reverted, Nd4j.createFromArray(y).reshape(3, 2));
    }
  }

  private static void compareSameDiff() {
    SameDiff theirs = SameDiff.create();
    SDVariable in = theirs.placeHolder("in", DataType.FLOAT, -1, 4);
    theirs.placeHolder("label", DataType.FLOAT, -1, 3);
    SDVariable hidden = theirs.math().tanh("hidden", in.mmul(theirs.var("w1", values(4, 8))));
    theirs.nn().softmax("out", hidden.mmul(theirs.var("w2", values(8, 3))), 1);
    theirs.setTrainingConfig(
        TrainingConfig.builder().updater(new Sgd()).dataSetFeatureMapping("in").dataSetLabelMapping("label").build());
    INDArray x = values(23, 4);
    Map<String, INDArray> expected = theirs.output(Map.of("in", x), "hidden", "out");
    try (var ours = GraphrunSameDiff.of(theirs)) {
      FORMS.values().forEach(convert -> expectClose(expected, ours.output(Map.of("in", convert.apply(x)), "hidden", "out")));
      expectClose("inner value", expected.get("out"), ours.outputSingle(Map.of("hidden", expected.get("hidden")), "out"));
      DataSet data = new DataSet(x, Nd4j.eye(3).getRows(new Random(1).ints(23, 0, 3).toArray()));
      Evaluation[] evaluations = {new Evaluation(), new Evaluation()};
      theirs.evaluate(batches(data), "out", evaluations[0]);
      ours.evaluate(batches(data), "out", evaluations[1]);
      expectEqual("evaluate", evaluations[0].stats(), evaluations[1].stats());
    }
  }

  /** A view into a longer array, whose other elements would spoil any result. */
  private static INDArray sliced(INDArray x, int axis, char order) {
    long[] shape = x.shape().clone();
    shape[axis] += 3;
    INDArrayIndex[] place = new INDArrayIndex[x.rank()];
    Arrays.setAll(place, i -> i == axis ? interval(2, 2 + x.size(axis)) : all());
    return Nd4j.create(x.dataType(), shape, order).assign(Double.NaN).get(place).assign(x);
  }

  private static INDArray values(long... shape) {
    return RANDOM.uniform(-1, 1, shape).castTo(DataType.FLOAT);
  }

  private static DataSetIterator batches(DataSet data) {
    return new ViewIterator(data, 5);
  }

  private static MultiLayerNetwork stack(InputType input, Layer... layers) {
    var list = new NeuralNetConfiguration.Builder().activation(Activation.TANH).list(layers);
    MultiLayerNetwork network = new MultiLayerNetwork((input == null ? list : list.setInputType(input)).build());
    network.init();
    network.params().assign(values(network.params().shape()));
    return network;
  }

  private static void expectClose(Map<String, INDArray> expected, Map<String, INDArray> actual) {
    expectEqual("names", expected.keySet(), actual.keySet());
    expected.forEach((name, values) -> expectClose(name, values, actual.get(name)));
  }

  private static void expectClose(String what, INDArray expected, INDArray actual) {
    expectEqual(what, Arrays.toString(expected.shape()), Arrays.toString(actual.shape()));
    double[] wanted = expected.dup('c').data().asDouble();
    double[] found = actual.dup('c').data().asDouble();
    double allowed = TOLERANCE * (0.01 + Arrays.stream(wanted).map(Math::abs).max().orElse(0));
    for (int i = 0; i < wanted.length; ++i) {
      if (!(Math.abs(wanted[i] - found[i]) <= allowed)) expectEqual(what + ", element " + i, wanted[i], found[i]);
    }
    ++compared;
  }

  private static void expectEqual(String what, Object expected, Object actual) {
    if (!expected.equals(actual)) throw new AssertionError(what + ": expected " + expected + ", found " + actual);
  }

  private static void expectFailure(Class<? extends RuntimeException> kind, Runnable call) {
    try {
      call.run();
    } catch (RuntimeException error) {
      if (kind.isInstance(error)) return;
      throw error;
    }
    throw new AssertionError("expected " + kind);
  }
}
