# Build with: pyinstaller packaging/nital.spec

from PyInstaller.utils.hooks import collect_data_files, collect_dynamic_libs, collect_submodules, copy_metadata

# These packages import their parts by name, which PyInstaller cannot follow.
by_name = [name for package in ("nital", "imagecodecs", "numcodecs", "uvicorn") for name in collect_submodules(package)]

analysis = Analysis(
    ["launcher.py"],
    hiddenimports=[*by_name, "matplotlib.backends.backend_svg"],
    datas=[
        *(item for package in ("nital", "xgboost", "imblearn") for item in collect_data_files(package)),
        *collect_data_files("rapidocr", include_py_files=True, includes=["__init__.py", "models/PP-OCRv6_*.onnx"]),
        *copy_metadata("zarr", recursive=True),
    ],
    binaries=collect_dynamic_libs("xgboost"),
    excludes=["torch", "tkinter", "distributed", "pytest"],
    module_collection_mode={"nital": "py"},  # numba keeps compiled code only for modules that have a source file
)
program = EXE(PYZ(analysis.pure), analysis.scripts, exclude_binaries=True, name="nital")
COLLECT(program, analysis.binaries, analysis.datas, name="nital")
