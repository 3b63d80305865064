"""Usage: train.py FOLDER. Trains FOLDER/untrained.zip on scikit-learn's digits, a fifth of them held out."""

import sys
from pathlib import Path

import graphrun
import numpy as np
from sklearn.datasets import load_digits

EPOCHS = 20
BATCH = 32

folder = Path(sys.argv[1])
digits = load_digits()
images = (digits.images[:, None] / 16).astype(np.float32)
labels = np.eye(10, dtype=np.float32)[digits.target]
random = np.random.default_rng(0)
held_out, rows = np.split(random.permutation(len(images)), [len(images) // 5])

trainer = graphrun.Trainer(folder / "untrained.zip")
for epoch in range(1, EPOCHS + 1):
    for batch in np.split(random.permutation(rows), range(BATCH, len(rows), BATCH)):
        trainer.fit({"input": images[batch], "output.labels": labels[batch]})
    trainer.end_epoch()
    loss = trainer.score({"input": images[held_out], "output.labels": labels[held_out]})
    print(f"epoch {epoch}: held-out loss {loss:.4f}")
trainer.save(folder / "trained.zip")

guesses = graphrun.load(folder / "trained.zip").run({"input": images[held_out]})["output"].argmax(1)
print(f"graphrun: {np.mean(guesses == digits.target[held_out]):.2%} of the held-out digits are right")
np.save(folder / "images.npy", images[held_out])
np.save(folder / "labels.npy", labels[held_out])
