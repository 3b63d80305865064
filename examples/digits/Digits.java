import java.io.File;
import org.deeplearning4j.nn.conf.ConvolutionMode;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.weights.WeightInit;
import org.nd4j.evaluation.classification.Evaluation;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Adam;

/** Plain Deeplearning4j. Usage: Digits create NETWORK.zip, or Digits evaluate NETWORK.zip IMAGES.npy LABELS.npy */
public final class Digits {
  public static void main(String[] arguments) throws Exception {
    File file = new File(arguments[1]);
    if (arguments[0].equals("create")) {
      create().save(file);
      return;
    }
    Evaluation evaluation = new Evaluation();
    evaluation.eval(Nd4j.createFromNpyFile(new File(arguments[3])),
        MultiLayerNetwork.load(file, false).output(Nd4j.createFromNpyFile(new File(arguments[2]))));
    System.out.printf("Deeplearning4j: %.2f%% of the held-out digits are right%n", 100 * evaluation.accuracy());
  }

  private static MultiLayerNetwork create() {
    MultiLayerNetwork network = new MultiLayerNetwork(new NeuralNetConfiguration.Builder()
        .seed(1).updater(new Adam(2e-3)).l2(1e-4).weightInit(WeightInit.RELU).activation(Activation.RELU)
        .convolutionMode(ConvolutionMode.Same)
        .list(
            new ConvolutionLayer.Builder(3, 3).nOut(16).build(),
            new ConvolutionLayer.Builder(3, 3).nOut(32).build(),
            new SubsamplingLayer.Builder(PoolingType.MAX).kernelSize(2, 2).stride(2, 2).build(),
            new DenseLayer.Builder().nOut(64).dropOut(0.8).build(),
            new OutputLayer.Builder().nOut(10).activation(Activation.SOFTMAX).build())
        .setInputType(InputType.convolutional(8, 8, 1)).build());
    network.init();
    return network;
  }
}
