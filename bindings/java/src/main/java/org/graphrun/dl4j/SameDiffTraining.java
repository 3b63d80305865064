package org.graphrun.dl4j;

import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.util.Map;
import java.util.function.Consumer;
import org.graphrun.Options;
import org.graphrun.Tensor;
import org.graphrun.Trainer;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.learning.GradientUpdater;

/** Trains the user's own graph. The trainer is kept from call to call, unless the user changes the graph. */
final class SameDiffTraining {
  private final SameDiff graph;
  private final Options options;
  private Trainer trainer;
  private ByteBuffer asLastLeft;

  SameDiffTraining(SameDiff graph, Options options) {
    this.graph = graph;
    this.options = options;
  }

  /** Whatever ends the steps, those that were finished reach the graph. */
  void train(Consumer<Trainer> steps) {
    ByteBuffer current = graph.asFlatBuffers(true);
    if (trainer == null || !current.equals(asLastLeft)) {
      close();
      trainer = Trainer.load(current, options);
    }
    try {
      steps.accept(trainer);
    } finally {
      copyBack();
      asLastLeft = graph.asFlatBuffers(true);
    }
  }

  void close() {
    if (trainer != null) {
      trainer.close();
      trainer = null;
    }
  }

  /** In place, since the graph's sessions and its gradient function share these arrays. */
  private void copyBack() {
    createUpdaters();
    Map<String, Tensor> trained = trainer.arrays();
    for (String name : graph.variableMap().keySet()) {
      if (!trained.containsKey(name)) {
        continue;
      }
      assign(graph.getArrForVarName(name), trained.get(name));
      GradientUpdater<?> updater = graph.getUpdaterMap().get(name);
      if (updater != null) {
        updater.getState().forEach((key, moment) -> assign(moment, trained.get(name + ".updaterState." + key)));
      }
    }
    graph.getTrainingConfig().setIterationCount(Math.toIntExact(trainer.iterations()));
    graph.getTrainingConfig().setEpochCount(Math.toIntExact(trainer.epochs()));
  }

  private static void assign(INDArray own, Tensor values) {
    own.assign(NDArrays.copyOf(values).reshape('c', own.shape()));
  }

  /** SameDiff makes them at its own first step, and has no public way to ask for them. */
  private void createUpdaters() {
    try {
      Method initialize = SameDiff.class.getDeclaredMethod("initializeTraining");
      initialize.setAccessible(true);
      initialize.invoke(graph);
    } catch (ReflectiveOperationException error) {
      throw new IllegalStateException("the graph's updaters cannot be made", error);
    }
  }
}
