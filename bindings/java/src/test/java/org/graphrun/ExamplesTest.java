package org.graphrun;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

class ExamplesTest {
  private static String outputOf(String example, String... arguments) throws Exception {
    List<String> words = new ArrayList<>(List.of(Path.of(System.getProperty("java.home"), "bin", "java").toString(),
        "-cp", System.getProperty("java.class.path"), Path.of(System.getProperty("test.examples"), example).toString()));
    words.addAll(List.of(arguments));
    Process process = new ProcessBuilder(words).redirectErrorStream(true).start();
    String output = new String(process.getInputStream().readAllBytes());
    assertEquals(0, process.waitFor(), output);
    return output;
  }

  @Test
  void runsAFile() throws Exception {
    assertEquals("2.0000\n2.0000\n", outputOf("Run.java", ModelTest.file("affine").toString()));
  }

  @Test
  void runsALiveSameDiffGraph() throws Exception {
    assumeTrue(getClass().getResource("/org/nd4j/linalg/cpu/nativecpu/CpuBackend.class") != null, "needs the profile nd4j");
    String output = outputOf("FromSameDiff.java");
    assertEquals("graphrun agrees with SameDiff: true", output.lines().reduce("", (before, last) -> last), output);
  }
}
