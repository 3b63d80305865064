import java.util.Map;
import org.graphrun.dl4j.GraphrunSameDiff;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/** Hands graphrun a live SameDiff graph and ND4J's own arrays, in any order or view. There is no file. */
public class FromSameDiff {
  public static void main(String[] args) {
    SameDiff sd = SameDiff.create();
    SDVariable in = sd.placeHolder("in", DataType.FLOAT, -1, 4);
    SDVariable hidden = sd.math().tanh(in.mmul(sd.var("w1", Nd4j.rand(DataType.FLOAT, 4, 8))));
    sd.nn().softmax("out", hidden.mmul(sd.var("w2", Nd4j.rand(DataType.FLOAT, 8, 3))), 1);

    Map<String, INDArray> inputs = Map.of("in", Nd4j.rand(DataType.FLOAT, 4, 5).transpose());
    try (GraphrunSameDiff model = GraphrunSameDiff.of(sd)) {
      INDArray y = model.outputSingle(inputs, "out");
      System.out.println("graphrun agrees with SameDiff: " + y.equalsWithEps(sd.outputSingle(inputs, "out"), 1e-5));
    }
  }
}
