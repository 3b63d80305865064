import java.io.IOException;
import org.deeplearning4j.nn.conf.graph.*;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayer;
import org.nd4j.linalg.activations.Activation;

/** Usage: WriteNetworksOf091 FOLDER. Adds the classes that came after 0.7.2. */
public final class WriteNetworksOf091 extends WriteEarlyNetworks {
  private WriteNetworksOf091(String folder) {
    super(folder);
  }

  public static void main(String[] arguments) throws IOException {
    new WriteNetworksOf091(arguments[0]).writeAll();
  }

  @Override
  void writeAll() throws IOException {
    super.writeAll();
    stack("pooled_lstm", values(2, 3, 6), InputType.recurrent(3), new LSTM.Builder().nOut(4).activation(Activation.TANH).build(),
        new GlobalPoolingLayer.Builder(PoolingType.AVG).build(), output());
    stack("conv_1d", values(2, 3, 9), InputType.recurrent(3),
        new Convolution1DLayer.Builder(3).nIn(3).nOut(4).activation(Activation.TANH).build(),
        new Subsampling1DLayer.Builder().kernelSize(2).stride(1).build(), stepOutput());
    stack("padded_and_frozen", values(2, 3, 5, 6), InputType.convolutional(5, 6, 3),
        new ZeroPaddingLayer.Builder(1, 0, 2, 1).build(),
        new FrozenLayer(new ConvolutionLayer.Builder(2, 2).nIn(3).nOut(4).activation(Activation.ELU)
            .convolutionMode(org.deeplearning4j.nn.conf.ConvolutionMode.Truncate).build()),
        new GlobalPoolingLayer.Builder(PoolingType.MAX).build(),
        new CenterLossOutputLayer.Builder().nOut(3).activation(Activation.SOFTMAX).build());
    graph("facenet", values(3, 4), graphBuilder()
        .addLayer("features", dense(4, Activation.TANH), "in").addVertex("scaled", new ScaleVertex(0.3), "features")
        .addVertex("shifted", new ShiftVertex(0.2), "scaled").addVertex("unit", new L2NormalizeVertex(new int[] {1}, 1e-6), "shifted")
        .addLayer("out", output(), "unit").setInputTypes(InputType.feedForward(4)));
  }
}
