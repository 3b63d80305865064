package org.graphrun.dl4j;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import org.nd4j.shade.jackson.databind.JsonNode;
import org.nd4j.shade.jackson.databind.ObjectMapper;

/**
 * The layers of a configuration.json, by the names that graphrun gives their values. It is read as plain JSON, since
 * Deeplearning4j's own classes refuse many files of its early releases.
 */
final class Topology {
  /** A layer, seen through any wrappers around it. */
  static final class Layer {
    private final List<String> classes = new ArrayList<>(); // in lower case and without "layer", outermost first
    private boolean channelsLast;

    private Layer(JsonNode outermost) {
      for (JsonNode layer = outermost; layer != null; layer = layer.has("layer") ? layer.get("layer") : layer.get("underlying")) {
        String name = layer.has("@class") ? layer.get("@class").asText() : layer.fieldNames().next();
        classes.add(name.substring(name.lastIndexOf('.') + 1).toLowerCase(Locale.ROOT).replace("layer", ""));
        layer = unwrapped(layer);
        channelsLast = layer.path("rnnDataFormat").asText().equals("NWC");
      }
    }

    private boolean isAnyOf(String... names) {
      return List.of(names).contains(classes.get(classes.size() - 1));
    }

    boolean isBidirectional() {
      return isAnyOf("bidirectional", "gravesbidirectionallstm");
    }

    /** The parts of its state: graphrun's name for each, by Deeplearning4j's. */
    Map<String, String> stateParts() {
      if (isAnyOf("lstm", "graveslstm")) {
        return Map.of("prevAct", "h", "prevMem", "c");
      }
      return isAnyOf("simplernn") ? Map.of("prevAct", "h") : Map.of();
    }

    boolean heedsLabelsMask() {
      return isAnyOf("output", "centerlossoutput", "loss", "rnnoutput");
    }

    boolean isChannelsLast() {
      return channelsLast;
    }
  }

  final boolean isGraph;
  final List<String> inputs = new ArrayList<>();
  final List<String> outputs = new ArrayList<>();
  final List<String> vertices = new ArrayList<>(); // layers too
  final Map<String, Layer> layers = new LinkedHashMap<>();

  /** The JSON must be one that graphrun has loaded. */
  Topology(String json) {
    JsonNode network;
    try {
      network = new ObjectMapper().readTree(json);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    isGraph = !network.has("confs");
    if (isGraph) {
      readGraph(network);
    } else {
      readStack(network.get("confs"));
    }
  }

  String layerAt(int index) {
    if (index < 0 || index >= layers.size()) {
      throw new IllegalArgumentException("there is no layer " + index + "; the network has " + layers.size());
    }
    return new ArrayList<>(layers.keySet()).get(index);
  }

  private void readGraph(JsonNode network) {
    network.get("networkInputs").forEach(name -> inputs.add(name.asText()));
    network.get("networkOutputs").forEach(name -> outputs.add(name.asText()));
    network.get("vertices").fields().forEachRemaining(vertex -> {
      vertices.add(vertex.getKey());
      JsonNode layer = unwrapped(vertex.getValue()).path("layerConf").get("layer");
      if (layer != null) {
        layers.put(vertex.getKey(), new Layer(layer));
      }
    });
  }

  /** Names the layers as read_layer_stack does, in serialization/dl4j/topology.cpp. */
  private void readStack(JsonNode confs) {
    Set<String> taken = new HashSet<>(List.of("", "input", "input_mask"));
    for (int index = 0; index < confs.size(); index++) {
      JsonNode layer = confs.get(index).get("layer");
      String name = unwrapped(layer).path("layerName").asText("");
      if (taken.contains(name) || (name.equals("output") && index + 1 < confs.size())) {
        name = "layer" + index;
      }
      while (!taken.add(name)) {
        name += "_";
      }
      vertices.add(name);
      layers.put(name, new Layer(layer));
    }
    inputs.add("input");
    outputs.add(layerAt(confs.size() - 1));
  }

  /** Up to 1.0.0-alpha, an object is the one member of another, as in {"dense": {...}}. */
  private static JsonNode unwrapped(JsonNode object) {
    return object.has("@class") ? object : object.elements().next();
  }
}
