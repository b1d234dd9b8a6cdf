"""What the commands that call a model share: their options, the confirmation, and waiting for a run."""

import os
import sys
from typing import TYPE_CHECKING, Annotated

from ctxlab.cli.options import option
from ctxlab.cli.terminal import plain, tell
from ctxlab.errors import CtxlabError

if TYPE_CHECKING:
    from collections.abc import Sequence

    from ctxlab.live.cost_estimate import CostEstimate
    from ctxlab.live.endpoint import Endpoint
    from ctxlab.live.runner import Runner
    from ctxlab.live.runs import LiveRun, Plan
    from ctxlab.prices import Prices
    from ctxlab.store import Store
    from ctxlab.wire.types import Api

BaseUrl = Annotated[
    str, option("--base-url", "URL", "Default: ANTHROPIC_BASE_URL or OPENAI_BASE_URL, or the provider's.")
]
KeyEnv = Annotated[str, option("--key-env", "NAME", "The variable with this server's key.")]
CapDollars = Annotated[float, option("--cap", "DOLLARS", "Stop before spending more.", min=0)]
CapTokens = Annotated[int, option("--cap-tokens", "N", "The cap if unpriced.", min=0)]
Timeout = Annotated[float, option("--timeout", "SECONDS", "The longest silence.", min=0.01)]
Yes = Annotated[bool, option("--yes", None, "Send without asking.")]


def endpoint_from(base_url: str, key_env: str, api: "Api") -> "Endpoint":
    from ctxlab.live.endpoint import find_endpoint

    return find_endpoint(base_url, os.environ.get(key_env, ""), key_env, api=api)


def make_runner(
    prices: "Prices",
    model: str,
    api: "Api",
    base_url: str,
    key_env: str,
    cap: float,
    cap_tokens: int,
    timeout: float,
) -> "Runner":
    from ctxlab.live.cost_estimate import Cap
    from ctxlab.live.endpoint import ANTHROPIC_PROVIDER, provider_of
    from ctxlab.live.runner import Runner

    if key_env and not os.environ.get(key_env):
        # Not quoted: it may be a key, given by mistake.
        raise CtxlabError("The variable that --key-env names is not set.")
    provider = provider_of(api)
    # A policy's model can choose OpenAI, and must not thereby choose where a named key goes.
    if provider is not ANTHROPIC_PROVIDER and not base_url and key_env not in ("", *provider.key_names):
        raise CtxlabError(f"Requests are in {api.title}. Say with --base-url which server this key is for.")
    endpoint = endpoint_from(base_url, key_env, api)
    if not endpoint.can_send:
        lacking = endpoint.withheld or f"{provider.key_names[0]} is not set."
        raise CtxlabError(f"{lacking} Name a key with --key-env, or see the request with `rerun --export -`.")

    def echo(piece: str) -> None:
        if sys.stderr.isatty():
            print(plain(piece), end="", file=sys.stderr, flush=True)

    return Runner(endpoint, prices.pricing(model, None), Cap(cap, cap_tokens), timeout, echo)


def confirm(runner: "Runner", run: "LiveRun", estimate: "CostEstimate", prices: "Prices", yes: bool) -> None:
    """States the terms, and raises unless the user agrees to them."""
    model = run.settings.model
    for name, value in estimate.terms(runner.endpoint, model, runner.cap).items():
        tell(f"{name + ':':<10}{value}")
    for caution in runner.cautions(run, estimate, prices.limits(model).input):
        tell(caution)
    if yes:
        return
    if not sys.stdin.isatty():
        raise CtxlabError("Nothing was sent: there is no terminal to ask on. Add --yes to send.")
    print("Send? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise CtxlabError("Nothing was sent.")


def finish(
    runner: "Runner", store: "Store", run: "LiveRun", plan: "Plan", earlier: "Sequence[LiveRun]" = ()
) -> "LiveRun":
    """Carries out a run, and returns it as it ended. Ctrl+C stops it."""
    from ctxlab.live.runs import LiveRun

    job = runner.start(store, run, plan, earlier)
    try:
        while not job.wait(0.2):  # on Windows, Ctrl+C cannot end a wait that has no time-out
            pass
    except KeyboardInterrupt:
        job.stop.set()
        job.wait()
    if sys.stderr.isatty():
        tell("\n")
    return LiveRun(job.record)


def raise_problems(store: "Store", *runs: "LiveRun") -> None:
    from ctxlab.live.describing import kept_so_far, possibly_billed

    problems = []
    for run in runs:
        if note := possibly_billed(run):
            tell(note)
        answers = (result.answer for result in run.results if hasattr(result, "answer"))
        problems += [answer.failure.message for answer in answers if answer.failure]
        if run.can_resume:
            problems.append(run.job.problem)
            if store.database.path:
                problems.append(f"{kept_so_far(run)} `ctxlab runs {run.id} --resume` sends the rest.")
    if problems:
        raise CtxlabError("\n".join(dict.fromkeys(problems)))
