import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.TreeMap;

/** Usage: WriteCases FOLDER VARIATIONS [PATTERN]. Folders that exist are left alone. */
public final class WriteCases {
  public static void main(String[] arguments) throws Exception {
    Map<String, Case.Recipe> recipes = new TreeMap<>();
    TensorRecipes.addTo(recipes);
    LayerRecipes.addTo(recipes);
    ModelRecipes.addTo(recipes);

    int written = 0;
    int refused = 0;
    for (var recipe : recipes.entrySet()) {
      if (arguments.length > 2 && !recipe.getKey().matches(arguments[2])) continue;
      for (int variation = 1; variation <= Integer.parseInt(arguments[1]); ++variation) {
        String name = recipe.getKey() + "_" + variation;
        Path folder = Path.of(arguments[0], name);
        if (Files.exists(folder)) continue;
        Files.createDirectories(folder);
        try {
          Case c = new Case(name);
          recipe.getValue().build(c, c.sd);
          c.write(folder);
          ++written;
        } catch (RuntimeException error) {
          System.out.println("ND4J refused " + name + ": " + error.toString().lines().findFirst().orElse(""));
          ++refused;
        }
      }
    }
    System.out.printf("%d cases written, %d refused by ND4J%n", written, refused);
  }
}
