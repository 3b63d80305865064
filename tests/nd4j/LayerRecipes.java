import java.util.*;
import org.nd4j.autodiff.loss.LossReduce;
import org.nd4j.autodiff.samediff.*;
import org.nd4j.enums.DataFormat;
import org.nd4j.enums.ImageResizeMethod;
import org.nd4j.enums.WeightsFormat;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.impl.layers.convolution.config.*;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.config.*;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.weights.LSTMLayerWeights;

/** The layers of networks, with random shapes and options. */
final class LayerRecipes {
  static void addTo(Map<String, Case.Recipe> all) {
    addConvolutions(all);
    addImages(all);
    addNormalizations(all);
    addRecurrent(all);
    addLosses(all);
  }

  private static PaddingMode padding(Case c) {
    return c.oneOf(PaddingMode.SAME, PaddingMode.VALID);
  }

  private static SDVariable image(Case c, boolean channelsLast, long channels) {
    long height = c.between(6, 11);
    long width = c.between(6, 11);
    return channelsLast ? c.input(2, height, width, channels) : c.input(2, channels, height, width);
  }

  private static Conv2DConfig conv2d(Case c) {
    return Conv2DConfig.builder().kH(c.between(1, 3)).kW(c.between(1, 3)).sH(c.between(1, 4)).sW(c.between(1, 2))
        .pH(c.between(0, 2)).pW(c.between(0, 1)).dH(c.between(1, 2)).dW(c.between(1, 2)).paddingMode(padding(c))
        .dataFormat(c.oneOf("NCHW", "NHWC")).weightsFormat(c.oneOf(WeightsFormat.values())).build();
  }

  private static SDVariable filters(Case c, WeightsFormat format, long height, long width, long in, long out) {
    if (format == WeightsFormat.YXIO) return c.weights(height, width, in, out);
    return format == WeightsFormat.OIYX ? c.weights(out, in, height, width) : c.weights(out, height, width, in);
  }

  private static SDVariable filters(Case c, Conv2DConfig config, long in, long out) {
    return filters(c, config.getWeightsFormat(), config.getKH(), config.getKW(), in, out);
  }

