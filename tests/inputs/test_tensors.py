"""PyTorch tensors, JAX arrays, and arrays that are refused."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from reference import assert_close

import logscore as ls
from logscore._inputs.arrays import as_array

ARGUMENTS = {"y": np.array([0, 1]), "pred": np.full((2, 2), 0.5), "sample_weight": np.ones(2)}
any_argument = pytest.mark.parametrize("name", ARGUMENTS)


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


def assert_refused(name, value, cure):
    with pytest.raises(TypeError, match=rf"^{name} is .*{cure}[^\n]*$"):
        ls.log_loss(**ARGUMENTS | {name: value})


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_shifted_logits_that_require_grad(torch, dtype):
    logits = torch.randn(3, 9, 50, dtype=getattr(torch, dtype), requires_grad=True)[:, :-1]
    tokens = torch.randint(50, (3, 9))[:, 1:]
    tokens[0, 2] = -100
    weights = torch.rand(3, 8, dtype=logits.dtype, requires_grad=True)
    expected = torch.nn.functional.cross_entropy(logits.double().transpose(1, 2), tokens, reduction="none") * weights
    values = ls.log_loss(tokens, logits, kind="logits", ignore_index=-100, sample_weight=weights, reduction="none")
    assert_close(values, expected.detach().numpy(), values.dtype)
    assert values.dtype == (np.float64 if dtype == "float64" else np.float32)
    assert as_array(logits).ctypes.data == logits.data_ptr()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_views_and_subclasses(torch, dtype):
    class Tagged(torch.Tensor):
        pass

    logits = torch.randn(4, 6).to(getattr(torch, dtype))
    expected = ls.entropy(logits.float().numpy(), kind="logits")
    for view in torch._neg_view(-logits), torch.nn.Parameter(logits), logits.as_subclass(Tagged):
        assert ls.entropy(view, kind="logits") == expected
    assert_close(ls.entropy(logits[0].expand(5, 6), kind="logits"), ls.entropy(logits[0], kind="logits"), np.float32)
    assert ls.binary_log_loss(1, logits[0, 0], kind="logits") == ls.log_loss(1, logits[0, 0].float(), kind="logits")


def test_float8(torch):
    counts = torch.tensor([[1.0, 1.0], [4.0, 4.0]]).to(torch.float8_e4m3fn)
    assert_close(ls.entropy(counts, kind="counts"), np.log(2), np.float32)


@pytest.mark.filterwarnings("ignore:.*prototype")
def test_masked_tensor(torch):
    pred = torch.masked.masked_tensor(torch.tensor([0.5, 0.5, 0.5]), torch.tensor([True, True, False]))
    with pytest.raises(ValueError, match="pred at sample 2 .*masked"):
        ls.log_loss([0, 1, 1], pred)


def test_bfloat16_without_ml_dtypes(torch):
    program = """
import sys
sys.modules["ml_dtypes"] = None
import pytest, torch, logscore as ls
p = torch.tensor([[0.25, 0.75], [0.5, 0.5], [-0.5, 1.5]], dtype=torch.bfloat16)
y = torch.tensor([1, 0, 7], dtype=torch.bfloat16)
assert ls.log_loss(y[:2], p[:2], sample_weight=p[0]) == ls.log_loss([1, 0], p[:2].float(), sample_weight=[0.25, 0.75])
assert ls.log_loss(y[::2], p[:2], labels=[7, 1]) == ls.log_loss([1, 0], p[:2])
pytest.raises(ValueError, ls.entropy, p).match("sample 2 has -0.5")
pytest.raises(ValueError, ls.log_loss, y, p[:1]).match("sample 2 is the unknown label 7")
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e4m3fn"])
def test_jax(dtype, rng):
    jnp = pytest.importorskip("jax.numpy")
    logits, y = jnp.asarray(rng.normal(size=(20, 7)), dtype), rng.integers(7, size=20)
    assert ls.log_loss(jnp.asarray(y), logits, kind="logits") == ls.log_loss(y, np.float32(logits), kind="logits")
    assert as_array(logits).ctypes.data == logits.unsafe_buffer_pointer()


class Exporter:
    """Has DLPack and nothing else."""

    def __init__(self, array, device=1):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = lambda: (device, 0)


def test_dlpack():
    assert np.shares_memory(as_array(Exporter(ARGUMENTS["pred"])), ARGUMENTS["pred"])


@any_argument
def test_tensors_that_are_not_dense_in_main_memory(torch, name):
    tensor = torch.tensor(ARGUMENTS[name])
    assert_refused(name, tensor.to("meta"), rf"{name}\.cpu\(\)")
    assert_refused(name, tensor.to_sparse(), rf"{name}\.to_dense\(\)")


@any_argument
def test_gpu_and_sparse_arrays(name):
    assert_refused(name, Exporter(ARGUMENTS[name], device=2), "GPU")
    assert_refused(name, scipy.sparse.csr_matrix(ARGUMENTS[name]), rf"{name}\.toarray\(\)")


@any_argument
def test_dask_is_never_gathered(name):
    dask, arrays, frames = (pytest.importorskip(module) for module in ("dask", "dask.array", "dask.dataframe"))
    array = arrays.from_array(ARGUMENTS[name])
    with dask.config.set(scheduler=lambda *args, **options: pytest.fail("computed")):
        assert_refused(name, array, "evaluate")
        assert_refused(name, frames.from_dask_array(array), "evaluate")
