import java.util.function.Consumer;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.graphrun.GraphrunException;
import org.graphrun.dl4j.*;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.ViewIterator;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.ops.transforms.Transforms;
import org.nd4j.linalg.schedule.*;

/** Trains twin networks, one through org.graphrun.dl4j and one by itself, and fails where they differ. */
public final class CompareFit {
  private static final Case RANDOM = new Case("fit");
  private static final DataSet DATA = new DataSet(RANDOM.uniform(-1, 1, 23, 4), Transforms.softmax(RANDOM.uniform(-3, 3, 23, 3)));

  public static void main(String[] arguments) {
    compareStacks();
    compareGraphs();
    System.out.println("fit leaves in both kinds of network what Deeplearning4j's own does");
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

  private static MultiLayerNetwork network() {
    MultiLayerNetwork network = new MultiLayerNetwork(new NeuralNetConfiguration.Builder().seed(1).l2(0.01)
        .updater(new Adam(new ExponentialSchedule(ScheduleType.EPOCH, 0.02, 0.8)))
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
