package org.graphrun.dl4j;

import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.graphrun.Options;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.adapter.MultiDataSetIteratorAdapter;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;

/** A MultiLayerNetwork that graphrun runs: {@code var model = GraphrunMultiLayerNetwork.of(network);} */
public final class GraphrunMultiLayerNetwork extends GraphrunNetwork {
  private GraphrunMultiLayerNetwork(NetworkFile file, NetworkTraining training) {
    super(file, training);
  }

  public static GraphrunMultiLayerNetwork of(MultiLayerNetwork network) {
    return of(network, new Options());
  }

  public static GraphrunMultiLayerNetwork of(MultiLayerNetwork network, Options options) {
    NetworkTraining training = new NetworkTraining(OwnNetwork.of(network), options);
    return new GraphrunMultiLayerNetwork(training.loadForInference(), training);
  }

  public static GraphrunMultiLayerNetwork load(File file) throws IOException {
    return load(file, new Options());
  }

  /** From a file of any release, even one that M2.1 refuses. Its normalizer is not applied. */
  public static GraphrunMultiLayerNetwork load(File file, Options options) throws IOException {
    return new GraphrunMultiLayerNetwork(new NetworkFile(file, false, options), null);
  }

  public INDArray output(INDArray input) {
    return output(input, false);
  }

  public INDArray output(INDArray input, boolean train) {
    return output(input, train, null, null);
  }

  public INDArray output(INDArray input, boolean train, INDArray featuresMask, INDArray labelsMask) {
    expectInference(train);
    return outputs(new INDArray[] {input}, new INDArray[] {featuresMask}, new INDArray[] {labelsMask})[0];
  }

  public INDArray output(DataSetIterator iterator) {
    return outputs(new MultiDataSetIteratorAdapter(iterator))[0];
  }

  public int[] predict(INDArray input) {
    INDArray output = output(input);
    if (output.rank() != 2) {
      throw new IllegalStateException("predict needs an output of rank 2, not " + output.rank());
    }
    return output.argMax(1).toIntVector();
  }

  /** The input, and then the output of each layer. */
  public List<INDArray> feedForward(INDArray input) {
    return feedForward(input, null, null);
  }

  public List<INDArray> feedForward(INDArray input, boolean train) {
    expectInference(train);
    return feedForward(input);
  }

  public List<INDArray> feedForward(INDArray input, INDArray featuresMask, INDArray labelsMask) {
    List<INDArray> activations = activations(topology.vertices, input, featuresMask);
    applyLabelsMask(topology.outputs.get(0), activations.get(activations.size() - 1), labelsMask);
    return activations;
  }

  public List<INDArray> feedForwardToLayer(int layer, INDArray input) {
    return feedForwardToLayer(layer, input, false);
  }

  public List<INDArray> feedForwardToLayer(int layer, INDArray input, boolean train) {
    expectInference(train);
    return activations(topology.vertices.subList(0, layer + 1), input, null);
  }

  /** Runs the layers {@code from} to {@code to}, both included, on what the layer before them would give. */
  public INDArray activateSelectedLayers(int from, int to, INDArray input) {
    String last = topology.layerAt(to);
    return output(Map.of(from == 0 ? "input" : topology.layerAt(from - 1), input), last).get(last);
  }

  /** Goes on from the call before, for one step [batch, channels] or several. */
  public INDArray rnnTimeStep(INDArray input) {
    return step(input)[0];
  }

  private List<INDArray> activations(List<String> layers, INDArray input, INDArray mask) {
    List<INDArray> activations = new ArrayList<>(List.of(values(layers, new INDArray[] {input}, new INDArray[] {mask})));
    activations.add(0, input);
    return activations;
  }
}
