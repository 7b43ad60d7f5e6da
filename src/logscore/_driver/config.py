"""Chooses the instruction set at import, and reports the choice."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal, overload

from logscore._driver import driver, team
from logscore._version import __version__

ISAS = ("baseline", "avx2", "avx512")
AVAILABLE_ISAS = [
    isa for isa in ISAS[: driver.instruction_level() + 1] if find_spec(f"logscore._kernels.{isa}_float32")
]
ISA = os.environ.get("LOGSCORE_ISA") or AVAILABLE_ISAS[-1]

if ISA not in AVAILABLE_ISAS:
    cause = "this CPU or build lacks" if ISA in ISAS else "logscore does not know"
    raise ImportError(f"LOGSCORE_ISA={ISA} is an instruction set that {cause}; choose from {', '.join(AVAILABLE_ISAS)}")
KERNELS = [import_module(f"logscore._kernels.{ISA}_{real}").kernel for real in ("float32", "float64")]
driver.use_kernels(*KERNELS)


@overload
def show_config(mode: Literal["stdout"] = ...) -> None: ...
@overload
def show_config(mode: Literal["dicts"]) -> dict[str, Any]: ...
def show_config(mode: str = "stdout") -> dict[str, Any] | None:
    """Print the version, instruction set, OpenMP runtime and default threads, or return them if mode="dicts"."""
    config: dict[str, Any] = {
        "version": __version__,
        "isa": ISA,
        "available_isas": list(AVAILABLE_ISAS),
        "openmp": driver.openmp_runtime() or "none (built without OpenMP, so serial)",
        "threads": team.default_threads(),
    }
    if mode == "dicts":
        return config
    if mode != "stdout":
        raise ValueError(f'mode must be "stdout" or "dicts", not {mode!r}')
    print(f"logscore {__version__}")
    print(f"instruction set: {ISA} (available: {', '.join(AVAILABLE_ISAS)})")
    print(f"OpenMP: {config['openmp']}")
    print(f"threads: {config['threads']}")
    return None
