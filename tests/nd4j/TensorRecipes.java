import java.util.*;
import org.nd4j.autodiff.samediff.*;
import org.nd4j.enums.*;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.impl.scalar.ScalarRemainder;
import org.nd4j.linalg.api.ops.impl.scatter.*;
import org.nd4j.linalg.api.ops.impl.transforms.strict.Mish;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.indexing.conditions.*;

/** Arithmetic, reductions, shapes and indexing, with random shapes, axes and options. */
final class TensorRecipes {
  static void addTo(Map<String, Case.Recipe> all) {
    addArithmetic(all);
    addReductions(all);
    addShapes(all);
    addIndexing(all);
    addMatrices(all);
  }

  private static void addArithmetic(Map<String, Case.Recipe> all) {
    all.put("special_values", (c, sd) -> {
      SDVariable x = c.input(Nd4j.createFromArray(Float.NaN, 1 / 0f, -1 / 0f, -0f, 0f, 2.5f, -2.5f, 90f, -90f));
      SDVariable y = c.input(Nd4j.createFromArray(1f, Float.NaN, 2f, 0f, Float.NaN, -1f, 0f, 1 / 0f, 3f));
      c.out(sd.nn.relu(x, 0), sd.nn.relu6(x, 0), sd.max(x, y), sd.min(x, y), sd.scalarMax(x, 1), sd.scalarMin(x, 1));
      c.out(sd.nn.leakyRelu(x, 0.1), sd.nn.hardTanh(x), sd.nn.hardSigmoid(x), sd.math.sign(x), sd.math.step(x, 0));
      c.out(sd.clipByValue(x, -1, 1), sd.nn.sigmoid(x), sd.nn.elu(x), sd.math.round(x), sd.math.rectifiedTanh(x));
      c.out(sd.math.mergeMax(x, y));
    });
    all.put("remainders", (c, sd) -> {
      SDVariable x = c.input(c.uniform(-9, 9, 12));
      SDVariable y = c.input(c.uniform(-3, 3, 12));
      c.out(sd.math.mod(x, y), sd.math.floorMod(x, y), sd.math.floorDiv(x, y), sd.scalarFloorMod(x, 2));
      c.out(new ScalarRemainder(sd, x, 1.5).outputVariable(), new Mish(sd, x, false).outputVariable());
    });
    all.put("integer_arithmetic", (c, sd) -> {
      DataType type = c.oneOf(DataType.INT8, DataType.INT16, DataType.INT32, DataType.INT64);
      SDVariable x = c.input(c.uniform(-11, 11, 12).castTo(type));
      SDVariable y = c.input(c.uniform(1, 4, 12).castTo(type)).mul(c.oneOf(1, -1));
      c.out(sd.math.mod(x, y), sd.math.floorMod(x, y), sd.math.floorDiv(x, y), x.div(y), x.div(2), x.mul(2.5), x.gt(0.5));
      c.out(sd.math.pow(x, 2), sd.math.abs(x), sd.sum(x), sd.mean(x), sd.nn.relu(x, 1), sd.math.squaredDifference(x, y));
    });
    all.put("bit_rotations", (c, sd) -> {
      DataType type = c.oneOf(DataType.INT32, DataType.INT64);
      SDVariable x = c.input(c.uniform(0, 1e6, 6).castTo(type));
      SDVariable count = c.input(c.uniform(1, 30, 6).castTo(type));
      c.out(sd.bitwise.leftShiftCyclic(x, count), sd.bitwise.rightShiftCyclic(x, count), sd.bitwise.bitsHammingDistance(x, count));
    });
    all.put("conditions", (c, sd) -> {
      SDVariable x = c.indices(5, 4, 3).castTo(DataType.FLOAT).sub(2);
      Condition condition = c.oneOf(Conditions.equals(1), Conditions.notEquals(0), Conditions.absLessThan(2),
          Conditions.absGreaterThanOrEqual(2), Conditions.lessThanOrEqual(-1),  Conditions.epsEquals(1));
      c.out(sd.matchCondition(x, condition), sd.matchConditionCount(x, condition, c.coin(), c.between(0, 1)));
      c.out(sd.replaceWhere(x, 7, condition), sd.replaceWhere(x, c.input(4, 3), condition));
      c.out(sd.math.firstIndex(x, condition, c.between(0, 1)), sd.math.lastIndex(x, condition, c.between(0, 1)));
    });
    all.put("prelu", (c, sd) -> {
      long[] shape = c.shape(4);
      boolean last = c.coin();
      c.out(sd.nn.prelu(c.input(shape), c.weights(shape[last ? 3 : 1]), last ? 1 : 2, last ? 2 : 3));
    });
    all.put("clip_by_norm", (c, sd) -> c.out(sd.math.clipByNorm(c.input(c.shape(3)), c.real(0.5, 2), c.axes(3))));
  }

