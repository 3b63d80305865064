package org.graphrun.dl4j;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.graphrun.DType;
import org.graphrun.Model;
import org.nd4j.evaluation.IEvaluation;
import org.nd4j.evaluation.classification.Evaluation;
import org.nd4j.evaluation.classification.ROC;
import org.nd4j.evaluation.classification.ROCMultiClass;
import org.nd4j.evaluation.regression.RegressionEvaluation;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.adapter.MultiDataSetIteratorAdapter;
import org.nd4j.linalg.dataset.api.DataSet;
import org.nd4j.linalg.dataset.api.DataSetUtil;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.dataset.api.iterator.MultiDataSetIterator;
import org.nd4j.linalg.factory.Nd4j;

/**
 * What a MultiLayerNetwork and a ComputationGraph have in common. Each method does what Deeplearning4j's of that name
 * does. Any number of threads may use a network at once, though they share the state of rnnTimeStep.
 */
// Deeplearning4j's evaluations are of its deprecated subclasses, cast to whichever class the caller assigns to.
@SuppressWarnings({"deprecation", "rawtypes", "unchecked"})
public abstract class GraphrunNetwork implements AutoCloseable {
  final Topology topology;
  private final NetworkTraining training; // null if there is no network of the user's
  private volatile Inference inference;
  private volatile boolean isStale; // since fit changed the parameters

  /** What runs one set of parameters. */
  private static final class Inference {
    final Model model;
    final ArrayRunner runner;
    final RecurrentState state;

    Inference(NetworkFile file) {
      model = file.model;
      runner = new ArrayRunner(model, true);
      state = new RecurrentState(file);
    }

    void close() {
      state.close();
      model.close();
    }
  }

  GraphrunNetwork(NetworkFile file, NetworkTraining training) {
    this.training = training;
    topology = file.topology;
    inference = new Inference(file);
  }

  /** For what has no name in Deeplearning4j, such as warming up. After a fit there is a new one. */
  public Model model() {
    return inference().model;
  }

  public void fit(DataSet batch) {
    fit(batch.toMultiDataSet());
  }

  /**
   * Trains the network that was given to {@code of}, as it is now, and leaves the parameters, updater state, counts
   * and score in it. That copy is made once in each call, so an iterator is the faster way. Listeners are not called.
   * No other thread may use this object meanwhile.
   */
  public void fit(MultiDataSet batch) {
    startTraining().fit(batch);
  }

  public void fit(DataSetIterator iterator) {
    fit(iterator, 1);
  }

  public void fit(DataSetIterator iterator, int epochs) {
    fit(new MultiDataSetIteratorAdapter(iterator), epochs);
  }

  public void fit(MultiDataSetIterator iterator) {
    fit(iterator, 1);
  }

  public void fit(MultiDataSetIterator iterator, int epochs) {
    startTraining().fit(iterator, epochs);
  }

  /** Any named values from any others: a decoder's output from {@code Map.of("code", code)}, say. */
  public Map<String, INDArray> output(Map<String, INDArray> values, String... names) {
    DType dtype = model().inputs().get(topology.inputs.get(0)).dtype();
    Map<String, INDArray> converted = new LinkedHashMap<>(values);
    converted.replaceAll((name, array) -> NDArrays.dense(array, dtype));
    return inference().runner.run(converted, List.of(names));
  }

  public Map<String, INDArray> rnnGetPreviousState(int layer) {
    return state().get(topology.layerAt(layer));
  }

  public void rnnSetPreviousState(int layer, Map<String, INDArray> values) {
    state().set(topology.layerAt(layer), values);
  }

  public void rnnClearPreviousState() {
    state().clear();
  }

  public <T extends Evaluation> T evaluate(DataSetIterator iterator) {
    return evaluate(iterator, null, 1);
  }

  public <T extends Evaluation> T evaluate(DataSetIterator iterator, List<String> labels) {
    return evaluate(iterator, labels, 1);
  }

  public <T extends Evaluation> T evaluate(DataSetIterator iterator, List<String> labels, int topN) {
    return evaluate(new MultiDataSetIteratorAdapter(iterator), labels != null ? labels : labelsOf(iterator), topN);
  }

  public <T extends Evaluation> T evaluate(MultiDataSetIterator iterator) {
    return evaluate(iterator, null, 1);
  }

  public <T extends Evaluation> T evaluate(MultiDataSetIterator iterator, List<String> labels, int topN) {
    return (T) doEvaluation(iterator, new org.deeplearning4j.eval.Evaluation(labels, topN))[0];
  }

  public <T extends RegressionEvaluation> T evaluateRegression(DataSetIterator iterator) {
    return evaluateRegression(new MultiDataSetIteratorAdapter(iterator));
  }

  public <T extends RegressionEvaluation> T evaluateRegression(MultiDataSetIterator iterator) {
    return (T) doEvaluation(iterator, new org.deeplearning4j.eval.RegressionEvaluation())[0];
  }

  public <T extends ROC> T evaluateROC(DataSetIterator iterator, int thresholdSteps) {
    return (T) doEvaluation(iterator, new org.deeplearning4j.eval.ROC(thresholdSteps))[0];
  }

