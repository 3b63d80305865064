#!/usr/bin/env bash
# Usage: compare.sh [BUILD_FOLDER [VARIATIONS [GTEST_FILTER]]]
#
# Saves small networks with random sizes and options in the real Deeplearning4j 1.0.0-M2.1, and fixed ones in 0.9.1
# and 0.7.2, along with their outputs. Runs the files with graphrun on each device, and then compares the Java adapter.
# REGRESSION_FILES may name the folder regression_testing of Deeplearning4j's test resources.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
build=${1:-$here/../../build/release}
variations=${2:-30}
data=$(mktemp -d)
trap 'rm -rf "$data"' EXIT

run_java() { "$here/../nd4j/run_java.sh" "$@"; }

run_java linux-x86_64 "$here/WriteNetworks.java" "$data/dl4j/m2.1" "$variations"
run_java 0.9.1 "$here/early/WriteNetworksOf091.java" "$data/dl4j/0.9.1"
run_java 0.7.2 "$here/early/WriteEarlyNetworks.java" "$data/dl4j/0.7.2"
saved=("$data"/dl4j/0.*/*/model.zip)
if [[ -n ${REGRESSION_FILES:-} ]]; then
  saved+=("$REGRESSION_FILES"/{0*/*.zip,100a/upsampling/net.bin,100b*/Synthetic*{CNN,Graph}_100b?.bin})
fi
run_java linux-x86_64 "$here/RecordSavedNetworks.java" "$data/dl4j/read_by_m2.1" "${saved[@]}"
rm -r "$data"/dl4j/read_by_m2.1/*_conv_1d_* # M2.1 takes those kernels to be in its own order, and so differs from 0.9.1
GRAPHRUN_TEST_DATA=$data "$build/bin/saved_models_tests" --gtest_brief=1 --gtest_filter="${3:-SavedModel.*_dl4j_*}"

"$here/compare_adapter.sh" "$build" "$variations"
