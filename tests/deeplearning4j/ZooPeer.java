import java.nio.file.Path;
import java.util.*;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.zoo.model.ResNet50;
import org.deeplearning4j.zoo.model.TextGenerationLSTM;
import org.deeplearning4j.zoo.model.TinyYOLO;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/** Usage: ZooPeer FOLDER MODEL. Saves the model as a case, and prints Deeplearning4j's median time in microseconds. */
public final class ZooPeer {
  private static final long WARM_UP_NANOSECONDS = 5_000_000_000L; // long enough for the JIT compiler to finish
  private static final long TIMED_NANOSECONDS = 3_000_000_000L;

  /** Another input must move the output by this share of its largest magnitude, or a match would mean little. */
  private static final double LEAST_SENSITIVITY = 1e-2;

  public static void main(String[] arguments) throws Exception {
    Nd4j.getRandom().setSeed(1);
    SavedNetwork network = switch (arguments[1]) {
      case "ResNet50" -> randomized(ResNet50.builder().numClasses(1000).build().init(), 1.2, "input", 1, 3, 224, 224);
      case "TinyYOLO" -> randomized(TinyYOLO.builder().numClasses(20).build().init(), 1.2, "input", 1, 3, 416, 416);
      case "TextGenerationLSTM" -> randomized(TextGenerationLSTM.builder().inputShape(new int[] {40, 47}).build().init(), 2, "input", 1, 47, 40);
      default -> throw new IllegalArgumentException("unknown model " + arguments[1]);
    };
    expectSensitive(network);
    network.write(Path.of(arguments[0]));
    medianMicroseconds(network, WARM_UP_NANOSECONDS);
    System.out.println(medianMicroseconds(network, TIMED_NANOSECONDS));
  }

  /** The zoo's own initial weights saturate the outputs. These keep each layer's values near the size of 1. */
  private static SavedNetwork randomized(Model model, double gain, String input, long... shape) {
    model.paramTable().forEach((name, values) -> {
      INDArray noise = Nd4j.randn(values.dataType(), values.shape());
      switch (name.substring(name.lastIndexOf('_') + 1)) {
        case "W", "RW" -> values.assign(noise.muli(gain / Math.sqrt(fanIn(values))));
        case "gamma" -> values.assign(noise.muli(0.05).addi(0.8));
        case "var" -> values.assign(noise.muli(0.05).addi(1));
        default -> values.assign(noise.muli(0.02));
      }
    });
    return new SavedNetwork(model, Map.of(input, Nd4j.randn(shape)));
  }

  private static double fanIn(INDArray weights) {
    return weights.rank() == 2 ? weights.size(0) : (double) weights.length() / weights.size(0);
  }

  private static void expectSensitive(SavedNetwork network) {
    Map<String, INDArray> others = new HashMap<>(network.inputs());
    others.replaceAll((name, values) -> Nd4j.rand(values.shape()));
    INDArray first = network.outputs().values().iterator().next();
    INDArray second = new SavedNetwork(network.model(), others).outputs().values().iterator().next();
    double change = first.sub(second).amaxNumber().doubleValue() / first.amaxNumber().doubleValue();
    if (!(change >= LEAST_SENSITIVITY)) throw new IllegalStateException("the output hardly depends on the input: " + change);
  }

  private static double medianMicroseconds(SavedNetwork network, long nanoseconds) {
    List<Long> samples = new ArrayList<>();
    for (long begin = System.nanoTime(), start = begin; start - begin < nanoseconds; start = System.nanoTime()) {
      network.outputs();
      samples.add(System.nanoTime() - start);
    }
    Collections.sort(samples);
    return samples.get(samples.size() / 2) / 1000.0;
  }
}
