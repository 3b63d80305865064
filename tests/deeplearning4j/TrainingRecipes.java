import java.util.*;
import java.util.function.Function;
import org.deeplearning4j.nn.conf.*;
import org.deeplearning4j.nn.conf.constraint.*;
import org.deeplearning4j.nn.conf.graph.ElementWiseVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.nd4j.autodiff.samediff.*;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.learning.config.*;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;
import org.nd4j.linalg.ops.transforms.Transforms;
import org.nd4j.linalg.schedule.*;

/** Small models with random sizes, layers and training settings, each with a batch. */
final class TrainingRecipes extends NetworkRecipes {
  static final Map<String, Function<TrainingRecipes, Trainee>> TRAINED = new TreeMap<>();

  static {
    for (String name : List.of("convolution", "recurrent", "masked_pooling", "mixed_layouts", "attention", "volumes",
        "autoencoder", "locally_connected", "locally_connected_1d", "deconvolution_3d", "capsules", "masking")) {
      TRAINED.put(name, r -> r.withLabels(ALL.get(name).apply(r)));
    }
    TRAINED.put("images", TrainingRecipes::images);
    TRAINED.put("losses", TrainingRecipes::losses);
    TRAINED.put("residual", TrainingRecipes::residual);
    TRAINED.put("samediff", TrainingRecipes::sameDiff);
  }

  private static final double EPSILON = 1e-3; // so that no updater blows rounding errors up into whole steps

  TrainingRecipes(String name) {
    super(name);
  }

  private ISchedule schedule() {
    ScheduleType counted = ScheduleType.ITERATION;
    return c.oneOf(new FixedSchedule(0.01), new StepSchedule(counted, 0.02, 0.5, 2), new PolySchedule(counted, 0.01, 2, 2),
        new ExponentialSchedule(counted, 0.02, 0.7), new InverseSchedule(counted, 0.02, 0.5, 2),
        new SigmoidSchedule(counted, 0.02, 0.5, 1), new CycleSchedule(counted, 0.005, 0.02, 3, 1, 0.5));
  }

  private IUpdater updater() {
    return c.oneOf(new Sgd(schedule()), new Nesterovs(schedule(), 0.8), new AdaDelta(0.9, 1e-5),
        Adam.builder().learningRateSchedule(schedule()).epsilon(EPSILON).build(), new AMSGrad(0.01, 0.8, 0.9, EPSILON),
        new Nadam(0.01, 0.8, 0.9, EPSILON), new RmsProp(0.01, 0.9, EPSILON), new AdaGrad(0.01, EPSILON));
  }

  @Override
  NeuralNetConfiguration.Builder settings() {
    return super.settings().updater(updater());
  }

  /** For layers in which M2.1 applies these where it should. */
  private NeuralNetConfiguration.Builder restrainedSettings() {
    NeuralNetConfiguration.Builder settings = settings().l1(c.oneOf(0.0, 0.01)).l2Bias(c.oneOf(0.0, 0.1))
        .gradientNormalization(c.oneOf(GradientNormalization.values())).gradientNormalizationThreshold(0.2);
    if (c.coin()) settings.biasUpdater(updater());
    if (c.coin()) settings.constrainWeights(c.oneOf(new MaxNormConstraint(0.5, 1), new UnitNormConstraint(0)));
    return c.coin() ? settings.l2(0.1) : settings.weightDecay(0.1, c.coin());
  }

  /** Ends the layers with a loss that suits what they give. */
  @Override
  SavedNetwork stack(InputType input, Layer... layers) {
    Layer[] all = Arrays.copyOf(layers, layers.length + 1);
    all[layers.length] = switch (super.stack(input, layers).outputs().get("output").rank()) {
      case 2 -> new LossLayer.Builder(LossFunction.L2).activation(Activation.TANH).build();
      case 3 -> new RnnLossLayer.Builder(LossFunction.L2).activation(Activation.TANH).build();
      case 4 -> new CnnLossLayer.Builder(LossFunction.L2).activation(Activation.TANH).build();
      default -> new Cnn3DLossLayer.Builder(channelsLast ? Convolution3D.DataFormat.NDHWC : Convolution3D.DataFormat.NCDHW)
          .lossFunction(LossFunction.L2).activation(Activation.TANH).build();
    };
    return super.stack(input, all);
  }

  private Trainee images() {
    inputs.put("input", channelsLast ? values(3, 11, 13, channels) : values(3, channels, 11, 13));
    return withLabels(stack(InputType.convolutional(11, 13, channels, imageFormat()),
        new ConvolutionLayer.Builder(2, 2).dataFormat(imageFormat()).nOut(2).activation(Activation.TANH).build(),
        c.oneOf(pooling(), rearranging(), convolution()), new DenseLayer.Builder().nOut(3).build()));
  }

