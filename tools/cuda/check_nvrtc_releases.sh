#!/bin/bash
# Compiles the op cases with several releases of NVIDIA's NVRTC. Each is installed in a fresh virtual environment,
# and the tests must find it by VIRTUAL_ENV alone. The targets are sm_50, sm_86, sm_90 and sm_120, as far as each
# release offers them. Needs no GPU.
#
# Usage: check_nvrtc_releases.sh CUDA_COMPILE_TESTS [ITS ARGUMENTS, such as --gtest_filter=...]
set -euo pipefail

tests=$(realpath "${1:?name the executable cuda_compile_tests}")
shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

status=0
for wheel in 'nvidia-cuda-nvrtc-cu11==11.8.*' 'nvidia-cuda-nvrtc-cu12==12.0.*' 'nvidia-cuda-nvrtc-cu12==12.9.*' \
  'nvidia-cuda-nvrtc==13.*'; do
  python3 -m venv --clear "$scratch/venv"
  "$scratch/venv/bin/pip" install --quiet --disable-pip-version-check --no-deps "$wheel"
  "$scratch/venv/bin/pip" freeze
  env -i VIRTUAL_ENV="$scratch/venv" GRAPHRUN_TEST_TARGETS="50 86 90 120" "$tests" --gtest_brief=1 "$@" |
    tee "$scratch/log" || status=1
  # Tests that find no NVRTC are skipped, which here is a failure.
  if ! grep -q 'PASSED  \] [1-9]' "$scratch/log"; then
    echo "no test ran with $wheel" >&2
    status=1
  fi
done
exit $status
