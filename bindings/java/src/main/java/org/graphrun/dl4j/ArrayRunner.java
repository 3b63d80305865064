package org.graphrun.dl4j;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;
import java.util.function.BiFunction;
import org.graphrun.Context;
import org.graphrun.DType;
import org.graphrun.Input;
import org.graphrun.Model;
import org.graphrun.Tensor;
import org.nd4j.linalg.api.ndarray.INDArray;

/** Runs a model on INDArrays. Any number of threads may use it at once. */
final class ArrayRunner {
  /** What a run gave, without the data. */
  private static final class Forecast {
    final List<Object> request;
    final Map<String, DType> dtypes = new LinkedHashMap<>();
    final Map<String, long[]> shapes = new LinkedHashMap<>();

    Forecast(List<Object> request, Map<String, Tensor> results) {
      this.request = request;
      results.forEach((name, tensor) -> {
        dtypes.put(name, tensor.dtype());
        shapes.put(name, tensor.shape());
      });
    }
  }

  private final Map<String, Input> declared;
  private final BiFunction<Map<String, Tensor>, String[], Map<String, Tensor>> run;
  private final BiConsumer<Map<String, Tensor>, Map<String, ByteBuffer>> runInto;
  private final boolean shapesFollowShapes;
  private volatile Forecast last;

  /** If the inputs' shapes decide the outputs', a request like the last one is computed straight into its arrays. */
  ArrayRunner(Model model, boolean shapesFollowShapes) {
    declared = model.inputs();
    run = model::run;
    runInto = model::runInto;
    this.shapesFollowShapes = shapesFollowShapes;
  }

  /** Runs in one context of a network, with its state. */
  ArrayRunner(Model model, Context context) {
    declared = model.inputs();
    run = context::run;
    runInto = context::runInto;
    shapesFollowShapes = true;
  }

  /** Inputs are converted to the model's types, as Deeplearning4j and SameDiff convert them. */
  Map<String, INDArray> run(Map<String, INDArray> inputs, List<String> outputs) {
    List<INDArray> inUse = new ArrayList<>();
    Map<String, Tensor> tensors = new LinkedHashMap<>();
    List<Object> request = new ArrayList<>(outputs);
    inputs.forEach((name, array) -> {
      DType dtype = declared.containsKey(name) ? declared.get(name).dtype() : NDArrays.dtypeOf(array);
      INDArray dense = NDArrays.dense(array, dtype);
      inUse.add(dense);
      tensors.put(name, NDArrays.share(dense));
      request.add(List.of(name, dense.dataType(), Arrays.toString(dense.shape())));
    });
    try {
      Forecast forecast = last;
      return forecast != null && forecast.request.equals(request)
          ? runInto(tensors, forecast)
          : runAndCopy(tensors, outputs, request);
    } finally {
      Reference.reachabilityFence(inUse);
    }
  }

  private Map<String, INDArray> runAndCopy(Map<String, Tensor> inputs, List<String> outputs, List<Object> request) {
    Map<String, Tensor> results = run.apply(inputs, outputs.toArray(new String[0]));
    if (shapesFollowShapes) {
      last = new Forecast(request, results);
    }
    Map<String, INDArray> arrays = new LinkedHashMap<>();
    results.forEach((name, tensor) -> arrays.put(name, NDArrays.copyOf(tensor)));
    return arrays;
  }

  private Map<String, INDArray> runInto(Map<String, Tensor> inputs, Forecast forecast) {
    Map<String, INDArray> arrays = new LinkedHashMap<>();
    Map<String, ByteBuffer> buffers = new LinkedHashMap<>();
    forecast.shapes.forEach((name, shape) -> {
      arrays.put(name, NDArrays.allocate(forecast.dtypes.get(name), shape));
      buffers.put(name, NDArrays.memoryToFill(arrays.get(name)));
    });
    runInto.accept(inputs, buffers);
    return arrays;
  }
}
