"""Compiles every module of `meanseg.kernels`; the rest of the build is in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = Path("src/meanseg/kernels")
# One copy of Cython's memoryview support serves all kernels: they build and load faster.
SHARED = "meanseg.kernels._shared"
# Without fused multiply-adds, floating-point results are the same on every processor.
GCC_FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
FLAGS = [] if os.name == "nt" else GCC_FLAGS

extensions = [
    Extension(".".join(path.with_suffix("").parts[1:]), [path.as_posix()], extra_compile_args=FLAGS)
    for path in sorted(KERNELS.rglob("[!_]*.py"))
]
extensions.append(Extension(SHARED, [f"{KERNELS.as_posix()}/_shared.c"], extra_compile_args=FLAGS))

setup(
    ext_modules=cythonize(
        extensions,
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
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
