package org.graphrun;

import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * One caller's scratch memory and state, from {@link Model#newContext}. Its runs can be cancelled. Threads that share
 * one take turns. It stays usable after its model is closed.
 */
public final class Context implements AutoCloseable {
  private final Map<String, Input> declared;
  private final long handle;
  private final Cleaner.Cleanable release;
  private final Object closing = new Object(); // for cancel(), which cannot wait for the run
  private boolean closed;
  private volatile List<String> defaultOutputs;
  private volatile List<String> state = List.of();

  Context(long handle, Map<String, Input> declared, List<String> defaultOutputs) {
    this.declared = declared;
    this.defaultOutputs = defaultOutputs;
    this.handle = handle;
    this.release = Native.CLEANER.register(this, () -> Native.releaseContext(handle));
  }

  /** See {@link Model#run}. */
  public Map<String, Tensor> run(Map<String, Tensor> inputs, String... outputs) {
    return compute(inputs, withoutBuffers(outputs));
  }

  /** See {@link Model#runInto}. */
  public Map<String, Tensor> runInto(Map<String, Tensor> inputs, Map<String, ByteBuffer> outputs) {
    Map<String, ByteBuffer> slices = new LinkedHashMap<>();
    outputs.forEach((name, buffer) -> {
      if (!buffer.isDirect() || buffer.isReadOnly()) {
        throw new IllegalArgumentException("the buffer for output '" + name + "' must be direct and writable");
      }
      slices.put(name, buffer.slice());
    });
    return compute(inputs, slices);
  }

  /** See {@link Model#warmUp}. */
  public void warmUp(Map<String, long[]> shapes, String... outputs) {
    call(() -> Native.run(handle, encodeShapes(shapes), encodeOutputs(withoutBuffers(outputs)), null));
  }

  /** See {@link Model#warmUpRange}. */
  public void warmUpRange(Map<String, long[]> least, Map<String, long[]> most, String... outputs) {
    if (!least.keySet().equals(most.keySet())) {
      throw new IllegalArgumentException("the ends of the range name " + least.keySet() + " and " + most.keySet());
    }
    call(() -> Native.warmUpRange(handle, encodeShapes(least), encodeShapes(most), encodeOutputs(withoutBuffers(outputs))));
  }

  /**
   * From now on, {@code output} feeds {@code input} at the next run, and stays on the device in between. Runs neither
   * need that input nor give that output by default. It starts as zeros, with the batch of the first run, and an axis
   * that grows starts empty. Warming up, or a run that fails, leaves it as it was.
   */
  public Context bindState(String input, String output) {
    return bind(Native.encode(input), Native.encode(output));
  }

  /** Binds each {@code past...} or {@code past_key_values...} to its {@code present...}. */
  public Context bindState() {
    return bind(null, null);
  }

  /** The inputs that are state. */
  public List<String> state() {
    return state;
  }

  /** Forgets the state, so that the next run starts anew and may have another batch. */
  public void reset() {
    call(() -> Native.resetState(handle));
  }

  /** Keeps the first {@code length} positions of all state that grows. */
  public void truncate(long length) {
    call(() -> Native.truncateState(handle, length));
  }

  /** A copy of what the input gets at the next run. It fails before the first run or write. */
  public Tensor readState(String input) {
    List<Native.Result> results = new ArrayList<>();
    call(() -> Native.readState(handle, Native.encode(input), results));
    Native.Result result = results.get(0);
    return Tensor.of(result.dtype, result.bytes.order(ByteOrder.nativeOrder()), result.shape);
  }

  /** Replaces the input's state with a copy of {@code value}. */
  public void writeState(String input, Tensor value) {
    call(() -> Native.writeState(handle, Native.triplesOf(Map.of(input, value))));
  }

  /** Stops the run in progress, if any, by its next loop iteration. Any thread may call this. */
  public void cancel() {
    synchronized (closing) {
      if (!closed) {
        Native.cancel(handle);
      }
    }
    Reference.reachabilityFence(this);
  }

  /** Waits for the run in progress. */
  @Override
  public synchronized void close() {
    synchronized (closing) {
      closed = true;
    }
    release.clean();
  }

  private Context bind(byte[] input, byte[] output) {
    call(() -> {
      Native.bindState(handle, input, output);
      List<String> inputs = new ArrayList<>();
      List<String> outputs = new ArrayList<>();
      Native.describeContext(handle, inputs, outputs);
      state = List.copyOf(inputs);
      defaultOutputs = outputs;
    });
    return this;
  }

  private Map<String, ByteBuffer> withoutBuffers(String[] names) {
    Map<String, ByteBuffer> outputs = new LinkedHashMap<>();
    for (String name : names.length == 0 ? defaultOutputs : List.of(names)) {
      outputs.put(name, null);
    }
    return outputs;
  }

  private Map<String, Tensor> compute(Map<String, Tensor> inputs, Map<String, ByteBuffer> outputs) {
    List<Native.Result> results = new ArrayList<>();
    call(() -> Native.run(handle, Native.triplesOf(inputs), encodeOutputs(outputs), results));
    Map<String, Tensor> tensors = new LinkedHashMap<>();
    outputs.forEach((name, buffer) -> {
      Native.Result result = results.get(tensors.size());
      ByteBuffer bytes = result.bytes != null
          ? result.bytes
          : buffer.limit((int) Tensor.elementCount(result.shape) * result.dtype.bytes());
      tensors.put(name, Tensor.of(result.dtype, bytes.order(ByteOrder.nativeOrder()), result.shape));
    });
    return tensors;
  }

  private synchronized void call(Runnable withHandle) {
    if (closed) {
      throw new IllegalStateException("the context is closed");
    }
    try {
      withHandle.run();
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** In the order of the names, so that the two ends of a range agree. */
  private Object[] encodeShapes(Map<String, long[]> shapes) {
    Map<String, Tensor> inputs = new TreeMap<>();
    // The engine refuses an unknown name, with the names that there are.
    shapes.forEach((name, shape) -> inputs.put(
        name, Tensor.withoutData(declared.containsKey(name) ? declared.get(name).dtype() : DType.F32, shape)));
    return Native.triplesOf(inputs);
  }

  private static Object[] encodeOutputs(Map<String, ByteBuffer> outputs) {
    List<Object> wanted = new ArrayList<>();
    outputs.forEach((name, buffer) -> {
      wanted.add(Native.encode(name));
      wanted.add(buffer);
    });
    return wanted.toArray();
  }
}
