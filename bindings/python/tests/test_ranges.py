import os
import subprocess
import sys


def compiles_after_warming_up(shape, cache, device, **options):
    """Whether other sizes add kernels to the disk cache, which a new process starts to use."""
    script = f"""
import graphrun, numpy as np, pathlib
graph = graphrun.Graph()
graph.output("y", graph.op("softmax", graph.placeholder("x", "f32", [None, None]), axis=-1))
model = graphrun.load(graph, {device!r}, **{options!r})
model.warm_up({{"x": {shape!r}}})
kernels = set(pathlib.Path({str(cache)!r}).rglob("*"))
for rows, columns in ((1, 1), (1, 37), (2, 200), (5, 64), (8, 129)):
    y = model.run({{"x": np.ones((rows, columns), np.float32)}})["y"]
    np.testing.assert_allclose(y, np.full((rows, columns), 1 / columns), rtol=1e-5)
print(kernels != set(pathlib.Path({str(cache)!r}).rglob("*")))
"""
    environment = os.environ | {"GRAPHRUN_CACHE_DIR": str(cache)}
    return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "True\n"


def test_nothing_compiles_inside_a_range(tmp_path, device):
    assert not compiles_after_warming_up([(1, 8), (1, 200)], tmp_path, device)


def test_exact_shapes_compile_for_each_size(tmp_path, device):
    assert compiles_after_warming_up([8, 200], tmp_path, device, exact_shapes=True)