  public <T extends ROCMultiClass> T evaluateROCMultiClass(DataSetIterator iterator, int thresholdSteps) {
    return (T) doEvaluation(iterator, new org.deeplearning4j.eval.ROCMultiClass(thresholdSteps))[0];
  }

  public <T extends IEvaluation> T[] doEvaluation(DataSetIterator iterator, T... evaluations) {
    return doEvaluation(new MultiDataSetIteratorAdapter(iterator), evaluations);
  }

  public <T extends IEvaluation> T[] doEvaluation(MultiDataSetIterator iterator, T... evaluations) {
    evaluateOutputs(iterator, Map.of(0, evaluations));
    return evaluations;
  }

  @Override
  public synchronized void close() {
    isStale = false;
    inference.close();
    if (training != null) {
      training.close();
    }
  }

  RecurrentState state() {
    return inference().state;
  }

  /** The evaluations of each output, by its position. */
  <T extends IEvaluation> void evaluateOutputs(MultiDataSetIterator iterator, Map<Integer, T[]> evaluations) {
    if (!iterator.hasNext() && iterator.resetSupported()) {
      iterator.reset();
    }
    while (iterator.hasNext()) {
      MultiDataSet batch = iterator.next();
      if (batch.getFeatures() == null || batch.getLabels() == null) {
        continue;
      }
      INDArray[] outputs = outputs(batch.getFeatures(), batch.getFeaturesMaskArrays(), batch.getLabelsMaskArrays());
      evaluations.forEach((index, ofOutput) -> {
        for (T evaluation : ofOutput) {
          evaluation.eval(batch.getLabels(index), outputs[index], batch.getLabelsMaskArray(index), batch.getExampleMetaData());
        }
      });
    }
  }

  /** Either array of masks, and any mask in it, may be null. */
  INDArray[] outputs(INDArray[] features, INDArray[] featuresMasks, INDArray[] labelsMasks) {
    INDArray[] outputs = values(topology.outputs, features, featuresMasks);
    for (int i = 0; labelsMasks != null && i < outputs.length; i++) {
      applyLabelsMask(topology.outputs.get(i), outputs[i], labelsMasks[i]);
    }
    return outputs;
  }

  /** Of all the iterator's batches, joined. */
  INDArray[] outputs(MultiDataSetIterator iterator) {
    List<INDArray[]> batches = new ArrayList<>();
    iterator.forEachRemaining(
        batch -> batches.add(outputs(batch.getFeatures(), batch.getFeaturesMaskArrays(), batch.getLabelsMaskArrays())));
    if (batches.isEmpty()) {
      throw new IllegalStateException("the iterator has no batch left; reset it");
    }
    return DataSetUtil.mergeFeatures(batches.toArray(new INDArray[0][]), null).getFirst();
  }

  INDArray[] values(List<String> names, INDArray[] features, INDArray[] masks) {
    Map<String, INDArray> results = inference().runner.run(named(features, masks), names);
    return names.stream().map(results::get).toArray(INDArray[]::new);
  }

  INDArray[] step(INDArray... features) {
    Map<String, INDArray> results = state().step(named(features, null));
    boolean lacksTime = Arrays.stream(features).allMatch(array -> array.rank() == 2);
    return topology.outputs.stream().map(results::get)
        .map(y -> lacksTime && y.rank() == 3 && y.size(2) == 1 ? y.reshape(y.size(0), y.size(1)) : y)
        .toArray(INDArray[]::new);
  }

  void applyLabelsMask(String name, INDArray output, INDArray mask) {
    Topology.Layer layer = topology.layers.get(name);
    if (mask == null || layer == null || !layer.heedsLabelsMask()) {
      return;
    }
    INDArray factors = mask.castTo(output.dataType());
    if (factors.rank() < output.rank()) {
      factors = Nd4j.expandDims(factors, layer.isChannelsLast() ? 2 : 1);
    }
    output.muli(factors);
  }

  static void expectInference(boolean train) {
    if (train) {
      throw new UnsupportedOperationException("train must be false: a forward pass here has no dropout or batch statistics");
    }
  }

  private NetworkTraining startTraining() {
    if (training == null) {
      throw new IllegalStateException("fit needs a network to leave its result in; use of(network), or train a file with Trainer");
    }
    isStale = true;
    return training;
  }

  private Inference inference() {
    if (isStale) {
      reload();
    }
    return inference;
  }

  private synchronized void reload() {
    if (isStale) {
      inference.close();
      inference = new Inference(training.loadForInference());
      isStale = false;
    }
  }

  private Map<String, INDArray> named(INDArray[] features, INDArray[] masks) {
    if (features.length != topology.inputs.size()) {
      throw new IllegalArgumentException("expected the inputs " + topology.inputs + ", found " + features.length + " arrays");
    }
    Map<String, INDArray> inputs = new LinkedHashMap<>();
    for (int i = 0; i < features.length; i++) {
      String name = topology.inputs.get(i);
      inputs.put(name, features[i]);
      if (masks != null && masks[i] != null) {
        inputs.put(name + "_mask", masks[i]);
      }
    }
    return inputs;
  }

  private static List<String> labelsOf(DataSetIterator iterator) {
    try {
      return iterator.getLabels();
    } catch (UnsupportedOperationException hasNone) {
      return null;
    }
  }
}
