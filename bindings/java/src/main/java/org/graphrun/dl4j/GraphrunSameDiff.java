package org.graphrun.dl4j;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.graphrun.Model;
import org.graphrun.Options;
import org.graphrun.Trainer;
import org.nd4j.autodiff.listeners.records.History;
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
  private final SameDiff graph;
  private final Options options;
  private final SameDiffTraining training;
  private volatile Inference inference; // null since fit changed the variables
  private boolean closed;

  /** What runs one set of variables. */
  private static final class Inference {
    final Model model;
    final ArrayRunner runner;

    Inference(SameDiff graph, Options options) {
      model = Model.load(graph.asFlatBuffers(false), options);
      runner = new ArrayRunner(model, false);
    }
  }

  private GraphrunSameDiff(SameDiff graph, Options options) {
    this.graph = graph;
    this.options = new Options(options);
    training = new SameDiffTraining(graph, this.options);
    inference = new Inference(graph, options);
  }

  public static GraphrunSameDiff of(SameDiff graph) {
    return of(graph, new Options());
  }

  public static GraphrunSameDiff of(SameDiff graph, Options options) {
    return new GraphrunSameDiff(graph, options);
  }

  /** For what has no name in SameDiff, such as warming up. After a fit there is a new one. */
  public Model model() {
    return inference().model;
  }

  public History fit(DataSet batch) {
    return fit(batch.toMultiDataSet());
  }

  /**
   * Trains the graph that was given to {@code of}, as it is now, and leaves the variables, updater state and counts in
   * it. That copy is made once in each call, so an iterator is the faster way. Listeners are not called, and the
   * history has only each epoch's mean "loss". No other thread may use this object meanwhile.
   */
  public History fit(MultiDataSet batch) {
    LossRecord losses = new LossRecord();
    train(trainer -> losses.add(Batches.fit(trainer, placeholdersOf(batch))));
    losses.endEpoch();
    return losses.history();
  }

  public History fit(DataSetIterator iterator, int epochs) {
    return fit(new MultiDataSetIteratorAdapter(iterator), epochs);
  }

  public History fit(MultiDataSetIterator iterator, int epochs) {
    LossRecord losses = new LossRecord();
    train(trainer -> Batches.forEpochs(iterator, epochs, batch -> losses.add(Batches.fit(trainer, placeholdersOf(batch))),
        () -> {
          trainer.endEpoch();
          losses.endEpoch();
        }));
    return losses.history();
  }

  /** Any variable may be among the placeholders, which may also be null. */
  public Map<String, INDArray> output(Map<String, INDArray> placeholders, List<String> outputs) {
    return inference().runner.run(placeholders != null ? placeholders : Map.of(), outputs);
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
    return output(placeholdersOf(data), outputs);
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
  public synchronized void close() {
    closed = true;
    training.close();
    if (inference != null) {
      inference.model.close();
    }
  }

  private synchronized void train(Consumer<Trainer> steps) {
    expectOpen();
    if (inference != null) {
      inference.model.close();
      inference = null;
    }
    training.train(steps);
  }

  private Inference inference() {
    Inference current = inference;
    return current != null ? current : reload();
  }

  private synchronized Inference reload() {
    expectOpen();
    if (inference == null) {
      inference = new Inference(graph, options);
    }
    return inference;
  }

  private void expectOpen() {
    if (closed) {
      throw new IllegalStateException("the graph is closed");
    }
  }

  private Map<String, INDArray> placeholdersOf(MultiDataSet data) {
    TrainingConfig mapping = graph.getTrainingConfig();
    if (mapping == null) {
      throw new IllegalStateException("the graph has no TrainingConfig to say which placeholders a data set fills");
    }
    Map<String, INDArray> placeholders = new LinkedHashMap<>();
    fill(placeholders, mapping.getDataSetFeatureMapping(), data.getFeatures());
    fill(placeholders, mapping.getDataSetFeatureMaskMapping(), data.getFeaturesMaskArrays());
    fill(placeholders, mapping.getDataSetLabelMapping(), data.getLabels());
    fill(placeholders, mapping.getDataSetLabelMaskMapping(), data.getLabelsMaskArrays());
    return placeholders;
  }

  private static void fill(Map<String, INDArray> placeholders, List<String> names, INDArray[] arrays) {
    for (int i = 0; names != null && arrays != null && i < Math.min(names.size(), arrays.length); i++) {
      if (names.get(i) != null && arrays[i] != null) {
        placeholders.put(names.get(i), arrays[i]);
      }
    }
  }
}
