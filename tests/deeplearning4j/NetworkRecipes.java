import java.util.*;
import java.util.function.Function;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.conf.*;
import org.deeplearning4j.nn.conf.graph.*;
import org.deeplearning4j.nn.conf.graph.rnn.*;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.conf.layers.convolutional.*;
import org.deeplearning4j.nn.conf.layers.recurrent.*;
import org.deeplearning4j.nn.conf.layers.util.*;
import org.deeplearning4j.nn.conf.layers.variational.*;
import org.deeplearning4j.nn.conf.ocnn.OCNNOutputLayer;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.layers.util.IdentityLayer;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;

/** Small networks with random sizes and options. */
class NetworkRecipes {
  static final Map<String, Function<NetworkRecipes, SavedNetwork>> ALL = new TreeMap<>();

  static {
    ALL.put("convolution", r -> r.onImages(r.convolution()));
    ALL.put("pooling", r -> r.onImages(r.pooling()));
    ALL.put("rearranging", r -> r.onImages(r.rearranging()));
    ALL.put("locally_connected", r -> r.onImages(r.locallyConnected()));
    ALL.put("recurrent", r -> r.onSeries(r.wrapped()));
    ALL.put("masked_pooling", NetworkRecipes::maskedPooling);
    ALL.put("mixed_layouts", NetworkRecipes::mixedLayouts);
    ALL.put("attention", NetworkRecipes::attention);
    ALL.put("volumes", NetworkRecipes::volumes);
    ALL.put("autoencoder", NetworkRecipes::autoencoder);
    ALL.put("capsules", NetworkRecipes::capsules);
    ALL.put("locally_connected_1d", NetworkRecipes::locallyConnected1d);
    ALL.put("deconvolution_3d", NetworkRecipes::deconvolution3d);
    ALL.put("masking", NetworkRecipes::masking);
    ALL.put("one_class", NetworkRecipes::oneClass);
    ALL.put("space_to_batch", r -> r.onImages(r.spaceToBatch()));
    ALL.put("vertices", NetworkRecipes::vertices);
  }

  final Case c;
  final DataType type;
  final int channels;
  final boolean channelsLast;
  final Map<String, INDArray> inputs = new LinkedHashMap<>();

  NetworkRecipes(String name) {
    c = new Case(name);
    type = c.oneOf(DataType.FLOAT, DataType.FLOAT, DataType.DOUBLE);
    channels = c.between(2, 4);
    channelsLast = c.coin();
  }

  Activation activation() {
    return c.oneOf(Activation.TANH, Activation.SIGMOID, Activation.RELU, Activation.LEAKYRELU, Activation.ELU,
        Activation.HARDTANH, Activation.RELU6, Activation.GELU, Activation.SWISH, Activation.SOFTSIGN);
  }

  CNN2DFormat imageFormat() {
    return channelsLast ? CNN2DFormat.NHWC : CNN2DFormat.NCHW;
  }

  RNNFormat seriesFormat() {
    return channelsLast ? RNNFormat.NWC : RNNFormat.NCW;
  }

  private int[] pair(int least, int most) {
    return new int[] {c.between(least, most), c.between(least, most)};
  }

  private ConvolutionMode mode() {
    return c.oneOf(ConvolutionMode.Truncate, ConvolutionMode.Same);
  }

  Layer convolution() {
    ConvolutionLayer.BaseConvBuilder<?> builder = c.<ConvolutionLayer.BaseConvBuilder<?>>oneOf(
        new ConvolutionLayer.Builder().dataFormat(imageFormat()).nOut(3),
        new Deconvolution2D.Builder().dataFormat(imageFormat()).nOut(3),
        new DepthwiseConvolution2D.Builder().dataFormat(imageFormat()).depthMultiplier(2),
        new SeparableConvolution2D.Builder().dataFormat(imageFormat()).depthMultiplier(2).nOut(3));
    ConvolutionMode mode = mode();
    builder.kernelSize(pair(1, 3)).stride(pair(1, 3)).dilation(pair(1, 2)).convolutionMode(mode);
    builder.padding(mode == ConvolutionMode.Same ? new int[2] : pair(0, 1)).hasBias(c.coin()).activation(activation());
    return builder.build();
  }

