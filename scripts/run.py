"""Runs a command in .venv, after installing this checkout and the named dependency groups and extras there.

python scripts/run.py NAME[,NAME...] ARGUMENTS-FOR-PYTHON...
"""

import hashlib
import os
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = BIN / ("python.exe" if os.name == "nt" else "python")
BUILD_INPUTS = ("setup.py", "pyproject.toml", "src/**/*.pyx", "src/**/*.pxi", "src/**/*.pxd", "src/**/*.h")


def pip_install(*requirements: str) -> None:
    subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", *requirements], check=True)


def build_if_stale() -> None:
    sources = sorted(path for pattern in BUILD_INPUTS for path in ROOT.glob(pattern))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    stamp = VENV / "built-from"
    compiled = [path for path in ROOT.glob("src/logscore/_driver/driver.*") if path.suffix in (".so", ".pyd")]
    if not compiled or not stamp.exists() or stamp.read_text() != digest:
        print("Compiling logscore, which takes a minute or two...", file=sys.stderr)
        pip_install("--editable", str(ROOT))
        stamp.write_text(digest)


def main() -> int:
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = {extra: [f"logscore[{extra}]"] for extra in settings["project"]["optional-dependencies"]}
    groups = settings["dependency-groups"] | extras
    if len(sys.argv) < 3 or not set(sys.argv[1].split(",")) <= set(groups):
        sys.exit(f"{__doc__}\nThe names are {', '.join(groups)}.")
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True)
    build_if_stale()
    pip_install(*(requirement for group in sys.argv[1].split(",") for requirement in groups[group]))
    path = f"{BIN}{os.pathsep}{os.environ.get('PATH', '')}"
    return subprocess.run([PYTHON, *sys.argv[2:]], env={**os.environ, "PATH": path}).returncode


if __name__ == "__main__":
    sys.exit(main())
