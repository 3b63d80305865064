package org.graphrun;

import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.LongConsumer;
import java.util.function.LongFunction;

/**
 * A Deeplearning4j zip or a SameDiff .fb on a device, which trains by the settings saved in it. Threads that share one
 * take turns.
 */
public final class Trainer implements AutoCloseable {
  private final long handle;
  private final Cleaner.Cleanable cleanable;
  private final Map<String, Input> inputs = new LinkedHashMap<>();
  private boolean closed;

  private Trainer(byte[] path, Object storage, int offset, int size, Options options) {
    long loaded = create(path, storage, offset, size, Native.encode(options.device), options.precision.ordinal(),
        options.threads, options.memoryLimit, options.tune, options.seed, options.normalizer);
    handle = loaded;
    cleanable = Native.CLEANER.register(this, () -> release(loaded));
    describe(handle, inputs);
  }

  public static Trainer load(Path file, Options options) {
    return new Trainer(Native.encode(file.toFile().getPath()), null, 0, 0, options);
  }

  /** From the buffer's position to its limit, such as those of SameDiff's {@code asFlatBuffers}. They are copied. */
  public static Trainer load(ByteBuffer contents, Options options) {
    Tensor bytes = Tensor.of(DType.U8, contents, contents.remaining());
    long[] layout = bytes.layout();
    return new Trainer(null, bytes.storage(), (int) layout[1], (int) layout[2], options);
  }

  /** The features, labels and masks that a batch has. */
  public Map<String, Input> inputs() {
    return Collections.unmodifiableMap(inputs);
  }

  /**
   * Trains on one batch, and gives the loss from before the update. If that is not finite, the trainer goes back to
   * its last good state and throws.
   */
  public double fit(Map<String, Tensor> batch) {
    return get(trainer -> lossOf(trainer, Native.triplesOf(batch), true));
  }

  /** The loss of a batch in inference mode. */
  public double score(Map<String, Tensor> batch) {
    return get(trainer -> lossOf(trainer, Native.triplesOf(batch), false));
  }

  public long iterations() {
    return get(trainer -> count(trainer, false));
  }

  public long epochs() {
    return get(trainer -> count(trainer, true));
  }

  /** Counts an epoch, for the schedules that follow those. */
  public void endEpoch() {
    call(Trainer::countEpoch);
  }

  /** Writes the model in its own format, with its updater state and counts, whole or not at all. */
  public void save(Path file) {
    call(trainer -> write(trainer, Native.encode(file.toFile().getPath())));
  }

  /**
   * Copies of Deeplearning4j's vectors "coefficients" and "updaterState", or of SameDiff's trained variables and their
   * moments, such as "w" and "w.updaterState.M".
   */
  public Map<String, Tensor> arrays() {
    List<String> names = new ArrayList<>();
    List<Native.Result> results = new ArrayList<>();
    call(trainer -> download(trainer, names, results));
    Map<String, Tensor> arrays = new LinkedHashMap<>();
    for (Native.Result result : results) {
      arrays.put(names.get(arrays.size()), Tensor.of(result.dtype, result.bytes.order(ByteOrder.nativeOrder()), result.shape));
    }
    return arrays;
  }

  @Override
  public synchronized void close() {
    closed = true;
    cleanable.clean();
  }

  private synchronized <T> T get(LongFunction<T> body) {
    if (closed) {
      throw new IllegalStateException("the trainer is closed");
    }
    try {
      return body.apply(handle);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  private void call(LongConsumer body) {
    get(trainer -> {
      body.accept(trainer);
      return null;
    });
  }

  // These follow the conventions of Native, which has loaded the library by the time of the first.

  private static native long create(byte[] path, Object storage, int offset, int size, byte[] device, int precision,
      int threads, long memoryLimit, boolean tune, long seed, boolean normalizer);

  private static native void describe(long trainer, Map<String, Input> inputs);

  private static native double lossOf(long trainer, Object[] batch, boolean fits);

  private static native long count(long trainer, boolean ofEpochs);

  private static native void countEpoch(long trainer);

  private static native void write(long trainer, byte[] path);

  private static native void download(long trainer, List<String> names, List<Native.Result> results);

  private static native void release(long trainer);
}
