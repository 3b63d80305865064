package org.graphrun.dl4j;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedOutputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.zip.Deflater;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import java.util.zip.ZipOutputStream;
import org.graphrun.Model;
import org.graphrun.Options;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/** A loaded network. As in Deeplearning4j, a normalizer in its file is the caller's to apply. */
final class NetworkFile {
  private static final String CONFIGURATION = "configuration.json";

  final Model model;
  final Topology topology;

  NetworkFile(String configuration, INDArray parameters, Options options) {
    model = Model.load(zipOf(configuration, parameters, null), options);
    topology = new Topology(configuration);
  }

  NetworkFile(File file, boolean isGraph, Options options) throws IOException {
    model = Model.load(file.toPath(), new Options(options).normalizer(false));
    try (ZipFile zip = new ZipFile(file)) {
      ZipEntry entry = zip.getEntry(CONFIGURATION);
      topology = entry == null ? null : new Topology(new String(zip.getInputStream(entry).readAllBytes(), UTF_8));
      if (topology == null || topology.isGraph != isGraph) {
        throw new IOException(file + " does not hold a " + (isGraph ? "ComputationGraph" : "MultiLayerNetwork"));
      }
    } catch (IOException error) {
      model.close();
      throw error;
    }
  }

  /** Like ModelSerializer's file, in memory, without the time that compressing takes. Either array may be null. */
  static ByteBuffer zipOf(String configuration, INDArray parameters, INDArray updaterState) {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ZipOutputStream zip = new ZipOutputStream(bytes)) {
      zip.setLevel(Deflater.NO_COMPRESSION);
      zip.putNextEntry(new ZipEntry(CONFIGURATION));
      zip.write(configuration.getBytes(UTF_8));
      if (!addArray(zip, "coefficients.bin", parameters)) {
        zip.putNextEntry(new ZipEntry("noParams.marker"));
      }
      addArray(zip, "updaterState.bin", updaterState);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
    return ByteBuffer.wrap(bytes.toByteArray());
  }

  private static boolean addArray(ZipOutputStream zip, String name, INDArray array) throws IOException {
    if (array == null || array.isEmpty()) {
      return false;
    }
    zip.putNextEntry(new ZipEntry(name));
    DataOutputStream data = new DataOutputStream(new BufferedOutputStream(zip));
    Nd4j.write(array, data);
    data.flush();
    return true;
  }
}
