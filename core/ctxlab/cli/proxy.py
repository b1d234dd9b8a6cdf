"""`ctxlab proxy`, and the options and set-up that `run` and `collect` share with it."""

import logging
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ctxlab.cli.options import Db, Labels, Settings, database_path, option
from ctxlab.cli.terminal import tell
from ctxlab.errors import CtxlabError
from ctxlab.interpreter import collect_garbage_less_often, switch_threads_sooner
from ctxlab.labels import ARM, parse_labels
from ctxlab.text import parse_share

if TYPE_CHECKING:
    from ctxlab.integrations.proxy.server import Proxy
    from ctxlab.integrations.recordings import sessions
    from ctxlab.runtime.summaries import Summariser

DEFAULT_PORT = 8790
POLL_SECONDS = 0.05
SUMMARY_KEY, SUMMARY_URL, SUMMARY_MODEL = "CTXLAB_SUMMARY_KEY", "CTXLAB_SUMMARY_URL", "CTXLAB_SUMMARY_MODEL"
Port = Annotated[int | None, option("--port", "N", "The port to listen on.", min=1, max=65535)]
Upstream = Annotated[
    str | None, option("--upstream", "URL", "The origin of the provider or of your gateway.")
]
AppliedPolicy = Annotated[
    str | None, option("--policy", "PRESET_OR_FILE", "Edit the history by this policy. Default: only record.")
]
Control = Annotated[
    str | None, option("--control", "SHARE", "Leave this share of conversations untouched, such as 50%.")
]


def proxy(
    port: Port = DEFAULT_PORT,
    upstream: Upstream = None,
    preset_or_file: AppliedPolicy = None,
    settings: Settings = None,
    control: Control = None,
    labels: Labels = None,
    db: Db = None,
) -> None:
    """Record the model calls of any agent that is pointed here, and optionally apply a policy to them."""
    from ctxlab.integrations.proxy.upstream import parse_origin

    origin = parse_origin(upstream, "--upstream") if upstream else None
    chosen = proxy_settings(preset_or_file, settings, control, labels)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with running_proxy(chosen, database_path(db), Faults(tell)) as server, suppress(KeyboardInterrupt):
        address = server.listen(origin, port or DEFAULT_PORT)
        work = "applies the policy" if chosen.policy else "records"
        tell(f"The proxy {work} at {address} (Ctrl+C stops it). Point a client at it:")
        tell(f"  ANTHROPIC_BASE_URL={address}  OPENAI_BASE_URL={address}/v1")
        wait_until(lambda: False)


def proxy_settings(
    preset_or_file: str | None,
    settings: list[str] | None,
    control: str | None,
    labels: list[str] | None,
) -> "sessions.Settings":
    """Checks the options, and says which parts of the policy the proxy cannot apply."""
    from ctxlab.assembler.policy_files import AS_LOGGED, load_policy
    from ctxlab.assembler.proxy_policy import proxy_policy
    from ctxlab.integrations.recordings import sessions
    from ctxlab.ranking.cache import require_models

    if ARM in parse_labels(labels):
        raise CtxlabError(f"The label {ARM} is set by --control. Choose another key.")
    if not (preset_or_file or settings):
        if control:
            raise CtxlabError("--control needs a policy to compare with. Give --policy too.")
        return sessions.Settings(labels=parse_labels(labels))
    summariser = _summariser()
    policy, notes = proxy_policy(load_policy(preset_or_file or AS_LOGGED, settings or ()), bool(summariser))
    require_models(policy)
    chosen = sessions.Settings(policy, _share(control or "0"), parse_labels(labels), summariser)
    for note in notes:
        tell(note)
    return chosen


@contextmanager
def running_proxy(settings: "sessions.Settings", database: Path, faults: "Faults") -> Iterator["Proxy"]:
    """Runs a proxy whose recordings go into the database as they grow, and once more at the end."""
    from ctxlab.cli.following import importing
    from ctxlab.integrations.proxy.server import Proxy
    from ctxlab.integrations.recordings.sessions import Sessions
    from ctxlab.proxy_files import ProxyFiles
    from ctxlab.runtime.log import logger

    collect_garbage_less_often()
    switch_threads_sooner()
    held = Sessions(ProxyFiles(database), settings)
    logger.addHandler(faults)
    with importing(held.files.recordings, database, held.changed), Proxy(held) as server:
        yield server


def wait_until(is_over: Callable[[], bool]) -> None:
    """Waits by polling, since a signal that goes to another thread would not wake a blocked main thread."""
    while not is_over():
        time.sleep(POLL_SECONDS)


class Faults(logging.Handler):
    """Passes each distinct warning on once."""

    MAX_DISTINCT = 100

    def __init__(self, report: Callable[[str], object]) -> None:
        super().__init__()
        self._report, self._seen = report, set[str]()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()[:300]
        if message not in self._seen and len(self._seen) < self.MAX_DISTINCT:
            self._seen.add(message)
            with suppress(OSError):  # a closed terminal or a full disk must not fail the call
                self._report(message)


def _summariser() -> "Summariser | None":
    """Returns a summariser if a key is set for one. The client's own credentials are never used."""
    if not (key := os.environ.get(SUMMARY_KEY, "").strip()):
        return None
    from ctxlab.integrations.proxy.summariser import own_summariser
    from ctxlab.integrations.proxy.upstream import ANTHROPIC_API, parse_url

    url = parse_url(os.environ.get(SUMMARY_URL) or str(ANTHROPIC_API), SUMMARY_URL)
    return own_summariser(key, url, os.environ.get(SUMMARY_MODEL))


def _share(text: str) -> float:
    if 0 <= (share := parse_share(text)) <= 1:
        return share
    raise CtxlabError("--control must be a share from 0% to 100%, such as 50% or 0.5.")
