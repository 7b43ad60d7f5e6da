"""The scorer is each importer's own, and versions that are too old are refused."""

import numpy as np
import pytest
import scipy
import sklearn

from logscore import compat


def test_a_request_changes_only_the_scorer_that_it_is_made_of():
    with sklearn.config_context(enable_metadata_routing=True):
        changed = compat.neg_log_loss_scorer.set_score_request(sample_weight=True)
        requests = [each.get_metadata_routing().score.requests for each in (changed, compat.neg_log_loss_scorer)]
    assert [each["sample_weight"] for each in requests] == [True, None]


def test_old_versions(monkeypatch):
    monkeypatch.setattr(sklearn, "__version__", "1.3.2")
    monkeypatch.setattr(scipy, "__version__", "1.11.4")
    with pytest.raises(ImportError, match=r"scikit-learn, version 1\.4 or newer, but 1\.3\.2"):
        _ = compat.neg_log_loss_scorer
    with pytest.raises(ValueError, match=r"SciPy, version 1\.12 or newer, but 1\.11\.4"):
        compat.entropy([1, np.nan])
    assert compat.entropy([1, 1]) == pytest.approx(np.log(2))
