"""Runs a model with one f32 input on a batch of one, filled with 0.5, and prints its first output."""

import sys

import graphrun
import numpy as np

model = graphrun.load(sys.argv[1])
name, declared = next(iter(model.inputs.items()))
x = np.full([dim or 1 for dim in declared.shape or ()], 0.5, np.float32)
for value in model.run({name: x})[model.outputs[0]].flat:
    print(f"{value:.4f}")
