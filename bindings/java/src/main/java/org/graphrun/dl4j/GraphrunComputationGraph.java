package org.graphrun.dl4j;

import java.io.File;
import java.io.IOException;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.graphrun.Options;
import org.nd4j.evaluation.IEvaluation;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.adapter.MultiDataSetIteratorAdapter;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.dataset.api.iterator.MultiDataSetIterator;

/** A ComputationGraph that graphrun runs: {@code var model = GraphrunComputationGraph.of(graph);} */
public final class GraphrunComputationGraph extends GraphrunNetwork {
  private GraphrunComputationGraph(NetworkFile file, NetworkTraining training) {
    super(file, training);
  }

  public static GraphrunComputationGraph of(ComputationGraph graph) {
    return of(graph, new Options());
  }

  public static GraphrunComputationGraph of(ComputationGraph graph, Options options) {
    NetworkTraining training = new NetworkTraining(OwnNetwork.of(graph), options);
    return new GraphrunComputationGraph(training.loadForInference(), training);
  }

  public static GraphrunComputationGraph load(File file) throws IOException {
    return load(file, new Options());
  }

  /** From a file of any release, even one that M2.1 refuses. Its normalizer is not applied. */
  public static GraphrunComputationGraph load(File file, Options options) throws IOException {
    return new GraphrunComputationGraph(new NetworkFile(file, true, options), null);
  }

  public INDArray[] output(INDArray... inputs) {
    return output(false, inputs);
  }

  public INDArray[] output(boolean train, INDArray... inputs) {
    return output(train, inputs, null, null);
  }

  public INDArray[] output(boolean train, INDArray[] inputs, INDArray[] inputMasks) {
    return output(train, inputs, inputMasks, null);
  }

  public INDArray[] output(boolean train, INDArray[] inputs, INDArray[] inputMasks, INDArray[] labelMasks) {
    expectInference(train);
    return outputs(inputs, inputMasks, labelMasks);
  }

  public INDArray[] output(List<String> layers, boolean train, INDArray[] inputs, INDArray[] inputMasks) {
    expectInference(train);
    return values(layers, inputs, inputMasks);
  }

  public INDArray[] output(DataSetIterator iterator) {
    return outputs(new MultiDataSetIteratorAdapter(iterator));
  }

  public INDArray[] output(MultiDataSetIterator iterator) {
    return outputs(iterator);
  }

  public INDArray outputSingle(INDArray... inputs) {
    return outputSingle(false, inputs);
  }

  public INDArray outputSingle(boolean train, INDArray... inputs) {
    return single(output(train, inputs));
  }

  public INDArray outputSingle(DataSetIterator iterator) {
    return single(output(iterator));
  }

  public INDArray outputSingle(MultiDataSetIterator iterator) {
    return single(output(iterator));
  }

  public Map<String, INDArray> feedForward(INDArray input, boolean train) {
    return feedForward(new INDArray[] {input}, train);
  }

  /** The inputs, and the output of each vertex. */
  public Map<String, INDArray> feedForward(INDArray[] inputs, boolean train) {
    INDArray[] values = output(topology.vertices, train, inputs, null);
    Map<String, INDArray> activations = new LinkedHashMap<>();
    for (int i = 0; i < inputs.length; i++) {
      activations.put(topology.inputs.get(i), inputs[i]);
    }
    for (int i = 0; i < values.length; i++) {
      activations.put(topology.vertices.get(i), values[i]);
    }
    return activations;
  }

  /** The evaluations of each output, by its position. */
  @SuppressWarnings("rawtypes")
  public <T extends IEvaluation> Map<Integer, T[]> evaluate(MultiDataSetIterator iterator, Map<Integer, T[]> evaluations) {
    evaluateOutputs(iterator, evaluations);
    return evaluations;
  }

  /** Goes on from the call before, for one step [batch, channels] or several. */
  public INDArray[] rnnTimeStep(INDArray... inputs) {
    return step(inputs);
  }

  /** Null for a layer that is not recurrent. */
  public Map<String, INDArray> rnnGetPreviousState(String layer) {
    return state().isKeptBy(layer) ? state().get(layer) : null;
  }

  @Override
  public Map<String, INDArray> rnnGetPreviousState(int layer) {
    return rnnGetPreviousState(topology.layerAt(layer));
  }

  public Map<String, Map<String, INDArray>> rnnGetPreviousStates() {
    Map<String, Map<String, INDArray>> states = new LinkedHashMap<>();
    topology.layers.keySet().stream().filter(state()::isKeptBy).forEach(layer -> states.put(layer, state().get(layer)));
    return states;
  }

  public void rnnSetPreviousState(String layer, Map<String, INDArray> values) {
    state().set(layer, values);
  }

  public void rnnSetPreviousStates(Map<String, Map<String, INDArray>> states) {
    states.forEach(state()::set);
  }

  private static INDArray single(INDArray[] outputs) {
    if (outputs.length != 1) {
      throw new IllegalStateException("outputSingle needs a graph with one output, not " + outputs.length);
    }
    return outputs[0];
  }
}
