package org.graphrun;

/** The type of a tensor's elements. */
public enum DType {
  // In the order of the C API's numbers.
  BOOL(1), I8(1), I16(2), I32(4), I64(8), U8(1), U16(2), U32(4), U64(8), F16(2), BF16(2), F32(4), F64(8);

  private final int bytes;

  DType(int bytes) {
    this.bytes = bytes;
  }

  /** The size of one element. */
  public int bytes() {
    return bytes;
  }
}
