import java.util.Map;
import org.nd4j.autodiff.samediff.*;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.impl.layers.convolution.config.*;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.config.*;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.weights.LSTMLayerWeights;
import org.nd4j.linalg.api.ops.impl.shape.tensorops.TensorArray;

/** Whole models and control flow, among them what M2.1 can save but not load. */
final class ModelRecipes {
  static void addTo(Map<String, Case.Recipe> all) {
    all.put("model_mlp", (c, sd) -> c.out(mlp(c, c.input(c.between(1, 3), 20), 16, 16, 5)));
    all.put("model_lenet", (c, sd) -> c.out(lenet(c, c.input(c.between(1, 2), 1, 28, 28), 4, 6, 20)));
    all.put("model_encoder", (c, sd) -> c.out(encoder(c, c.input(c.between(1, 2), 5, 16), 2, 2)));
    all.put("model_lstm_tagger", (c, sd) -> {
      SDVariable x = sd.gather(c.weights(30, 8), c.indices(30, 2, c.between(2, 6)), 0);
      for (int layer = 0; layer < 2; ++layer) {
        LSTMLayerWeights weights = LSTMLayerWeights.builder().weights(c.weights(2, 8, 16)).rWeights(c.weights(2, 4, 16)).bias(c.weights(2, 16)).build();
        x = sd.rnn.lstmLayer(x, weights, LSTMLayerConfig.builder().lstmdataformat(LSTMDataFormat.NTS)
            .directionMode(LSTMDirectionMode.BIDIR_CONCAT).retFullSequence(true).retLastH(false).retLastC(false).build())[0];
      }
      c.out(sd.nn.softmax(dense(c, x.reshape(-1, 8), 8, 3)));
    });

    all.put("loop_reading_outside", (c, sd) -> {
      SDVariable w = c.weights(4, 4);
      SDVariable limit = c.indices(6);
      SDVariable shift = sd.math.tanh(c.input(4));
      c.out(sd.whileLoop(new SDVariable[] {sd.constant(0), c.input(2, 4)}, (s, v) -> v[0].lt(limit),
          (s, v) -> new SDVariable[] {v[0].add(1), s.math.tanh(v[1].mmul(w).add(shift))}));
    });
    all.put("loop_growing_its_state", (c, sd) -> c.out(sd.whileLoop(new SDVariable[] {c.indices(4), c.input(2)}, (s, v) -> v[0].gt(0),
        (s, v) -> new SDVariable[] {v[0].sub(1), s.concat(0, v[1], v[1].mul(2))})));
    all.put("loop_filling_an_array", (c, sd) -> {
      TensorArray array = sd.tensorArray(DataType.FLOAT);
      SDVariable[] end = sd.whileLoop(new SDVariable[] {sd.constant(0), c.input(3), array.getVar()}, (s, v) -> v[0].lt(4),
          (s, v) -> new SDVariable[] {v[0].add(1), v[1].mul(0.5), array.write(v[2], v[0], v[1])});
      c.out(array.stack(end[2]));
    });
    all.put("branch_on_an_outside_flag", (c, sd) -> {
      SDVariable flag = c.input().gt(0);
      SDVariable w = c.weights(3);
      c.out(sd.whileLoop(new SDVariable[] {c.indices(4).add(1), c.input(3)}, (s, v) -> v[0].gt(0),
          (s, v) -> new SDVariable[] {v[0].sub(1), s.ifCond(t -> t.identity(flag), t -> v[1].add(w), t -> v[1].mul(2))}));
    });
    all.put("array_with_any_first_flow", (c, sd) -> {
      SDVariable x = c.input(2, 2);
      TensorArray array = sd.tensorArray(DataType.FLOAT);
      c.out(array.stack(array.write(array.write(c.weights(1), 0, x.add(1)), 1, x.neg())));
    });
  }

  /** Not `nn.linear`, which the oneDNN build runs slowly, and in the encoder wrongly. */
  private static SDVariable dense(Case c, SDVariable x, long in, long out) {
    double limit = Math.sqrt(3.0 / in);
    return x.mmul(c.sd.var(c.uniform(-limit, limit, in, out))).add(c.weights(out));
  }

  /** Dense layers with tanh between them, then softmax. */
  static SDVariable mlp(Case c, SDVariable x, long... widths) {
    long in = x.getShape()[1];
    for (int layer = 0; layer < widths.length; in = widths[layer++]) {
      x = dense(c, layer == 0 ? x : c.sd.math.tanh(x), in, widths[layer]);
    }
    return c.sd.nn.softmax(x);
  }

  static SDVariable lenet(Case c, SDVariable x, long first, long second, long hidden) {
    SameDiff sd = c.sd;
    long in = 1;
    for (long out : new long[] {first, second}) {
      double limit = Math.sqrt(3.0 / (25 * in));
      x = sd.cnn.conv2d(x, sd.var(c.uniform(-limit, limit, 5, 5, in, out)), c.weights(out),
          Conv2DConfig.builder().kH(5).kW(5).paddingMode(PaddingMode.VALID).build());
      x = sd.cnn.maxPooling2d(sd.nn.relu(x, 0), Pooling2DConfig.builder().kH(2).kW(2).sH(2).sW(2).paddingMode(PaddingMode.VALID).build());
      in = out;
    }
    return sd.nn.softmax(dense(c, sd.nn.relu(dense(c, x.reshape(-1, 16 * second), 16 * second, hidden), 0), hidden, 10));
  }

  /** A post-norm transformer encoder over [batch, tokens, width]. */
  static SDVariable encoder(Case c, SDVariable input, int layers, long heads) {
    SameDiff sd = c.sd;
    long tokens = input.getShape()[1];
    long width = input.getShape()[2];
    SDVariable x = input.reshape(-1, width);
    for (int layer = 0; layer < layers; ++layer) {
      SDVariable[] qkv = new SDVariable[3];
      for (int k = 0; k < 3; ++k) qkv[k] = dense(c, x, width, width).reshape(-1, tokens, heads, width / heads).permute(0, 2, 1, 3);
      SDVariable weights = sd.nn.softmax(sd.mmul(qkv[0], qkv[1], false, true, false).div(Math.sqrt(width / heads)));
      SDVariable attended = sd.mmul(weights, qkv[2]).permute(0, 2, 1, 3).reshape(-1, width);
      x = normalized(c, x.add(dense(c, attended, width, width)), width);
      x = normalized(c, x.add(dense(c, sd.nn.gelu(dense(c, x, width, 4 * width)), 4 * width, width)), width);
    }
    return x.reshape(-1, tokens, width);
  }

  private static SDVariable normalized(Case c, SDVariable x, long width) {
    return c.sd.nn.layerNorm(x, c.sd.var(c.uniform(0.5, 1.5, width)), c.weights(width), false, 1);
  }
}
