"""Finds the files that a path, glob, folder, URL or list stands for: each once, and none skipped that holds rows."""

import glob
import os
import re
import shutil
import stat
import sys
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

from logscore._drafts import scratch_file
from logscore._errors import BadInput, Option
from logscore._extras import require
from logscore.bulk.sources.file import File, local_stamp, remote_stamp
from logscore.bulk.sources.table_formats import current_files

FORMATS = {
    **dict.fromkeys([".parquet", ".parq", ".pq", ""], "parquet"),  # Hive and Athena give their parts no suffix
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "arrow"),
    **{suffix + end: "csv" for suffix in (".csv", ".tsv", ".txt") for end in ("", ".gz")},
    **{suffix + end: "jsonl" for suffix in (".jsonl", ".ndjson", ".json") for end in ("", ".gz")},
    ".npy": "npy",
    ".npz": "npz",
    ".safetensors": "safetensors",
}
# What lies beside the data in a folder. Any other file is read or refused, since skipping it could lose rows.
NOT_DATA = {".crc", ".html", ".log", ".md", ".pdf", ".png", ".svg", ".yaml", ".yml"}
PICKLES = {".bin", ".ckpt", ".joblib", ".pickle", ".pkl", ".pt", ".pth"}
ARROW_TYPES = {int: "int64", float: "double", bool: "bool", str: "string"}
NUMBER = re.compile(r"(?<![^/\\])[0-9a-f]{8}(?=\.)|\d+")  # Polars numbers its parts in hexadecimal
JSON_KEY = re.compile(rb'"([^"]*)"\s*:')
JSON_ROWS = re.compile(rb"\s*(\[\s*\{|\{.*\}\s*\n\s*\{)")  # as opposed to one object of settings or metrics


def suffix_of(name: str | os.PathLike[str]) -> str:
    stem, suffix = os.path.splitext(os.fspath(name).lower())
    return os.path.splitext(stem)[1] + suffix if suffix == ".gz" else suffix


def _format_of(file: File, given: str | None) -> str:
    suffix = suffix_of(file.name)
    if given is not None and not (suffix and suffix in FORMATS):
        return given
    if suffix in PICKLES:
        raise ValueError(f"{file.name}: a pickle can run code, so it is never read; save it as .safetensors or .npy")
    if suffix not in FORMATS:
        known = ", ".join(dict.fromkeys(FORMATS.values()))
        raise BadInput(f"{file.name}: {suffix} files are not read; if it is {known}, say which with ", Option("format"))
    return FORMATS[suffix]


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_")) and "=" not in name


def _without_notes(files: list[File], pattern: str, given_format: str | None) -> list[File]:
    """For files that were found, and not named. A lone JSON object is a row if it begins with a column of others."""
    keys, row_keys = {}, set[bytes]()
    for file in files:
        if suffix_of(file.name) == ".json":
            with file.open() as stream:
                start = stream.read(1 << 20)
            keys[file.name] = JSON_KEY.findall(start.lstrip().partition(b"}")[0])
            row_keys.update(keys[file.name] if JSON_ROWS.match(start) else ())

    def is_data(file: File) -> bool:
        suffix = suffix_of(file.name)
        if FORMATS.get(suffix) == "jsonl" and file.size < len("{}"):  # a part with no rows
            return False
        if suffix == ".json" and not pattern.endswith(suffix) and not os.path.basename(file.name).startswith("part"):
            return not row_keys.isdisjoint(keys[file.name][:1])
        return suffix not in NOT_DATA or (given_format is not None and (pattern.endswith(suffix) or suffix == ".log"))

    return list(filter(is_data, files))


def _local(name: str) -> File:
    status = os.stat(name)
    if not stat.S_ISREG(status.st_mode):
        raise ValueError(f"{name}: not a regular file; send a stream to standard input, and name it -")
    return File(os.path.normpath(name), os.path.abspath(name), local_stamp(status))