  private static void addConvolutions(Map<String, Case.Recipe> all) {
    all.put("conv1d", (c, sd) -> {
      Conv1DConfig config = Conv1DConfig.builder().k(c.between(1, 3)).s(c.between(1, 4)).p(c.between(0, 2)).d(c.between(1, 2))
          .paddingMode(c.oneOf(PaddingMode.values())).dataFormat(c.oneOf("NCW", "NWC")).build();
      c.out(sd.cnn.conv1d(c.input(2, 8, 8), c.weights(config.getK(), 8, 3), c.weights(3), config));
    });
    all.put("conv2d", (c, sd) -> {
      Conv2DConfig config = conv2d(c);
      c.out(sd.cnn.conv2d(image(c, config.isNHWC(), 3), filters(c, config, 3, 4), c.weights(4), config));
    });
    all.put("depthwise", (c, sd) -> {
      Conv2DConfig config = conv2d(c);
      config.setWeightsFormat(WeightsFormat.YXIO); // Java does not save it for this op
      c.out(sd.cnn.depthWiseConv2d(image(c, config.isNHWC(), 3), filters(c, config, 3, 2), c.weights(6), config));
    });
    all.put("separable", (c, sd) -> {
      Conv2DConfig config = conv2d(c);
      c.out(sd.cnn.separableConv2d(image(c, config.isNHWC(), 3), filters(c, config, 3, 2),
          filters(c, config.getWeightsFormat(), 1, 1, 6, 4), c.weights(4), config));
    });
    all.put("conv3d", (c, sd) -> {
      Conv3DConfig config = Conv3DConfig.builder().kD(2).kH(1).kW(3).sD(c.between(1, 2)).sH(c.between(1, 4)).sW(c.between(1, 2))
          .pD(c.between(0, 1)).pW(c.between(0, 2)).dD(c.between(1, 2)).paddingMode(padding(c)).dataFormat(c.oneOf("NCDHW", "NDHWC")).build();
      c.out(sd.cnn.conv3d(c.input(1, 4, 4, 7, 4), c.weights(2, 1, 3, 4, 2), config));
    });
    all.put("deconv2d", (c, sd) -> {
      DeConv2DConfig config = DeConv2DConfig.builder().kH(c.between(1, 4)).kW(3).sH(c.between(1, 4)).sW(c.between(1, 2))
          .pH(c.between(0, 1)).pW(c.between(0, 1)).dH(c.between(1, 2)).isSameMode(c.coin()).dataFormat(c.oneOf("NCHW", "NHWC")).build();
      c.out(sd.cnn.deconv2d(c.input(2, 3, 4, 3), c.weights(config.getKH(), 3, 2, 3), c.weights(2), config));
    });
    all.put("deconv3d", (c, sd) -> {
      DeConv3DConfig config = DeConv3DConfig.builder().kD(2).kH(1).kW(3).sD(c.between(1, 3)).sH(c.between(1, 2)).sW(c.between(1, 2))
          .pW(c.between(0, 1)).dD(c.between(1, 2)).isSameMode(c.coin()).dataFormat(c.oneOf("NCDHW", "NDHWC")).build();
      c.out(sd.cnn.deconv3d(c.input(1, 3, 2, 4, 3), c.weights(2, 1, 3, 2, 3), c.weights(2), config));
    });
    all.put("pool2d", (c, sd) -> {
      Pooling2DConfig config = Pooling2DConfig.builder().kH(c.between(2, 3)).kW(c.between(1, 3)).sH(c.between(1, 2)).sW(c.between(1, 5))
          .pH(c.between(0, 1)).dH(c.between(1, 2)).paddingMode(padding(c)).isNHWC(c.coin()).extra(c.between(0, 1)).build();
      SDVariable x = image(c, config.isNHWC(), 2);
      c.out(sd.cnn.maxPooling2d(x, config), sd.cnn.avgPooling2d(x, config));
    });
    all.put("pool3d", (c, sd) -> {
      Pooling3DConfig config = Pooling3DConfig.builder().kD(2).kH(c.between(1, 3)).kW(2).sD(c.between(1, 2)).sH(c.between(1, 2)).sW(1)
          .pD(c.between(0, 1)).dD(1).dH(1).dW(c.between(1, 2)).isSameMode(c.coin()).isNCDHW(c.coin()).build();
      SDVariable x = c.input(1, 4, 5, 6, 4);
      c.out(sd.cnn.maxPooling3d(x, config), sd.cnn.avgPooling3d(x, config));
    });
    all.put("im2col", (c, sd) -> c.out(sd.cnn.im2Col(image(c, false, 2), Conv2DConfig.builder().kH(2).kW(3).sH(c.between(1, 2))
        .pH(c.between(0, 1)).dW(c.between(1, 2)).paddingMode(PaddingMode.VALID).build())));
    all.put("patches", (c, sd) ->
        c.out(sd.cnn.extractImagePatches(image(c, true, 2), 2, 3, c.between(1, 3), c.between(1, 2), c.between(1, 2), 1, false)));
    all.put("blocks", (c, sd) -> {
      DataFormat format = c.oneOf(DataFormat.values());
      c.out(sd.cnn.spaceToDepth(c.input(2, 4, 6, 4), 2, format), sd.cnn.depthToSpace(c.input(2, 8, 3, 8), 2, format));
      c.out(sd.cnn.upsampling2d(c.input(c.shape(4)), c.between(1, 3), 2, c.coin()), sd.cnn.upsampling3d(c.input(c.shape(5)), c.coin(), 2, 1, 3));
    });
  }

