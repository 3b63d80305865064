package org.graphrun;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.lang.System.Logger;
import java.lang.ref.Cleaner;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Collectors;

/** The C API. Storage is a primitive array or a direct buffer, and text is UTF-8. */
final class Native {
  static final Cleaner CLEANER = Cleaner.create();

  private static final Logger LOGGER = System.getLogger("org.graphrun");
  private static final Logger.Level[] LEVELS = {Logger.Level.DEBUG, Logger.Level.INFO, Logger.Level.WARNING};
  private static final List<String> LIBRARIES = List.of("libgraphrun.so.0", "libgraphrun_jni.so");

  static {
    loadLibraries();
    // What the library says at its level Info would reach the console under the JDK's default settings.
    initialize(LOGGER.isLoggable(Logger.Level.DEBUG) ? 0 : 2);
  }

  /** One output of a run. {@code bytes} is null if it went to the caller's buffer. */
  static final class Result {
    final DType dtype;
    final long[] shape;
    final ByteBuffer bytes;

    Result(DType dtype, long[] shape, ByteBuffer bytes) {
      this.dtype = dtype;
      this.shape = shape;
      this.bytes = bytes;
    }
  }

  private Native() {}

  private static native void initialize(int leastLogLevel);

  static native String version();

  /** From {@code path}, or if that is null, from {@code storage}. */
  static native long load(byte[] path, Object storage, int offset, int size, byte[] device, int precision,
      int threads, long memoryLimit, boolean tune, long seed, boolean mapFiles, boolean normalizer,
      boolean revertLabels, boolean exactShapes);

  static native void describe(long model, Map<String, Input> inputs, List<String> outputs);

  static native void labels(long model, byte[] output, List<String> names);

  static native byte[] device(long model, boolean inFull);

  static native void releaseModel(long model);

  static native long createContext(long model);

  /**
   * {@code inputs} holds a name, a {@link Tensor#layout} and storage for each; {@code outputs} a name and a direct
   * buffer or null for each. Without {@code results}, this is a warm-up.
   */
  static native void run(long context, Object[] inputs, Object[] outputs, List<Result> results);

  static native void warmUpRange(long context, Object[] least, Object[] most, Object[] outputs);

  /** With null for both names, the usual pairs. */
  static native void bindState(long context, byte[] input, byte[] output);

  /** The inputs that are state, and the default outputs that are not. */
  static native void describeContext(long context, List<String> state, List<String> outputs);

  static native void resetState(long context);

  static native void truncateState(long context, long length);

  static native void readState(long context, byte[] input, List<Result> results);

  /** {@code input} is as for a run of one. */
  static native void writeState(long context, Object[] input);

  static native void cancel(long context);

  static native void releaseContext(long context);

  static byte[] encode(String text) {
    if (text.indexOf('\0') >= 0) {
      throw new IllegalArgumentException("a name cannot hold a null character");
    }
    return text.getBytes(UTF_8);
  }

  static Object[] triplesOf(Map<String, Tensor> inputs) {
    List<Object> triples = new ArrayList<>();
    inputs.forEach((name, tensor) -> Collections.addAll(triples, encode(name), tensor.layout(), tensor.storage()));
    return triples.toArray();
  }

  static String decode(byte[] text) {
    return new String(text, UTF_8);
  }

  // The native side calls the next five.

  private static void fail(int kind, byte[] message) {
    throw new GraphrunException(GraphrunException.Kind.values()[kind - 1], decode(message));
  }

  private static void log(int level, byte[] message) {
    LOGGER.log(LEVELS[level], decode(message));
  }

  private static void addInput(Map<String, Input> inputs, byte[] name, int dtype, long[] shape, boolean hasDefault) {
    List<Long> dims = shape == null ? null : Arrays.stream(shape).boxed().collect(Collectors.toUnmodifiableList());
    inputs.put(decode(name), new Input(DType.values()[dtype], dims, hasDefault));
  }

  private static void addOutput(List<String> outputs, byte[] name) {
    outputs.add(decode(name));
  }

  private static void addResult(List<Result> results, int dtype, long[] shape, byte[] bytes) {
    results.add(new Result(DType.values()[dtype], shape, bytes == null ? null : ByteBuffer.wrap(bytes)));
  }

  /** The loader needs files, but only until it has mapped them. The folder is private to this user. */
  private static void loadLibraries() {
    String system = System.getProperty("os.name").toLowerCase(Locale.ROOT);
    String platform = system + "-" + System.getProperty("os.arch").replace("amd64", "x86_64");
    try {
      Path folder = Files.createTempDirectory("graphrun").toAbsolutePath();
      try {
        for (String library : LIBRARIES) {
          try (InputStream contents = Native.class.getResourceAsStream(platform + "/" + library)) {
            if (contents == null) {
              throw new UnsatisfiedLinkError("this graphrun jar has no native library for " + platform);
            }
            Files.copy(contents, folder.resolve(library));
          }
        }
        System.load(folder.resolve(LIBRARIES.get(1)).toString());
      } finally {
        for (String library : LIBRARIES) {
          Files.deleteIfExists(folder.resolve(library));
        }
        folder.toFile().delete(); // NFS keeps it while the libraries are mapped
      }
    } catch (IOException error) {
      throw new UnsatisfiedLinkError("graphrun cannot unpack its native library into java.io.tmpdir: " + error);
    }
  }
}