  private static void addReductions(Map<String, Case.Recipe> all) {
    all.put("reductions", (c, sd) -> {
      int rank = c.between(1, 4);
      SDVariable x = c.input(c.shape(rank));
      c.out(sd.sum(x, c.coin(), c.axes(rank)), sd.norm2(x, c.coin(), c.axes(rank)), sd.math.reduceAmin(x, c.coin(), c.axes(rank)));
      c.out(sd.variance(x, c.coin(), c.coin(), c.axes(rank)), sd.standardDeviation(x, c.coin(), c.coin(), c.axes(rank)));
      c.out(sd.argmax(x, c.axes(rank)), sd.math.logSumExp(x, c.axes(rank)), sd.math.standardize(x, c.axes(rank)));
      c.out(sd.math.moments(x, c.axes(rank), c.coin()));
      c.out(sd.sum(x, true), sd.math.logSumExp(x), sd.math.countZero(x, c.coin(), c.axes(rank)));
    });
    all.put("reductions_with_axes_input", (c, sd) -> {
      SDVariable x = c.input(c.shape(3));
      c.out(sd.math.sum(x, c.ints(c.axes(3)), c.coin()), sd.math.normMax(x, c.ints(c.axes(3)), c.coin()));
    });
    all.put("normalize_moments", (c, sd) ->
        c.out(sd.math.normalizeMoments(sd.constant(4f), c.input(5), c.input(5), 0)));
    all.put("distances", (c, sd) -> {
      long[] shape = c.shape(3);
      SDVariable x = c.input(shape);
      SDVariable y = c.input(shape);
      c.out(sd.math.euclideanDistance(x, y, c.coin(), false, c.axes(3)), sd.math.cosineSimilarity(x, y, c.coin(), false, c.axes(3)));
      c.out(sd.math.manhattanDistance(x, y, c.axes(3)), sd.dot(x, y, c.axes(3)), sd.math.cosineDistance(x, y));
    });
    all.put("distance_to_one_vector", (c, sd) ->
        c.out(sd.math.euclideanDistance(c.input(4, 4), c.coin() ? c.input(4) : c.input(1, 4), c.between(0, 1))));
    all.put("scans", (c, sd) -> {
      SDVariable x = c.input(c.shape(3));
      c.out(sd.cumsum(x, c.coin(), c.coin(), c.axes(3)), sd.cumprod(x, c.coin(), c.coin(), c.axes(3)));
    });
    all.put("softmax", (c, sd) -> {
      SDVariable x = c.input(c.shape(4));
      c.out(sd.nn.softmax(x, c.between(-4, 3)), sd.nn.logSoftmax(x, c.between(-4, 3)));
    });
    all.put("sorted_segments", (c, sd) -> {
      SDVariable x = c.input(6, 2);
      SDVariable ids = c.ints(0, 0, 1, c.between(1, 3), 3, 3);
      c.out(sd.segmentSum(x, ids), sd.segmentMean(x, ids), sd.segmentMax(x, ids), sd.segmentMin(x, ids), sd.segmentProd(x, ids));
    });
    all.put("unsorted_segments", (c, sd) -> {
      SDVariable x = c.coin() ? c.input(6, 2) : c.input(6);
      SDVariable ids = c.indices(4, 6);
      c.out(sd.unsortedSegmentSum(x, ids, 4), sd.unsortedSegmentMean(x, ids, 4), sd.unsortedSegmentSqrtN(x, ids, 4));
      c.out(sd.unsortedSegmentMax(x, ids, 4), sd.unsortedSegmentMin(x, ids, 4), sd.unsortedSegmentProd(x, ids, 4));
    });
    all.put("confusion_matrix", (c, sd) -> c.out(sd.math.confusionMatrix(c.indices(3, 9), c.indices(3, 9), c.input(9), 4)));
    all.put("is_max", (c, sd) -> c.out(sd.math.isMax(c.indices(4, c.shape(c.between(1, 3))).castTo(DataType.FLOAT))));
  }

