"""Compiles each .pyx file once, the tally once for each instruction set, and the kernels for each precision too."""

import os
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError, PlatformError

SOURCE = Path("src")
KERNELS = SOURCE / "logscore/_kernels"
TALLY = SOURCE / "logscore/bulk/summary/tally_parts"
GENERATED = Path("build/generated")

AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mbmi", "-mbmi2", "-mtune=haswell"]
AVX512 = [*AVX2, *(f"-mavx512{part}" for part in ("f", "bw", "cd", "dq", "vl")), "-mprefer-vector-width=512"]
ISA_FLAGS = {"baseline": [], "avx2": AVX2, "avx512": [*AVX512, "-mtune=skylake-avx512"]}
IS_X86 = sysconfig.get_platform().endswith(("x86_64", "amd64"))  # the target, also when cross-compiling

# Contraction is off because the formulas say where to fuse: their rounding must not depend on the loop around them.
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv", "-ffp-contract=off"]
KERNEL_FLAGS = ["-fomit-frame-pointer", "-DCYTHON_INLINE=inline __attribute__((always_inline))"]
# These stop the compiler from unrolling a loop over lanes, or turning its selections into branches, before it is
# vectorised.
GCC_FLAGS = [
    "-fdisable-tree-cunrolli",
    "-fno-thread-jumps",
    "-fno-tree-pre",
    "-fno-tree-sink",
    "-fno-split-paths",
    "-fno-tree-loop-distribute-patterns",
    "-fno-loop-unroll-and-jam",
]
CLANG_OPTIONS = [
    # Once vectorised, that loop has at most four steps. Unrolled then, it keeps its sums in registers.
    "-unroll-full-max-count=4",
    "-vectorizer-min-trip-count=1",
    "-enable-mem-access-versioning=false",  # else a strided loop is vectorised only for a stride of 1
    "-capture-tracking-max-uses-to-explore=10000",  # else it gives up proving that the sums overlap no input
]
CLANG_FLAGS = [word for option in CLANG_OPTIONS for word in ("-mllvm", option)]

USES_OPENMP = "#include <omp.h>\nint probe(void) { return omp_get_max_threads(); }"
IS_GCC = "#ifdef __clang__\n#error only a probe: this is not gcc\n#endif\nint probe;"
HOMEBREW_LIBOMP = ("/opt/homebrew/opt/libomp", "/usr/local/opt/libomp")


def isa_extension(name: str, isa: str, *includes: str) -> Extension:
    source = GENERATED / f"{name.rpartition('.')[2]}.pyx"
    text = "".join(f'include "{each}"\n' for each in includes)
    if not source.exists() or source.read_text() != text:
        source.write_text(text)
    return extension(name, source, ISA_FLAGS[isa] + KERNEL_FLAGS)


def isa_extensions(isa: str) -> list[Extension]:
    kernels = [
        isa_extension(f"logscore._kernels.{isa}_{precision}", isa, f"math/{precision}.pxi", "kernel.pxi")
        for precision in ("float32", "float64")
    ]
    return [*kernels, isa_extension(f"logscore.bulk.summary.tally_{isa}", isa, "tally.pxi")]


def plain_extension(source: Path) -> Extension:
    return extension(".".join(source.relative_to(SOURCE).with_suffix("").parts), source, [])


def extension(name: str, source: Path, flags: list[str]) -> Extension:
    return Extension(
        name,
        [str(source)],
        include_dirs=[str(KERNELS), numpy.get_include()],
        depends=[str(KERNELS / "shims.h")],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        extra_compile_args=flags,
    )


class BuildKernels(build_ext):
    def use_clang_cl(self) -> None:
        """The kernels rely on gcc's or clang's vectoriser and built-ins. Microsoft's headers and linker still serve."""
        if not self.compiler.initialized:
            self.compiler.initialize(self.plat_name)
        self.compiler.cc = shutil.which("clang-cl")
        if self.compiler.cc is None:
            raise PlatformError("logscore needs clang-cl on Windows: install LLVM, and put its bin folder on PATH")
        self.compiler.compile_options.remove("/GL")

    def spelled(self, flags: list[str]) -> list[str]:
        return [f"/clang:{flag}" for flag in flags] if self.compiler.compiler_type == "msvc" else flags

    def accepts(self, program: str, flags: list[str], link_flags: list[str] | None = None) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(program + "\n")
            try:
                objects = self.compiler.compile([str(source)], output_dir=folder, extra_postargs=self.spelled(flags))
                if link_flags:
                    self.compiler.link_shared_object(objects, "probe", output_dir=folder, extra_postargs=link_flags)
            except CompileError, LinkError:
                return False
        return True

    def openmp_flags(self) -> tuple[list[str], list[str]]:
        """For the compiler, and for the linker."""
        choices = [(["-fopenmp"], ["-fopenmp"])]
        if self.compiler.compiler_type == "msvc":
            choices = [(["-fopenmp"], [str(Path(self.compiler.cc).parent.parent / "lib/libomp.lib")])]
        elif sys.platform == "darwin":  # Apple's clang knows OpenMP, but comes without its library
            hidden = ["-Xpreprocessor", "-fopenmp"]
            choices.append((hidden, ["-lomp"]))
            choices += [([*hidden, f"-I{root}/include"], [f"-L{root}/lib", "-lomp"]) for root in HOMEBREW_LIBOMP]
        for choice in choices:
            if self.accepts(USES_OPENMP, *choice):
                return choice
        print("logscore: this compiler has no OpenMP, so the kernels will run on one thread", file=sys.stderr)
        return [], []

    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "msvc":
            self.use_clang_cl()
        openmp, link_flags = self.openmp_flags()
        flags = FLAGS + openmp + (GCC_FLAGS if self.accepts(IS_GCC, []) else CLANG_FLAGS)
        for each in self.extensions:
            each.extra_compile_args = self.spelled(flags + each.extra_compile_args)
            each.extra_link_args = link_flags
        self.parallel = self.parallel or min(os.cpu_count() or 1, len(self.extensions))
        super().build_extensions()


def extensions() -> list[Extension]:
    GENERATED.mkdir(parents=True, exist_ok=True)
    isas = os.environ.get("LOGSCORE_BUILD_ISAS", "").split() or (list(ISA_FLAGS) if IS_X86 else ["baseline"])
    return cythonize(
        [
            *(each for isa in isas for each in isa_extensions(isa)),
            *map(plain_extension, sorted(SOURCE.rglob("*.pyx"))),
        ],
        build_dir="build",
        include_path=["src", str(KERNELS), str(TALLY)],
        compiler_directives={"language_level": 3, "boundscheck": False, "wraparound": False, "cdivision": True},
        nthreads=min(os.cpu_count() or 1, 8),
    )


if __name__ == "__main__":  # Cython's worker processes may import this file
    setup(cmdclass={"build_ext": BuildKernels}, ext_modules=extensions())
