import java.io.File;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.*;
import java.util.stream.Collectors;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.conf.*;
import org.deeplearning4j.nn.conf.graph.*;
import org.deeplearning4j.nn.conf.graph.rnn.*;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.conf.layers.variational.*;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.util.ModelSerializer;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.api.preprocessor.*;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

/** Usage: WriteEarlyNetworks FOLDER. Saves networks in 0.7.2 or 0.9.1, with what that release computes. */
public class WriteEarlyNetworks {
  private final Path folder;
  private final Random random = new Random(1);

  WriteEarlyNetworks(String folder) {
    this.folder = Path.of(folder);
  }

  public static void main(String[] arguments) throws IOException {
    new WriteEarlyNetworks(arguments[0]).writeAll();
  }

  void writeAll() throws IOException {
    for (Activation activation : Activation.values()) {
      if (activation == Activation.RRELU) continue; // see docs/deeplearning4j.md
      stack("dense_" + activation, values(3, 4), InputType.feedForward(4), dense(5, activation), output());
    }
    stack("embedding", Nd4j.create(new float[] {0, 3, 2}, new int[] {3, 1}), null,
        new EmbeddingLayer.Builder().nIn(4).nOut(5).activation(Activation.TANH).build(),
        new OutputLayer.Builder().nIn(5).nOut(3).activation(Activation.SOFTMAX).build());
    stack("autoencoders", values(3, 4), InputType.feedForward(4),
        new AutoEncoder.Builder().nOut(5).activation(Activation.SIGMOID).build(),
        new VariationalAutoencoder.Builder().nOut(2).encoderLayerSizes(4, 3).decoderLayerSizes(6).activation(Activation.TANH)
            .reconstructionDistribution(new BernoulliReconstructionDistribution()).build(), output());
    for (RBM.HiddenUnit unit : new RBM.HiddenUnit[] {RBM.HiddenUnit.BINARY, RBM.HiddenUnit.RECTIFIED, RBM.HiddenUnit.SOFTMAX}) {
      stack("rbm_" + unit, values(3, 4), InputType.feedForward(4),
          new RBM.Builder(unit, RBM.VisibleUnit.BINARY).nOut(5).activation(Activation.TANH).build(), output());
    }
    stack("batch_norm", values(3, 4), InputType.feedForward(4), dense(5, Activation.IDENTITY),
        new BatchNormalization.Builder().build(), new ActivationLayer.Builder().activation(Activation.RELU).build(),
        new DropoutLayer.Builder().dropOut(0.5).build(), output());
    writeImages();
    writeSeries();
    writeNormalized();
    writeGraphs();
  }

  private void writeImages() throws IOException {
    for (ConvolutionMode mode : new ConvolutionMode[] {ConvolutionMode.Truncate, ConvolutionMode.Same}) {
      stack("lenet_" + mode, values(2, 120), InputType.convolutionalFlat(10, 12, 1),
          new ConvolutionLayer.Builder(3, 2).nOut(4).stride(1, 2).convolutionMode(mode).activation(Activation.RELU).build(),
          new SubsamplingLayer.Builder(SubsamplingLayer.PoolingType.MAX).kernelSize(2, 2).stride(2, 2).convolutionMode(mode).build(),
          dense(6, Activation.TANH), output());
    }
    stack("alexnet", values(2, 3, 8, 8), InputType.convolutional(8, 8, 3),
        new ConvolutionLayer.Builder(3, 3).nOut(6).padding(1, 1).activation(Activation.RELU).build(),
        new LocalResponseNormalization.Builder().alpha(0.3).build(), new BatchNormalization.Builder().build(),
        new SubsamplingLayer.Builder(SubsamplingLayer.PoolingType.AVG).kernelSize(2, 2).stride(2, 2).build(), output());
  }

  private void writeSeries() throws IOException {
    stack("char_rnn", values(2, 3, 6), InputType.recurrent(3), lstm(4), lstm(5), stepOutput());
    stack("bidirectional", values(2, 3, 6), InputType.recurrent(3),
        new GravesBidirectionalLSTM.Builder().nOut(4).activation(Activation.SOFTSIGN).build(), dense(5, Activation.TANH),
        stepOutput());
  }

  private void writeNormalized() throws IOException {
    for (DataNormalization normalizer : List.of(new NormalizerStandardize(), new NormalizerMinMaxScaler(-1, 2),
        new ImagePreProcessingScaler(0, 1))) {
      normalizer.fitLabel(!(normalizer instanceof ImagePreProcessingScaler));
      normalizer.fit(new DataSet(values(20, 4).mul(50), values(20, 3)));
      MultiLayerNetwork network = network(InputType.feedForward(4), dense(5, Activation.TANH), output());
      INDArray raw = values(3, 4).mul(40);
      INDArray normalized = raw.dup();
      normalizer.transform(normalized);
      File file = write(normalizer.getClass().getSimpleName(), network, "input", raw, "output", network.output(normalized));
      try {
        ModelSerializer.addNormalizerToModel(file, normalizer);
      } catch (RuntimeException cannotSaveThisKind) {
        write(normalizer.getClass().getSimpleName(), network, "input", raw, "output", network.output(raw));
      }
    }
  }

