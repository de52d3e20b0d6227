"""A callback's state, which a model carries from one ``learn()`` to the next, and into its file."""

from typing import Any, ClassVar

from explore_plugins.storage import checkpoint
from explore_plugins.storage.files import MemoryFile


class CarriedState:
    """Stands at an attribute of the model. It pickles as bytes, so the model's file loads without this library."""

    __slots__ = ()  # in subclasses too, since SB3 would write a __dict__ into the file as text

    source: ClassVar[str]  # as an error names it
    kind: ClassVar[str]
    version: ClassVar[int]

    def state_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    @classmethod
    def state_of(cls, carried: Any) -> dict[str, Any]:
        """From the model's attribute, which holds the bytes if the model was loaded."""
        if isinstance(carried, cls):
            return carried.state_dict()
        return checkpoint.read(MemoryFile(cls.source, carried), cls.kind, cls.version)

    def __reduce__(self) -> Any:
        file = MemoryFile(self.source)
        checkpoint.write(file, self.kind, self.version, self.state_dict())
        return bytes, (file.getvalue(),)
