package org.graphrun.dl4j;

import java.util.DoubleSummaryStatistics;
import java.util.List;
import org.nd4j.autodiff.listeners.records.History;
import org.nd4j.autodiff.listeners.records.LossCurve;

/** The losses of one call of fit, in the form that SameDiff returns. */
final class LossRecord {
  private static final List<String> NAMES = List.of("loss");

  private final long startMillis = System.currentTimeMillis();
  private DoubleSummaryStatistics steps = new DoubleSummaryStatistics();
  private LossCurve curve; // M2.1's constructor from a list fails on a single loss

  void add(double loss) {
    steps.accept(loss);
  }

  void endEpoch() {
    double[] mean = {steps.getAverage()};
    curve = curve == null ? new LossCurve(mean, NAMES) : curve.addLossAndCopy(mean, NAMES);
    steps = new DoubleSummaryStatistics();
  }

  History history() {
    return new History(List.of(), List.of(), curve, System.currentTimeMillis() - startMillis, List.of());
  }
}