  private static void addImages(Map<String, Case.Recipe> all) {
    for (ImageResizeMethod method : ImageResizeMethod.values()) {
      all.put(method.name(), (c, sd) ->
          c.out(sd.image.imageResize(image(c, true, 2), c.ints(c.between(2, 19), c.between(2, 19)), false, c.coin(), method)));
    }
    all.put("resize_to_the_same_size", (c, sd) -> c.out(sd.image.imageResize(c.input(1, 5, 6, 2), c.ints(5, c.between(6, 7)),
        c.oneOf(ImageResizeMethod.ResizeGaussian, ImageResizeMethod.ResizeMitchellcubic))));
    all.put("resize_bicubic", (c, sd) -> {
      int mode = c.between(0, 2);
      c.out(sd.image.resizeBiCubic(image(c, true, 3), c.ints(c.between(4, 19), c.between(4, 19)), mode == 1, mode == 2));
    });
    all.put("resize_bilinear", (c, sd) -> {
      int mode = c.between(0, 2);
      c.out(sd.image.resizeBiLinear(image(c, true, 3), c.between(1, 19), c.between(2, 19), mode == 1, mode == 2));
    });
    all.put("crop_and_resize", (c, sd) -> c.out(sd.image.cropAndResize(image(c, true, 2), c.input(c.uniform(-0.2, 1.2, 5, 4)),
        c.indices(2, 5), c.ints(c.between(1, 4), c.between(1, 4)), c.real(0, 1))));
    all.put("colour", (c, sd) -> {
      SDVariable x = c.input(c.uniform(0, 1, 2, 3, 4, 3));
      c.out(sd.image.adjustHue(x, c.real(-1, 1)), sd.image.adjustSaturation(x, c.real(0, 3)), sd.image.rgbToHsv(x), sd.image.hsvToRgb(x));
      c.out(sd.image.adjustContrast(x.add(0), c.real(0, 2)));
    });
  }

  private static void addNormalizations(Map<String, Case.Recipe> all) {
    all.put("batch_norm", (c, sd) -> {
      long[] shape = c.shape(c.between(2, 5));
      int axis = c.between(1, shape.length - 1);
      long n = shape[axis];
      c.out(sd.nn.batchNorm(c.input(shape), c.weights(n), sd.var(c.uniform(0.5, 2, n)), c.weights(n), c.weights(n), 1e-3, axis));
    });
    all.put("layer_norm", (c, sd) -> {
      long[] shape = c.shape(c.between(2, 4));
      boolean first = c.coin();
      long n = shape[first ? 1 : shape.length - 1];
      c.out(sd.nn.layerNorm(c.input(shape), c.weights(n), c.weights(n), first, c.axes(shape.length)));
    });
    all.put("response_norm", (c, sd) -> c.out(sd.cnn.localResponseNormalization(image(c, true, 5), LocalResponseNormalizationConfig.builder()
        .alpha(c.real(0.1, 1)).beta(c.real(0.3, 1)).bias(c.real(1, 2)).depth(c.between(1, 6)).build())));
    all.put("attention", (c, sd) -> {
      SDVariable mask = c.coin() ? c.indices(2, 2, 5).castTo(DataType.FLOAT) : null;
      c.out(sd.nn.dotProductAttention(c.input(2, 3, 4, 2), c.input(2, 3, 4, 5), c.input(2, 3, 6, 5), mask, c.coin()));
      c.out(sd.nn.multiHeadDotProductAttention(c.input(2, 4, 3), c.input(2, 6, 5), c.input(2, 7, 5), c.weights(2, 3, 4),
          c.weights(2, 3, 6), c.weights(2, 3, 7), c.weights(6, 4), mask, c.coin()));
    });
  }