  private static void addShapes(Map<String, Case.Recipe> all) {
    all.put("indexed_views", (c, sd) -> {
      SDVariable x = c.input(5, 4, 6);
      SDIndex[] indices = new SDIndex[c.between(1, 3)];
      Arrays.setAll(indices, k -> c.oneOf(SDIndex.all(), SDIndex.point(c.between(0, 3)), SDIndex.point(1, true),
          SDIndex.interval(1, 3), SDIndex.interval(0, 2, 4), SDIndex.interval(1, -1), SDIndex.point(-1)));
      c.out(x.get(indices));
    });
    all.put("strided_slice", (c, sd) -> {
      int newAxis = c.oneOf(0, 1, 2, 4);
      c.out(sd.stridedSlice(c.input(5, 4, 6), new long[] {c.between(0, 1), -3, 1}, new long[] {4, c.between(3, 9), -1},
          new long[] {c.between(1, 3), 1, c.between(1, 2)}, c.between(0, 7), c.between(0, 7), 0, newAxis, 0));
    });
    all.put("concat_scalars", (c, sd) -> {
      SDVariable x = c.input(c.shape(3));
      c.out(x.reshape(sd.concat(0, sd.sizeAt(x, c.between(0, 2)), sd.constant(Nd4j.createFromArray(-1L)))));
      c.out(sd.concat(0, sd.sum(x), sd.max(x)));
    });
    all.put("squeeze", (c, sd) -> c.out(sd.squeeze(c.input(1, 3, 1, 2), c.between(-4, 3))));
    all.put("flatten", (c, sd) -> c.out(sd.flatten(new SDVariable[] {c.input(c.shape(3)), c.input(c.shape(2))}, c.oneOf("c", "f"))));
    all.put("split", (c, sd) -> c.out(sd.splitV(c.input(6, 6), c.ints(1, 2, 3), 3, c.between(-2, 1))));
    all.put("pad", (c, sd) -> {
      SDVariable amounts = sd.constant(c.uniform(0, 2.9, 3, 2).castTo(DataType.INT32));
      c.out(sd.nn.pad(c.input(3, 4, 5), amounts, c.oneOf(PadMode.values()), c.real(-1, 1)));
    });
    all.put("tile", (c, sd) -> c.out(sd.tile(c.input(2, 1, 3), c.between(1, 3), c.between(1, 3), c.between(1, 2))));
    all.put("reverse", (c, sd) -> c.out(sd.reverse(c.input(c.shape(3)), c.axes(3))));
    all.put("reverse_sequence", (c, sd) -> {
      int[] axes = c.permutation(3);
      c.out(sd.reverseSequence(c.input(4, 4, 4), c.indices(5, 4), axes[0], axes[1]));
    });
    all.put("range", (c, sd) -> {
      c.out(sd.range(c.between(-3, 0), c.real(3, 9), c.oneOf(1.0, 0.1, 2.0), DataType.FLOAT), sd.range(9, -c.between(9, 14), -2, DataType.INT32));
      c.out(sd.range(0, c.between(1, 30) / 10.0, 0.1, c.oneOf(DataType.FLOAT, DataType.DOUBLE)));
    });
    all.put("linspace", (c, sd) -> c.out(sd.linspace(c.oneOf(DataType.FLOAT, DataType.DOUBLE), -1, c.real(0, 3), c.between(1, 6))));
    all.put("meshgrid", (c, sd) -> c.out(sd.math.meshgrid(new SDVariable[] {c.input(2), c.input(3), c.input(4)}, c.coin())));
  }