  Layer pooling() {
    ConvolutionMode mode = mode();
    return new SubsamplingLayer.Builder(c.oneOf(PoolingType.MAX, PoolingType.AVG, PoolingType.PNORM))
        .dataFormat(imageFormat()).kernelSize(pair(2, 3)).stride(pair(1, 3)).dilation(pair(1, 2)).pnorm(c.between(1, 3))
        .padding(mode == ConvolutionMode.Same ? new int[2] : pair(0, 1)).convolutionMode(mode)
        .avgPoolIncludePadInDivisor(c.coin()).build();
  }

  Layer rearranging() {
    return c.oneOf(
        new Upsampling2D.Builder().size(pair(1, 3)).dataFormat(imageFormat()).build(),
        new SpaceToDepthLayer.Builder().blocks(2).dataFormat(imageFormat()).build(),
        new ZeroPaddingLayer.Builder(1, 0, 2, 3).dataFormat(imageFormat()).build(),
        new Cropping2D.Builder(1, 0, 2, 3).dataFormat(imageFormat()).build(),
        new LocalResponseNormalization.Builder(2, c.between(2, 5), 0.3, 0.75).dataFormat(imageFormat()).build(),
        new BatchNormalization.Builder().dataFormat(imageFormat()).lockGammaBeta(true)
            .gamma(c.oneOf(1.0, 2.0)).beta(c.oneOf(0.0, 0.5)).build());
  }

  private Layer locallyConnected() {
    return new LocallyConnected2D.Builder().dataFormat(imageFormat()).nIn(channels).nOut(3).kernelSize(pair(1, 3))
        .stride(pair(1, 2)).convolutionMode(mode()).hasBias(c.coin()).activation(activation()).build();
  }

  Layer recurrent() {
    BaseRecurrentLayer.Builder<?> builder = c.<BaseRecurrentLayer.Builder<?>>oneOf(
        new LSTM.Builder().gateActivationFunction(c.oneOf(Activation.SIGMOID, Activation.HARDSIGMOID)),
        new GravesLSTM.Builder(), new SimpleRnn.Builder());
    return builder.dataFormat(seriesFormat()).nIn(channels).nOut(3).activation(activation()).build();
  }

  private Layer wrapped() {
    Bidirectional.Mode mode = c.oneOf(Bidirectional.Mode.values());
    return switch (c.between(0, 7)) {
      case 0 -> recurrent();
      case 1 -> new Bidirectional(mode, recurrent());
      case 2 -> new LastTimeStep(recurrent());
      case 3 -> new Bidirectional(mode, new LastTimeStep(recurrent()));
      case 4 -> new LastTimeStep(new Bidirectional(mode, recurrent()));
      case 5 -> new MaskZeroLayer(recurrent(), 0);
      case 6 -> new MaskZeroLayer(new LastTimeStep(recurrent()), 0);
      default -> new GravesBidirectionalLSTM.Builder().dataFormat(seriesFormat()).nIn(channels).nOut(3)
          .activation(activation()).build();
    };
  }

  private SavedNetwork maskedPooling() {
    addSeries("input", false);
    ConvolutionMode mode = c.oneOf(ConvolutionMode.Truncate, ConvolutionMode.Same, ConvolutionMode.Causal);
    return stack(InputType.recurrent(channels),
        new Convolution1DLayer.Builder().kernelSize(c.between(1, 3)).stride(c.between(1, 2)).convolutionMode(mode).nOut(3)
            .activation(activation()).build(),
        new GlobalPoolingLayer.Builder(c.oneOf(PoolingType.values())).build());
  }

  private SavedNetwork mixedLayouts() {
    addSeries("input", channelsLast);
    inputs.remove("input_mask");
    RNNFormat other = channelsLast ? RNNFormat.NCW : RNNFormat.NWC;
    return stack(null, new LSTM.Builder().dataFormat(seriesFormat()).nIn(channels).nOut(3).build(),
        new SimpleRnn.Builder().dataFormat(other).nIn(3).nOut(2).build());
  }

