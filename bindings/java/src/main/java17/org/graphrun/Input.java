package org.graphrun;

import java.util.List;

/**
 * An input of a model.
 *
 * @param shape holds -1 for a dimension that each run may choose; null if the rank is unknown
 * @param hasDefault whether a run may leave this input out
 */
public record Input(DType dtype, List<Long> shape, boolean hasDefault) {}
