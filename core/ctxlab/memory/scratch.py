"""The durable scratch store, and the tool through which a model reads it."""

import hashlib
from collections.abc import Callable, Iterator, MutableMapping
from pathlib import Path
from typing import Any, ClassVar

from ctxlab.errors import CtxlabError
from ctxlab.memory.files import read_versioned, write_versioned
from ctxlab.wire.types import Json

KIND, VERSION = "scratch", 1
FILE_PATTERN = "[0-9a-f]" * 64 + ".json"
PAGE_CHARACTERS = 8_000


class ScratchStore(MutableMapping[str, str]):
    """Texts by key, one file each. A file is named by a digest of its key, so no key can name a path."""

    tool: ClassVar[Json] = {
        "name": "read_scratch",
        "description": "Reads a page of a result that was stored under a key.",
        "input_schema": {
            "type": "object",
            "properties": {
                "key": {"type": "string"},
                "offset": {"type": "integer", "description": "The first character to read. Default 0."},
            },
            "required": ["key"],
        },
    }

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().absolute()  # an agent's tools may change the directory

    def read(self, key: Any, offset: Any = 0, fits: Callable[[str], bool] = lambda page: True) -> str:
        """Returns a page that says where the next begins. The arguments are a model's, so are checked."""
        if not isinstance(key, str) or key not in self:
            raise CtxlabError("Nothing is stored under that key.")
        text = self[key]
        if type(offset) is not int or not 0 <= offset <= len(text):
            raise CtxlabError(f"The offset must be a whole number from 0 to {len(text)}.")
        length = min(PAGE_CHARACTERS, len(text) - offset)
        while True:
            end = offset + length
            onward = f"next offset {end}" if end < len(text) else "the end"
            page = f"[characters {offset} to {end} of {len(text)}; {onward}]\n{text[offset:end]}"
            if length <= 1 or fits(page):
                return page
            length = length * 3 // 4

    def __getitem__(self, key: str) -> str:
        try:
            stored_key, text = self._record(self._path(key))
        except FileNotFoundError:
            raise KeyError(key) from None
        if stored_key != key:
            raise KeyError(key)
        return text

    def __setitem__(self, key: str, text: str) -> None:
        write_versioned(self._path(key), KIND, VERSION, {"key": key, "text": text})

    def __delitem__(self, key: str) -> None:
        try:
            self._path(key).unlink()
        except FileNotFoundError:
            raise KeyError(key) from None

    def __iter__(self) -> Iterator[str]:
        return (self._record(path)[0] for path in self._paths())

    def __len__(self) -> int:
        return len(self._paths())

    def _paths(self) -> list[Path]:
        return sorted(self.folder.glob(FILE_PATTERN))

    def _path(self, key: str) -> Path:
        return self.folder / f"{hashlib.sha256(key.encode(errors='surrogatepass')).hexdigest()}.json"

    def _record(self, path: Path) -> tuple[str, str]:
        match read_versioned(path, KIND, VERSION):
            case {"key": str(key), "text": str(text)}:
                return key, text
        raise CtxlabError(f"{path} is damaged.")
