package org.graphrun.dl4j;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.graphrun.Options;
import org.graphrun.Tensor;
import org.graphrun.Trainer;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.dataset.api.iterator.MultiDataSetIterator;

/** Trains the user's own network. The trainer is kept from call to call, unless the user changes the network. */
final class NetworkTraining {
  private final OwnNetwork network;
  private final Options options;
  private Trainer trainer;
  private double score = Double.NaN;
  private boolean closed;

  // As the last call left the network.
  private String configuration;
  private Map<String, Tensor> arrays;

  NetworkTraining(OwnNetwork network, Options options) {
    this.network = network;
    this.options = new Options(options);
  }

  synchronized NetworkFile loadForInference() {
    expectOpen();
    return new NetworkFile(network.configuration(), network.arrays().params(), options);
  }

  void fit(MultiDataSet batch) {
    train(() -> step(batch));
  }

  void fit(MultiDataSetIterator iterator, int epochs) {
    train(() -> Batches.forEpochs(iterator, epochs, this::step, trainer::endEpoch));
  }

  synchronized void close() {
    closed = true;
    releaseTrainer();
  }

  /** Whatever ends the steps, those that were finished reach the network. */
  private synchronized void train(Runnable steps) {
    expectOpen();
    String current = network.configuration();
    if (trainer == null || !current.equals(configuration) || !holdsLastArrays()) {
      releaseTrainer();
      trainer = Trainer.load(NetworkFile.zipOf(current, network.arrays().params(), network.arrays().updaterState()), options);
    }
    try {
      steps.run();
    } finally {
      arrays = trainer.arrays();
      ownArrays().forEach((name, array) -> NDArrays.memoryToFill(array).put(arrays.get(name).bytes()));
      network.record(Math.toIntExact(trainer.iterations()), Math.toIntExact(trainer.epochs()), score);
      configuration = network.configuration();
    }
  }

  /** Both are vectors without gaps. */
  private Map<String, INDArray> ownArrays() {
    Map<String, INDArray> own = new LinkedHashMap<>();
    own.put("coefficients", network.arrays().params());
    own.put("updaterState", network.arrays().updaterState());
    own.values().removeIf(array -> array == null || array.isEmpty());
    return own;
  }

  private boolean holdsLastArrays() {
    return ownArrays().entrySet().stream()
        .allMatch(own -> NDArrays.share(own.getValue()).bytes().equals(arrays.get(own.getKey()).bytes()));
  }

  private void step(MultiDataSet batch) {
    Map<String, INDArray> named = new LinkedHashMap<>();
    addNamed(named, network.inputs(), "", batch.getFeatures());
    addNamed(named, network.inputs(), "_mask", batch.getFeaturesMaskArrays());
    addNamed(named, network.outputs(), ".labels", batch.getLabels());
    addNamed(named, network.outputs(), ".labels_mask", batch.getLabelsMaskArrays());
    score = Batches.fit(trainer, named);
  }

  private static void addNamed(Map<String, INDArray> named, List<String> owners, String ending, INDArray[] arrays) {
    if (arrays != null && arrays.length != owners.size()) {
      throw new IllegalArgumentException("expected an array for each of " + owners + ", found " + arrays.length);
    }
    for (int i = 0; arrays != null && i < arrays.length; i++) {
      if (arrays[i] != null) {
        named.put(owners.get(i) + ending, arrays[i]);
      }
    }
  }

  private void expectOpen() {
    if (closed) {
      throw new IllegalStateException("the network is closed");
    }
  }

  private void releaseTrainer() {
    if (trainer != null) {
      trainer.close();
      trainer = null;
    }
  }
}
