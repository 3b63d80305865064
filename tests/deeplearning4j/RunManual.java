import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.PrintStream;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Random;
import java.util.regex.Pattern;
import javax.tools.ToolProvider;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.ViewIterator;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.dataset.api.preprocessor.NormalizerStandardize;
import org.nd4j.linalg.factory.Nd4j;

/**
 * Usage: RunManual PAGE. Compiles each block of Java on the page as Java 11, and runs it. The first two are a program
 * before and after it switches to graphrun, and must print the same.
 */
public class RunManual {
  private static final String SOURCE = """
      import java.io.File;
      import java.util.*;
      import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
      import org.deeplearning4j.util.ModelSerializer;
      import org.graphrun.Options;
      import org.graphrun.dl4j.*;
      import org.nd4j.evaluation.classification.Evaluation;
      import org.nd4j.linalg.api.ndarray.INDArray;
      import org.nd4j.linalg.factory.Nd4j;

      public class Snippet extends RunManual {
        public Snippet() throws Exception {}

        @Override
        public void run() throws Exception {
      %s
        }
      }
      """;

  // What the page takes as given.
  public final Path folder = Files.createTempDirectory("manual");
  public final File file = folder.resolve("model.zip").toFile();
  public final File featuresFile = folder.resolve("x.npy").toFile();
  public final INDArray features = new Case("manual").uniform(-4, 4, 23, 4).castTo(DataType.FLOAT);
  public final DataSet data = new DataSet(features, Nd4j.eye(3).getRows(new Random(1).ints(23, 0, 3).toArray()));
  public final DataSetIterator testData = new ViewIterator(data, 5);
  public final NormalizerStandardize normalizer = new NormalizerStandardize();
  public final MultiLayerNetwork trained = stack(
      new DenseLayer.Builder().name("code").nIn(4).nOut(2).build(), new OutputLayer.Builder().nIn(2).nOut(3).build());
  public final MultiLayerNetwork recurrent = stack(new LSTM.Builder().nIn(4).nOut(5).build(),
      new RnnOutputLayer.Builder().nIn(5).nOut(4).activation(Activation.SOFTMAX).build());

  public RunManual() throws Exception {
    normalizer.fit(data);
    trained.save(file);
  }

  public void run() throws Exception {}

  public static void main(String[] arguments) throws Exception {
    List<String> printed = Pattern.compile("```java\n(.*?)```", Pattern.DOTALL).matcher(Files.readString(Path.of(arguments[0])))
        .results().map(block -> outputOf(block.group(1))).toList();
    if (printed.get(0).isBlank() || !printed.get(0).equals(printed.get(1))) {
      throw new AssertionError("before:\n" + printed.get(0) + "\nafter:\n" + printed.get(1));
    }
    System.out.printf("%d snippets ran, and the program prints the same before and after%n", printed.size());
  }

  private static String outputOf(String snippet) {
    PrintStream console = System.out;
    ByteArrayOutputStream printed = new ByteArrayOutputStream();
    try {
      RunManual program = compile(snippet);
      System.setOut(new PrintStream(printed, true));
      program.run();
      remove(program.folder);
    } catch (Exception error) {
      throw new AssertionError("in this snippet:\n" + snippet, error);
    } finally {
      System.setOut(console);
    }
    return printed.toString();
  }

  private static RunManual compile(String snippet) throws Exception {
    Path classes = Files.createTempDirectory("snippet");
    Path source = Files.writeString(classes.resolve("Snippet.java"), SOURCE.formatted(snippet));
    int status = ToolProvider.getSystemJavaCompiler().run(null, null, null, "-proc:none", "-source", "11", "-Xlint:-options", source.toString());
    if (status != 0) throw new IllegalArgumentException("it does not compile");
    try (var loader = new URLClassLoader(new URL[] {classes.toUri().toURL()})) {
      return (RunManual) loader.loadClass("Snippet").getConstructor().newInstance();
    } finally {
      remove(classes);
    }
  }

  private static void remove(Path folder) throws Exception {
    for (File file : folder.toFile().listFiles()) Files.delete(file.toPath());
    Files.delete(folder);
  }

  private static MultiLayerNetwork stack(Layer... layers) {
    var network = new MultiLayerNetwork(new NeuralNetConfiguration.Builder().seed(1).activation(Activation.TANH).list(layers).build());
    network.init();
    return network;
  }
}
