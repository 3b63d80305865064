import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.function.LongSupplier;
import java.util.function.UnaryOperator;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.layers.LSTM;
import org.deeplearning4j.nn.conf.layers.RnnOutputLayer;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.graphrun.Options;
import org.graphrun.dl4j.GraphrunMultiLayerNetwork;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/**
 * Usage: TimeSteps. Times rnnTimeStep on character models of two LSTM layers, in Deeplearning4j and in the adapter by
 * turns, and compares their outputs. Both get OMP_NUM_THREADS threads, if that is set. One thread is timed by its
 * CPU time, which other work on the machine does not lengthen.
 */
public final class TimeSteps {
  private static final int CHARACTERS = 77;
  private static final int STEPS = 200; // of a turn
  private static final int WARM_UP_TURNS = 30; // for the JIT compiler
  private static final int TIMED_TURNS = 10;
  private static final int THREADS = Integer.parseInt(System.getenv().getOrDefault("OMP_NUM_THREADS", "0"));
  private static final LongSupplier CLOCK =
      THREADS == 1 ? ManagementFactory.getThreadMXBean()::getCurrentThreadCpuTime : System::nanoTime;

  public static void main(String[] arguments) {
    System.out.println("| Units | Batch | Deeplearning4j, us | graphrun, us | Ratio | Difference |\n" + "|---".repeat(6) + "|");
    compare(200, 1, WARM_UP_TURNS);
    compare(200, 4, 1);
    compare(512, 1, 1);
  }

  private static void compare(int units, int batch, int warmUpTurns) {
    MultiLayerNetwork theirs = new MultiLayerNetwork(new NeuralNetConfiguration.Builder().seed(1).activation(Activation.TANH)
        .list(new LSTM.Builder().nIn(CHARACTERS).nOut(units).build(), new LSTM.Builder().nIn(units).nOut(units).build(),
            new RnnOutputLayer.Builder().nIn(units).nOut(CHARACTERS).activation(Activation.SOFTMAX).build()).build());
    theirs.init();
    INDArray[] text = new INDArray[STEPS];
    Case random = new Case("text");
    Arrays.setAll(text, step -> {
      INDArray oneHot = Nd4j.zeros(batch, CHARACTERS);
      for (int row = 0; row < batch; ++row) oneHot.putScalar(row, random.between(0, CHARACTERS - 1), 1);
      return oneHot;
    });
    try (var ours = GraphrunMultiLayerNetwork.of(theirs, new Options().device("cpu").threads(THREADS))) {
      long[] theirTimes = new long[TIMED_TURNS * STEPS];
      long[] ourTimes = new long[TIMED_TURNS * STEPS];
      double difference = 0;
      for (int turn = -warmUpTurns; turn < TIMED_TURNS; ++turn) {
        INDArray expected = step(theirs::rnnTimeStep, text, theirTimes, Math.max(turn, 0));
        INDArray actual = step(ours::rnnTimeStep, text, ourTimes, Math.max(turn, 0));
        difference = Math.max(difference, actual.sub(expected).amaxNumber().doubleValue() / expected.amaxNumber().doubleValue());
      }
      System.out.printf("| %d | %d | %.0f | %.1f | %.1f | %.1e |%n", units, batch, median(theirTimes), median(ourTimes),
          median(theirTimes) / median(ourTimes), difference);
    }
  }

  /** Records each step's time, and gives the last output. */
  private static INDArray step(UnaryOperator<INDArray> network, INDArray[] text, long[] nanoseconds, int turn) {
    INDArray output = null;
    for (int step = 0; step < STEPS; ++step) {
      long start = CLOCK.getAsLong();
      output = network.apply(text[step]);
      nanoseconds[turn * STEPS + step] = CLOCK.getAsLong() - start;
    }
    return output;
  }

  private static double median(long[] nanoseconds) {
    Arrays.sort(nanoseconds);
    return nanoseconds[nanoseconds.length / 2] / 1000.0;
  }
}
