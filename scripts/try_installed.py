"""Fails unless the installed logscore gives right answers on its fastest path. With `all`, the extras must import."""

import importlib
import math
import pkgutil
import platform
import sys
import sysconfig
from pathlib import Path

import numpy as np

import logscore as ls
from logscore._driver import dispatch

config = ls.show_config(mode="dicts")
extras = "all" in sys.argv
assert Path(ls.__file__).is_relative_to(sysconfig.get_path("platlib")), f"{ls.__file__} is not an installed copy"
assert config["isa"] == dispatch.CPU_ISAS[-1], config
assert not config["openmp"].startswith("none"), config

rng = np.random.default_rng(0)
logits, y = rng.normal(size=(2, 20_000, 50)), rng.integers(50, size=20_000)
p, q = np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)
for dtype, tolerance in (np.float64, 1e-12), (np.float32, 1e-5):
    for found, expected in [
        (ls.log_loss(y, logits[0].astype(dtype), kind="logits"), -np.log(p[np.arange(len(y)), y]).mean()),
        (ls.kl_divergence(p.astype(dtype), q.astype(dtype)), (p * np.log(p / q)).sum(axis=-1).mean()),
        (ls.binary_log_loss(p > 0.02, q.astype(dtype)), -np.log(np.where(p > 0.02, q, 1 - q)).mean()),
    ]:
        assert math.isclose(found, expected, rel_tol=tolerance), (found, expected)
assert math.isclose(ls.evaluate(y, p, by=y % 3).log_loss, ls.log_loss(y, p), rel_tol=1e-12)

# Finds what the wheel left out, and what imports a package that no extra declares.
for module in pkgutil.walk_packages(ls.__path__, "logscore.") if extras else ():
    if not module.name.endswith(("__main__", "_float32", "_float64", ".torch")):  # [all] leaves PyTorch out
        importlib.import_module(module.name)

print(
    f"Python {platform.python_version()}, NumPy {np.__version__}, {'[all]' if extras else 'core'}, "
    f"{config['isa']}, {config['openmp']}: right"
)
