"""Fails if Cython code imports upward, or an include uses one that it does not list under "Needs" or that comes later.

import-linter checks the Python files, by the same layers in pyproject.toml.
"""

import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = ROOT / "src/logscore"
KERNELS = PACKAGE / "_kernels"
NOT_CODE = re.compile(r'""".*?"""|"[^"\n]*"|#[^\n]*', re.DOTALL)
DEFINITION = re.compile(
    r"^(?:c(?:p|type)?def (?:(?:struct|class|enum|fused) (\w+)|[^(\n=]*?\(?\*?(\w+)\)?[(\[]))", re.M
)
CONSTANTS = re.compile(r"^c?p?def (?:enum|extern).*\n((?:(?:    .*)?\n)+)", re.M)


def upward_imports() -> Iterator[str]:
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    for contract in contracts:
        layers = [
            [f"{contract['containers'][0]}.{name}" for name in re.findall(r"\w+", row)] for row in contract["layers"]
        ]

        def depth(module: str, layers: list[list[str]] = layers) -> tuple[int, str] | None:
            places = ((at, name) for at, names in enumerate(layers) for name in names)
            return next(((at, name) for at, name in places if f"{module}.".startswith(f"{name}.")), None)

        for path in sorted(PACKAGE.rglob("*.p[xy][xid]")):
            own = depth(".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts))
            for module in re.findall(r"^from (logscore[\w.]*) c?import", path.read_text(), re.M):
                other = depth(module)
                if own and other and other != own and other[0] <= own[0]:
                    yield f"{path.relative_to(ROOT)} imports {module}, which is not below it"


def includes_of(path: Path) -> Iterator[Path]:
    """In the order in which they are read."""
    for name in re.findall(r'^include "(.+)"', path.read_text(), re.M):
        included = (path.parent / name if (path.parent / name).exists() else KERNELS / name).resolve()
        yield from includes_of(included)
        yield included


def definitions(code: str) -> set[str]:
    constants = (re.findall(r"^    (?:const \w+ )?([A-Z][A-Z_0-9]+)\b", body, re.M) for body in CONSTANTS.findall(code))
    return {kind or function for kind, function in DEFINITION.findall(code)}.union(*constants)


def needs(path: Path, defined: dict[Path, set[str]]) -> set[Path]:
    """The includes whose functions, types and constants this one uses. The maths is there for all."""
    code = NOT_CODE.sub("", path.read_text())
    used = set(re.findall(r"(?<![\w.])(?:[A-Z]\w+|\w+(?=\()|\w+_\w+)", code)) - defined[path]
    used -= set(
        re.findall(r"(?:\w\*?|\]) (\w+)(?=[,):\n\[]| =)", "\n".join(re.findall(r"cdef .*\n(?:    [^=(]*,\n)*", code)))
    )
    return {other for other, names in defined.items() if names & used and other.parent.name != "math"}


def undeclared_needs(module: Path) -> Iterator[str]:
    order = list(includes_of(module))
    defined = {path: definitions(NOT_CODE.sub("", path.read_text())) for path in order}
    for at, path in enumerate(order):
        listed = re.search(r"^# Needs ([^.]*)\.", path.read_text(), re.M)
        declared, used = set(re.findall(r"\w+", listed[1] if listed else "")), needs(path, defined)
        for later in used.intersection(order[at:]):
            yield f"{path.relative_to(ROOT)} uses {later.name}, which is included after it"
        if declared != {other.stem for other in used}:
            names = ", ".join(other.stem for other in order if other in used)
            yield f"{path.relative_to(ROOT)} should say: # Needs {names or 'nothing (leave the line out)'}."


def main() -> int:
    faults = list(upward_imports())
    for module in [
        KERNELS / "kernel.pxi",
        PACKAGE / "bulk/summary/tally_parts/tally.pxi",
        *sorted(PACKAGE.rglob("*.pyx")),
    ]:
        faults += undeclared_needs(module)
    print("\n".join(faults) or "Cython's imports and includes point one way.")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
