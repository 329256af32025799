import io
import json
import zipfile

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper

from nital import limits
from nital.errors import NitalError
from nital.learning.model_file import read_model, write_model
from nital.networks.runtime import open_session

MANIFEST = {"classes": ["Ferrit", "珠光体"]}
MEMBERS = {"part/weights": np.arange(6, dtype=np.float32).reshape(2, 3).T, "k": np.array(3), "net.onnx": b"\x00\x01"}


def archive(path, header=None, compression=zipfile.ZIP_DEFLATED, **files):
    header = {"format_version": 1, "kind": "phases", "model": {}} | (header or {})
    with zipfile.ZipFile(path, "w", compression) as made:
        made.writestr("manifest.json", json.dumps(header))
        for name, content in files.items():
            made.writestr(f"{name}.npy", content)
    return path


def test_round_trip_with_the_same_bytes_every_time(tmp_path):
    write_model(tmp_path / "a.nital", "grade", MANIFEST, MEMBERS)
    write_model(tmp_path / "模型.nital", "grade", MANIFEST, dict(reversed(MEMBERS.items())))
    assert (tmp_path / "a.nital").read_bytes() == (tmp_path / "模型.nital").read_bytes()
    np.testing.assert_equal(read_model(tmp_path / "a.nital", "grade"), (MANIFEST, MEMBERS))


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"kind": "grains"}, "is a grains model, but a phases model is needed"),
        ({"format_version": 2}, "Upgrade nital"),
        ({"format_version": "one"}, "damaged"),
        ({"kind": "cake"}, "damaged"),
        ({"model": 3}, "damaged"),
    ],
)
def test_other_models_are_refused(tmp_path, header, message):
    with pytest.raises(NitalError, match=message):
        read_model(archive(tmp_path / "m.nital", header), "phases")


def test_missing_file_or_directory_is_refused(tmp_path):
    for path in (tmp_path / "none.nital", tmp_path):
        with pytest.raises(NitalError, match="Cannot read the model"):
            read_model(path, "phases")


@given(place=st.floats(0, 1, exclude_max=True), cut=st.booleans())
def test_corrupt_file_is_refused_or_loads_unchanged(tmp_path_factory, place, cut):
    path = tmp_path_factory.mktemp("damage") / "m.nital"
    write_model(path, "phases", MANIFEST, MEMBERS)
    content = bytearray(path.read_bytes())
    index = int(place * len(content))
    content[index] ^= 0xFF
    path.write_bytes(content[:index] if cut else content)
    try:
        manifest, members = read_model(path, "phases")
    except NitalError as error:
        assert "m.nital" in str(error)
    else:
        np.testing.assert_equal((manifest, members), (MANIFEST, {name: MEMBERS[name] for name in members}))


def test_pickled_arrays_are_refused(tmp_path):
    buffer = io.BytesIO()
    np.save(buffer, np.array([{"any": "object"}]), allow_pickle=True)
    with pytest.raises(NitalError, match="should hold numbers"):
        read_model(archive(tmp_path / "m.nital", weights=buffer.getvalue()), "phases")


def test_array_header_cannot_allocate_more_than_its_data(tmp_path):
    buffer = io.BytesIO()
    np.lib.format.write_array_header_1_0(buffer, {"descr": "<f8", "fortran_order": False, "shape": (10**15,)})
    with pytest.raises(NitalError, match="damaged"):
        read_model(archive(tmp_path / "m.nital", weights=buffer.getvalue() + bytes(8)), "phases")


def test_sizes_are_checked_before_unpacking_and_before_writing(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_MODEL_BYTES", 10_000)
    with pytest.raises(NitalError, match="limit is 10,000"):
        read_model(archive(tmp_path / "m.nital", weights=bytes(20_000)), "phases")
    with pytest.raises(NitalError, match="limit is 10,000"):
        write_model(tmp_path / "n.nital", "phases", {}, {"weights": np.zeros(20_000)})
    assert not (tmp_path / "n.nital").exists()
    with pytest.raises(NitalError, match="unsupported compression"):
        read_model(archive(tmp_path / "m.nital", compression=zipfile.ZIP_BZIP2), "phases")


def make_weights_graph(location, as_node):
    weights = onnx.numpy_helper.from_array(np.ones(4, np.float32), "weights")
    if location:
        onnx.external_data_helper.set_external_data(weights, location, length=16)
        weights.ClearField("raw_data")
    nodes = [helper.make_node("Constant", [], ["weights"], value=weights)] if as_node else []
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4]) for name in "xy")
    nodes.append(helper.make_node("Add", ["x", "weights"], ["y"]))
    graph = helper.make_graph(nodes, "sum", [x], [y], [] if as_node else [weights])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9).SerializeToString()


@pytest.mark.parametrize("as_node", [False, True])
def test_a_network_cannot_read_other_files(tmp_path, monkeypatch, as_node):
    assert (
        open_session(make_weights_graph(None, as_node)).run(None, {"x": np.ones(4, np.float32)})[0].tolist() == [2] * 4
    )
    (tmp_path / "work").mkdir()
    for path in (tmp_path / "other.bin", tmp_path / "work" / "other.bin"):
        path.write_bytes(bytes(16))
    monkeypatch.chdir(tmp_path / "work")
    for location in ("other.bin", "../other.bin", str(tmp_path / "other.bin")):
        with pytest.raises(NitalError, match="other files"):
            open_session(make_weights_graph(location, as_node))
