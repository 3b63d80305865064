import java.nio.file.Path;
import java.util.Arrays;
import java.util.Locale;
import java.util.Map;
import org.graphrun.Model;
import org.graphrun.Tensor;

/** Runs a model with one f32 input on a batch of one, filled with 0.5, and prints its first output. */
public class Run {
  public static void main(String[] args) {
    try (Model model = Model.load(Path.of(args[0]))) {
      String name = model.inputs().keySet().iterator().next();
      long[] shape = model.inputs().get(name).shape().stream().mapToLong(dim -> dim < 0 ? 1 : dim).toArray();
      float[] x = new float[(int) Arrays.stream(shape).reduce(1, Math::multiplyExact)];
      Arrays.fill(x, 0.5f);

      Tensor y = model.run(Map.of(name, Tensor.of(x, shape))).get(model.outputs().get(0));
      for (float value : y.toFloatArray()) {
        System.out.printf(Locale.ROOT, "%.4f%n", value);
      }
    }
  }
}
