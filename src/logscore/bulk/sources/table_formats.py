"""Folders whose files are listed in a log. They keep the files of deleted rows too, so a plain listing is wrong."""

import os
import posixpath
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from logscore._extras import require
from logscore.bulk.sources.file import File

MARKS = {"_delta_log": "Delta", ".hoodie": "Hudi", "_spark_metadata": "Spark streaming", "metadata": "Iceberg"}
READABLE_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "typeWidening"}


def _table_format(folder: str, store: Any) -> str | None:
    is_folder = os.path.isdir if store is None else store.isdir
    for mark, name in MARKS.items():
        inside = posixpath.join(folder, mark)
        try:
            if is_folder(inside):
                listed = os.listdir(inside) if store is None else store.ls(inside, detail=False)
                if name != "Iceberg" or any(each.endswith(".metadata.json") for each in listed):
                    return name
        except PermissionError:  # above what the user may see
            return None
    return None


def _delta_files(root: str, store: Any) -> tuple[set[str], dict[str, Any]]:
    """With the types of the table's columns, of which older files may lack some."""
    deltalake = require("deltalake", "delta")
    try:
        table = deltalake.DeltaTable(root if store is None else store.unstrip_protocol(root))
        actions = require("pyarrow", "files").table(table.get_add_actions())
    except deltalake.exceptions.DeltaError as error:
        raise ValueError(f"{root}: its Delta log cannot be read ({error})") from None
    features = set(table.protocol().reader_features or ()) - READABLE_FEATURES - {"columnMapping"}
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        features.add("columnMapping")
    if features:
        cure = "read it with a library that can, and pass the frame"
        raise ValueError(f"{root}: this Delta table uses {', '.join(sorted(features))}, which is not read; {cure}")
    paths = {posixpath.join(root, unquote(path)) for path in actions["path"].to_pylist()}
    return paths, {field.name: field.type for field in require("pyarrow", "files").schema(table.schema().to_arrow())}


def current_files(files: list[File], pattern: str) -> list[File]:
    """Of files in a Delta table, only those that its log lists. Other such tables are refused."""
    store = files[0].store if files else None
    folders = {posixpath.dirname(file.path) for file in files}
    for folder in list(folders):
        while (parent := posixpath.dirname(folder)) not in folders and parent:
            folders.add(folder := parent)
    for root in sorted(folders):
        name = _table_format(root, store)
        if name == "Delta":
            current, columns = _delta_files(root, store)
            files = [replace(file, null_types=columns) if file.path in current else file for file in files]
            files = [file for file in files if file.path in current or not file.path.startswith(root + "/")]
            for path in current.difference(file.path for file in files):
                if not (os.path.exists if store is None else store.exists)(path):
                    raise FileNotFoundError(f"{path}: the Delta log lists it, but it is not there")
        elif name:
            cure = "read it with its own library, and pass the frame"
            raise ValueError(f"{pattern}: {root} is a {name} table, whose log is not read; {cure}")
    return files