  private SavedNetwork attention() {
    addSeries("input", false);
    boolean projects = c.coin();
    int heads = projects ? 2 : 1;
    int width = projects ? 4 : channels;
    return stack(InputType.recurrent(channels, inputs.get("input").size(2)), c.coin()
        ? new SelfAttentionLayer.Builder().nIn(channels).nOut(width).nHeads(heads).projectInput(projects).build()
        : new RecurrentAttentionLayer.Builder().nIn(channels).nOut(width).nHeads(heads).projectInput(projects)
            .hasBias(c.coin()).activation(activation()).build());
  }

  private SavedNetwork volumes() {
    Convolution3D.DataFormat format = channelsLast ? Convolution3D.DataFormat.NDHWC : Convolution3D.DataFormat.NCDHW;
    inputs.put("input", channelsLast ? values(2, 5, 6, 7, channels) : values(2, channels, 5, 6, 7));
    return stack(null,
        new Convolution3D.Builder().dataFormat(format).nIn(channels).nOut(3).kernelSize(2, 1, 3).stride(1, 2, 1)
            .convolutionMode(mode()).activation(activation()).build(),
        new Subsampling3DLayer.Builder(c.oneOf(PoolingType.MAX, PoolingType.AVG)).dataFormat(format).kernelSize(2, 2, 2)
            .stride(1, 1, 2).convolutionMode(mode()).build(),
        new Upsampling3D.Builder(format, 2).build());
  }

  private SavedNetwork deconvolution3d() {
    Convolution3D.DataFormat format = channelsLast ? Convolution3D.DataFormat.NDHWC : Convolution3D.DataFormat.NCDHW;
    inputs.put("input", channelsLast ? values(2, 3, 4, 5, channels) : values(2, channels, 3, 4, 5));
    ConvolutionMode mode = mode();
    int margin = mode == ConvolutionMode.Same ? 0 : c.between(0, 1);
    return stack(null, new Deconvolution3D.Builder().dataFormat(format).nIn(channels).nOut(3)
        .kernelSize(c.between(1, 3), c.between(1, 3), c.between(2, 3)).stride(c.between(1, 2), c.between(1, 3), c.between(1, 2))
        .dilation(1, c.between(1, 2), 1).padding(0, margin, margin).convolutionMode(mode).hasBias(c.coin())
        .activation(activation()).build());
  }

  private SavedNetwork capsules() {
    inputs.put("input", values(2, channels, 7, 6));
    PrimaryCapsules.Builder primary = new PrimaryCapsules.Builder(c.between(2, 4), 2).kernelSize(pair(2, 3)).stride(pair(1, 2))
        .convolutionMode(mode()).hasBias(c.coin());
    if (c.coin()) primary.useLeakyReLU(c.oneOf(0.0, 0.2));
    Layer routed = new CapsuleLayer.Builder(3, 4, c.between(1, 3)).hasBias(c.coin()).build();
    InputType images = InputType.convolutional(7, 6, channels);
    return c.coin()
        ? stack(images, primary.build(), routed)
        : stack(images, primary.build(), routed, new CapsuleStrengthLayer.Builder().build());
  }

  private SavedNetwork locallyConnected1d() {
    int steps = c.between(5, 8);
    inputs.put("input", values(2, channels, steps));
    ConvolutionMode mode = mode();
    return stack(InputType.recurrent(channels, steps), new LocallyConnected1D.Builder().nIn(channels).nOut(3)
        .kernelSize(c.between(1, 3)).stride(c.between(1, 2)).padding(mode == ConvolutionMode.Same ? 0 : c.between(0, 1))
        .convolutionMode(mode).hasBias(c.coin()).activation(activation()).build());
  }

  /** Keras's Masking as the importer builds it, and MaskLayer. */
  private SavedNetwork masking() {
    if (c.coin()) {
      addSeries("input", false);
      return stack(null, new LSTM.Builder().nIn(channels).nOut(3).build(), new MaskLayer());
    }
    addSeries("input", channelsLast);
    inputs.remove("input_mask");
    return stack(null, new MaskZeroLayer(new IdentityLayer("masking"), 0), new MaskZeroLayer(recurrent(), 0));
  }

