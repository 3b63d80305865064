package org.graphrun;

import java.util.Objects;

/** How to load a model: {@code new Options().device("cuda").precision(Precision.F16)}. */
public final class Options {
  /** Inputs and outputs keep their dtypes under each of these. */
  public enum Precision { MODEL, TF32, F16, BF16 }

  String device = "auto";
  Precision precision = Precision.MODEL;
  int threads;
  long memoryLimit;
  boolean tune;
  long seed;
  boolean mapFiles;
  boolean normalizer = true;
  boolean revertLabels;
  boolean exactShapes;

  public Options() {}

  public Options(Options other) {
    device = other.device;
    precision = other.precision;
    threads = other.threads;
    memoryLimit = other.memoryLimit;
    tune = other.tune;
    seed = other.seed;
    mapFiles = other.mapFiles;
    normalizer = other.normalizer;
    revertLabels = other.revertLabels;
    exactShapes = other.exactShapes;
  }

  /** "cpu", "cuda", "cuda:N", or "auto", the default. */
  public Options device(String device) {
    this.device = Objects.requireNonNull(device);
    return this;
  }

  public Options precision(Precision precision) {
    this.precision = Objects.requireNonNull(precision);
    return this;
  }

  /** Threads of the CPU; by default, as many as the process may use. */
  public Options threads(int threads) {
    this.threads = threads;
    return this;
  }

  /** Bytes of device memory for the model and its contexts; by default, no limit. */
  public Options memoryLimit(long bytes) {
    this.memoryLimit = bytes;
    return this;
  }

  /** Whether to time the candidates for each library call, and cache the winners. */
  public Options tune(boolean tune) {
    this.tune = tune;
    return this;
  }

  /** Random ops draw anew at each run, in a sequence that follows from this; by default, 0. */
  public Options seed(long seed) {
    this.seed = seed;
    return this;
  }

  /** Spares a private copy of the model's files, which then must not be written to while it lives. */
  public Options mapFiles(boolean mapFiles) {
    this.mapFiles = mapFiles;
    return this;
  }

  /** Whether to apply the normalizer that a Deeplearning4j file holds to the inputs; by default, true. */
  public Options normalizer(boolean normalizer) {
    this.normalizer = normalizer;
    return this;
  }

  /** Whether to undo, in the outputs, what that normalizer does to labels. */
  public Options revertLabels(boolean revertLabels) {
    this.revertLabels = revertLabels;
    return this;
  }

  /** Whether to plan and compile for each shape apart. By default, one plan serves all sizes. */
  public Options exactShapes(boolean exactShapes) {
    this.exactShapes = exactShapes;
    return this;
  }
}
