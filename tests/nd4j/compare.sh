#!/usr/bin/env bash
# Usage: compare.sh [BUILD_FOLDER [VARIATIONS [GTEST_FILTER]]]
#
# Builds graphs with random shapes and options in the real ND4J 1.0.0-M2.1, saves them with the outputs that
# ND4J computed before saving, and runs the files with graphrun on each device.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
build=${1:-$here/../../build/release}
data=$(mktemp -d)
trap 'rm -rf "$data"' EXIT

"$here/run_java.sh" linux-x86_64 "$here/WriteCases.java" "$data/samediff/m2.1" "${2:-8}"
GRAPHRUN_TEST_DATA=$data "$build/bin/saved_models_tests" --gtest_brief=1 --gtest_filter="${3:-SavedModel.*}"
