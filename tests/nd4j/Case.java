import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.*;
import java.util.stream.*;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/** A graph under construction with its inputs, and the random choices that shape it. */
final class Case {
  interface Recipe {
    void build(Case c, SameDiff sd);
  }

  final SameDiff sd = SameDiff.create();
  final Map<String, INDArray> inputs = new LinkedHashMap<>();
  final List<String> outputs = new ArrayList<>();
  private final Random random;

  Case(String name) {
    random = new Random(new SplittableRandom(name.hashCode()).nextLong());
  }

  int between(int least, int most) {
    return least + random.nextInt(most - least + 1);
  }

  boolean coin() {
    return random.nextBoolean();
  }

  double real(double least, double most) {
    return least + random.nextDouble() * (most - least);
  }

  @SafeVarargs
  final <T> T oneOf(T... choices) {
    return choices[random.nextInt(choices.length)];
  }

  long[] shape(int rank) {
    return LongStream.generate(() -> between(2, 5)).limit(rank).toArray();
  }

  int[] permutation(int size) {
    List<Integer> order = IntStream.range(0, size).boxed().collect(Collectors.toList());
    Collections.shuffle(order, random);
    return order.stream().mapToInt(i -> i).toArray();
  }

  /** At least one, in rising order. */
  int[] axes(int rank) {
    return Arrays.stream(permutation(rank)).limit(between(1, rank)).sorted().toArray();
  }

  INDArray uniform(double least, double most, long... shape) {
    long count = Arrays.stream(shape).reduce(1, (a, b) -> a * b);
    double[] values = random.doubles(count, least, most).toArray();
    return Nd4j.createFromArray(values).castTo(DataType.FLOAT).reshape(shape);
  }

  SDVariable input(INDArray value) {
    String name = "x" + inputs.size();
    inputs.put(name, value);
    return sd.placeHolder(name, value.dataType(), value.shape());
  }

  SDVariable input(long... shape) {
    return input(uniform(-1, 1, shape));
  }

  /** An input of whole numbers from 0 to `limit` - 1. */
  SDVariable indices(int limit, long... shape) {
    return input(uniform(0, limit - 0.01, shape).castTo(DataType.INT32));
  }

  SDVariable weights(long... shape) {
    return sd.var(uniform(-0.5, 0.5, shape));
  }

  SDVariable ints(int... values) {
    return sd.constant(Nd4j.createFromArray(values));
  }

  void out(SDVariable... results) {
    for (SDVariable result : results) outputs.add(result.name());
  }

  /** Writes a case folder. The expected values come from the graph in memory, never from a reloaded file. */
  void write(Path folder) throws IOException {
    Files.createDirectories(folder);
    sd.asFlatFile(folder.resolve("model.fb").toFile());
    String inputFiles = saveAll(folder, "in", inputs);
    String expectedFiles = saveAll(folder, "out", new TreeMap<>(sd.output(inputs, outputs)));
    Files.writeString(
        folder.resolve("case.json"),
        "{\"model\": \"model.fb\", \"inputs\": %s, \"expected\": %s}\n".formatted(inputFiles, expectedFiles));
  }

  static String saveAll(Path folder, String prefix, Map<String, INDArray> arrays) throws IOException {
    List<String> entries = new ArrayList<>();
    for (var entry : arrays.entrySet()) {
      String file = prefix + entries.size() + ".npy";
      Files.write(folder.resolve(file), npy(entry.getValue()));
      entries.add("\"%s\": \"%s\"".formatted(entry.getKey(), file));
    }
    return "{" + String.join(", ", entries) + "}";
  }

  /** ND4J's own writer mishandles scalars, bools and empty arrays. */
  private static byte[] npy(INDArray array) {
    DataType type = array.dataType();
    String kind = type == DataType.BOOL ? "b" : type.isFPType() ? "f" : type.isSigned() ? "i" : "u";
    long[] shape = array.isEmpty() && array.rank() == 0 ? new long[] {0} : array.shape();
    String extents = Arrays.stream(shape).mapToObj(n -> n + ",").collect(Collectors.joining());
    String header = "{'descr': '<%s%d', 'fortran_order': False, 'shape': (%s)}\n".formatted(kind, type.width(), extents);
    int size = (int) array.length() * type.width();
    ByteBuffer file = ByteBuffer.allocate(10 + header.length() + size).order(ByteOrder.LITTLE_ENDIAN);
    file.put("\u0093NUMPY\1\0".getBytes(StandardCharsets.ISO_8859_1));
    file.putShort((short) header.length()).put(header.getBytes(StandardCharsets.ISO_8859_1));
    if (size > 0) file.put(array.dup('c').data().pointer().asByteBuffer().limit(size));
    return file.array();
  }
}
