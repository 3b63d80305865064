package org.graphrun.dl4j;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;
import org.bytedeco.javacpp.BytePointer;
import org.graphrun.DType;
import org.graphrun.Tensor;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.concurrency.AffinityManager;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/** Between ND4J's arrays and graphrun's tensors. */
final class NDArrays {
  /** In the order of {@link DType}. */
  private static final List<DataType> TYPES = List.of(DataType.BOOL, DataType.INT8, DataType.INT16, DataType.INT32,
      DataType.INT64, DataType.UINT8, DataType.UINT16, DataType.UINT32, DataType.UINT64, DataType.FLOAT16,
      DataType.BFLOAT16, DataType.FLOAT, DataType.DOUBLE);

  private NDArrays() {}

  static DType dtypeOf(INDArray array) {
    int index = TYPES.indexOf(array.dataType());
    if (index < 0) {
      throw new IllegalArgumentException("arrays of type " + array.dataType() + " are not supported");
    }
    return DType.values()[index];
  }

  /** The array itself if its elements are of this type and lie in row-major order without gaps; else a copy. */
  static INDArray dense(INDArray array, DType dtype) {
    if (dtypeOf(array) == dtype && isRowMajor(array)) {
      return array;
    }
    INDArray copy = allocate(dtype, array.shape());
    return array.isEmpty() ? copy : copy.assign(array);
  }

  /** Shares the memory of an array from {@link #dense}, which the caller must keep reachable. */
  static Tensor share(INDArray dense) {
    long[] shape = dense.isEmpty() && dense.rank() == 0 ? new long[] {0} : dense.shape();
    return Tensor.of(dtypeOf(dense), memoryOf(dense), shape);
  }

  /** Outside any workspace, as the results of Deeplearning4j's own methods are. */
  static INDArray allocate(DType dtype, long[] shape) {
    return Nd4j.createUninitializedDetached(TYPES.get(dtype.ordinal()), 'c', shape);
  }

  static INDArray copyOf(Tensor tensor) {
    INDArray array = allocate(tensor.dtype(), tensor.shape());
    memoryToFill(array).put(tensor.bytes());
    return array;
  }

  static ByteBuffer memoryToFill(INDArray dense) {
    ByteBuffer memory = memoryOf(dense);
    if (!dense.isEmpty()) {
      Nd4j.getAffinityManager().tagLocation(dense, AffinityManager.Location.HOST);
    }
    return memory;
  }

  private static ByteBuffer memoryOf(INDArray dense) {
    if (dense.isEmpty()) {
      return ByteBuffer.allocateDirect(0).order(ByteOrder.nativeOrder());
    }
    long bytes = dense.length() * dense.dataType().width();
    if (bytes > Integer.MAX_VALUE) {
      throw new IllegalArgumentException("an array is over 2 GiB, which no Java buffer can hold");
    }
    Nd4j.getAffinityManager().ensureLocation(dense, AffinityManager.Location.HOST);
    // Unlike asNio(), this starts where a view does.
    return new BytePointer(dense.data().addressPointer()).position(0).capacity(bytes).limit(bytes).asByteBuffer()
        .order(ByteOrder.nativeOrder());
  }

  /** By the strides alone: a view's ordering() says nothing of gaps, and an 'f' vector is row-major too. */
  private static boolean isRowMajor(INDArray array) {
    long expected = 1;
    for (int axis = array.rank() - 1; axis >= 0 && !array.isEmpty(); axis--) {
      if (array.size(axis) != 1 && array.stride(axis) != expected) {
        return false;
      }
      expected *= array.size(axis);
    }
    return true;
  }
}
