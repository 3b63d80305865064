import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.*;
import java.util.zip.ZipFile;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.conf.layers.ActivationLayer;
import org.deeplearning4j.nn.conf.layers.FeedForwardLayer;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.util.ModelSerializer;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.preprocessor.DataNormalization;
import org.nd4j.linalg.factory.Nd4j;

/**
 * Usage: RecordSavedNetworks FOLDER FILE... Each FILE is a saved network of any release, with one input. Writes a case
 * in FOLDER with the same file, and what M2.1 computes from it at every layer, since the last may be saturated.
 */
public final class RecordSavedNetworks {
  private static final int IMAGE_SIDE = 28; // of the regression files, which do not all say so

  public static void main(String[] arguments) throws IOException {
    int recorded = 0;
    for (String argument : List.of(arguments).subList(1, arguments.length)) {
      Path file = Path.of(argument).toAbsolutePath();
      String name = file.subpath(file.getNameCount() - 3, file.getNameCount()).toString().replace('/', '_');
      try {
        record(file, Path.of(arguments[0], name));
        ++recorded;
      } catch (IOException | RuntimeException error) {
        Throwable cause = error;
        while (cause.getCause() != null) cause = cause.getCause();
        System.out.println("M2.1 refused " + name + ": " + cause.toString().lines().findFirst().orElse(""));
      }
    }
    System.out.printf("%d of %d files recorded in M2.1%n", recorded, arguments.length - 1);
  }

  private static void record(Path file, Path folder) throws IOException {
    ComputationGraph graph = isGraph(file.toFile()) ? ModelSerializer.restoreComputationGraph(file.toFile(), false) : null;
    MultiLayerNetwork stack = graph == null ? ModelSerializer.restoreMultiLayerNetwork(file.toFile(), false) : null;
    INDArray raw = inputFor(file, graph != null ? graph.getLayer(0) : stack.getLayer(0));
    INDArray features = raw.dup();
    DataNormalization normalizer = ModelSerializer.restoreNormalizerFromFile(file.toFile());
    if (normalizer != null) normalizer.transform(features);

    String input = graph != null ? graph.getConfiguration().getNetworkInputs().get(0) : "input";
    Map<String, INDArray> expected = new TreeMap<>(graph != null ? graph.feedForward(features, false) : layersOf(stack, features));
    expected.remove(input);
    Files.createDirectories(folder);
    Files.copy(file, folder.resolve("model.zip"));
    SavedNetwork.writeIndex(folder, Map.of(input, raw), expected);
  }

  private static Map<String, INDArray> layersOf(MultiLayerNetwork stack, INDArray features) {
    List<INDArray> activations = stack.feedForward(features, false);
    Map<String, INDArray> named = new HashMap<>();
    for (int i = 0; i < stack.getnLayers(); ++i) {
      // An ActivationLayer overwrites what feedForward gives for the layer before it.
      if (i + 1 < stack.getnLayers() && stack.getLayer(i + 1).conf().getLayer() instanceof ActivationLayer) continue;
      named.put(Objects.requireNonNullElse(stack.getLayer(i).conf().getLayer().getLayerName(), "layer" + i), activations.get(i + 1));
    }
    return named;
  }

  /** The one that is saved beside the file, or else a random one that is small against its weights. */
  private static INDArray inputFor(Path file, Layer first) throws IOException {
    if (Files.exists(file.resolveSibling("in0.npy"))) return Nd4j.createFromNpyFile(file.resolveSibling("in0.npy").toFile());
    Path saved = file.resolveSibling(file.getFileName().toString().replace("net.bin", "in.bin").replace("_100b", "_Input_100b"));
    if (!saved.equals(file)) return Nd4j.readBinary(saved.toFile());
    long channels = ((FeedForwardLayer) first.conf().getLayer()).getNIn();
    long[] shape = switch (first.type()) {
      case CONVOLUTIONAL -> new long[] {2, channels, IMAGE_SIDE, IMAGE_SIDE};
      case RECURRENT -> new long[] {2, channels, 5};
      default -> new long[] {2, channels};
    };
    return new Case(file.getFileName().toString()).uniform(-1, 1, shape).castTo(DataType.FLOAT).mul(0.1);
  }

  private static boolean isGraph(File file) throws IOException {
    try (ZipFile zip = new ZipFile(file)) {
      return new String(zip.getInputStream(zip.getEntry("configuration.json")).readAllBytes()).contains("\"vertices\"");
    }
  }
}
