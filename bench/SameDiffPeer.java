import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.nd4j.autodiff.samediff.SameDiff;

/** Usage: SameDiffPeer FOLDER WORKLOAD. Saves the workload as a case, and prints SameDiff's median time in microseconds. */
public final class SameDiffPeer {
  private static final long WARM_UP_NANOSECONDS = 5_000_000_000L; // long enough for the JIT compiler to finish
  private static final long TIMED_NANOSECONDS = 2_000_000_000L;

  public static void main(String[] arguments) throws Exception {
    Case c = new Case(arguments[1]);
    c.out(switch (arguments[1]) {
      case "mlp_b1" -> ModelRecipes.mlp(c, c.input(1, 784), 512, 512, 10);
      case "lenet_b1" -> ModelRecipes.lenet(c, c.input(1, 1, 28, 28), 20, 50, 500);
      case "encoder_b1" -> ModelRecipes.encoder(c, c.input(1, 32, 128), 2, 4);
      default -> throw new IllegalArgumentException("unknown workload " + arguments[1]);
    });
    Path folder = Path.of(arguments[0]);
    c.write(folder);

    SameDiff loaded = SameDiff.fromFlatFile(folder.resolve("model.fb").toFile());
    Runnable call = () -> loaded.output(c.inputs, c.outputs);
    medianMicroseconds(call, WARM_UP_NANOSECONDS);
    System.out.println(medianMicroseconds(call, TIMED_NANOSECONDS));
  }

  private static double medianMicroseconds(Runnable call, long nanoseconds) {
    List<Long> samples = new ArrayList<>();
    for (long begin = System.nanoTime(), start = begin; start - begin < nanoseconds; start = System.nanoTime()) {
      call.run();
      samples.add(System.nanoTime() - start);
    }
    Collections.sort(samples);
    return samples.get(samples.size() / 2) / 1000.0;
  }
}