def _inside(folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    real = os.path.realpath(folder)
    for entry in os.scandir(folder) if real not in above else ():  # a link may lead back up
        if not _is_hidden(entry.name):
            yield from _inside(entry.path, (*above, real)) if entry.is_dir() else [entry.path]


def _is_hidden_match(match: str, pattern: str) -> bool:
    """Where a wildcard has matched a hidden name. One that the pattern spells out is wanted."""
    spelled = {part[0] if glob.has_magic(part) else part for part in PurePath(pattern).parts}
    return any(_is_hidden(part) and not {part, part[0]} & spelled for part in PurePath(match).parts)


def _expand_local(pattern: str) -> tuple[list[File], bool]:
    """With whether the pattern names one file."""
    if os.path.exists(pattern) and not os.path.isdir(pattern):
        return [_local(pattern)], True
    matches = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
    if not matches:
        raise FileNotFoundError(f"{pattern}: no such file or folder")
    matches = [match for match in matches if not _is_hidden_match(match, pattern)]
    names = {name for match in matches for name in (_inside(match) if os.path.isdir(match) else [match])}
    return [_local(name) for name in names], False


def _expand_remote(url: str) -> tuple[list[File], bool]:
    store, path = require("fsspec", "files").core.url_to_fs(url)
    store.invalidate_cache()
    try:
        found = store.glob(path, detail=True) if glob.has_magic(path) else {path: store.info(path)}
    except FileNotFoundError:
        raise FileNotFoundError(f"{url}: no such file or folder") from None
    is_named = list(found) == [path] and found[path]["type"] == "file"
    for folder in [name for name, info in found.items() if info["type"] == "directory"]:
        found |= store.find(folder, detail=True)
    files = [
        File(store.unstrip_protocol(name), name, remote_stamp(info), store)
        for name, info in found.items()
        if info["type"] == "file" and not name.endswith("/") and not _is_hidden_match(name, path)
    ]
    return files, is_named


def names_standard_input(data: Any) -> bool:
    return any(
        is_path(each) and os.fspath(each) == "-" for each in (data if isinstance(data, list | tuple) else [data])
    )


def _standard_input() -> File:
    """Copied to disk, since the readers look at the start before they read it all."""
    with open(path := scratch_file(), "wb") as copy:
        shutil.copyfileobj(sys.stdin.buffer, copy)
    return File("standard input", str(path), local_stamp(os.stat(path)))


def _expand(pattern: str, given_format: str | None, is_alone: bool) -> list[File]:
    if pattern == "-":
        file = _standard_input()
        file.format = given_format or "csv"
        return [file]
    pattern = os.path.expanduser(pattern.removeprefix("file://"))
    files, is_named = _expand_remote(pattern) if "://" in pattern else _expand_local(pattern)
    if not is_named:
        files = _without_notes(current_files(files, pattern), pattern, given_format)
        if not files:
            raise FileNotFoundError(f"{pattern}: there are no data files here")
    elif not is_alone:  # perhaps among the words that a shell made of a glob
        is_marker = _is_hidden(os.path.basename(pattern)) and not FORMATS.get(suffix_of(pattern) or "none")
        files = [] if is_marker else _without_notes(current_files(files, pattern), ".json", given_format)
    for file in files:
        file.format = _format_of(file, given_format)
    return sorted(files, key=lambda file: NUMBER.sub(lambda digits: digits[0].zfill(24), file.name))


def _each_once(files: list[File]) -> list[File]:
    """Under its own name if it was reached by that, since a link's folders may spell other partitions."""
    folders: dict[str, str] = {}
    chosen: dict[str, File] = {}
    for file in files:
        real = file.name
        if file.store is None:
            folder, name = os.path.split(file.path)
            folders[folder] = folders.get(folder) or os.path.realpath(folder)
            real = os.path.realpath(file.path) if os.path.islink(file.path) else os.path.join(folders[folder], name)
        if real not in chosen or (real == file.path != chosen[real].path):
            chosen[real] = file
    return list(chosen.values())


def _typed(texts: set[str]) -> dict[str, Any]:
    """Numbers only where nothing is lost by it: 007 stays text, and so does 1.10."""
    present = texts - {"__HIVE_DEFAULT_PARTITION__"}
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in present):
        return {text: int(text) for text in present}
    if all(re.fullmatch(r"-?\d{1,15}(\.\d+)?", text) and str(float(text)) in (text, f"{text}.0") for text in present):
        return {text: float(text) for text in present}
    if {text.lower() for text in present} <= {"true", "false"}:
        return {text: text.lower() == "true" for text in present}
    return {text: text for text in present}


def _add_partitions(files: list[File]) -> None:
    pairs = [[part.split("=", 1) for part in re.split(r"[/\\]", file.name)[:-1] if "=" in part] for file in files]
    spelled = [{unquote(name): unquote(text) for name, text in each} for each in pairs]
    values = {name: _typed({each[name] for each in spelled if name in each}) for name in set().union(*spelled)}
    values |= {name: {text: text for text in own} for name, own in values.items() if len(set(own.values())) < len(own)}
    types = {name: ARROW_TYPES[type(next(iter(each.values()), ""))] for name, each in values.items()}
    for file, each in zip(files, spelled, strict=True):
        file.spelled, file.null_types = each, file.null_types | {name: types[name] for name in each}
        file.partition = {name: values[name].get(text) for name, text in each.items()}


def find_files(data: Any, given_format: str | None = None) -> list[File]:
    """Empty if `data` is something in memory."""
    if given_format is not None and given_format not in FORMATS.values():
        known = ", ".join(dict.fromkeys(FORMATS.values()))
        raise BadInput(Option("format"), f" must be one of {known}, not {given_format!r}")
    if not is_path(data) and not isinstance(data, list | tuple):
        return []
    patterns = [data] if is_path(data) else data
    if not patterns or not all(map(is_path, patterns)):
        raise TypeError("a list given as data or truth must hold one or more paths")
    patterns = list(dict.fromkeys(map(os.fspath, patterns)))
    files = _each_once([file for pattern in patterns for file in _expand(pattern, given_format, len(patterns) == 1)])
    if not files:
        raise FileNotFoundError(f"{patterns[0]}: neither this nor the others given is a data file")
    _add_partitions(files)
    return files
