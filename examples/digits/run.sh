#!/usr/bin/env bash
# Usage: run.sh FOLDER
#
# Deeplearning4j makes a small convolutional network, graphrun trains it, and both evaluate the file.
# Needs a JDK 17, Maven, and a Python with graphrun and scikit-learn.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
folder=$1
mkdir -p "$folder"
digits() { "$here/../../tests/nd4j/run_java.sh" linux-x86_64 "$here/Digits.java" "$@"; }

digits create "$folder/untrained.zip"
python3 "$here/train.py" "$folder"
digits evaluate "$folder/trained.zip" "$folder/images.npy" "$folder/labels.npy"
