"""Fails if a hot loop of the built kernels does its arithmetic one value at a time. Needs objdump."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

KERNELS = Path(__file__).resolve().parent.parent / "src/logscore/_kernels"
HOT = re.compile(r"float\d\d_(\w+_pass|(?:clipped_)?binary_log_loss|binary_kl_divergence|multiply_\w+|normal_\w+)\b")
X86 = r"v?(?:add|sub|mul|div|min|max|fn?m(?:add|sub)\d+)"
ARM = r"f(?:add|sub|mul|div|mla|mls|madd|msub|cmgt)"
SCALAR = re.compile(rf"\t(?:{X86}s[sd] |{ARM}\t[sd]\d)")
ADDRESS = re.compile(r" *([0-9a-f]+):")
JUMP = re.compile(r" *([0-9a-f]+):\t(?:j\w+|b\.\w+|cbn?z|tbn?z)\s.*?([0-9a-f]+) <")
REGISTERS = {"baseline": "xmm", "avx2": "ymm", "avx512": "zmm"}
# Final sums and the last few values are scalar. A loop that is not vectorised takes a function past this share.
MOST_SCALAR = {"pass": 0.02, "other": 0.2}
MOST_SET_UP = 3


def is_set_up(address: int, loops: list[range], vector_work: list[int]) -> bool:
    """Whether an instruction lies before a vector loop, as what is constant along a row does, and not in one."""
    own = min((loop for loop in loops if address in loop), key=len, default=range(0))
    inner = (loop for loop in loops if address < loop.start and loop[-1] in own)
    return any(at in loop for loop in inner for at in vector_work)


def count_function(function: str, packed: re.Pattern[str]) -> Counter[str]:
    lines = {int(found[1], 16): line for line in function.splitlines() if (found := ADDRESS.match(line))}
    jumps = filter(None, map(JUMP.match, lines.values()))
    loops = list(filter(None, (range(int(jump[2], 16), int(jump[1], 16) + 1) for jump in jumps)))
    vector, scalar = ([at for at, line in lines.items() if kind.search(line)] for kind in (packed, SCALAR))
    set_up = sum(is_set_up(at, loops, vector) for at in scalar)
    return Counter(packed=len(vector), scalar=len(scalar) - (set_up if set_up <= MOST_SET_UP else 0))


def count_arithmetic(module: Path, objdump: str) -> dict[str, Counter[str]]:
    packed = re.compile(rf"\t(?:{X86}p[sd] .*%{REGISTERS[module.name.split('_')[0]]}|{ARM}\tv\d+\.(?:4s|2d))")
    listing = subprocess.run([objdump, "-d", "--no-show-raw-insn", module], capture_output=True, text=True, check=True)
    counts: dict[str, Counter[str]] = {}
    for function in listing.stdout.split("\n\n"):
        if name := HOT.search(function.partition("\n")[0]):
            counts.setdefault(name[1], Counter()).update(count_function(function, packed))
    return counts


def main(objdump: str = "objdump", folder: str | Path = KERNELS) -> int:
    faults = []
    modules = sorted(Path(folder).glob("*_float*.so"))
    for module in modules:
        counts = count_arithmetic(module, objdump)
        print(f"{module.name}: {len(counts)} hot functions")
        if "binary_log_loss" not in counts or "others_pass" not in counts:
            faults.append(f"{module.name}: the hot functions were not found; is it stripped?")
        for name, count in counts.items():
            packed, scalar = count["packed"], count["scalar"]
            if not packed or scalar > packed * MOST_SCALAR["pass" if name.endswith("_pass") else "other"]:
                faults.append(f"{module.name}: {name} has {packed} vector and {scalar} scalar operations")
    print("\n".join(faults) or ("Every hot loop is vectorised." if modules else "No kernels are built."))
    return int(bool(faults or not modules))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
