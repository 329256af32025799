"""Quantitative metallography from micrographs.

Public names are listed in `__init__.pyi` and load on first use.
"""

import os

import lazy_loader

__version__ = "0.3.0"

# ONNX Runtime reads this once, when it is imported. Child processes inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
