"""Installs this checkout into clean environments elsewhere, as a user would, and tries it there.

Each environment gets the core alone, then the oldest NumPy that is admitted, and with --extras finally [all].
Needs `build` and objdump. The git route installs the last commit.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SCRIPTS = ROOT / "scripts"


def run(*command: object, cwd: Path) -> str:
    """Quiet unless it fails. Nothing of the checkout may reach the command through PYTHONPATH."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    words = [str(word) for word in command]
    result = subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"{result.stdout[-4000:]}{result.stderr[-4000:]}\nFailed: {' '.join(words)}")
    return result.stdout.strip()


def build_sdist(folder: Path) -> Path:
    run(sys.executable, "-m", "build", "--sdist", "--outdir", folder, ROOT, cwd=folder)
    return next(folder.glob("logscore-*.tar.gz"))


def source_url(route: str, python: Path, folder: Path) -> str:
    if route == "git":
        return f"git+{ROOT.as_uri()}"
    if route.endswith(".whl"):
        return Path(route).resolve().as_uri()
    sdist = build_sdist(folder)
    if route == "sdist":
        return sdist.as_uri()
    run(python, "-m", "pip", "wheel", "--no-deps", "--no-cache-dir", sdist, cwd=folder)
    return next(folder.glob("logscore-*.whl")).as_uri()


def check(route: str, base_python: str, extras: bool, folder: Path) -> None:
    run(base_python, "-m", "venv", "venv", cwd=folder)
    python = folder / "venv/bin/python"

    def install_and_try(requirement: str, *options: str) -> None:
        run(python, "-m", "pip", "install", requirement, cwd=folder)
        print(f"{route}: {run(python, SCRIPTS / 'try_installed.py', *options, cwd=folder)}", flush=True)

    install_and_try(source_url(route, python, folder))
    run(python.with_name("logscore"), "--help", cwd=folder)
    (kernels,) = folder.glob("venv/lib/*/site-packages/logscore/_kernels")
    run(sys.executable, SCRIPTS / "check_vectorised.py", "objdump", kernels, cwd=folder)
    (numpy,) = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    install_and_try(numpy.replace(">=", "=="))
    if extras:
        install_and_try("logscore[all]", "all")  # satisfied by what is installed, which names the extras


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("routes", nargs="+", help="sdist, wheel (built from the sdist), git, or the path of a wheel")
    parser.add_argument("--python", default=sys.executable, help="the interpreter of the clean environments")
    parser.add_argument("--extras", action="store_true", help="also install and try [all]")
    arguments = parser.parse_args()
    for route in arguments.routes:
        with tempfile.TemporaryDirectory() as folder:
            check(route, arguments.python, arguments.extras, Path(folder))


if __name__ == "__main__":
    main()
