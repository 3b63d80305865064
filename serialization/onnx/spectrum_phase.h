// PyTorch's tracing exporter writes atan2(y, x), for x < 0, as
//
//   Where(Greater(y, 0), Atan(y / x) + π, Atan(y / x) − π)
//
// which is −π at y = 0, where PyTorch gives +π. In the spectrum of a real signal that is no rare case: the
// first and last bins are real. An engine whose transform leaves rounding noise there gets either sign, so
// taking y = 0 as positive is as true to the file, and gives the phase that the model was trained on.
// Likewise the bins of a constant stretch, as between words, may be exactly 0. Their y / x would be NaN,
// where PyTorch gives the phase 0.
#pragma once

#include "serialization/onnx/messages.h"

namespace graphrun::onnx {

/// Makes that Greater a GreaterOrEqual, and 0 / 0 give 0, if y is part of a DFT or STFT and nothing else
/// reads the comparison or the quotient.
void mend_phases_of_spectra(GraphMessage& graph);

}  // namespace graphrun::onnx
