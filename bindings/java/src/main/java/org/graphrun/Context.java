package org.graphrun;

import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * One caller's scratch memory, from {@link Model#newContext}. Use one to be able to cancel a run. Threads that share
 * one take turns. It stays usable after its model is closed.
 */
public final class Context implements AutoCloseable {
  private final Map<String, Input> declared;
  private final List<String> defaultOutputs;
  private final long handle;
  private final Cleaner.Cleanable release;
  private final Object closing = new Object(); // for cancel(), which cannot wait for the run
  private boolean closed;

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
    Map<String, Tensor> inputs = new LinkedHashMap<>();
    // The engine refuses an unknown name, with the names that there are.
    shapes.forEach((name, shape) -> inputs.put(
        name, Tensor.withoutData(declared.containsKey(name) ? declared.get(name).dtype() : DType.F32, shape)));
    call(inputs, withoutBuffers(outputs), null);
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

  private Map<String, ByteBuffer> withoutBuffers(String[] names) {
    Map<String, ByteBuffer> outputs = new LinkedHashMap<>();
    for (String name : names.length == 0 ? defaultOutputs : List.of(names)) {
      outputs.put(name, null);
    }
    return outputs;
  }

  private Map<String, Tensor> compute(Map<String, Tensor> inputs, Map<String, ByteBuffer> outputs) {
    List<Native.Result> results = new ArrayList<>();
    call(inputs, outputs, results);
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

  private synchronized void call(
      Map<String, Tensor> inputs, Map<String, ByteBuffer> outputs, List<Native.Result> results) {
    if (closed) {
      throw new IllegalStateException("the context is closed");
    }
    List<Object> given = new ArrayList<>();
    inputs.forEach((name, tensor) -> {
      given.add(Native.encode(name));
      given.add(tensor.layout());
      given.add(tensor.storage());
    });
    List<Object> wanted = new ArrayList<>();
    outputs.forEach((name, buffer) -> {
      wanted.add(Native.encode(name));
      wanted.add(buffer);
    });
    try {
      Native.run(handle, given.toArray(), wanted.toArray(), results);
    } finally {
      Reference.reachabilityFence(this);
    }
  }
}
