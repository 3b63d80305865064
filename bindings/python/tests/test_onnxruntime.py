import queue
import subprocess
import sys
import threading

import graphrun
import graphrun.onnxruntime as ort
import numpy as np
import onnx
import pytest
from graphrun.onnxruntime.capi import onnxruntime_pybind11_state as errors

X = np.array([[1, 2], [3, 4]], np.float32)
HEADER = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]>'

AFFINE = """
<ir_version: 10, opset_import: ["": 21], producer_name: "maker", model_version: 7, doc_string: "scales",
 metadata_props: ["letters": "aé"]>
affine (float[batch, 2] x, float gain) => (float[batch, 2] y, int64[?] size) <float gain = {3}> {
  y = Mul(x, gain)
  size = Shape(x)
}"""

ENDLESS = f"""{HEADER} endless (float x) => (float y) {{
  y = Loop("", "", x) <body = turn (int64 i, bool go, float a) => (bool go, float b) {{ b = Neg(a) }}>
}}"""


def file_of(text):
    return onnx.parser.parse_model(text).SerializeToString()


@pytest.fixture
def session(device):
    provider = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}[device]
    session = ort.InferenceSession(file_of(AFFINE), providers=[provider])
    assert session.get_providers()[0] == provider
    assert provider in ort.get_available_providers()
    return session


def test_results_come_in_the_order_asked_for(session):
    y, size = session.run(None, {"x": X})
    assert y.tolist() == [[3, 6], [9, 12]] and size.tolist() == [2, 2]
    size, y, again = session.run(["size", "y", "y"], {"x": [[1, 2]], "gain": np.array(-1, np.float32)})
    assert size.tolist() == [1, 2] and y.tolist() == again.tolist() == [[-1, -2]]


def test_declarations_are_those_of_the_file_even_once_converted(tmp_path):
    (tmp_path / "a.onnx").write_bytes(file_of(AFFINE))
    subprocess.run([sys.executable, "-m", "graphrun", "convert", "a.onnx", "a.fb"], cwd=tmp_path, check=True)
    for name in ("a.onnx", "a.fb"):
        session = ort.InferenceSession(tmp_path / name)
        assert session.get_inputs() == [ort.NodeArg("x", "tensor(float)", ["batch", 2])]
        assert session.get_overridable_initializers() == [ort.NodeArg("gain", "tensor(float)", [])]
        assert session.get_outputs()[1] == ort.NodeArg("size", "tensor(int64)", [None])
        assert session.get_modelmeta() == ort.ModelMetadata(
            "maker", "affine", description="scales", version=7, custom_metadata_map={"letters": "aé"}
        )


def test_other_formats_run_too(dense, tmp_path):
    dense.save(tmp_path / "dense.fb")
    session = ort.InferenceSession(tmp_path / "dense.fb")
    assert session.get_inputs() == [ort.NodeArg("x", "tensor(float)", [None, 4])]
    assert session.run(None, {"x": [[1, 0, 0, 0]]})[0].tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("key", "listed", "labels"),
    [("string", 'strings = ["no", "yes"]', ["no", "yes"]), ("int64", "int64s = [5, 9]", [5, 9])],
)
def test_a_classifier_gives_labels_and_dictionaries(key, listed, labels):
    text = f"""{HEADER} classify (float[n, 2] x) => ({key}[n] label, seq(map({key}, float)) scores) {{
      label, raw = ai.onnx.ml.LinearClassifier <coefficients = [1.0, 0.0, 0.0, 1.0], intercepts = [0.0, 0.0],
                                                classlabels_{listed.replace("int64s", "ints")}> (x)
      scores = ai.onnx.ml.ZipMap <classlabels_{listed}> (raw)
    }}"""
    session = ort.InferenceSession(file_of(text))
    assert session.get_outputs()[1].type == f"seq(map({key},tensor(float)))"
    label, scores = session.run(None, {"x": [[1, 2], [4, 3]]})
    assert label.tolist() == labels[::-1]
    assert scores == [{labels[0]: 1, labels[1]: 2}, {labels[0]: 4, labels[1]: 3}]


def test_errors_have_onnx_runtimes_classes(session, tmp_path):
    with pytest.raises(errors.NoSuchFile):
        ort.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(errors.InvalidProtobuf):
        ort.InferenceSession(b"no model at all")
    with pytest.raises(ValueError, match="'x'.* missing"):
        session.run(None, {})
    with pytest.raises(errors.InvalidArgument, match=r"expected f32\[\?,2\], found f64"):
        session.run(None, {"x": X.astype(float)})


