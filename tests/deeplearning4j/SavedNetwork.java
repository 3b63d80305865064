import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.*;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.util.ModelSerializer;
import org.nd4j.linalg.api.ndarray.INDArray;

/** Either kind of network, with its inputs and masks by the names that graphrun gives them. */
record SavedNetwork(Model model, Map<String, INDArray> inputs) {
  Map<String, INDArray> outputs() {
    if (model instanceof MultiLayerNetwork stack) {
      return Map.of("output", stack.output(inputs.get("input"), false, inputs.get("input_mask"), null));
    }
    ComputationGraph graph = (ComputationGraph) model;
    List<String> names = graph.getConfiguration().getNetworkInputs();
    INDArray[] features = names.stream().map(inputs::get).toArray(INDArray[]::new);
    INDArray[] masks = names.stream().map(name -> inputs.get(name + "_mask")).toArray(INDArray[]::new);
    INDArray[] results = graph.output(false, features, inputs.size() > names.size() ? masks : null);
    Map<String, INDArray> outputs = new TreeMap<>();
    for (int i = 0; i < results.length; ++i) outputs.put(graph.getConfiguration().getNetworkOutputs().get(i), results[i]);
    return outputs;
  }

  /** Writes a case folder. */
  void write(Path folder) throws IOException {
    Files.createDirectories(folder);
    ModelSerializer.writeModel(model, folder.resolve("model.zip").toFile(), false);
    // A masked LastTimeStep gives floats in a network of doubles.
    Map<String, INDArray> expected = new TreeMap<>(outputs());
    expected.replaceAll((name, values) -> values.castTo(inputs.values().iterator().next().dataType()));
    writeIndex(folder, inputs, expected);
  }

  static void writeIndex(Path folder, Map<String, INDArray> inputs, Map<String, INDArray> expected) throws IOException {
    String inputFiles = Case.saveAll(folder, "in", inputs);
    String expectedFiles = Case.saveAll(folder, "out", expected);
    Files.writeString(
        folder.resolve("case.json"),
        "{\"model\": \"model.zip\", \"inputs\": %s, \"expected\": %s}\n".formatted(inputFiles, expectedFiles));
  }
}
