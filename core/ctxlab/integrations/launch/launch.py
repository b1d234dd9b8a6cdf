"""A command that is about to run behind the proxy."""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from yarl import URL

from ctxlab.errors import CtxlabError
from ctxlab.hosts import HOST
from ctxlab.integrations.proxy.upstream import parse_url
from ctxlab.private_files import write_private

QUERY_SECONDS = 30


@dataclass
class Launch:
    command: list[str]
    env: dict[str, str]
    folder: Path
    """For files that last as long as the command runs."""
    listen: Callable[[URL], URL]
    """Opens a port of the proxy that leads to an origin, and returns the port's own."""
    upstream: URL | None = None
    """The origin that the user gave, which replaces the client's."""
    _ports: dict[URL, URL] = field(default_factory=dict)

    def proxied(self, base_url: object, name: str) -> str:
        """Returns a base URL that leads, through the proxy, to where the client's setting `name` led."""
        url = parse_url(str(base_url), name)
        if (origin := self.upstream or url.origin()) not in self._ports:
            self._ports[origin] = self.listen(origin)
        if any(key.lower() in ("http_proxy", "https_proxy", "all_proxy") for key in self.env):
            direct = (self.env.get("no_proxy") or self.env.get("NO_PROXY") or "").split(",")
            hosts = ",".join(filter(None, dict.fromkeys([*direct, HOST])))
            self.env |= {"no_proxy": hosts, "NO_PROXY": hosts}  # a forward proxy cannot reach our port
        return f"{self._ports[origin]}{url.raw_path_qs}".rstrip("/")

    def values(self, *flags: str) -> list[str]:
        """Returns the values that the command line gives these options, in order."""
        return list(self.values_at(*flags).values())

    def values_at(self, *flags: str) -> dict[int, str]:
        """Returns each value by the index of the word that holds it, as in `--flag=value` or `-fvalue`."""
        words = self.command[: self.command.index("--")] if "--" in self.command else self.command
        joined = [f"{flag}=" if flag.startswith("--") else flag for flag in flags]
        found = {}
        for at, (before, word) in enumerate(pairwise(words), 1):
            if before in flags:
                found[at] = word
            elif word not in flags and (opening := next(filter(word.startswith, joined), None)):
                found[at] = word.removeprefix(opening).removeprefix("=")
        return found

    def prepend(self, *arguments: str) -> None:
        self.command[1:1] = arguments

    def file(self, name: str, text: str) -> str:
        """Writes a temporary file, and returns its path."""
        write_private(path := self.folder / name, text.encode())
        return str(path)

    def ask(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        """Runs the program with other arguments, to learn its settings."""
        try:
            return subprocess.run(
                [self.command[0], *arguments],
                env=self.env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=QUERY_SECONDS,
            )
        except subprocess.TimeoutExpired:
            asked = " ".join([Path(self.command[0]).name, *arguments])
            raise CtxlabError(f"Cannot tell where the client sends its calls: `{asked}` hangs.") from None
