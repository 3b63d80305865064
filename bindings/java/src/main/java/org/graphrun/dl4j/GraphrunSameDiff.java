package org.graphrun.dl4j;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.graphrun.Model;
import org.graphrun.Options;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.autodiff.samediff.TrainingConfig;
import org.nd4j.evaluation.IEvaluation;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.adapter.MultiDataSetIteratorAdapter;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.dataset.api.iterator.MultiDataSetIterator;

/**
 * A SameDiff graph that graphrun runs: {@code var model = GraphrunSameDiff.of(sd);} Each method does what SameDiff's of
 * that name does. Any number of threads may use it at once.
 */
@SuppressWarnings({"rawtypes", "unchecked"}) // IEvaluation is raw in SameDiff's own signatures
public final class GraphrunSameDiff implements AutoCloseable {
  private final Model model;
  private final ArrayRunner runner;
  private final TrainingConfig mapping; // says which placeholders a data set fills; may be null

  private GraphrunSameDiff(SameDiff graph, Options options) {
    model = Model.load(graph.asFlatBuffers(false), options);
    runner = new ArrayRunner(model, false);
    mapping = graph.getTrainingConfig();
  }

  public static GraphrunSameDiff of(SameDiff graph) {
    return of(graph, new Options());
  }

  public static GraphrunSameDiff of(SameDiff graph, Options options) {
    return new GraphrunSameDiff(graph, options);
  }

  /** For what has no name in SameDiff, such as warming up. */
  public Model model() {
    return model;
  }

  /** Any variable may be among the placeholders, which may also be null. */
  public Map<String, INDArray> output(Map<String, INDArray> placeholders, List<String> outputs) {
    return runner.run(placeholders != null ? placeholders : Map.of(), outputs);
  }

  public Map<String, INDArray> output(Map<String, INDArray> placeholders, String... outputs) {
    return output(placeholders, List.of(outputs));
  }

  public INDArray outputSingle(Map<String, INDArray> placeholders, String output) {
    return output(placeholders, output).get(output);
  }

  public Map<String, INDArray> output(DataSet data, String... outputs) {
    return output(data.toMultiDataSet(), outputs);
  }

  public Map<String, INDArray> output(MultiDataSet data, String... outputs) {
    if (mapping == null) {
      throw new IllegalStateException("the graph had no TrainingConfig to say which placeholders a data set fills");
    }
    Map<String, INDArray> placeholders = new LinkedHashMap<>();
    fill(placeholders, mapping.getDataSetFeatureMapping(), data.getFeatures());
    fill(placeholders, mapping.getDataSetFeatureMaskMapping(), data.getFeaturesMaskArrays());
    fill(placeholders, mapping.getDataSetLabelMapping(), data.getLabels());
    fill(placeholders, mapping.getDataSetLabelMaskMapping(), data.getLabelsMaskArrays());
    return output(placeholders, outputs);
  }

  public void evaluate(DataSetIterator iterator, String output, IEvaluation... evaluations) {
    evaluate(new MultiDataSetIteratorAdapter(iterator), output, 0, evaluations);
  }

  public void evaluate(MultiDataSetIterator iterator, String output, int labelIndex, IEvaluation... evaluations) {
    if (!iterator.hasNext() && iterator.resetSupported()) {
      iterator.reset();
    }
    iterator.forEachRemaining(batch -> {
      INDArray predictions = output(batch, output).get(output);
      for (IEvaluation evaluation : evaluations) {
        evaluation.eval(batch.getLabels(labelIndex), predictions, batch.getLabelsMaskArray(labelIndex));
      }
    });
  }

  @Override
  public void close() {
    model.close();
  }

  private static void fill(Map<String, INDArray> placeholders, List<String> names, INDArray[] arrays) {
    for (int i = 0; names != null && arrays != null && i < Math.min(names.size(), arrays.length); i++) {
      if (names.get(i) != null && arrays[i] != null) {
        placeholders.put(names.get(i), arrays[i]);
      }
    }
  }
}
