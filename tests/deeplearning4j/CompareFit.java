import java.util.function.Consumer;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.graphrun.GraphrunException;
import org.graphrun.dl4j.*;
import org.nd4j.autodiff.samediff.*;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.ViewIterator;
import org.nd4j.linalg.learning.config.*;
import org.nd4j.linalg.ops.transforms.Transforms;
import org.nd4j.linalg.schedule.*;

/** Trains twin networks, one through org.graphrun.dl4j and one by itself, and fails where they differ. */
public final class CompareFit {
  private static final Case RANDOM = new Case("fit");
  private static final DataSet DATA = new DataSet(RANDOM.uniform(-1, 1, 23, 4), Transforms.softmax(RANDOM.uniform(-3, 3, 23, 3)));

  public static void main(String[] arguments) {
    compareStacks();
    compareGraphs();
    for (IUpdater updater : java.util.List.of(scheduledAdam(), new Sgd(0.1), new Nesterovs(0.05, 0.8),
        new RmsProp(0.01, 0.9, 1e-3), new AdaGrad(0.05, 1e-3), new AdaDelta(0.9, 1e-4), new AMSGrad(0.01, 0.8, 0.9, 1e-3))) {
      compareSameDiff(updater);
    }
    System.out.println("fit leaves in both kinds of network, and in a SameDiff graph, what the library's own does");
  }

  private static void compareStacks() {
    MultiLayerNetwork theirs = network();
    MultiLayerNetwork own = network();
    try (var ours = GraphrunMultiLayerNetwork.of(own)) {
      Consumer<MultiLayerNetwork> nothing = network -> {};
      for (Consumer<MultiLayerNetwork> change : java.util.List.<Consumer<MultiLayerNetwork>>of(nothing, nothing,
          network -> network.params().muli(0.5), network -> network.fit(DATA), network -> network.setLearningRate(0.03))) {
        change.accept(theirs);
        change.accept(own);
        theirs.fit(DATA);
        ours.fit(DATA);
        expectSame(theirs, own);
        theirs.fit(new ViewIterator(DATA, 5), 2);
        ours.fit(new ViewIterator(DATA, 5), 2);
        expectSame(theirs, own);
        expect(theirs.getEpochCount() == own.getEpochCount(), "the epochs differ");
        expect(Math.abs(theirs.score() - own.score()) < 1e-4, "the scores differ");
        expect(theirs.output(DATA.getFeatures()).equalsWithEps(ours.output(DATA.getFeatures()), 1e-4), "the outputs differ");
      }
      try {
        ours.fit(new DataSet(DATA.getFeatures().dup().putScalar(0, Double.NaN), DATA.getLabels()));
        expect(false, "NaN was trained on");
      } catch (GraphrunException refused) {
        expectSame(theirs, own);
      }
    }
  }

  private static void compareGraphs() {
    ComputationGraph theirs = network().toComputationGraph();
    ComputationGraph own = network().toComputationGraph();
    try (var ours = GraphrunComputationGraph.of(own)) {
      theirs.fit(new ViewIterator(DATA, 5), 3);
      ours.fit(new ViewIterator(DATA, 5), 2);
      own.fit(new ViewIterator(DATA, 5));
      expectSame(theirs, own);
    }
  }

  private static void compareSameDiff(IUpdater updater) {
    INDArray first = RANDOM.uniform(-1, 1, 4, 6);
    INDArray second = RANDOM.uniform(-1, 1, 6, 3);
    SameDiff theirs = sameDiff(first, second, updater);
    SameDiff own = sameDiff(first, second, updater);
    try (var ours = GraphrunSameDiff.of(own)) {
      Consumer<SameDiff> nothing = graph -> {};
      for (Consumer<SameDiff> change : java.util.List.<Consumer<SameDiff>>of(nothing, nothing, graph -> graph.fit(DATA),
          graph -> graph.getArrForVarName("second").muli(0.5), graph -> graph.getTrainingConfig().getRegularization().clear())) {
        change.accept(theirs);
        change.accept(own);
        theirs.fit(DATA);
        ours.fit(DATA);
        expectSame(theirs, own);
        theirs.fit(new ViewIterator(DATA, 5), 2);
        expect(ours.fit(new ViewIterator(DATA, 5), 2).lossCurve().meanLoss("loss").length == 2, "an epoch has no loss");
        expectSame(theirs, own);
        expect(theirs.getTrainingConfig().getEpochCount() == own.getTrainingConfig().getEpochCount(), "the epochs differ");
        INDArray expected = theirs.output(DATA, "y").get("y");
        expect(expected.equalsWithEps(ours.output(DATA, "y").get("y"), 1e-4), "the outputs differ");
        expect(expected.equalsWithEps(own.output(DATA, "y").get("y"), 1e-4), "the graph's own outputs differ");
      }
      double loss = theirs.output(DATA, "loss").get("loss").getDouble(0);
      expect(Math.abs(ours.fit(DATA).lossCurve().lastMeanLoss("loss") - loss) < 1e-5, "the losses differ");
      theirs.fit(DATA);
      try {
        ours.fit(new DataSet(DATA.getFeatures().dup().putScalar(0, Double.NaN), DATA.getLabels()));
        expect(false, "NaN was trained on");
      } catch (GraphrunException refused) {
        expectSame(theirs, own);
      }
    }
  }

  /** With weights in both orders, and a variable that the loss does not read. */
  private static SameDiff sameDiff(INDArray first, INDArray second, IUpdater updater) {
    SameDiff sd = SameDiff.create();
    SDVariable hidden = sd.math().tanh(sd.placeHolder("x", first.dataType(), -1, 4).mmul(sd.var("first", first.dup('f'))));
    SDVariable y = hidden.mmul(sd.var("second", second.dup('c'))).add("y", sd.var("bias", second.getRow(0).dup()));
    sd.var("unread", second.dup());
    sd.setLossVariables(sd.math().square(y.sub(sd.placeHolder("labels", first.dataType(), -1, 3))).mean("loss"));
    sd.setTrainingConfig(TrainingConfig.builder().updater(updater.clone()).l2(0.01).dataSetFeatureMapping("x")
        .dataSetLabelMapping("labels").build());
    return sd;
  }

  private static IUpdater scheduledAdam() {
    return new Adam(new ExponentialSchedule(ScheduleType.EPOCH, 0.02, 0.8));
  }

  private static MultiLayerNetwork network() {
    MultiLayerNetwork network = new MultiLayerNetwork(new NeuralNetConfiguration.Builder().seed(1).l2(0.01)
        .updater(scheduledAdam())
        .list(new DenseLayer.Builder().nIn(4).nOut(6).activation(Activation.TANH).build(),
            new OutputLayer.Builder().nIn(6).nOut(3).activation(Activation.SOFTMAX).build()).build());
    network.init();
    return network;
  }

  private static void expectSame(Object theirs, Object own) {
    new Trainee(own, null).differenceFrom(new Trainee(theirs, null)).ifPresent(difference -> expect(false, difference));
  }

  private static void expect(boolean holds, String otherwise) {
    if (!holds) throw new AssertionError(otherwise);
  }
}
