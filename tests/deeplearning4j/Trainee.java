import java.io.File;
import java.io.IOException;
import java.util.*;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.util.ModelSerializer;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;

/** A MultiLayerNetwork, a ComputationGraph or a SameDiff, with the batch that it trains on. */
record Trainee(Object model, DataSet batch) {
  void fit() {
    if (model instanceof SameDiff graph) graph.fit(batch.copy());
    if (model instanceof MultiLayerNetwork stack) stack.fit(batch.copy());
    if (model instanceof ComputationGraph graph) graph.fit(batch.copy());
  }

  String fileEnding() {
    return model instanceof SameDiff ? ".fb" : ".zip";
  }

  void save(File file) throws IOException {
    if (model instanceof SameDiff graph) {
      graph.asFlatFile(file, true);
    } else {
      ModelSerializer.writeModel((Model) model, file, true);
    }
  }

  /** A model of the same kind. */
  Trainee load(File file) throws IOException {
    if (model instanceof SameDiff) return new Trainee(SameDiff.fromFlatFile(file, true), batch);
    return new Trainee(
        model instanceof MultiLayerNetwork ? MultiLayerNetwork.load(file, true) : ComputationGraph.load(file, true), batch);
  }

  int iterations() {
    if (model instanceof SameDiff graph) return graph.getTrainingConfig().getIterationCount();
    return model instanceof MultiLayerNetwork stack ? stack.getIterationCount() : ((ComputationGraph) model).getIterationCount();
  }

  /** Whether M2.1's gradient departs from the finite differences of its own score, in doubles. */
  boolean hasWrongGradient() {
    if (!(model instanceof MultiLayerNetwork stack)) return false;
    MultiLayerNetwork network = stack.convertDataType(DataType.DOUBLE);
    INDArray direction = Nd4j.randn(DataType.DOUBLE, network.params().shape());
    double step = 1e-6;
    double[] losses = new double[2];
    for (int side = 0; side < 2; ++side) {
      network.clear();
      network.clearLayerMaskArrays();
      network.setInput(doubles(batch.getFeatures()));
      network.setLabels(doubles(batch.getLabels()));
      network.setLayerMaskArrays(doubles(batch.getFeaturesMaskArray()), doubles(batch.getLabelsMaskArray()));
      network.params().addi(direction.mul(side * step));
      network.computeGradientAndScore();
      losses[side] = network.score() - network.calcRegularizationScore(true);
    }
    double slope = network.getFlattenedGradients().mul(direction).sumNumber().doubleValue();
    if (network.conf().isMiniBatch()) slope /= batch.numExamples();
    return Math.abs((losses[1] - losses[0]) / step - slope) > 1e-3 * Math.abs(slope);
  }

  private static INDArray doubles(INDArray array) {
    return array == null ? null : array.castTo(DataType.DOUBLE);
  }

  /** The parameters and the updater's state. */
  Map<String, INDArray> state() {
    Map<String, INDArray> state = new TreeMap<>();
    if (model instanceof SameDiff graph) {
      graph.getUpdaterMap().forEach((name, updater) -> {
        state.put(name, graph.getArrForVarName(name));
        updater.getState().forEach((moment, values) -> state.put(name + " " + moment, (INDArray) values));
      });
      return state;
    }
    state.put("parameters", ((Model) model).params());
    INDArray moments = model instanceof MultiLayerNetwork stack ? stack.updaterState() : ((ComputationGraph) model).updaterState();
    if (moments != null) state.put("moments", moments);
    return state;
  }

  /** The first array that differs by over 1e-4 of its largest magnitude, or the counts if those do. */
  Optional<String> differenceFrom(Trainee expected) {
    if (iterations() != expected.iterations()) return Optional.of(iterations() + " iterations, not " + expected.iterations());
    Map<String, INDArray> found = state();
    for (var entry : expected.state().entrySet()) {
      INDArray wanted = entry.getValue();
      double difference = found.get(entry.getKey()).reshape(wanted.shape()).sub(wanted).amaxNumber().doubleValue();
      double largest = wanted.amaxNumber().doubleValue();
      if (!(difference <= 1e-4 * largest)) return Optional.of("%s differ by %.2g of %.2g".formatted(entry.getKey(), difference, largest));
    }
    return Optional.empty();
  }
}
