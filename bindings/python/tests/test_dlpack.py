"""Results and inputs that other libraries hold. Most of these need a GPU."""

import weakref
from concurrent.futures import ThreadPoolExecutor

import graphrun
import numpy as np
import pytest
from numpy.testing import assert_array_equal

X = np.arange(8, dtype=np.float32).reshape(2, 4)


@pytest.fixture
def torch(cuda):
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    return module


def test_any_dlpack_object_in_host_memory_is_an_input(dense, weights, device):
    class Foreign:
        __dlpack__ = X.__dlpack__
        __dlpack_device__ = X.__dlpack_device__

    assert_array_equal(graphrun.load(dense, device).run({"x": Foreign()})["y"], X @ weights + 1)


def test_results_can_stay_on_the_gpu_for_another_run(dense, weights, cuda):
    model = graphrun.load(dense, cuda)
    for stream in (None, 0):
        x = model.run({"x": X}, ["x"], on_device=True, stream=stream)["x"]
        assert (x.dtype, x.shape, x.__dlpack_device__()) == ("f32", (2, 4), (2, 0))
        assert isinstance(model.run({"x": x})["y"], graphrun.Tensor)
        assert_array_equal(model.run({"x": x}, on_device=False)["y"], X @ weights + 1)
    with pytest.raises(graphrun.Error, match="input 'x': it is on cuda:0, but the model is on the CPU"):
        graphrun.load(dense, "cpu").run({"x": x})


def test_a_contiguous_copy_outlives_a_run_that_is_only_queued(dense, cuda):
    copies = []

    class Strided:  # as one of PyTorch's tensors
        __dlpack__ = None

        def detach(self):
            return self

        def contiguous(self):
            copies.append(weakref.ref(copy := X.copy()))
            return copy

    model = graphrun.load(dense, cuda)
    model.run({"x": Strided()}, stream=0, on_device=True)
    assert copies[0]() is not None
    for _ in range(100):
        model.run({"x": Strided()}, stream=0, on_device=True)
    assert sum(copy() is not None for copy in copies) <= 16
    model.run({"x": X})
    assert all(copy() is None for copy in copies)


def test_pytorch_tensors_on_the_cpu(dense, weights):
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(X.T.copy()).requires_grad_().T
    assert_array_equal(graphrun.load(dense, "cpu").run({"x": x})["y"], X @ weights + 1)


def test_pytorch_tensors_stay_on_the_gpu_and_every_change_is_seen(weights, torch):
    graph = graphrun.Graph()  # of two kernels, since one alone is never replayed as a CUDA graph
    graph.output("y", graph.op("relu", graph.placeholder("x", "f32") @ weights) @ weights.T)
    model = graphrun.load(graph, "cuda")
    w = torch.from_numpy(weights).cuda()
    tensors = [torch.from_numpy(X).cuda() for _ in range(3)]
    for turn in range(30):  # the same address with new contents, and then another address
        x = tensors[turn // 5 % 3].add_(turn)
        before = x.clone()
        y = torch.from_dlpack(model.run({"x": x})["y"])
        assert y.is_cuda and torch.equal(y, x @ w @ w.T) and torch.equal(x, before)


def test_work_is_ordered_on_the_callers_stream(dense, weights, torch):
    model = graphrun.load(dense, "cuda")
    x = torch.zeros(2, 4, device="cuda")
    streams = [torch.cuda.Stream(), torch.cuda.Stream()]
    for turn in range(8):
        stream = streams[turn // 4]
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(20_000_000)  # a run that did not wait would read the old contents
            x.fill_(turn)
            result = model.run({"x": x}, stream=stream.cuda_stream)["y"]
            on_that_stream = torch.from_dlpack(result).clone()
        expected = np.full((2, 4), turn, np.float32) @ weights + 1
        assert_array_equal(torch.from_dlpack(result).cpu(), expected)  # read on the default stream
        assert_array_equal(on_that_stream.cpu(), expected)


def test_sixteen_threads_on_streams_of_their_own(dense, weights, torch):
    model = graphrun.load(dense, "cuda")

    def call(thread):
        stream = torch.cuda.Stream()
        with torch.cuda.stream(stream):
            for turn in range(50):
                x = torch.full((1 + turn % 5, 4), float(thread + turn), device="cuda")
                y = torch.from_dlpack(model.run({"x": x}, stream=stream.cuda_stream)["y"])
                assert_array_equal(y.cpu(), x.cpu().numpy() @ weights + 1)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(call, range(16)))


def test_bf16_with_pytorch(torch):
    graph = graphrun.Graph()
    graph.output("y", graph.placeholder("x", "bf16") * 2)
    x = torch.arange(6, dtype=torch.bfloat16)
    for given in (x, x.cuda()):
        assert torch.equal(torch.from_dlpack(graphrun.load(graph, "cuda").run({"x": given})["y"]), given * 2)


def test_cupy_arrays_stay_on_the_gpu(dense, weights, cuda):
    cupy = pytest.importorskip("cupy")
    y = cupy.from_dlpack(graphrun.load(dense, cuda).run({"x": cupy.asarray(X)})["y"])
    assert_array_equal(y.get(), X @ weights + 1)
