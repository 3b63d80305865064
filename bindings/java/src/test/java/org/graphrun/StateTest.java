package org.graphrun;

import static org.graphrun.ModelTest.assertFails;
import static org.graphrun.ModelTest.load;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.List;
import java.util.Map;
import java.util.Set;
import org.graphrun.GraphrunException.Kind;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class StateTest {
  /** Appends one value to each row of the cache, and gives the rows' sums. */
  private static float[] append(Context context, float... values) {
    Map<String, Tensor> results = context.run(Map.of("x", Tensor.of(values, values.length, 1)));
    assertEquals(Set.of("sum"), results.keySet());
    return results.get("sum").toFloatArray();
  }

  @ParameterizedTest
  @ValueSource(strings = {"cpu", "cuda"})
  void aCacheGrowsIsTruncatedAndIsReset(String device) {
    try (Model model = load("cache", device); Context context = model.newContext().bindState()) {
      assertEquals(List.of("past"), context.state());
      for (int step = 1; step <= 100; step++) {
        assertArrayEquals(new float[] {step, step * (step + 1) / 2}, append(context, 1, step));
      }
      context.truncate(2);
      assertArrayEquals(new float[] {12, 23}, append(context, 10, 20));
      assertFails(Kind.INVALID_ARGUMENT, "truncated", () -> context.truncate(4));
      context.reset();
      assertArrayEquals(new float[] {7}, append(context, 7));
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"cpu", "cuda"})
  void stateMovesBetweenContexts(String device) {
    try (Model model = load("cache", device); Context context = model.newContext().bindState("past", "present");
        Context fork = model.newContext().bindState()) {
      assertFails(Kind.INVALID_ARGUMENT, "before the first run", () -> context.readState("past"));
      context.writeState("past", Tensor.of(new float[] {1, 2, 3, 4}, 2, 2));
      append(context, 5, 6);
      Tensor saved = context.readState("past");
      append(context, 100, 100);
      assertArrayEquals(new long[] {2, 3}, saved.shape());
      assertArrayEquals(new float[] {1, 2, 5, 3, 4, 6}, saved.toFloatArray());
      fork.writeState("past", saved);
      assertArrayEquals(new float[] {9, 14}, append(fork, 1, 1));
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"cpu", "cuda"})
  void warmingUpARangeLeavesTheState(String device) {
    try (Model model = load("cache", device); Context context = model.newContext().bindState()) {
      append(context, 3);
      context.warmUpRange(Map.of("x", new long[] {1, 1}), Map.of("x", new long[] {1, 4}));
      assertArrayEquals(new float[] {7}, append(context, 4));
    }
  }

  @Test
  void mistakesAreNamed() {
    try (Model model = Model.load(ModelTest.file("affine"), new Options().device("cpu").exactShapes(true))) {
      Map<String, long[]> few = Map.of("x", new long[] {1, 2});
      Map<String, long[]> many = Map.of("x", new long[] {3, 2});
      model.warmUpRange(few, many);
      assertFails(Kind.INVALID_ARGUMENT, "", () -> model.warmUpRange(many, few));
      assertThrows(IllegalArgumentException.class, () -> model.warmUpRange(few, Map.of()));
      Context context = model.newContext();
      assertFails(Kind.INVALID_ARGUMENT, "name the pairs", context::bindState);
      assertFails(Kind.INVALID_ARGUMENT, "'z'", () -> context.bindState("x", "z"));
      context.close();
      assertThrows(IllegalStateException.class, context::reset);
    }
  }
}
