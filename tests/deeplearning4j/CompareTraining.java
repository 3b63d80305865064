import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.*;

/**
 * Usage: CompareTraining GRAPHRUN FOLDER VARIATIONS [RECIPE...]
 *
 * <p>Two steps by the command GRAPHRUN and one more in M2.1, from its file, must give what three steps in M2.1 give.
 */
public final class CompareTraining {
  public static void main(String[] arguments) throws Exception {
    Collection<String> recipes =
        arguments.length > 3 ? List.of(arguments).subList(3, arguments.length) : TrainingRecipes.TRAINED.keySet();
    Map<String, Integer> counts = new TreeMap<>();
    for (String recipe : recipes) {
      for (int variation = 1; variation <= Integer.parseInt(arguments[2]); ++variation) {
        String name = recipe + "_" + variation;
        String verdict = compare(arguments[0], recipe, name, Files.createDirectories(Path.of(arguments[1], name)).toFile());
        if (verdict.contains(":")) System.out.println(name + " " + verdict);
        counts.merge(verdict.split(":")[0], 1, Integer::sum);
      }
    }
    System.out.println(counts);
    System.exit(counts.containsKey("differs") || counts.containsKey("fails") ? 1 : 0);
  }

  private static String compare(String command, String recipe, String name, File folder)
      throws IOException, InterruptedException {
    Trainee theirs;
    File start;
    File batch = new File(folder, "batch.bin");
    try {
      theirs = TrainingRecipes.TRAINED.get(recipe).apply(new TrainingRecipes(name));
      start = new File(folder, "model" + theirs.fileEnding());
      theirs.save(start);
      theirs.load(start);
      theirs.batch().save(batch);
      for (int step = 0; step < 3; ++step) theirs.fit();
    } catch (RuntimeException error) {
      return "is refused by M2.1: " + error.toString().lines().findFirst().orElse("");
    }
    File trained = new File(folder, "trained" + theirs.fileEnding());
    Process process = new ProcessBuilder(command, "train", start.getPath(), trained.getPath(), "--dataset", batch.getPath(),
        "--steps", "2").redirectErrorStream(true).start();
    String lastLine = new String(process.getInputStream().readAllBytes()).lines().reduce("", (earlier, later) -> later);
    if (process.waitFor() != 0) return (process.exitValue() == 3 ? "is refused by graphrun: " : "fails: ") + lastLine;
    Trainee ours = theirs.load(trained);
    ours.fit();
    Optional<String> difference = ours.differenceFrom(theirs);
    if (difference.isEmpty()) return "matches";
    try {
      return (theirs.load(start).hasWrongGradient() ? "has a wrong gradient in M2.1: " : "differs: ") + difference.get();
    } catch (RuntimeException error) {
      return "differs, and M2.1 cannot check its gradient in doubles: " + difference.get();
    }
  }
}
