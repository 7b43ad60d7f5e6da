"""Compiles each .pyx file once, and the kernels once for each instruction set and precision."""

import os
import platform
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

KERNELS = Path("src/logscore/_kernels")
GENERATED = Path("build/generated")

AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mtune=haswell"]
AVX512 = [*AVX2, *(f"-mavx512{part}" for part in ("f", "bw", "cd", "dq", "vl")), "-mprefer-vector-width=512"]
ISA_FLAGS = {"baseline": [], "avx2": AVX2, "avx512": [*AVX512, "-mtune=skylake-avx512"]}
IS_X86 = platform.machine().lower() in ("x86_64", "amd64") and "universal" not in sysconfig.get_platform()

# Contraction is off because the formulas say where to fuse: their rounding must not depend on the loop around them.
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv", "-ffp-contract=off"]
KERNEL_FLAGS = ["-DCYTHON_INLINE=inline __attribute__((always_inline))"]
# These stop the compiler from unrolling a loop over lanes, or turning its selections into branches, before it is
# vectorised.
GCC_FLAGS = ["-fdisable-tree-cunrolli", "-fno-thread-jumps", "-fno-tree-pre", "-fno-tree-sink", "-fno-split-paths",
             "-fno-tree-loop-distribute-patterns", "-fno-loop-unroll-and-jam"]
CLANG_FLAGS = ["-fno-unroll-loops", "-mllvm", "-vectorizer-min-trip-count=1"]


def kernel_extension(isa: str, precision: str) -> Extension:
    source = GENERATED / f"{isa}_{precision}.pyx"
    text = f'include "{precision}.pxi"\ninclude "kernel.pxi"\n'
    if not source.exists() or source.read_text() != text:
        source.write_text(text)
    return Extension(
        f"logscore._kernels.{source.stem}",
        [str(source)],
        include_dirs=[str(KERNELS)],
        depends=[str(KERNELS / "shims.h")],
        extra_compile_args=ISA_FLAGS[isa] + KERNEL_FLAGS,
    )


def plain_extension(source: Path) -> Extension:
    return Extension(
        f"logscore._kernels.{source.stem}",
        [str(source)],
        include_dirs=[str(KERNELS), numpy.get_include()],
        depends=[str(KERNELS / "shims.h")],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
    )


class BuildKernels(build_ext):
    def accepts(self, flags: list[str], program: str = "int main(void) { return 0; }") -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(program)
            try:
                objects = self.compiler.compile([str(source)], output_dir=folder, extra_postargs=["-Werror", *flags])
                self.compiler.link_executable(objects, "probe", output_dir=folder, extra_postargs=flags)
            except (CompileError, LinkError):
                return False
        return True

    def build_extensions(self) -> None:
        openmp = ["-fopenmp"]
        if not self.accepts(openmp, "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }"):
            print("logscore: this compiler has no OpenMP, so the kernels will run on one thread", file=sys.stderr)
            openmp = []
        flags = FLAGS + openmp + next(filter(self.accepts, (GCC_FLAGS, CLANG_FLAGS)), [])
        for extension in self.extensions:
            extension.extra_compile_args = flags + extension.extra_compile_args
            extension.extra_link_args = openmp
        self.parallel = self.parallel or min(os.cpu_count() or 1, len(self.extensions))
        super().build_extensions()


GENERATED.mkdir(parents=True, exist_ok=True)
isas = list(ISA_FLAGS) if IS_X86 else ["baseline"]
setup(
    cmdclass={"build_ext": BuildKernels},
    ext_modules=cythonize(
        [
            *(kernel_extension(isa, precision) for isa in isas for precision in ("float32", "float64")),
            *map(plain_extension, sorted(KERNELS.glob("*.pyx"))),
        ],
        build_dir="build",
        include_path=["src", str(KERNELS)],
        compiler_directives={"language_level": 3, "boundscheck": False, "wraparound": False, "cdivision": True},
    ),
)
