package org.graphrun.dl4j;

import java.lang.ref.Reference;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.graphrun.Input;
import org.graphrun.Tensor;
import org.graphrun.Trainer;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.dataset.api.iterator.MultiDataSetIterator;

/** Gives ND4J's batches to a trainer. */
final class Batches {
  private Batches() {}

  /** One step, on arrays that are converted to the model's types. Gives the loss. */
  static double fit(Trainer trainer, Map<String, INDArray> batch) {
    List<INDArray> inUse = new ArrayList<>();
    Map<String, Tensor> tensors = new LinkedHashMap<>();
    batch.forEach((name, array) -> {
      Input declared = trainer.inputs().get(name);
      INDArray dense = NDArrays.dense(array, declared != null ? declared.dtype() : NDArrays.dtypeOf(array));
      inUse.add(dense);
      tensors.put(name, NDArrays.share(dense));
    });
    try {
      return trainer.fit(tensors);
    } finally {
      Reference.reachabilityFence(inUse);
    }
  }

  static void forEpochs(MultiDataSetIterator iterator, int epochs, Consumer<MultiDataSet> step, Runnable endEpoch) {
    if (epochs < 1 || (epochs > 1 && !iterator.resetSupported())) {
      throw new IllegalArgumentException("expected one epoch, or more with an iterator that can be reset; found " + epochs);
    }
    for (int epoch = 0; epoch < epochs; epoch++) {
      if (!iterator.hasNext() && iterator.resetSupported()) {
        iterator.reset();
      }
      iterator.forEachRemaining(step);
      endEpoch.run();
    }
  }
}
