#!/usr/bin/env bash
# Usage: compare_adapter.sh [BUILD_FOLDER [VARIATIONS]]
#
# Compares org.graphrun.dl4j with the real Deeplearning4j 1.0.0-M2.1 in one JVM, and runs the Java of the docs.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
root=$here/../..

GRAPHRUN_LIBRARY=$(realpath "${1:-$root/build/release}/lib/libgraphrun.so") \
  mvn --batch-mode --quiet --file "$root/bindings/java" process-classes >&2
export CLASSPATH=$root/build/java/classes
"$here/../nd4j/run_java.sh" linux-x86_64 "$here/CompareAdapter.java" "${2:-30}"
"$here/../nd4j/run_java.sh" linux-x86_64 "$here/CompareFit.java"
"$here/../nd4j/run_java.sh" linux-x86_64 "$here/RunManual.java" "$root/docs/deeplearning4j.md"
