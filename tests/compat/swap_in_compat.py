"""A pytest plugin that puts logscore.compat in the place of scikit-learn's and SciPy's functions.

It writes, to the file that SWAP_REPORT names, which of ours each test called.
"""

import functools
import json
import os
from importlib import import_module

from logscore import compat
from logscore.compat import _scipy, _sklearn

PLACES = {
    "log_loss": "sklearn.metrics",
    "d2_log_loss_score": "sklearn.metrics",
    "entropy": "scipy.stats",
    "jensenshannon": "scipy.spatial.distance",
    "entr": "scipy.special",
    "rel_entr": "scipy.special",
    "kl_div": "scipy.special",
}
ORIGINALS = {name: getattr(import_module(module), name) for name, module in PLACES.items()}
called = set()


def recording(name):
    ours = getattr(compat, name)

    @functools.wraps(ours, updated=())
    def record(*arguments, **options):
        called.add(name)
        return ours(*arguments, **options)

    return record


def pytest_configure():
    from scipy._lib._array_api import xp_capabilities_table

    _scipy.upstream = _sklearn.upstream = lambda module, name, cause: ORIGINALS[name]
    for name, module in PLACES.items():
        swapped = recording(name)
        setattr(import_module(module), name, swapped)
        if name.endswith(("log_loss", "score")):
            setattr(import_module("sklearn.metrics._classification"), name, swapped)
        if ORIGINALS[name] in xp_capabilities_table:  # SciPy's tests look their subject up in this
            xp_capabilities_table[swapped] = xp_capabilities_table[ORIGINALS[name]]


def pytest_runtest_logreport(report):
    if report.when == "call" and report.passed:
        with open(os.environ["SWAP_REPORT"], "a") as file:
            print(json.dumps([report.nodeid, sorted(called)]), file=file)
    called.clear()
