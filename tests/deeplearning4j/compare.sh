#!/usr/bin/env bash
# Usage: compare.sh [BUILD_FOLDER [VARIATIONS [GTEST_FILTER]]]
#
# Saves small networks with random sizes and options in the real Deeplearning4j 1.0.0-M2.1, along with its
# outputs, and runs the files with graphrun on each device.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
build=${1:-$here/../../build/release}
data=$(mktemp -d)
trap 'rm -rf "$data"' EXIT

"$here/../nd4j/run_java.sh" linux-x86_64 "$here/WriteNetworks.java" "$data/dl4j/m2.1" "${2:-30}"
GRAPHRUN_TEST_DATA=$data "$build/bin/saved_models_tests" --gtest_brief=1 --gtest_filter="${3:-SavedModel.*_dl4j_*}"
