package org.graphrun;

/** Any failure that the engine reports. It leaves the model usable, unless the device is lost. */
public final class GraphrunException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** What went wrong. */
  public enum Kind {
    // In the order of the C API's numbers.
    INVALID_ARGUMENT, INVALID_FILE, UNSUPPORTED, DEVICE_UNAVAILABLE, OUT_OF_MEMORY, CANCELLED, RUN_FAILED, INTERNAL,
    DEVICE_LOST
  }

  private final Kind kind;

  GraphrunException(Kind kind, String message) {
    super(message);
    this.kind = kind;
  }

  public Kind kind() {
    return kind;
  }
}
