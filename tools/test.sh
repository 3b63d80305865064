#!/bin/bash
# Installs what the tests need, builds everything, and runs the C++, Python and Java tests.
#
# GRAPHRUN_TEST_DATA may name a folder of real saved models, with samediff/ and dl4j/ in it.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/install_packages.sh tools/packages.txt tests/packages.txt
[[ -x .venv/bin/pip ]] || python3 -m venv .venv
export VIRTUAL_ENV=$PWD/.venv PIP_DISABLE_PIP_VERSION_CHECK=1
.venv/bin/pip install --quiet --requirement tests/requirements.txt

cmake --preset release --log-level=WARNING
cmake --build --preset release

# Simulated kernels are compiled with these headers, which the cache's own keys know nothing of.
simulator=$(cat tests/cuda_simulator/*.h | cksum | cut -d ' ' -f 1)
export GRAPHRUN_CACHE_DIR=$PWD/build/test-cache/$simulator
export GRAPHRUN_LIBRARY=$PWD/build/release/lib/libgraphrun.so # so that the bindings build no second engine
export CMAKE_EXPORT_COMPILE_COMMANDS=ON
[[ -n ${GRAPHRUN_TEST_DATA:-} ]] || echo "GRAPHRUN_TEST_DATA is not set, so the real saved models are skipped" >&2

ctest --test-dir build/release --parallel "$(nproc)" --output-on-failure

.venv/bin/pip install --quiet --no-build-isolation --config-settings build-dir=build/python .
.venv/bin/pytest --quiet
GRAPHRUN_CUDA_PATH=$PWD/build/release/cuda_simulator .venv/bin/pytest --quiet bindings/python/tests -k only_queued

mvn --batch-mode --quiet --file bindings/java verify
echo "All tests passed"
