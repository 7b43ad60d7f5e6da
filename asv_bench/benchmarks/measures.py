"""Every public measure beside its NumPy twin, small and large."""

from logscore.bench.case import Case
from logscore.bench.timing import least_times
from logscore.bench.workloads import LARGE, OTHER_MEASURES

WORKLOADS = {str(workload): workload for workload in LARGE + OTHER_MEASURES}
SMALL_VALUES, LARGE_VALUES = 100, 4_000_000

# Raise this when the data or a twin changes. asv's own version is a hash of the source, which any edit would reset.
VERSION = "1"


class _Measures:
    param_names = ["workload", "values"]
    params = [list(WORKLOADS), [SMALL_VALUES, LARGE_VALUES]]  # a small input of wide rows is a single row
    version = VERSION

    def case(self, name: str, values: int) -> Case:
        if not WORKLOADS[name].available:
            raise NotImplementedError("bfloat16 needs ml_dtypes")  # asv's signal to skip
        return Case(WORKLOADS[name], values)


class Logscore(_Measures):
    def setup(self, name: str, values: int) -> None:
        # The twin does not run at full size here, since its temporaries would count in the peak memory.
        case = self.case(name, values)
        self.call = case.logscore_call()
        case.check(self.call())

    def time_call(self, name: str, values: int) -> None:
        self.call()

    def peakmem_call(self, name: str, values: int) -> None:
        self.call()

    peakmem_call.params = [list(WORKLOADS), [LARGE_VALUES]]  # a small call would show only the interpreter's memory


class AgainstNumPy(_Measures):
    def setup(self, name: str, values: int) -> None:
        self.calls = self.case(name, values).checked_calls()

    def time_numpy(self, name: str, values: int) -> None:
        self.calls["NumPy"]()

    def track_ratio(self, name: str, values: int) -> float:
        times = least_times(self.calls, rounds=3, pause=0.01, budget=0.15)
        return times["logscore"] / times["NumPy"]

    track_ratio.unit = "logscore / NumPy"  # this way round, since asv takes lower for better