  private static void addRecurrent(Map<String, Case.Recipe> all) {
    all.put("lstm", (c, sd) -> {
      LSTMDirectionMode direction = c.oneOf(LSTMDirectionMode.values());
      LSTMDataFormat format = direction == LSTMDirectionMode.BIDIR_EXTRA_DIM ? LSTMDataFormat.T2NS
          : c.oneOf(LSTMDataFormat.TNS, LSTMDataFormat.NTS, LSTMDataFormat.NST);
      boolean both = direction.ordinal() >= 2;
      java.util.function.Function<long[], SDVariable> weights = shape ->
          c.weights(both ? java.util.stream.LongStream.concat(Arrays.stream(new long[] {2}), Arrays.stream(shape)).toArray() : shape);
      LSTMActivations[] plain = {LSTMActivations.TANH, LSTMActivations.RELU, LSTMActivations.SIGMOID,
          LSTMActivations.HARD_SIGMOID, LSTMActivations.SOFTSIGN, LSTMActivations.SOFTPLUS};
      LSTMLayerConfig config = LSTMLayerConfig.builder().lstmdataformat(format).directionMode(direction)
          .gateAct(c.oneOf(LSTMActivations.SIGMOID, LSTMActivations.HARD_SIGMOID)).cellAct(c.oneOf(plain)).outAct(c.oneOf(plain))
          .cellClip(c.oneOf(0.0, 0.3)).retFullSequence(true).retLastH(c.coin()).retLastC(c.coin()).build();
      LSTMLayerWeights layer = LSTMLayerWeights.builder().weights(weights.apply(new long[] {4, 12})).rWeights(weights.apply(new long[] {3, 12}))
          .bias(c.coin() ? weights.apply(new long[] {12}) : null).peepholeWeights(c.coin() ? weights.apply(new long[] {9}) : null).build();
      boolean hasState = c.coin();
      c.out(sd.rnn.lstmLayer(c.input(4, 4, 4), hasState ? weights.apply(new long[] {4, 3}) : null,
          hasState ? weights.apply(new long[] {4, 3}) : null, c.coin() ? c.indices(4, 4).add(1) : null, layer, config));
    });
    all.put("gru", (c, sd) -> {
      long n = c.between(2, 4); // ND4J corrupts its memory with one unit
      c.out(sd.rnn.gru(c.input(c.between(1, 5), 2, 3), c.input(2, n), c.weights(3, 3 * n), c.weights(n, 3 * n), c.weights(3 * n)));
    });
  }

  private static void addLosses(Map<String, Case.Recipe> all) {
    LossReduce[] reductions = LossReduce.values();
    all.put("losses", (c, sd) -> {
      SDVariable labels = c.input(c.uniform(0.1, 0.9, 2, 3, 4));
      SDVariable predicted = c.input(c.uniform(0.1, 0.9, 2, 3, 4));
      SDVariable weights = c.oneOf(null, c.indices(3, 2, 1, 4).castTo(DataType.FLOAT), c.indices(2, 1, 3, 1).castTo(DataType.FLOAT));
      c.out(sd.loss.huberLoss(labels, predicted, weights, c.oneOf(reductions), 0.3), sd.loss.logLoss(labels, predicted, weights, c.oneOf(reductions), 1e-3));
      c.out(sd.loss.sigmoidCrossEntropy(labels, predicted, weights, c.oneOf(reductions), c.oneOf(0.0, 0.2)));
    });
    all.put("softmax_loss", (c, sd) -> {
      boolean series = c.coin();
      long[] shape = series ? new long[] {2, 3, 4} : new long[] {3, 4};
      SDVariable weights = c.oneOf(null, series ? c.input(2, 3) : null);
      c.out(sd.loss.softmaxCrossEntropy(sd.nn.softmax(c.input(shape)), c.input(shape), weights, c.oneOf(reductions), c.oneOf(0.0, 0.2)));
    });
    all.put("sparse_softmax_loss", (c, sd) -> c.out(sd.loss.sparseSoftmaxCrossEntropy(c.input(2, 3, 4), c.indices(4, 2, 3))));
    all.put("pairwise_loss", (c, sd) ->
        c.out(sd.loss.meanPairwiseSquaredError(c.input(3, 4), c.input(3, 4), c.oneOf(null, c.input(3, 1)), c.oneOf(reductions))));
  }
}
