"""Counts of what bounds a small network on a GPU: launches, and waits for the host. Both can be taken on a CPU."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.fake_gpu import FakeGPU, on_gpu

# Each has an answer, or a result's shape, that the host needs before it can go on.
_ASKING = ("_local_scalar_dense", "nonzero", "masked_select", "equal", "bincount", "_unique2", "_linalg_check_errors")


class Counter(TorchDispatchMode):
    """Counts the tensor operations inside it, views aside, and those of them that wait for a device."""

    def __init__(self):
        super().__init__()
        self.operations = 0
        self.waits = 0

    def __torch_dispatch__(self, function, types, args=(), keywords=None):
        name = function.overloadpacket.__name__
        self.operations += not function.is_view and function.namespace == "aten"
        by_mask = name.startswith("index") and isinstance(args[1], list | tuple) and any(map(_is_mask, args[1]))
        self.waits += name in _ASKING or by_mask
        return function(*args, **keywords or {})


class Copies(FakeGPU):
    """A GPU whose ``waits`` counts the copies that block: all to the host, and those from it unless non-blocking."""

    def __init__(self):
        super().__init__()
        self.uploads = 0

    @property
    def waits(self):
        return len(self.downloads) + self.uploads

    def target(self, name, args, keywords, values, tensors):
        to_gpu = super().target(name, args, keywords, values, tensors)
        if not to_gpu or keywords.get("non_blocking"):
            return to_gpu
        if name in ("to", "as_tensor", "tensor"):
            self.uploads += not on_gpu(args[0])
        elif name in ("new_tensor", "copy_"):
            self.uploads += not on_gpu(args[1])
        elif name in ("__getitem__", "__setitem__"):
            self.uploads += any(getattr(value, "ndim", 0) and not on_gpu(value) for value in values)
        return to_gpu


def _is_mask(index):
    return isinstance(index, torch.Tensor) and index.dtype is torch.bool