  private SavedNetwork oneClass() {
    inputs.put("input", values(3, 5));
    return stack(null, new OCNNOutputLayer.Builder().nIn(5).hiddenLayerSize(c.between(2, 4)).activation(activation()).build());
  }

  private Layer spaceToBatch() {
    return new SpaceToBatchLayer.Builder<>(new int[] {2, c.between(1, 2)}, new int[][] {{1, 1}, {0, 2}})
        .dataFormat(imageFormat()).build();
  }

  private SavedNetwork autoencoder() {
    inputs.put("input", values(3, 5));
    return stack(null, new VariationalAutoencoder.Builder().nIn(5).nOut(2).encoderLayerSizes(4, 3).decoderLayerSizes(6)
        .activation(activation()).reconstructionDistribution(new CompositeReconstructionDistribution.Builder()
            .addDistribution(2, new GaussianReconstructionDistribution())
            .addDistribution(3, new BernoulliReconstructionDistribution()).build()).build(),
        new DenseLayer.Builder().nIn(2).nOut(3).build());
  }

  private SavedNetwork vertices() {
    addSeries("x", false);
    ComputationGraph graph = new ComputationGraph(settings().graphBuilder().addInputs("x")
        .addVertex("reversed", new ReverseTimeSeriesVertex("x"), "x")
        .addVertex("attended", new AttentionVertex.Builder().nInQueries(channels).nInKeys(channels).nInValues(channels)
            .nOut(4).nHeads(2).projectInput(true).build(), "x", "reversed", "x")
        .addVertex("unit", new L2NormalizeVertex(new int[] {1}, 1e-3), "attended")
        .addVertex("last", new LastTimeStepVertex("x"), "unit")
        .addVertex("folded", new ReshapeVertex(c.oneOf('c', 'f'), new int[] {3, 2, 2}, null), "last")
        .addLayer("steps", new ActivationLayer(Activation.IDENTITY), "unit")
        .addLayer("summary", new ActivationLayer(Activation.IDENTITY), "folded")
        .setOutputs("steps", "summary").validateOutputLayerConfig(false).build());
    graph.init();
    return randomized(graph);
  }

  private SavedNetwork onImages(Layer layer) {
    int height = 2 * c.between(3, 5);
    int width = 2 * c.between(3, 5);
    inputs.put("input", channelsLast ? values(2, height, width, channels) : values(2, channels, height, width));
    return stack(InputType.convolutional(height, width, channels, imageFormat()), layer);
  }

  private SavedNetwork onSeries(Layer layer) {
    addSeries("input", channelsLast);
    if (layer instanceof MaskZeroLayer) inputs.remove("input_mask");
    return stack(null, layer);
  }

  /** Some steps are zero, and mostly a mask says which. The first is always real. */
  void addSeries(String name, boolean timeFirst) {
    int steps = c.between(5, 8);
    INDArray mask = values(3, steps).gt(-0.4).castTo(type);
    mask.getColumn(0).assign(1);
    INDArray series = values(3, steps, channels).mul(mask.reshape(3, steps, 1));
    inputs.put(name, timeFirst ? series : series.permute(0, 2, 1).dup('c'));
    if (c.between(0, 3) > 0) inputs.put(name + "_mask", mask);
  }

  INDArray values(long... shape) {
    return c.uniform(-1, 1, shape).castTo(type);
  }

  NeuralNetConfiguration.Builder settings() {
    return new NeuralNetConfiguration.Builder().dataType(type);
  }

  SavedNetwork stack(InputType input, Layer... layers) {
    var list = settings().list(layers);
    MultiLayerNetwork network = new MultiLayerNetwork((input == null ? list : list.setInputType(input)).build());
    network.init();
    return randomized(network);
  }

  SavedNetwork randomized(Model model) {
    if (model.numParams() > 0) model.params().assign(values(model.params().shape()).mul(0.6));
    return new SavedNetwork(model, inputs);
  }
}
