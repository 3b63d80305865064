package org.graphrun;

import java.util.List;
import java.util.Objects;

/** An input of a model. From Java 17 on, the jar has a record in its place. */
public final class Input {
  private final DType dtype;
  private final List<Long> shape;
  private final boolean hasDefault;

  public Input(DType dtype, List<Long> shape, boolean hasDefault) {
    this.dtype = dtype;
    this.shape = shape;
    this.hasDefault = hasDefault;
  }

  public DType dtype() {
    return dtype;
  }

  /** Holds -1 for a dimension that each run may choose; null if the rank is unknown. */
  public List<Long> shape() {
    return shape;
  }

  /** Whether a run may leave this input out. */
  public boolean hasDefault() {
    return hasDefault;
  }

  @Override
  public boolean equals(Object other) {
    if (!(other instanceof Input)) {
      return false;
    }
    Input input = (Input) other;
    return dtype == input.dtype && Objects.equals(shape, input.shape) && hasDefault == input.hasDefault;
  }

  @Override
  public int hashCode() {
    return Objects.hash(dtype, shape, hasDefault);
  }

  @Override
  public String toString() {
    return "Input[dtype=" + dtype + ", shape=" + shape + ", hasDefault=" + hasDefault + "]";
  }
}