  private static void addIndexing(Map<String, Case.Recipe> all) {
    all.put("gather", (c, sd) -> {
      SDVariable x = c.input(4, 4, 4);
      c.out(sd.gather(x, c.indices(4, c.shape(c.between(1, 2))), c.between(-3, 2)), sd.gather(x, new int[] {2}, c.between(0, 2)));
      c.out(sd.gatherNd(x, c.indices(4, 2, 3, c.between(1, 3))));
    });
    all.put("embedding_lookup", (c, sd) -> c.out(sd.math.embeddingLookup(c.weights(6, 3), c.indices(6, c.shape(1)), PartitionMode.MOD)));
    all.put("scatter", (c, sd) -> {
      SDVariable indices = c.indices(3, 2, 2);
      SDVariable updates = c.input(c.uniform(0.5, 2, 2, 2, 3));
      c.out(sd.scatterAdd(c.input(4, 3), indices, updates), sd.scatterDiv(c.input(4, 3), indices, updates), sd.scatterMax(c.input(4, 3), indices, updates));
    });
    all.put("scatter_nd", (c, sd) -> c.out(new ScatterNdSub(sd, c.input(4, 3, 2), c.indices(3, 5, 2), c.input(5, 2)).outputVariable()));
    all.put("one_hot", (c, sd) -> c.out(sd.oneHot(c.indices(5, 2, 3).add(0), 4, c.between(-1, 2), 2, -1, c.oneOf(DataType.FLOAT, DataType.INT32))));
    all.put("sequence_mask", (c, sd) -> c.out(sd.sequenceMask(c.indices(6, c.shape(c.between(1, 2))), c.between(2, 7), DataType.FLOAT)));
    all.put("sequence_mask_with_input", (c, sd) -> c.out(sd.sequenceMask(c.indices(6, 5), sd.constant(c.between(6, 8)), DataType.FLOAT)));
    all.put("where", (c, sd) -> c.out(sd.where(c.input(3, 3), c.input(3, 3), (c.coin() ? c.input(3) : c.input(3, 3)).gt(0))));
    all.put("partition", (c, sd) -> c.out(sd.dynamicPartition(c.input(4, 3), c.ints(1, 0, c.between(0, 1), 1), 2)));
    all.put("stitch", (c, sd) -> c.out(sd.dynamicStitch(new SDVariable[] {c.ints(3, 0), c.ints(1, 2, c.between(0, 4))}, c.input(2, 3), c.input(3, 3))));
  }

  private static void addMatrices(Map<String, Case.Recipe> all) {
    all.put("matmul", (c, sd) -> {
      long[] shape = c.oneOf(new long[] {4, 4}, new long[] {2, 4, 4}, new long[] {3, 2, 4, 4});
      c.out(sd.mmul(c.input(shape), c.input(shape), c.coin(), c.coin(), c.coin()));
    });
    all.put("matmul_with_vectors", (c, sd) -> {
      SDVariable v = c.input(4);
      c.out(sd.mmul(v, v), sd.mmul(v, c.input(4, 4), false, c.coin(), false), sd.mmul(c.input(4, 4), v, c.coin(), false, false));
    });
    all.put("tensor_matmul", (c, sd) -> c.out(sd.tensorMmul(c.input(3, 3, 3), c.input(3, 3), new int[] {c.between(0, 2)}, c.between(0, 1))));
    all.put("linear", (c, sd) -> c.out(sd.nn.linear(c.input(3, 4), c.weights(4, 5), c.weights(5))));
    all.put("diagonals", (c, sd) -> {
      SDVariable x = c.input(2, c.between(2, 4), c.between(2, 4));
      c.out(sd.linalg.triu(x, c.between(-2, 2)), sd.linalg.matrixBandPart(x, c.between(-1, 1), c.between(-1, 1))[0]);
      c.out(sd.math.diag(c.input(c.shape(c.between(1, 2)))), sd.math.diagPart(c.input(3, 3, 3, 3)), sd.math.trace(c.input(3, 3)));
      c.out(sd.math.setDiag(c.input(2, 3, 4), c.input(2, 3)), sd.linalg.tri(DataType.FLOAT, 3, 4, c.between(-1, 2)));
    });
    all.put("eye", (c, sd) -> c.out(sd.math.eye(c.between(1, 3)), sd.math.eye(2, 3, DataType.DOUBLE, 2, c.between(1, 2))));
  }
}
