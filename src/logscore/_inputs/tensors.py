"""PyTorch's tensors and other libraries' arrays."""

import sys
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

HOST_DEVICES = (1, 3, 11)  # DLPack's codes for the CPU, and for its memory when pinned by CUDA or ROCm


class bfloat16(np.void):  # type: ignore[misc]
    """Stands in for the type in ml_dtypes. The kernels know both by this name."""


@cache
def _bfloat16_dtype() -> np.dtype[Any]:
    try:
        import ml_dtypes
    except ImportError:
        return np.dtype((bfloat16, [("bits", np.uint16)]))
    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def widen(array: NDArray[Any]) -> NDArray[Any]:
    """The stand-in for bfloat16, which NumPy cannot compute with, as float32. Any other array as it is."""
    if array.dtype.type is not bfloat16:
        return array
    return np.asarray(array.view(np.uint16).astype(np.uint32) << np.uint32(16)).view(np.float32)


def read_tensor(tensor: Any, name: str) -> NDArray[Any]:
    torch = sys.modules["torch"]
    if not tensor.is_cpu:
        raise TypeError(f"{name} is on the device {tensor.device}, but logscore runs on the CPU; pass {name}.cpu()")
    if tensor.is_nested:
        raise TypeError(f"{name} is a nested tensor; pad it, and leave the padding out with ignore_index or weight 0")
    if tensor.layout is not torch.strided:
        raise TypeError(f"{name} is a sparse tensor; pass {name}.to_dense()")
    if type(tensor) is not torch.Tensor and isinstance(tensor, torch.masked.MaskedTensor):
        data = widen(read_tensor(tensor.get_data(), name))
        return np.ma.MaskedArray(data, ~read_tensor(tensor.get_mask(), name))
    if tensor.dtype is torch.bfloat16:
        return tensor.detach().resolve_neg().view(torch.int16).numpy().view(_bfloat16_dtype())  # type: ignore[no-any-return]
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    elif tensor.dtype.is_floating_point and tensor.dtype.itemsize == 1:
        tensor = tensor.float()
    return tensor.numpy(force=True)  # type: ignore[no-any-return]  # copies only to resolve a lazy negation


def _is_on_host(array: Any) -> bool:
    if hasattr(array, "devices"):  # JAX, whose arrays may be spread over several
        return all(device.platform == "cpu" for device in array.devices())
    if hasattr(array, "__dlpack_device__"):
        return array.__dlpack_device__()[0] in HOST_DEVICES
    return not hasattr(array, "__cuda_array_interface__")


def read_array(array: Any, name: str) -> NDArray[Any]:
    if hasattr(array, "todense"):
        dense = "toarray" if hasattr(array, "toarray") else "todense"
        raise TypeError(f"{name} is a sparse matrix; pass {name}.{dense}()")
    if not _is_on_host(array):
        cure = f"jax.device_get({name})" if hasattr(array, "devices") else "a copy in main memory"
        raise TypeError(f"{name} is on a GPU or another device, but logscore runs on the CPU; pass {cure}")
    if hasattr(array, "__dlpack__") and not hasattr(array, "__array__"):
        return np.from_dlpack(array)
    return np.asanyarray(array)  # type: ignore[no-any-return]
