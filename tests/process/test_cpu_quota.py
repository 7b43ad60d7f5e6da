import math

import pytest

from logscore._driver.system import cpu_quota


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, math.inf),
        ({"cpu.max": "max 100000"}, math.inf),
        ({"cpu.max": "150000 100000"}, 1.5),
        ({"jobs/cpu.max": "200000 100000", "jobs/mine/cpu.max": "400000 100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
        ({"cpu/jobs/mine/cpu.cfs_quota_us": "300000", "cpu/jobs/mine/cpu.cfs_period_us": "100000"}, 3),
    ],
)
def test_the_tightest_quota_counts(tmp_path, files, expected):
    for name, text in {**files, "membership": "0::/jobs/mine"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(str(tmp_path), str(tmp_path / "membership")) == expected
