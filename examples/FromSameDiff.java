import java.lang.ref.Reference;
import java.util.Map;
import org.graphrun.DType;
import org.graphrun.Model;
import org.graphrun.Tensor;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/** Hands graphrun a live SameDiff graph and ND4J's own memory: there is no file, and no array is copied. */
public class FromSameDiff {
  public static void main(String[] args) {
    SameDiff sd = SameDiff.create();
    SDVariable in = sd.placeHolder("in", DataType.FLOAT, -1, 4);
    SDVariable hidden = sd.math().tanh(in.mmul(sd.var("w1", Nd4j.rand(DataType.FLOAT, 4, 8))));
    sd.nn().softmax("out", hidden.mmul(sd.var("w2", Nd4j.rand(DataType.FLOAT, 8, 3))), 1);

    // Both must be in 'c' order and not views of other arrays; dup('c') gives such an array.
    INDArray x = Nd4j.rand(DataType.FLOAT, 5, 4);
    INDArray y = Nd4j.create(DataType.FLOAT, 5, 3);
    try (Model model = Model.load(sd.asFlatBuffers(false))) {
      model.runInto(Map.of("in", Tensor.of(DType.F32, x.data().asNio(), x.shape())), Map.of("out", y.data().asNio()));
      Reference.reachabilityFence(x); // its buffer does not keep its memory alive
    }

    INDArray expected = sd.outputSingle(Map.of("in", x), "out");
    System.out.println("graphrun agrees with SameDiff: " + y.equalsWithEps(expected, 1e-5));
  }
}
