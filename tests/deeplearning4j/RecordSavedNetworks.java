import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.*;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.util.ModelSerializer;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.preprocessor.DataNormalization;
import org.nd4j.linalg.factory.Nd4j;

/**
 * Usage: RecordSavedNetworks FOLDER CASE... Each CASE is a folder with a model.zip of any release and its one input,
 * in0.npy. Writes a case in FOLDER with the same file, and what M2.1 computes from it.
 */
public final class RecordSavedNetworks {
  public static void main(String[] arguments) throws IOException {
    for (String argument : List.of(arguments).subList(1, arguments.length)) {
      Path saved = Path.of(argument);
      String name = saved.getParent().getFileName() + "_" + saved.getFileName();
      try {
        record(saved, Path.of(arguments[0], name));
      } catch (IOException | RuntimeException error) {
        Throwable cause = error;
        while (cause.getCause() != null) cause = cause.getCause();
        System.out.println("M2.1 refused " + name + ": " + cause.toString().lines().findFirst().orElse(""));
      }
    }
  }

  private static void record(Path saved, Path folder) throws IOException {
    File file = saved.resolve("model.zip").toFile();
    Model model = restore(file);
    String input = model instanceof ComputationGraph graph ? graph.getConfiguration().getNetworkInputs().get(0) : "input";
    INDArray raw = Nd4j.createFromNpyFile(saved.resolve("in0.npy").toFile());
    INDArray features = raw.dup();
    DataNormalization normalizer = ModelSerializer.restoreNormalizerFromFile(file);
    if (normalizer != null) normalizer.transform(features);
    Map<String, INDArray> expected = new SavedNetwork(model, Map.of(input, features)).outputs();
    Files.createDirectories(folder);
    Files.copy(file.toPath(), folder.resolve("model.zip"));
    SavedNetwork.writeIndex(folder, Map.of(input, raw), expected);
  }

  private static Model restore(File file) throws IOException {
    try (var zip = new java.util.zip.ZipFile(file)) {
      String json = new String(zip.getInputStream(zip.getEntry("configuration.json")).readAllBytes());
      return json.contains("\"vertices\"")
          ? ModelSerializer.restoreComputationGraph(file, false)
          : ModelSerializer.restoreMultiLayerNetwork(file, false);
    }
  }
}
