package org.graphrun.dl4j;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.graphrun.DType;
import org.nd4j.linalg.api.ndarray.INDArray;

/** What rnnTimeStep carries from one call to the next. */
final class RecurrentState {
  private final Topology topology;
  private final ArrayRunner runner;
  private final DType dtype;
  private final List<String> parts = new ArrayList<>(); // as in "LAYER.h"
  private final Map<String, INDArray> values = new HashMap<>();

  RecurrentState(NetworkFile network) {
    topology = network.topology;
    runner = new ArrayRunner(network.model, true);
    dtype = network.model.inputs().get(topology.inputs.get(0)).dtype();
    topology.layers.forEach((name, layer) -> layer.stateParts().values().forEach(part -> parts.add(name + "." + part)));
  }

  synchronized Map<String, INDArray> step(Map<String, INDArray> features) {
    topology.layers.forEach((name, layer) -> {
      if (layer.isBidirectional()) {
        throw new UnsupportedOperationException("layer '" + name + "' is bidirectional, so it needs the whole series");
      }
    });
    long batch = features.values().iterator().next().size(0);
    Map<String, INDArray> inputs = new LinkedHashMap<>(features);
    List<String> wanted = new ArrayList<>(topology.outputs);
    for (String part : parts) {
      if (values.containsKey(part)) {
        if (values.get(part).size(0) != batch) {
          throw new IllegalStateException("the state is for a batch of " + values.get(part).size(0) + ", not " + batch
              + "; call rnnClearPreviousState() between series");
        }
        inputs.put("past." + part, values.get(part));
      }
      wanted.add("present." + part);
    }
    Map<String, INDArray> results = runner.run(inputs, wanted);
    parts.forEach(part -> values.put(part, results.get("present." + part)));
    return results;
  }

  synchronized Map<String, INDArray> get(String layer) {
    Map<String, INDArray> state = new HashMap<>();
    partsOf(layer).forEach((key, part) -> {
      if (values.containsKey(layer + "." + part)) {
        state.put(key, values.get(layer + "." + part).dup());
      }
    });
    return state;
  }

  /** A part that is left out starts from zeros. */
  synchronized void set(String layer, Map<String, INDArray> state) {
    partsOf(layer).forEach((key, part) -> values.compute(
        layer + "." + part, (name, old) -> state.get(key) == null ? null : NDArrays.dense(state.get(key), dtype).dup('c').detach()));
  }

  synchronized void clear() {
    values.clear();
  }

  boolean isKeptBy(String layer) {
    return topology.layers.containsKey(layer) && !topology.layers.get(layer).stateParts().isEmpty();
  }

  private Map<String, String> partsOf(String layer) {
    if (!isKeptBy(layer)) {
      throw new IllegalArgumentException("'" + layer + "' is not a recurrent layer with a state");
    }
    return topology.layers.get(layer).stateParts();
  }
}
