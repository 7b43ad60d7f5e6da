"""Reports how logscore was built, and what it chose at import."""

from typing import Any, Literal, overload

from logscore._driver.dispatch import AVAILABLE_ISAS, ISA, OPENMP
from logscore._driver.team import default_threads
from logscore._version import __version__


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
        "openmp": OPENMP or "none (built without OpenMP, so serial)",
        "threads": default_threads(),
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
