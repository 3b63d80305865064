package org.graphrun;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/**
 * A dense row-major array. It shares the array or buffer that it was made from, and needs no closing. A run reads a
 * direct buffer in place, and copies anything else.
 */
public final class Tensor {
  private final DType dtype;
  private final long[] shape;
  private final Object storage; // a primitive array or a direct buffer; null in a warm-up
  private final int offset; // in bytes
  private final int size; // in elements

  private Tensor(DType dtype, long[] shape, Object storage, int offset, int size) {
    this.dtype = dtype;
    this.shape = shape;
    this.storage = storage;
    this.offset = offset;
    this.size = size;
  }

  public static Tensor of(float[] values, long... shape) {
    return filled(DType.F32, shape, values, 0, values.length);
  }

  public static Tensor of(double[] values, long... shape) {
    return filled(DType.F64, shape, values, 0, values.length);
  }

  public static Tensor of(int[] values, long... shape) {
    return filled(DType.I32, shape, values, 0, values.length);
  }

  public static Tensor of(long[] values, long... shape) {
    return filled(DType.I64, shape, values, 0, values.length);
  }

  public static Tensor of(boolean[] values, long... shape) {
    return filled(DType.BOOL, shape, values, 0, values.length);
  }

  /** Any dtype, from the buffer's position to its limit. The buffer must be set to the native byte order. */
  public static Tensor of(DType dtype, ByteBuffer bytes, long... shape) {
    if (dtype.bytes() > 1 && bytes.order() != ByteOrder.nativeOrder()) {
      throw new IllegalArgumentException("the buffer must have order(ByteOrder.nativeOrder())");
    }
    ByteBuffer view = bytes.slice();
    if (view.remaining() % dtype.bytes() != 0) {
      throw new IllegalArgumentException(view.remaining() + " bytes are no whole number of " + dtype);
    }
    int size = view.remaining() / dtype.bytes();
    if (view.isDirect()) {
      return filled(dtype, shape, view, 0, size);
    }
    if (view.isReadOnly()) { // which hides its array
      view = ByteBuffer.allocate(view.remaining()).put(view);
    }
    return filled(dtype, shape, view.array(), view.arrayOffset(), size);
  }

  static Tensor withoutData(DType dtype, long[] shape) {
    return new Tensor(dtype, shape.clone(), null, 0, 0);
  }

  private static Tensor filled(DType dtype, long[] shape, Object storage, int offset, int size) {
    long[] dims = shape.clone();
    if (elementCount(dims) != size) {
      throw new IllegalArgumentException(size + " values do not fill the shape " + Arrays.toString(dims));
    }
    return new Tensor(dtype, dims, storage, offset, size);
  }

  /** Negative for what is no shape, and saturating above any array's length. */
  static long elementCount(long[] shape) {
    long tooMany = 1L << 31;
    long count = 1;
    for (long dim : shape) {
      if (dim < 0) {
        return -1;
      }
      count = Math.min(count * Math.min(dim, tooMany), tooMany);
    }
    return count;
  }

  public DType dtype() {
    return dtype;
  }

  public long[] shape() {
    return shape.clone();
  }

  /** The elements in native byte order. This is a view for a result, or for a tensor made from a buffer. */
  public ByteBuffer bytes() {
    int length = Math.multiplyExact(size, dtype.bytes());
    if (storage instanceof ByteBuffer) {
      return ((ByteBuffer) storage).duplicate().order(ByteOrder.nativeOrder());
    }
    if (storage instanceof byte[]) {
      return ByteBuffer.wrap((byte[]) storage, offset, length).slice().order(ByteOrder.nativeOrder());
    }
    ByteBuffer copy = ByteBuffer.allocate(length).order(ByteOrder.nativeOrder());
    if (dtype == DType.F32) {
      copy.asFloatBuffer().put((float[]) storage);
    } else if (dtype == DType.F64) {
      copy.asDoubleBuffer().put((double[]) storage);
    } else if (dtype == DType.I32) {
      copy.asIntBuffer().put((int[]) storage);
    } else if (dtype == DType.I64) {
      copy.asLongBuffer().put((long[]) storage);
    } else {
      for (int i = 0; i < size; i++) {
        copy.put(i, (byte) (((boolean[]) storage)[i] ? 1 : 0));
      }
    }
    return copy;
  }

  /** A copy of the elements. Like the next four, it converts nothing: the dtype must be the matching one. */
  public float[] toFloatArray() {
    float[] values = new float[size];
    bytesOf(DType.F32).asFloatBuffer().get(values);
    return values;
  }

  public double[] toDoubleArray() {
    double[] values = new double[size];
    bytesOf(DType.F64).asDoubleBuffer().get(values);
    return values;
  }

  public int[] toIntArray() {
    int[] values = new int[size];
    bytesOf(DType.I32).asIntBuffer().get(values);
    return values;
  }

  public long[] toLongArray() {
    long[] values = new long[size];
    bytesOf(DType.I64).asLongBuffer().get(values);
    return values;
  }

  public boolean[] toBooleanArray() {
    ByteBuffer bytes = bytesOf(DType.BOOL);
    boolean[] values = new boolean[size];
    for (int i = 0; i < size; i++) {
      values[i] = bytes.get(i) != 0;
    }
    return values;
  }

  @Override
  public String toString() {
    return dtype + Arrays.toString(shape);
  }

  private ByteBuffer bytesOf(DType wanted) {
    if (dtype != wanted) {
      throw new IllegalStateException("the tensor is " + this + ", not " + wanted);
    }
    return bytes();
  }

  Object storage() {
    return storage;
  }

  /** The dtype, the offset and the size of the data in bytes, and then the shape. */
  long[] layout() {
    long[] layout = Arrays.copyOf(new long[] {dtype.ordinal(), offset, (long) size * dtype.bytes()}, 3 + shape.length);
    System.arraycopy(shape, 0, layout, 3, shape.length);
    return layout;
  }
}
