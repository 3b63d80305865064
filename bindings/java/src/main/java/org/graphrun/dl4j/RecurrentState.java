package org.graphrun.dl4j;

import java.lang.ref.Reference;
import java.util.HashMap;
import java.util.Map;
import org.graphrun.Context;
import org.graphrun.DType;
import org.graphrun.Model;
import org.graphrun.Tensor;
import org.nd4j.linalg.api.ndarray.INDArray;

/** What rnnTimeStep carries from one call to the next: the state of a context, which stays on the device. */
final class RecurrentState {
  private final Topology topology;
  private final Model model;
  private final Map<String, Long> batches = new HashMap<>(); // of each input of the state that has a value
  private Context context; // made at the first use, as is the runner
  private ArrayRunner runner;

  RecurrentState(NetworkFile network) {
    topology = network.topology;
    model = network.model;
  }

  synchronized Map<String, INDArray> step(Map<String, INDArray> features) {
    open();
    long batch = features.values().iterator().next().size(0);
    for (long held : batches.values()) {
      if (held != batch) {
        throw new IllegalStateException(
            "the state is for a batch of " + held + ", not " + batch + "; call rnnClearPreviousState() between series");
      }
    }
    Map<String, INDArray> results = runner.run(features, topology.outputs);
    context.state().forEach(input -> batches.put(input, batch));
    return results;
  }

  synchronized Map<String, INDArray> get(String layer) {
    Map<String, INDArray> state = new HashMap<>();
    partsOf(layer).forEach((key, part) -> {
      if (batches.containsKey(past(layer, part))) {
        state.put(key, NDArrays.copyOf(context.readState(past(layer, part))));
      }
    });
    return state;
  }

  /** A part that is left out starts from zeros. */
  synchronized void set(String layer, Map<String, INDArray> state) {
    open();
    partsOf(layer).forEach((key, part) -> {
      if (state.get(key) != null) {
        write(past(layer, part), state.get(key));
      } else if (batches.remove(past(layer, part)) != null) {
        forgetUnlisted();
      }
    });
  }

  synchronized void clear() {
    batches.clear();
    if (context != null) {
      context.reset();
    }
  }

  synchronized void close() {
    if (context != null) {
      context.close();
    }
  }

  boolean isKeptBy(String layer) {
    return topology.layers.containsKey(layer) && !topology.layers.get(layer).stateParts().isEmpty();
  }

  private void open() {
    if (context != null) {
      return;
    }
    topology.layers.forEach((name, layer) -> {
      if (layer.isBidirectional()) {
        throw new UnsupportedOperationException("layer '" + name + "' is bidirectional, so it needs the whole series");
      }
    });
    Context opened = model.newContext();
    if (topology.layers.keySet().stream().anyMatch(this::isKeptBy)) {
      opened.bindState();
    }
    context = opened;
    runner = new ArrayRunner(model, opened);
  }

  private void write(String input, INDArray value) {
    if (value.rank() != 2) {
      throw new IllegalArgumentException("a layer's state is [batch, units], not of rank " + value.rank());
    }
    DType dtype = model.inputs().get(topology.inputs.get(0)).dtype();
    INDArray dense = NDArrays.dense(value, dtype);
    context.writeState(input, NDArrays.share(dense));
    Reference.reachabilityFence(dense);
    batches.put(input, value.size(0));
  }

  /** A context forgets all of its state or none. */
  private void forgetUnlisted() {
    Map<String, Tensor> kept = new HashMap<>();
    batches.keySet().forEach(input -> kept.put(input, context.readState(input)));
    context.reset();
    kept.forEach(context::writeState);
  }

  private Map<String, String> partsOf(String layer) {
    if (!isKeptBy(layer)) {
      throw new IllegalArgumentException("'" + layer + "' is not a recurrent layer with a state");
    }
    return topology.layers.get(layer).stateParts();
  }

  private static String past(String layer, String part) {
    return "past." + layer + "." + part;
  }
}
