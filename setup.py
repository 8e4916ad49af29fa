"""Compiles every module of `meanseg.kernels`; the rest of the build is in pyproject.toml."""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = Path("src/meanseg/kernels")
# One copy of Cython's memoryview support serves all kernels: they build and load faster.
SHARED = "meanseg.kernels._shared"
# Without fused multiply-adds, floating-point results are the same on every processor.
GCC_FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
FLAGS = [] if os.name == "nt" else GCC_FLAGS

# A kernel with this line is also built for each instruction set, into a folder of that name.
OPT_IN = "# meanseg: wide vectors"
AVX512 = ["-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq", "-mprefer-vector-width=512"]
X86_SETS = {"_avx2": ["-mavx2"], "_avx512": AVX512}
INSTRUCTION_SETS = X86_SETS if sysconfig.get_platform().endswith("x86_64") else {}


def module_name(path: Path) -> str:
    return ".".join(path.with_suffix("").parts[1:])


def variant(kernel: Path, folder: str) -> Extension:
    """A kernel's C code, compiled once more for an instruction set."""
    path = kernel.parent / folder / kernel.name
    path.parent.mkdir(exist_ok=True)  # For builds in place.
    # Object files are named after their sources, so each variant needs a source of its own.
    source = Path("build/cython", path).with_suffix(".c")
    if not source.exists():
        source.parent.mkdir(exist_ok=True)
        source.write_text(f'#include "../{source.name}"\n')
    return Extension(
        module_name(path),
        [source.as_posix()],
        depends=[(source.parents[1] / source.name).as_posix()],
        extra_compile_args=FLAGS + INSTRUCTION_SETS[folder],
    )


kernels = sorted(KERNELS.rglob("[!_]*.py"))
sources = {module_name(path): path for path in kernels} | {SHARED: KERNELS / "_shared.c"}
extensions = cythonize(
    [
        Extension(name, [path.as_posix()], extra_compile_args=FLAGS)
        for name, path in sources.items()
    ],
    build_dir="build/cython",
    include_path=["src"],
    shared_utility_qualified_name=SHARED,
    compiler_directives={
        "language_level": 3,
        "boundscheck": False,
        "wraparound": False,
        "cdivision": True,
        "initializedcheck": False,
    },
)
wide = [path for path in kernels if OPT_IN in path.read_text(encoding="utf-8").splitlines()]
extensions += [variant(path, folder) for path in wide for folder in INSTRUCTION_SETS]

setup(ext_modules=extensions, options={"build_ext": {"parallel": os.cpu_count()}})
