from collections.abc import Callable
from types import TracebackType
from typing import Any, SupportsFloat, SupportsIndex, TypeAlias, TypeVar, final

_Number: TypeAlias = SupportsIndex | SupportsFloat
_Value: TypeAlias = _Number | str | bytes | bytearray | memoryview | None
_Function = TypeVar("_Function", bound=Callable[..., Any])

__version__: str

@final
class span:
    def __new__(cls, name: str, /, **fields: _Value) -> span: ...
    def __enter__(self) -> span: ...
    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> None: ...
    def __call__(self, function: _Function, /) -> _Function: ...
    def _copy(self) -> span: ...

def event(name: str, /, **fields: _Value) -> None: ...
def counter(name: str, /, value: _Number) -> None: ...
def save() -> None: ...
