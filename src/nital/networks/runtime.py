"""Running ONNX graphs, including those from model files that are untrusted."""

import os
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from nital.errors import NitalError
from nital.limits import MAX_NETWORK_BYTES_PER_CORE


@dataclass(frozen=True)
class Network:
    """An image network as plain data, which can be stored or sent to a worker. Its session opens on first use."""

    graph: bytes

    @staticmethod
    def checked(graph: Any) -> Network:
        """From a model file: a damaged graph is refused now, not at the first image."""
        if not isinstance(graph, bytes):
            raise ValueError("a network is missing")
        _get_shared_session(graph)
        return Network(graph)

    def run(self, output: str, feed: dict[str, np.ndarray], shape: tuple[int, ...] | None = None) -> np.ndarray:
        """One output for one image, checked against the `shape` that kernels will rely on."""
        (values,) = self.run_all([output], feed)
        if values.dtype != np.float32 or shape not in (None, values.shape):
            raise NitalError(f"The model's network is damaged: it gave {values.shape} in place of {shape}.")
        return values

    def run_all(self, outputs: list[str], feed: dict[str, np.ndarray]) -> list[np.ndarray]:
        """Several outputs of one pass over one image."""
        session = _get_shared_session(self.graph)
        try:
            return [batch[0] for batch in session.run(outputs, feed)]
        except Exception as error:  # ONNX Runtime's exceptions share no base class
            raise NitalError(f"The model's network could not be run: {error}") from error


@lru_cache(maxsize=4)
def _get_shared_session(graph: bytes) -> Any:
    return open_session(graph)


def import_onnxruntime() -> Any:
    """The module, with its telemetry events off. Call this before any library opens a session.

    The Windows build does not read `ORT_DISABLE_TELEMETRY`, nor does one that a host program imported before nital.
    """
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def open_session(graph: bytes) -> Any:
    """A one-thread session: callers spread tiles over threads, so answers never depend on the core count."""
    onnxruntime = import_onnxruntime()
    _limit_memory()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # tile shapes vary, and each pattern would keep its own block
    # A graph may name files that hold its weights. The null device is a directory in which none can exist.
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
    options.add_session_config_entry("session.use_env_allocators", "1")
    try:
        # Constant folding would run parts of the graph outside the cap.
        return onnxruntime.InferenceSession(
            graph, options, providers=["CPUExecutionProvider"], disabled_optimizers=["ConstantFolding"]
        )
    except Exception as error:  # ONNX Runtime's exceptions share no base class
        raise NitalError(f"The model holds a network that is damaged or refers to other files: {error}") from error


@cache
def _limit_memory() -> None:
    """A few bytes of graph can ask for any amount of memory."""
    import onnxruntime as ort

    arena = ort.OrtArenaCfg({"max_mem": MAX_NETWORK_BYTES_PER_CORE * max(2, os.cpu_count() or 1)})
    ort.create_and_register_allocator(
        ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT), arena
    )