  private Trainee losses() {
    inputs.put("input", values(c.between(2, 9), 5));
    LossFunction loss = c.oneOf(LossFunction.MSE, LossFunction.L1, LossFunction.XENT, LossFunction.MCXENT,
        LossFunction.COSINE_PROXIMITY, LossFunction.HINGE, LossFunction.SQUARED_HINGE, LossFunction.KL_DIVERGENCE,
        LossFunction.MEAN_ABSOLUTE_ERROR, LossFunction.MEAN_ABSOLUTE_PERCENTAGE_ERROR, LossFunction.POISSON,
        LossFunction.MEAN_SQUARED_LOGARITHMIC_ERROR, LossFunction.WASSERSTEIN);
    Layer middle = c.oneOf(new DenseLayer.Builder().nOut(4).hasLayerNorm(c.coin()).activation(activation()).build(),
        new PReLULayer.Builder().inputShape(6).build(), new AutoEncoder.Builder().nOut(4).build());
    MultiLayerNetwork network = new MultiLayerNetwork(restrainedSettings().miniBatch(c.coin())
        .list(new DenseLayer.Builder().nOut(6).activation(c.oneOf(Activation.values())).build(), middle,
            new OutputLayer.Builder(loss).nOut(3)
                .activation(loss == LossFunction.MCXENT ? Activation.SOFTMAX : Activation.SIGMOID).build())
        .setInputType(InputType.feedForward(5)).build());
    network.init();
    return withLabels(randomized(network));
  }

  private Trainee residual() {
    inputs.put("input", values(4, channels, 6, 5));
    ComputationGraph graph = new ComputationGraph(settings().l2(0.05).convolutionMode(ConvolutionMode.Same).graphBuilder()
        .addInputs("input")
        .addLayer("wide", new ConvolutionLayer.Builder(3, 3).nOut(channels).hasBias(false).activation(Activation.IDENTITY)
            .build(), "input")
        .addLayer("norm", new BatchNormalization.Builder().useLogStd(true).build(), "wide")
        .addVertex("joined", new ElementWiseVertex(c.oneOf(ElementWiseVertex.Op.values())), "norm", "input")
        .addLayer("pooled", new GlobalPoolingLayer.Builder(c.oneOf(PoolingType.values())).build(), "joined")
        .addLayer("output", new OutputLayer.Builder().nOut(3).activation(Activation.SOFTMAX).build(), "pooled")
        .setOutputs("output").setInputTypes(InputType.convolutional(6, 5, channels)).build());
    graph.init();
    return withLabels(randomized(graph));
  }

  private Trainee sameDiff() {
    SameDiff sd = c.sd;
    int width = c.between(2, 9);
    SDVariable x = sd.placeHolder("x", type, -1, 5).mmul(sd.var("w1", values(5, width).dup(c.oneOf('c', 'f'))))
        .add(sd.var("b1", values(width)));
    SDVariable hidden = c.oneOf(sd.math().tanh(x), sd.nn().relu(x, 0), sd.nn().softplus(x), sd.nn().swish(x), sd.nn().elu(x));
    SDVariable y = hidden.mmul(sd.var("w2", values(width, 3)));
    SDVariable labels = sd.placeHolder("labels", type, -1, 3);
    sd.setLossVariables(switch (c.between(0, 2)) {
      case 0 -> sd.loss().softmaxCrossEntropy("loss", labels, y, null);
      case 1 -> sd.loss().meanSquaredError("loss", labels, y, null);
      default -> sd.math().square(y.sub(labels)).mean("loss");
    });
    sd.setTrainingConfig(TrainingConfig.builder().updater(updater()).l2(c.oneOf(0.0, 0.1)).dataSetFeatureMapping("x")
        .dataSetLabelMapping("labels").build());
    return new Trainee(sd, new DataSet(values(6, 5), Transforms.softmax(values(6, 3))));
  }

  private Trainee withLabels(SavedNetwork saved) {
    long[] shape = saved.outputs().get("output").shape();
    INDArray labels = shape.length == 2 ? Transforms.softmax(values(shape)) : values(shape);
    INDArray mask = shape.length == 2 && c.coin() ? values(shape[0], 1).gt(-0.5).castTo(type) : null;
    return new Trainee(saved.model(), new DataSet(inputs.get("input"), labels, inputs.get("input_mask"), mask));
  }
}