def test_options_that_tune_are_accepted_and_others_refused():
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("batch", 2)
    assert ort.InferenceSession(file_of(AFFINE), options).get_inputs()[0].shape == [2, 2]
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1
    with pytest.raises(errors.NotImplemented, match="add_initializer"):
        options.add_initializer("gain", ort.OrtValue.ortvalue_from_numpy(X))
    with pytest.raises(errors.NotImplemented, match="'use_fp8'"):
        ort.InferenceSession(file_of(AFFINE), providers=[("CUDAExecutionProvider", {"use_fp8": 1})])
    options.enable_profiling = True
    with pytest.raises(errors.NotImplemented, match="enable_profiling"):
        ort.InferenceSession(file_of(AFFINE), options)


def test_providers_that_cannot_be_used_are_passed_over_aloud():
    providers = ["TensorrtExecutionProvider", ("CUDAExecutionProvider", {"device_id": 99})]
    with pytest.warns(UserWarning, match="passed over") as caught:
        assert ort.InferenceSession(file_of(AFFINE), providers=providers).get_providers() == [
            "CPUExecutionProvider"
        ]
    assert len(caught) == 2
    with pytest.raises(errors.EPFail):
        ort.InferenceSession(file_of(AFFINE), providers=providers[1:], enable_fallback=0)


def test_values_move_between_devices(device):
    value = ort.OrtValue.ortvalue_from_numpy(X.copy(), device)
    address = value.data_ptr()
    assert (value.device_name(), value.shape(), value.data_type()) == (device, [2, 2], "tensor(float)")
    value.update_inplace(X.T)
    assert value.data_ptr() == address and value.numpy().tolist() == X.T.tolist()
    assert ort.OrtValue.from_dlpack(value).data_ptr() == address
    with pytest.raises(graphrun.Error, match=r"f32\[2\] does not fit into f32\[2, 2\]"):
        value.update_inplace(X[0])
    assert ort.OrtValue.ortvalue_from_shape_and_type(
        [0, 3], onnx.TensorProto.INT64, device
    ).numpy().shape == (0, 3)


def test_a_binding_allocates_where_it_is_told(session, device):
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("size")
    binding.bind_output("y", device)
    session.run_with_iobinding(binding)
    size, y = binding.get_outputs()
    assert (size.device_name(), y.device_name()) == ("cpu", device)
    assert session.run_with_ort_values(["y"], {"x": y})[0].numpy().tolist() == (9 * X).tolist()
    assert binding.copy_outputs_to_cpu()[1].tolist() == (3 * X).tolist()


def test_a_bound_buffer_may_be_input_and_output(session, device):
    value = ort.OrtValue.ortvalue_from_numpy(X.copy(), device)
    binding = session.io_binding()
    binding.bind_input("x", device, 0, np.float32, [2, 2], value.data_ptr())
    binding.bind_output("y", device, 0, np.float32, [2, 2], value.data_ptr())
    session.run_with_iobinding(binding)
    session.run_with_iobinding(binding)
    assert value.numpy().tolist() == (9 * X).tolist()
    binding.bind_output("y", device, 0, np.float32, [1, 2], value.data_ptr())
    with pytest.raises(errors.InvalidArgument, match="output 'y'.* does not fit"):
        session.run_with_iobinding(binding)


def test_terminating_stops_a_run_on_another_thread():
    options, replies = ort.RunOptions(), queue.Queue()
    session = ort.InferenceSession(file_of(ENDLESS))
    session.run_async(None, {"x": 1.0}, lambda *reply: replies.put(reply), "mine", options)
    threading.Timer(0.2, lambda: setattr(options, "terminate", True)).start()
    results, user_data, message = replies.get(timeout=60)
    assert (results, user_data) == ([], "mine") and message
    with pytest.raises(errors.Fail, match="terminate"):
        session.run(None, {"x": 1.0}, options)


def test_a_seed_repeats_a_sessions_draws():
    def draw(seed):
        ort.set_seed(seed)
        text = f"{HEADER} draw () => (float[4] y) {{ y = RandomUniform <shape = [4]> () }}"
        return ort.InferenceSession(file_of(text)).run(None, {})[0].tolist()

    assert draw(1) == draw(1) != draw(2)


def test_it_stands_in_under_a_program_that_imports_onnxruntime(tmp_path):
    (tmp_path / "a.onnx").write_bytes(file_of(AFFINE))
    (tmp_path / "program.py").write_text(
        "import sys, onnxruntime\n"
        "from onnxruntime.capi.onnxruntime_pybind11_state import Fail\n"
        "y = onnxruntime.InferenceSession(sys.argv[2]).run(None, {'x': [[1, 2]]})[0]\n"
        "print(onnxruntime.get_build_info().split()[0], Fail.__module__.split('.')[0], y.sum())\n"
    )
    for program in (["program.py"], ["-m", "program"]):
        command = [sys.executable, "-m", "graphrun.onnxruntime", *program, "--model", "a.onnx"]
        assert subprocess.check_output(command, cwd=tmp_path, text=True) == "graphrun graphrun 9.0\n"


def test_standing_in_too_late_is_an_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", queue)
    with pytest.raises(ImportError, match="already imported"):
        ort.stand_in()