  private void writeGraphs() throws IOException {
    graph("branches", values(3, 4), graphBuilder()
        .addLayer("zeta", dense(4, Activation.TANH), "in").addLayer("layer", dense(4, Activation.SIGMOID), "zeta")
        .addLayer("alpha", dense(4, Activation.RELU), "in")
        .addVertex("sum", new ElementWiseVertex(ElementWiseVertex.Op.Add), "layer", "alpha")
        .addVertex("part", new SubsetVertex(1, 2), "sum").addVertex("merged", new MergeVertex(), "part", "zeta")
        .addLayer("out", output(), "merged").setInputTypes(InputType.feedForward(4)));
    graph("seq2seq", values(2, 3, 5), graphBuilder()
        .addLayer("encoder", lstm(4), "in").addVertex("last", new LastTimeStepVertex("in"), "encoder")
        .addVertex("repeated", new DuplicateToTimeSeriesVertex("in"), "last").addLayer("decoder", lstm(5), "in", "repeated")
        .addLayer("out", stepOutput(), "decoder").setInputTypes(InputType.recurrent(3)));
  }

  /** M2.1 loads an early graph only if its layers have dropout. */
  static ComputationGraphConfiguration.GraphBuilder graphBuilder() {
    return new NeuralNetConfiguration.Builder().regularization(true).dropOut(0.9).graphBuilder().addInputs("in");
  }

  static Layer dense(int size, Activation activation) {
    return new DenseLayer.Builder().nOut(size).activation(activation).build();
  }

  static Layer lstm(int size) {
    return new GravesLSTM.Builder().nOut(size).activation(Activation.TANH).build();
  }

  static Layer output() {
    return new OutputLayer.Builder(LossFunction.MCXENT).nOut(3).activation(Activation.SOFTMAX).build();
  }

  static Layer stepOutput() {
    return new RnnOutputLayer.Builder(LossFunction.MCXENT).nOut(3).activation(Activation.SOFTMAX).build();
  }

  INDArray values(int... shape) {
    float[] values = new float[Arrays.stream(shape).reduce(1, (a, b) -> a * b)];
    for (int i = 0; i < values.length; ++i) values[i] = 2 * random.nextFloat() - 1;
    return Nd4j.create(values, shape, 'c');
  }

  void stack(String name, INDArray x, InputType type, Layer... layers) throws IOException {
    MultiLayerNetwork network = network(type, layers);
    write(name, network, "input", x, "output", network.output(x.dup(), false));
  }

  void graph(String name, INDArray x, ComputationGraphConfiguration.GraphBuilder builder) throws IOException {
    ComputationGraph graph = new ComputationGraph(builder.setOutputs("out").build());
    graph.init();
    randomize(graph);
    write(name, graph, "in", x, "out", graph.output(false, x.dup())[0]);
  }

  private MultiLayerNetwork network(InputType type, Layer... layers) {
    NeuralNetConfiguration.ListBuilder list = new NeuralNetConfiguration.Builder().list(layers);
    MultiLayerNetwork network = new MultiLayerNetwork((type == null ? list : list.setInputType(type)).build());
    network.init();
    randomize(network);
    return network;
  }

  private void randomize(Model model) {
    model.params().assign(values(model.params().shape()).mul(0.6));
    model.paramTable().forEach((name, values) -> {
      if (name.endsWith("_var")) values.addi(1);
    });
  }

  private File write(String name, Model model, String input, INDArray x, String output, INDArray y) throws IOException {
    Path place = Files.createDirectories(folder.resolve(name));
    File file = place.resolve("model.zip").toFile();
    ModelSerializer.writeModel(model, file, true);
    Files.write(place.resolve("in0.npy"), npy(x));
    Files.write(place.resolve("out0.npy"), npy(y));
    Files.writeString(place.resolve("case.json"), String.format(
        "{\"model\": \"model.zip\", \"inputs\": {\"%s\": \"in0.npy\"}, \"expected\": {\"%s\": \"out0.npy\"}}%n", input, output));
    return file;
  }

  private static byte[] npy(INDArray array) {
    String extents = Arrays.stream(array.shape()).mapToObj(Integer::toString).collect(Collectors.joining(", "));
    String header = "{'descr': '<f4', 'fortran_order': False, 'shape': (" + extents + ")}\n";
    ByteBuffer file = ByteBuffer.allocate(10 + header.length() + 4 * array.length()).order(ByteOrder.LITTLE_ENDIAN);
    file.put("\u0093NUMPY\1\0".getBytes(StandardCharsets.ISO_8859_1));
    file.putShort((short) header.length()).put(header.getBytes(StandardCharsets.ISO_8859_1));
    file.asFloatBuffer().put(array.dup('c').data().asFloat());
    return file.array();
  }
}
