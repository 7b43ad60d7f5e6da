"""Chooses the instruction set at import, and hands out its kernels."""
from cpython.pycapsule cimport PyCapsule_GetPointer

from logscore._kernels.job cimport OPENMP_RUNTIME, OPENMP_VERSION, SUM_TOLERANCE, MathFunction, cpu_level

import os
from importlib import import_module
from importlib.util import find_spec

ISAS = ("baseline", "avx2", "avx512")
CPU_ISAS = ISAS[: cpu_level() + 1]
AVAILABLE_ISAS = [isa for isa in CPU_ISAS if find_spec(f"logscore._kernels.{isa}_float32")]
ISA = os.environ.get("LOGSCORE_ISA") or AVAILABLE_ISAS[len(AVAILABLE_ISAS) - 1]
OPENMP = f"{OPENMP_RUNTIME.decode()} (specification {OPENMP_VERSION})" if OPENMP_VERSION else None
ROW_SUM_TOLERANCE = SUM_TOLERANCE

if ISA not in AVAILABLE_ISAS:
    cause = "this CPU or build lacks" if ISA in ISAS else "logscore does not know"
    raise ImportError(f"LOGSCORE_ISA={ISA} is an instruction set that {cause}; choose from {', '.join(AVAILABLE_ISAS)}")


cdef const Kernel* load(str precision) except NULL:
    capsule = import_module(f"logscore._kernels.{ISA}_{precision}").kernel
    return <const Kernel*>PyCapsule_GetPointer(capsule, "logscore.kernel")


cdef const Kernel* float32 = load("float32")
cdef const Kernel* float64 = load("float64")


cdef const Kernel* kernel_for(bint narrow) noexcept:
    return float32 if narrow else float64


cdef Py_ssize_t workspace_size() noexcept:
    """What a thread needs, for either precision."""
    return max(float32.workspace_size, float64.workspace_size)


cdef Formula formula_named(str name) except *:
    cdef bytes text = name.encode()
    cdef Formula formula = float64.formula_named(text)
    if formula.row < 0:
        raise LookupError(f"the table of formulas has no {name!r}")
    return formula


def vector_math(name, const unsigned char[::1] source, unsigned char[::1] results, bint narrow):
    """The kernels' own log, log1p, exp or expm1, from and to the bytes of floats, so that tests can see them alone."""
    cdef MathFunction function = <MathFunction><int>("log", "log1p", "exp", "expm1").index(name)
    cdef Py_ssize_t count = min(source.shape[0], results.shape[0]) // (4 if narrow else 8)
    kernel_for(narrow).apply_math(function, &source[0], count, &results[0])
