"""A GPU for machines that have none. Its tensors lie on the CPU, but are as strict as CUDA's about mixing."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

GPU = torch.device("cuda", 0)
CPU = torch.device("cpu")
MAY_MIX = ("copy_", "_has_compatible_shallow_copy_type", "__set__")


def on_gpu(value):
    if not isinstance(value, torch.Tensor):
        return False
    while torch._C._functorch.is_functorch_wrapped_tensor(value):
        value = torch._C._functorch.get_unwrapped(value)
    return getattr(value.untyped_storage(), "on_gpu", False)


def put_on_gpu(value):
    if isinstance(value, torch.Tensor):
        while torch._C._functorch.is_functorch_wrapped_tensor(value):
            value = torch._C._functorch.get_unwrapped(value)
        value.untyped_storage().on_gpu = True


def is_gpu(value):
    return isinstance(value, torch.device | str) and str(value).startswith("cuda")


class FakeGPU(TorchFunctionMode):
    """``downloads`` has the bytes of every tensor that was copied to the host."""

    def __init__(self):
        super().__init__()
        self.downloads = []

    def __torch_function__(self, function, types, args=(), keywords=None):
        keywords = keywords or {}
        name = function.__name__
        if name == "__get__" and function.__self__.__name__ in ("device", "is_cpu", "is_cuda") and on_gpu(args[0]):
            return {"device": GPU, "is_cpu": False, "is_cuda": True}[function.__self__.__name__]
        if name in ("_parse_to", "device"):
            return function(*args, **keywords)
        values = tree_leaves((args, keywords))
        tensors = [value for value in values if isinstance(value, torch.Tensor)]
        target = self.target(name, args, keywords, values, tensors)
        args, keywords = tree_map(lambda value: CPU if is_gpu(value) else value, (args, keywords))
        result = function(*args, **keywords)
        if name in ("to", "cpu", "as_tensor") and tensors and on_gpu(tensors[0]) != target:
            result = result.clone()
        if name == "numpy" and on_gpu(args[0]):
            return result.copy()
        if target and name not in MAY_MIX:
            tree_map(put_on_gpu, result)
        return result

    def target(self, name, args, keywords, values, tensors):
        """Whether the result lies on the GPU."""
        if name in ("numpy", "__array__") and on_gpu(args[0]) and not keywords.get("force"):
            raise TypeError("a GPU's tensor cannot be turned into a NumPy array without a copy")
        devices = [value for value in values if isinstance(value, torch.device) or is_gpu(value)]
        if name in ("numpy", "cpu", "tolist"):
            target = False
        elif devices:
            target = is_gpu(devices[0])
        elif name == "to":
            target = on_gpu(tensors[-1])
        elif name in ("copy_", "__getitem__", "__setitem__"):
            target = on_gpu(args[0])
            self.require_one_device(name, [args[0], *args[2:]] if target else tensors * (name != "copy_"))
            tensors = tensors[-1:] if name == "copy_" else []
        else:
            target = any(map(on_gpu, tensors))
            self.require_one_device(name, tensors * (name not in MAY_MIX))
        self.downloads += [tensor.nbytes for tensor in tensors if on_gpu(tensor) and not target]
        return target

    @staticmethod
    def require_one_device(name, values):
        tensors = [value for value in values if isinstance(value, torch.Tensor)]
        if any(map(on_gpu, tensors)) and any(tensor.ndim and not on_gpu(tensor) for tensor in tensors):
            raise RuntimeError(f"{name} was given tensors on two devices")
