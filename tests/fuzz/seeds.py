"""Writes the files that the fuzzer starts from: a folder for each reader."""

import io
import json
import struct
import subprocess
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

LARGEST_SEED = 16_384

# The fuzzer runs every seed before it mutates any, and that counts against its time.
SEEDS_PER_OP = 2
MOST_NODES = 4


def tensor_seeds() -> Iterator[bytes]:
    for dtype in ["?", "i1", ">i2", "u4", "i8", "f2", "f4", ">f8"]:
        array = np.arange(6).reshape(2, 3).astype(dtype)
        for version in (1, 2, 3):
            file = io.BytesIO()
            np.lib.format.write_array(file, array.T if version == 2 else array, (version, 0))
            yield file.getvalue()
        for save in (np.savez, np.savez_compressed):
            file = io.BytesIO()
            save(file, first=array, second=array[0, 0])
            yield file.getvalue()
        native = array.astype(array.dtype.newbyteorder("="))
        kind = onnx.helper.np_dtype_to_tensor_dtype(native.dtype)
        yield onnx.numpy_helper.from_array(native).SerializeToString()
        yield onnx.helper.make_tensor("typed", kind, native.shape, native).SerializeToString()
        yield json.dumps(array.tolist()).encode()
    yield b'\xef\xbb\xbf{"dtype": "f16",\r\n"shape": [2, 2], "data": [NaN, "-Infinity", -0, 1e3]}'


def csv_seeds() -> Iterator[bytes]:
    yield b"1,2\n3,-4"
    yield b'\xef\xbb\xbfTitle\r\n\r\n,"a, ""raw"" one","b\nin mm"\r\n0,1.5,NaN\r\n1,+.25,3e3\r\n'
    yield b"sep=;\na;b\n1,5;-2\n0,25;3000\n"
    yield b"# a\tb\n1.5\t-2\n"


def onnx_seeds() -> Iterator[bytes]:
    """Models for each op. Integer inputs become weights, so that the shapes they decide are known."""
    with warnings.catch_warnings(action="ignore"):
        tests = load_model_tests(kind="node")
    seen: Counter[tuple[str, ...]] = Counter()
    for test in tests:
        model = test.model or onnx.load(Path(test.model_dir or "") / "model.onnx")
        ops = tuple(node.op_type for node in model.graph.node)
        seen[ops] += 1
        if seen[ops] > SEEDS_PER_OP or len(ops) > MOST_NODES:
            continue
        given = test.data_sets[0][0] if test.data_sets else []
        for declared, value in list(zip(model.graph.input, given, strict=False))[1:]:
            if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "iu":
                model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), declared.name))
                model.graph.input.remove(declared)
        yield model.SerializeToString()


def samediff_seeds(saved: Path) -> Iterator[bytes]:
    for path in sorted(saved.glob("samediff/**/*.fb")):
        yield path.read_bytes()
    for path in sorted(saved.glob("samediff/**/model_*/*.fb")):
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(path, "model.sdnb")
        yield file.getvalue()


def dataset_seeds() -> Iterator[bytes]:
    def buffer(java_type: bytes, values: np.ndarray) -> bytes:
        mode = b"MIXED_DATA_TYPES"
        head = struct.pack(f">H{len(mode)}sqH", len(mode), mode, values.size, len(java_type))
        return head + java_type + values.tobytes()

    for strides, order in (([12, 4, 1], "c"), ([1, 2, 6], "f")):
        layout = np.array([3, 2, 3, 4, *strides, 8192, 1, ord(order)], ">i8")
        array = buffer(b"LONG", layout) + buffer(b"FLOAT", np.arange(24, dtype=">f4"))
        yield bytes([0b11011]) + 4 * array
        yield struct.pack(">4i", 2, 1, 0, 1) + 4 * array


def request_seeds() -> Iterator[bytes]:
    for datatype, size in (("BOOL", 1), ("INT8", 1), ("UINT64", 8), ("BF16", 2), ("FP32", 4)):
        tensor = {"datatype": datatype, "shape": [2, 2]}
        request = {
            "id": "7",
            "inputs": [
                tensor | {"name": "x", "data": [[1, 0], [0, 1]]},
                tensor | {"name": "z", "parameters": {"binary_data_size": 4 * size}},
            ],
            "outputs": [{"name": "x", "parameters": {"binary_data": True}}],
            "parameters": {"sequence_id": 3, "sequence_start": True, "binary_data_output": False},
        }
        yield json.dumps(request).encode() + b"\n" + bytes(4 * size)


def native_seeds(command: Path, models: list[Path]) -> Iterator[bytes]:
    for model in models:
        done = subprocess.run([command, "convert", model, "/dev/stdout"], capture_output=True)
        if done.returncode == 0:
            yield done.stdout


def write_seeds(corpus: Path, command: Path, saved: Path) -> None:
    def write(reader: str, seeds: Iterator[bytes]) -> list[Path]:
        folder = corpus / reader
        folder.mkdir(parents=True, exist_ok=True)
        small = {folder / f"seed{i}": seed for i, seed in enumerate(seeds) if len(seed) <= LARGEST_SEED}
        for path, seed in small.items():
            path.write_bytes(seed)
        return list(small)

    write("tensor", tensor_seeds())
    write("csv", csv_seeds())
    models = write("onnx", onnx_seeds())
    models += write("samediff", samediff_seeds(saved))[::2]
    models += write("dl4j", (path.read_bytes() for path in sorted(saved.glob("dl4j/**/*.zip"))))[::2]
    write("native", native_seeds(command, models))
    write("training", (path.read_bytes() for path in sorted(saved.glob("training/**/trained.*"))))
    write("dataset", dataset_seeds())
    write("request", request_seeds())
