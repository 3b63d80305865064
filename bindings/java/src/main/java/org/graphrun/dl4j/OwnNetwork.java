package org.graphrun.dl4j;

import java.util.List;
import org.deeplearning4j.nn.api.NeuralNetwork;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;

/** The user's MultiLayerNetwork or ComputationGraph, which have no type in common for what training needs. */
interface OwnNetwork {
  NeuralNetwork arrays();

  /** The JSON, with the counts. */
  String configuration();

  List<String> inputs();

  List<String> outputs();

  void record(int iterations, int epochs, double score);

  static OwnNetwork of(MultiLayerNetwork network) {
    return new OwnNetwork() {
      @Override
      public NeuralNetwork arrays() {
        return network;
      }

      @Override
      public String configuration() {
        return network.getLayerWiseConfigurations().toJson();
      }

      @Override
      public List<String> inputs() {
        return List.of("input");
      }

      @Override
      public List<String> outputs() {
        return List.of("output");
      }

      @Override
      public void record(int iterations, int epochs, double score) {
        network.setIterationCount(iterations);
        network.setEpochCount(epochs);
        network.setScore(score);
      }
    };
  }

  static OwnNetwork of(ComputationGraph graph) {
    return new OwnNetwork() {
      @Override
      public NeuralNetwork arrays() {
        return graph;
      }

      @Override
      public String configuration() {
        return graph.getConfiguration().toJson();
      }

      @Override
      public List<String> inputs() {
        return graph.getConfiguration().getNetworkInputs();
      }

      @Override
      public List<String> outputs() {
        return graph.getConfiguration().getNetworkOutputs();
      }

      @Override
      public void record(int iterations, int epochs, double score) {
        graph.getConfiguration().setIterationCount(iterations);
        graph.getConfiguration().setEpochCount(epochs);
        graph.setScore(score);
      }
    };
  }
}
