package org.graphrun;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.DataInputStream;
import java.io.File;
import java.lang.reflect.RecordComponent;
import java.util.Arrays;
import java.util.List;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import org.junit.jupiter.api.Test;

/** The jar as each release of Java sees it. */
class JarIT {
  private static final int CLASS_FILE_OF_JAVA_11 = 55;

  @Test
  void anInputIsARecordFromJava17On() {
    try (Model model = Model.load(ModelTest.file("affine"))) {
      assertInstanceOf(Record.class, model.inputs().get("x"));
    }
    assertEquals(List.of("dtype", "shape", "hasDefault"),
        Arrays.stream(Input.class.getRecordComponents()).map(RecordComponent::getName).toList());
  }

  @Test
  void java11CanReadEveryClassThatItSees() throws Exception {
    File file = new File(Input.class.getProtectionDomain().getCodeSource().getLocation().toURI());
    try (JarFile jar = new JarFile(file, false, JarFile.OPEN_READ, Runtime.Version.parse("11"))) {
      List<JarEntry> classes = jar.versionedStream().filter(entry -> entry.getName().endsWith(".class")).toList();
      assertTrue(classes.stream().anyMatch(entry -> entry.getName().equals("org/graphrun/Input.class")));
      for (JarEntry entry : classes) {
        try (DataInputStream header = new DataInputStream(jar.getInputStream(entry))) {
          header.skipNBytes(6); // the magic number and the minor version
          assertEquals(CLASS_FILE_OF_JAVA_11, header.readUnsignedShort(), entry.getName());
        }
      }
    }
  }
}
