"""A confirmed piece of work. Whatever ends it, the results so far stay."""

import logging
import threading
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from ctxlab.errors import CtxlabError
from ctxlab.live.client import Caller, Halted
from ctxlab.live.failures import Failure
from ctxlab.model import Usage

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Plan(Protocol[T_co]):
    """Making a plan, and asking for its `calls`, sends nothing."""

    @property
    def model(self) -> str: ...

    def calls(self) -> list[Usage]:
        """The dearest bill that each call is expected to have."""

    def carry_out(self, caller: Caller, keep: Callable[[T_co], object]) -> None:
        """Hands each result to `keep` as soon as it is there."""


class Run(Generic[T]):
    def __init__(self, plan: Plan[T], caller: Caller) -> None:
        self.plan, self.caller = plan, caller
        self.results: list[T] = []
        self.problem = ""
        """Why it ended early. May quote the server."""
        self._over = threading.Event()

    @property
    def is_over(self) -> bool:
        return self._over.is_set()

    def finish(self) -> "Run[T]":
        try:
            self.plan.carry_out(self.caller, self.results.append)
            self.problem = self.caller.halted
        except (Halted, CtxlabError) as error:
            self.problem = str(error)
        except KeyboardInterrupt:
            self.problem = Failure("stopped").message
        except Exception:
            logging.exception("A live run failed")
            self.problem = "The run met a fault in ctxlab. The details are in the terminal that runs it."
        finally:
            self.caller.close()
            self._over.set()
        return self

    def start(self) -> None:
        """In a thread of its own, so that using the page meanwhile cannot lose a paid answer."""
        threading.Thread(target=self.finish, daemon=True).start()

    def wait(self, seconds: float) -> bool:
        return self._over.wait(seconds)
