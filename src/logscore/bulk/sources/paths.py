"""Finds the files that a path, glob, folder or list stands for, and their formats."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

FORMATS = {
    **dict.fromkeys([".parquet", ".parq", ".pq", ""], "parquet"),  # Hive and Athena give their parts no suffix
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "arrow"),
    **dict.fromkeys([".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz"], "csv"),
    ".npy": "npy",
    ".safetensors": "safetensors",
}
# What lies beside the data in a folder. Any other file is read or refused, since skipping it could lose rows.
NOT_DATA = {".crc", ".html", ".json", ".log", ".md", ".pdf", ".png", ".svg", ".yaml", ".yml"}
PICKLES = {".bin", ".ckpt", ".joblib", ".pickle", ".pkl", ".pt", ".pth"}


def suffix_of(path: Path) -> str:
    return "".join(path.suffixes[-2:] if path.suffix.lower() == ".gz" else path.suffixes[-1:]).lower()


def format_of(path: Path) -> str:
    suffix = suffix_of(path)
    if suffix in PICKLES:
        raise ValueError(f"{path}: a pickle can run code, so it is never read; save it as .safetensors or .npy")
    if suffix not in FORMATS:
        raise ValueError(f"{path}: {suffix} files are not read; the formats are {', '.join(filter(None, FORMATS))}")
    return FORMATS[suffix]


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def _in_order(paths: Iterable[Path]) -> list[Path]:
    """part-2 comes before part-10."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(24), str(path)))


def _refuse(error: OSError) -> None:
    raise error


def _inside(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder, onerror=_refuse, followlinks=True):
        folders[:] = [name for name in folders if "=" in name or not name.startswith((".", "_"))]
        paths = (Path(parent, name) for name in names if not name.startswith((".", "_")))
        yield from (path for path in paths if suffix_of(path) not in NOT_DATA)


def _expand(pattern: str) -> list[Path]:
    pattern = os.path.expanduser(pattern)
    if os.path.exists(pattern):
        matches = [Path(pattern)]
    else:
        matches = [path for path in map(Path, glob.glob(pattern, recursive=True)) if not path.name.startswith("_")]
    if not matches:
        cause = "only local files are read" if "://" in pattern else "no such file or folder"
        raise FileNotFoundError(f"{pattern}: {cause}")
    # A set, because ** matches a folder and also what is in it.
    files = _in_order({file for match in matches for file in (_inside(match) if match.is_dir() else [match])})
    if not files:
        raise FileNotFoundError(f"{pattern}: there are no data files in this folder")
    for file in files:
        if not file.is_file():
            raise ValueError(f"{file}: not a regular file; save a stream to a file first")
    return files


def find_files(data: Any) -> list[Path]:
    """Empty if `data` is something in memory."""
    if is_path(data):
        return _expand(os.fspath(data))
    if not isinstance(data, list | tuple):
        return []
    if not data or not all(map(is_path, data)):
        raise TypeError("a list given as data or truth must hold one or more paths")
    return [file for item in data for file in _expand(os.fspath(item))]


def _typed(texts: set[str]) -> dict[str, Any]:
    """Numbers only where nothing is lost by it: 007 stays text."""
    present = texts - {"__HIVE_DEFAULT_PARTITION__"}
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in present):
        return {text: int(text) for text in present}
    if present <= {"true", "false"}:
        return {text: text == "true" for text in present}
    return {text: text for text in present}


def partitions(files: list[Path]) -> list[dict[str, Any]]:
    """For each file, the columns that its folders spell as name=value."""
    pairs = [[part.split("=", 1) for part in file.parent.parts if "=" in part] for file in files]
    spelled = [{unquote(name): unquote(text) for name, text in each} for each in pairs]
    values = {name: _typed({each[name] for each in spelled if name in each}) for name in set().union(*spelled)}
    return [{name: values[name].get(text) for name, text in each.items()} for each in spelled]
