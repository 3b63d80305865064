package org.graphrun;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import org.graphrun.GraphrunException.Kind;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ModelTest {
  private static final Executor NEW_THREAD = task -> new Thread(task).start();
  private static final Map<String, Tensor> ONE_AND_TWO = Map.of("x", Tensor.of(new float[] {1, 2}, 1, 2));

  static Path file(String name) {
    return Path.of(System.getProperty("test.models"), name + ".fb");
  }

  static Model load(String name, String device) {
    try {
      return Model.load(file(name), new Options().device(device));
    } catch (GraphrunException error) {
      assumeTrue(device.equals("cpu") || error.kind() != Kind.DEVICE_UNAVAILABLE, error.getMessage());
      throw error;
    }
  }

  private static void assertAffine(Model model) {
    assertArrayEquals(new float[] {3, 5}, model.run(ONE_AND_TWO).get("y").toFloatArray());
  }

  static void assertFails(Kind kind, String fragment, Executable body) {
    GraphrunException error = assertThrows(GraphrunException.class, body);
    assertEquals(kind, error.kind());
    assertTrue(error.getMessage().contains(fragment), error.getMessage());
  }

  private static ByteBuffer direct(int bytes) {
    return ByteBuffer.allocateDirect(bytes).order(ByteOrder.nativeOrder());
  }

  @Test
  void theJarAndTheEngineHaveOneVersion() {
    assertEquals(System.getProperty("test.version"), Model.version());
  }

  @ParameterizedTest
  @ValueSource(strings = {"cpu", "cuda"})
  void describesAndRuns(String device) {
    try (Model model = load("affine", device)) {
      assertEquals(Map.of("x", new Input(DType.F32, List.of(-1L, 2L), false)), model.inputs());
      assertEquals(List.of("y"), model.outputs());
      assertTrue(model.device().startsWith(device));
      model.warmUp(Map.of("x", new long[] {1, 2}));
      assertAffine(model);
      String name = "doubled \uD83D\uDE00";
      assertArrayEquals(new float[] {2, 4}, model.run(ONE_AND_TWO, name).get(name).toFloatArray());
    }
  }

  @Test
  void loadsFromPartOfAnyBuffer() throws Exception {
    byte[] bytes = Files.readAllBytes(file("affine"));
    for (ByteBuffer buffer : List.of(ByteBuffer.allocate(bytes.length + 3), direct(bytes.length + 3))) {
      buffer.put(3, bytes).position(3);
      for (ByteBuffer contents : List.of(buffer, buffer.asReadOnlyBuffer())) {
        try (Model model = Model.load(contents)) {
          assertAffine(model);
        }
      }
    }
  }

  @Test
  void arraysOfEachTypeGoInAndOut() {
    try (Model model = load("transposes", "cpu")) {
      assertArrayEquals(new long[] {1, 3, 2, Long.MAX_VALUE},
          transpose(model, Tensor.of(new long[] {1, 2, 3, Long.MAX_VALUE}, 2, 2)).toLongArray());
      assertArrayEquals(new int[] {1, 3, 2, 4}, transpose(model, Tensor.of(new int[] {1, 2, 3, 4}, 2, 2)).toIntArray());
      assertArrayEquals(new double[] {0.1}, transpose(model, Tensor.of(new double[] {0.1})).toDoubleArray());
      assertArrayEquals(new boolean[] {true, false, true, false},
          transpose(model, Tensor.of(new boolean[] {true, true, false, false}, 2, 2)).toBooleanArray());
      assertArrayEquals(new long[] {3, 0}, transpose(model, Tensor.of(new float[0], 0, 3)).shape());
      short one = 0x3c00;
      assertEquals(one, transpose(model, Tensor.of(DType.F16, direct(2).putShort(0, one), 1)).bytes().getShort());
    }
  }

  private static Tensor transpose(Model model, Tensor tensor) {
    String name = String.valueOf(tensor.dtype().ordinal());
    return model.run(Map.of(name, tensor), name + "t").get(name + "t");
  }

  @ParameterizedTest
  @ValueSource(strings = {"cpu", "cuda"})
  void directBuffersAreUsedInPlace(String device) {
    ByteBuffer in = direct(12);
    ByteBuffer out = direct(24);
    Map<String, Tensor> inputs = Map.of("x", Tensor.of(DType.F32, in.position(4), 1, 2));
    in.putFloat(4, 10).putFloat(8, 20);
    try (Model model = load("affine", device)) {
      Tensor y = model.runInto(inputs, Map.of("y", out.position(8))).get("y");
      assertArrayEquals(new float[] {21, 41}, y.toFloatArray());
      assertEquals(41, out.getFloat(12));
      assertFails(Kind.INVALID_ARGUMENT, "its buffer has 4", () -> model.runInto(inputs, Map.of("y", direct(4))));
    }
  }

  @Test
  void tensorsMustFillTheirShapes() {
    for (Executable mistake : List.<Executable>of(
        () -> Tensor.of(new float[3], 2, 2),
        () -> Tensor.of(new float[1], -1, -1),
        () -> Tensor.of(new float[0], 1L << 32, 1L << 32),
        () -> Tensor.of(DType.F32, direct(6), 1),
        () -> Tensor.of(DType.F32, ByteBuffer.allocateDirect(4), 1))) {
      assertThrows(IllegalArgumentException.class, mistake);
    }
  }

  @Test
  void failuresCarryTheEnginesMessagesAndLeaveTheModelUsable() {
    assertFails(Kind.INVALID_FILE, "absent.fb", () -> Model.load(file("absent")));
    assertFails(Kind.INVALID_FILE, "not a model", () -> Model.load(ByteBuffer.allocate(0)));
    try (Model model = Model.load(file("affine"), new Options().device("cpu").memoryLimit(1 << 20))) {
      assertFails(Kind.INVALID_ARGUMENT, "input 'x': expected f32[?,2], found i32[1,2]",
          () -> model.run(Map.of("x", Tensor.of(new int[2], 1, 2))));
      assertFails(Kind.INVALID_ARGUMENT, "there is no input 'z'", () -> model.warmUp(Map.of("z", new long[0])));
      assertFails(Kind.OUT_OF_MEMORY, "memory limit", () -> model.warmUp(Map.of("x", new long[] {1 << 20, 2})));
      assertAffine(model);
    }
  }

  @Test
  void closingIsSafeInAnyOrder() {
    Model model = load("affine", "cpu");
    Context context = model.newContext();
    model.close();
    model.close();
    assertThrows(IllegalStateException.class, () -> model.run(ONE_AND_TWO));
    Tensor y = context.run(ONE_AND_TWO).get("y");
    context.close();
    context.cancel();
    assertThrows(IllegalStateException.class, () -> context.run(ONE_AND_TWO));
    assertArrayEquals(new float[] {3, 5}, y.toFloatArray());
  }

  @ParameterizedTest
  @ValueSource(strings = {"cpu", "cuda"})
  void sixteenThreadsGetTheirOwnAnswers(String device) {
    try (Model model = load("affine", device)) {
      List<CompletableFuture<Void>> callers = new ArrayList<>();
      for (int thread = 0; thread < 16; thread++) {
        float value = thread;
        callers.add(CompletableFuture.runAsync(() -> {
          for (int turn = 0; turn < 50; turn++) {
            int rows = 1 + turn % 3;
            float[] x = new float[2 * rows];
            x[rows] = value + turn;
            assertEquals(2 * x[rows] + 1, model.run(Map.of("x", Tensor.of(x, rows, 2))).get("y").toFloatArray()[rows]);
          }
        }, NEW_THREAD));
      }
      callers.forEach(CompletableFuture::join);
    }
  }

  @Test
  void anEndlessLoopCanBeCancelled() throws Exception {
    try (Model model = load("endless", "cpu"); Context context = model.newContext()) {
      var endless = CompletableFuture.runAsync(() -> context.run(Map.of("x", Tensor.of(new float[] {1}))), NEW_THREAD);
      while (!endless.isDone()) {
        Thread.sleep(10);
        context.cancel();
      }
      Throwable cause = assertThrows(ExecutionException.class, endless::get).getCause();
      assertEquals(Kind.CANCELLED, ((GraphrunException) cause).kind());
    }
  }
}
