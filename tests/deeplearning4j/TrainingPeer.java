import java.io.File;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.*;
import java.util.function.LongSupplier;
import org.deeplearning4j.nn.conf.*;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration.GraphBuilder;
import org.deeplearning4j.nn.conf.graph.ElementWiseVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.*;

/**
 * Deeplearning4j's side of bench/training.py.
 *
 * <p>TrainingPeer configure FOLDER writes NAME.json for each network. TrainingPeer time FOLDER SECONDS trains the folder's
 * model.zip on its input.npy and labels.npy, and prints the first losses, the median step and the peak memory.
 */
public final class TrainingPeer {
  private final GraphBuilder graph;
  private String last = "input";
  private int count;

  private TrainingPeer(IUpdater updater) {
    graph = new NeuralNetConfiguration.Builder().updater(updater).activation(Activation.IDENTITY).graphBuilder().addInputs(last);
  }

  public static void main(String[] arguments) throws Exception {
    if (arguments[0].equals("time")) {
      time(new File(arguments[1]), Double.parseDouble(arguments[2]));
      return;
    }
    Map<String, String> networks = Map.of("lenet", lenet(ConvolutionMode.Same, new Adam(1e-3)),
        "lenet_unpadded", lenet(ConvolutionMode.Truncate, new Nesterovs(0.01, 0.9)), "char_lstm", charLstm(), "resnet50", resNet50());
    for (var network : networks.entrySet()) Files.writeString(Path.of(arguments[1], network.getKey() + ".json"), network.getValue());
  }

  private static void time(File folder, double seconds) throws Exception {
    ComputationGraph network = ComputationGraph.load(new File(folder, "model.zip"), true);
    DataSet batch = new DataSet(
        Nd4j.createFromNpyFile(new File(folder, "input.npy")), Nd4j.createFromNpyFile(new File(folder, "labels.npy")));
    List<Double> losses = new ArrayList<>();
    List<Long> samples = new ArrayList<>();
    LongSupplier clock = "1".equals(System.getenv("OMP_NUM_THREADS"))
        ? ManagementFactory.getThreadMXBean()::getCurrentThreadCpuTime
        : System::nanoTime;
    // The first half is for the JIT compiler.
    for (long end = System.nanoTime() + (long) (2e9 * seconds); System.nanoTime() < end || samples.size() < 3; ) {
      long start = clock.getAsLong();
      network.fit(batch);
      samples.add(clock.getAsLong() - start);
      losses.add(network.score());
    }
    long[] timed = samples.stream().skip(samples.size() / 2).mapToLong(n -> n).sorted().toArray();
    String peak = Files.readString(Path.of("/proc/self/status")).split("VmHWM:\\s*")[1].split(" ")[0];
    System.out.printf("{\"losses\": %s, \"seconds\": %s, \"megabytes\": %d}%n", losses.subList(0, 2),
        timed[timed.length / 2] / 1e9, Long.parseLong(peak) / 1024);
  }

  private TrainingPeer then(Layer.Builder<?> layer) {
    graph.addLayer("layer" + ++count, layer.build(), last);
    last = "layer" + count;
    return this;
  }

  private String endWith(Layer.Builder<?> output, InputType input) {
    ComputationGraph network =
        new ComputationGraph(graph.addLayer("output", output.build(), last).setOutputs("output").setInputTypes(input).build());
    network.topologicalSortOrder(); // puts the order of the parameters in the configuration
    return network.getConfiguration().toJson();
  }

  private static String lenet(ConvolutionMode mode, IUpdater updater) {
    TrainingPeer net = new TrainingPeer(updater);
    for (int filters : new int[] {20, 50}) {
      net.then(new ConvolutionLayer.Builder(5, 5).nOut(filters).convolutionMode(mode).activation(Activation.RELU))
          .then(new SubsamplingLayer.Builder(PoolingType.MAX).kernelSize(2, 2).stride(2, 2));
    }
    return net.then(new DenseLayer.Builder().nOut(500).activation(Activation.RELU))
        .endWith(new OutputLayer.Builder().nOut(10).activation(Activation.SOFTMAX), InputType.convolutional(28, 28, 1));
  }

  private static String charLstm() {
    return new TrainingPeer(new Adam(1e-3)).then(new LSTM.Builder().nOut(200).activation(Activation.TANH))
        .then(new LSTM.Builder().nOut(200).activation(Activation.TANH))
        .endWith(new RnnOutputLayer.Builder().nOut(77).activation(Activation.SOFTMAX), InputType.recurrent(77));
  }

  private TrainingPeer convolve(int size, int stride, int filters) {
    return then(new ConvolutionLayer.Builder(size, size).stride(stride, stride).padding(size / 2, size / 2).nOut(filters).hasBias(false))
        .then(new BatchNormalization.Builder().useLogStd(false));
  }

  private TrainingPeer relu() {
    return then(new ActivationLayer.Builder().activation(Activation.RELU));
  }

  private void bottleneck(int width, int stride, boolean projects) {
    String entry = last;
    String shortcut = projects ? convolve(1, stride, 4 * width).last : entry;
    last = entry;
    convolve(1, 1, width).relu().convolve(3, stride, width).relu().convolve(1, 1, 4 * width);
    graph.addVertex("sum" + count, new ElementWiseVertex(ElementWiseVertex.Op.Add), last, shortcut);
    last = "sum" + count;
    relu();
  }

  private static String resNet50() {
    TrainingPeer net = new TrainingPeer(new Nesterovs(1e-4, 0.9)).convolve(7, 2, 64).relu()
        .then(new SubsamplingLayer.Builder(PoolingType.MAX).kernelSize(3, 3).stride(2, 2).padding(1, 1));
    int[] blocks = {3, 4, 6, 3};
    for (int stage = 0; stage < blocks.length; ++stage) {
      for (int block = 0; block < blocks[stage]; ++block) net.bottleneck(64 << stage, stage > 0 && block == 0 ? 2 : 1, block == 0);
    }
    return net.then(new GlobalPoolingLayer.Builder(PoolingType.AVG))
        .endWith(new OutputLayer.Builder().nOut(1000).activation(Activation.SOFTMAX), InputType.convolutional(224, 224, 3));
  }
}
