package org.graphrun;

import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Deque;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/**
 * A graph on a device. Any number of threads may use it at once.
 *
 * <pre>{@code
 * try (Model model = Model.load(Path.of("model.fb"))) {
 *   float[] y = model.run(Map.of("x", Tensor.of(pixels, 1, 784))).get("y").toFloatArray();
 * }
 * }</pre>
 */
public final class Model implements AutoCloseable {
  private final long handle;
  private final Cleaner.Cleanable release;
  private final Map<String, Input> inputs;
  private final List<String> outputs;
  private final Map<String, List<String>> labels = new LinkedHashMap<>();
  private final String device;
  private final String deviceDescription;
  private final Deque<Context> idle = new ArrayDeque<>();
  private boolean closed;

  private Model(byte[] path, Object storage, int offset, int size, Options options) {
    long loaded = Native.load(path, storage, offset, size, Native.encode(options.device), options.precision.ordinal(),
        options.threads, options.memoryLimit, options.tune, options.seed, options.mapFiles, options.normalizer,
        options.revertLabels, options.exactShapes);
    handle = loaded;
    release = Native.CLEANER.register(this, () -> Native.releaseModel(loaded));
    Map<String, Input> declared = new LinkedHashMap<>();
    List<String> names = new ArrayList<>();
    Native.describe(handle, declared, names);
    inputs = Collections.unmodifiableMap(declared);
    outputs = List.copyOf(names);
    for (String output : outputs) {
      List<String> classes = new ArrayList<>();
      Native.labels(handle, Native.encode(output), classes);
      labels.put(output, List.copyOf(classes));
    }
    device = Native.decode(Native.device(handle, false));
    deviceDescription = Native.decode(Native.device(handle, true));
  }

  public static Model load(Path file) {
    return load(file, new Options());
  }

  /** The file is mapped: while the model is open, replace it by renaming another over it, never by writing to it. */
  public static Model load(Path file, Options options) {
    return new Model(Native.encode(file.toFile().getPath()), null, 0, 0, options);
  }

  public static Model load(ByteBuffer contents) {
    return load(contents, new Options());
  }

  /** From the buffer's position to its limit, such as those of SameDiff's {@code asFlatBuffers}. They are copied. */
  public static Model load(ByteBuffer contents, Options options) {
    Tensor bytes = Tensor.of(DType.U8, contents, contents.remaining());
    long[] layout = bytes.layout();
    return new Model(null, bytes.storage(), (int) layout[1], (int) layout[2], options);
  }

  /** The version of graphrun. */
  public static String version() {
    return Native.version();
  }

  public Map<String, Input> inputs() {
    return inputs;
  }

  /** The default outputs. */
  public List<String> outputs() {
    return outputs;
  }

  /** The class names that a default output's elements index, or those of its columns. Empty if it has none. */
  public List<String> labels(String output) {
    return labels.getOrDefault(output, List.of());
  }

  /** "cpu" or "cuda:N". */
  public String device() {
    return device;
  }

  /** One line on the hardware and the libraries in use. */
  public String deviceDescription() {
    return deviceDescription;
  }

  /** Computes the named values, or with no names, the default outputs. */
  public Map<String, Tensor> run(Map<String, Tensor> inputs, String... outputs) {
    return withContext(context -> context.run(inputs, outputs));
  }

  /** Writes each named value to a direct buffer, from its position on. The results are views of those buffers. */
  public Map<String, Tensor> runInto(Map<String, Tensor> inputs, Map<String, ByteBuffer> outputs) {
    return withContext(context -> context.runInto(inputs, outputs));
  }

  /** Compiles for inputs of these shapes, by running on zeros. */
  public void warmUp(Map<String, long[]> shapes, String... outputs) {
    withContext(context -> {
      context.warmUp(shapes, outputs);
      return null;
    });
  }

  /**
   * Compiles for all shapes from {@code least} to {@code most}, which name the same inputs. Axes with the same position
   * and the same bounds are taken to vary together.
   */
  public void warmUpRange(Map<String, long[]> least, Map<String, long[]> most, String... outputs) {
    withContext(context -> {
      context.warmUpRange(least, most, outputs);
      return null;
    });
  }

  public synchronized Context newContext() {
    if (closed) {
      throw new IllegalStateException("the model is closed");
    }
    try {
      return new Context(Native.createContext(handle), inputs, outputs);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Gives back the scratch memory of every call that is not in progress. */
  public synchronized void trim() {
    idle.forEach(Context::close);
    idle.clear();
  }

  /** Runs in progress finish normally. The memory is freed when they, and any contexts, are done. */
  @Override
  public synchronized void close() {
    closed = true;
    trim();
    release.clean();
  }

  private <T> T withContext(Function<Context, T> body) {
    Context context = takeContext();
    try {
      return body.apply(context);
    } finally {
      giveBack(context);
    }
  }

  private synchronized Context takeContext() {
    return idle.isEmpty() ? newContext() : idle.pop();
  }

  private synchronized void giveBack(Context context) {
    if (closed) {
      context.close();
    } else {
      idle.push(context);
    }
  }
}
