import java.nio.file.Path;

/** Usage: WriteNetworks FOLDER VARIATIONS */
public final class WriteNetworks {
  public static void main(String[] arguments) throws Exception {
    int written = 0;
    int refused = 0;
    for (var recipe : NetworkRecipes.ALL.entrySet()) {
      for (int variation = 1; variation <= Integer.parseInt(arguments[1]); ++variation) {
        String name = recipe.getKey() + "_" + variation;
        try {
          recipe.getValue().apply(new NetworkRecipes(name)).write(Path.of(arguments[0], name));
          ++written;
        } catch (RuntimeException error) {
          System.out.println("Deeplearning4j refused " + name + ": " + error.toString().lines().findFirst().orElse(""));
          ++refused;
        }
      }
    }
    System.out.printf("%d cases written, %d refused by Deeplearning4j%n", written, refused);
  }
}
