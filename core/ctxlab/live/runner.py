"""Carries out a plan as a job: under a cap, storing each answer, and paying for none twice."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from ctxlab.errors import CtxlabError
from ctxlab.jobs import Job, StoppedError
from ctxlab.live.client import Answer, EndpointClient, ModelClient
from ctxlab.live.cost_estimate import Cap, CostEstimate, max_usage
from ctxlab.live.endpoint import DEFAULT_TIMEOUT, Endpoint
from ctxlab.live.failures import OF_ONE_ANSWER, Failure
from ctxlab.live.runs import AnswerReceived, LiveRun, Plan, RequestSent, Result, RunEntry
from ctxlab.live.summaries import SummarySettings
from ctxlab.live.windows import request_digest
from ctxlab.model import Usage
from ctxlab.prices import Pricing
from ctxlab.store import Store
from ctxlab.text import money, size
from ctxlab.wire.types import Json

CHANGED = (
    "This run cannot resume, because its session or summaries have changed and its requests would differ. "
    "Start a new run."
)


@dataclass(frozen=True)
class Runner:
    """Where a run's calls go, what they cost, and how much they may."""

    endpoint: Endpoint
    pricing: Pricing | None
    cap: Cap
    timeout: float = DEFAULT_TIMEOUT
    on_text: Callable[[str], object] = lambda _: None

    def cautions(self, run: LiveRun, estimate: CostEstimate, window: int | None) -> list[str]:
        """Returns what the user should know before confirming a new or resumed run."""
        used = run.usage + run.possible_usage
        spent = (run.cost or 0) + (run.possible_cost or 0)
        found = [
            *self.endpoint.cautions,
            *estimate.cautions(self.cap, window, spent, used.prompt + used.output),
        ]
        if run.sent_calls and (url := run.sent_calls[-1].sent.url) != self.endpoint.url:
            found.append(f"This run's earlier requests went to another server, {url}.")
        if used.prompt:
            found.append("Stored answers are not asked for again. What they cost counts towards the cap.")
        return found

    def start(self, store: Store, run: LiveRun, plan: Plan, earlier: Sequence[LiveRun] = ()) -> Job:
        """Starts or resumes a run. What the `earlier` runs spent counts towards the same cap."""

        def work(job: Job) -> None:
            def stream(piece: str) -> None:
                job.preview += piece
                self.on_text(piece)

            with EndpointClient(self.endpoint, self.timeout, job.stop, stream) as client:
                recording = _RecordingClient(self, client, job, earlier)
                plan.carry_out(recording, recording.keep)
                recording.raise_if_ended()

        return Job(store, run.job, work)


def remaining_calls(run: LiveRun, plan: Plan) -> list[Usage]:
    """Returns the highest bills of the calls that a run has yet to make."""
    calls = plan.calls()
    return calls if isinstance(run.settings, SummarySettings) else calls[len(run.answers) :]


class _RecordingClient:
    """A `ModelClient` that answers from the run's stored answers where it can, and stores each new one.

    After a failure that ends the run, the next call raises.
    """

    def __init__(self, runner: Runner, client: ModelClient, job: Job, earlier: Sequence[LiveRun]) -> None:
        self._runner, self._client, self._job = runner, client, job
        run = LiveRun(job.record)
        # The summary cache already keeps a plan from asking again, so its requests do not start over.
        starts_over = not isinstance(run.settings, SummarySettings)
        self._answers = run.answers if starts_over else {}
        self._expected = {sent.key for sent, _ in run.sent_calls if starts_over}
        self._results = {result.key: result for result in run.results}
        self._asked: Counter[str] = Counter()
        self._skipped, self._planned = 0 if starts_over else len(run.answers), run.header.requests
        self._failure: Failure | None = None
        self._cost, self._tokens, self._underestimate = 0.0, 0, 1.0
        for sent, answer in (call for paid in (*earlier, run) for call in paid.sent_calls):
            self._charge(sent, answer or Answer(possible_usage=sent.max_usage))

    def send(self, params: Json) -> Answer:
        return self._call(self._client.send, params, is_billed=True)

    def count(self, params: Json) -> Answer:
        return self._call(self._client.count, params, is_billed=False)

    def keep(self, result: Result) -> None:
        if result != self._results.get(result.key):
            self._add(result)

    def raise_if_ended(self) -> None:
        if self._failure:
            raise self._failure.as_error()

    def _call(self, call: Callable[[Json], Answer], params: Json, is_billed: bool) -> Answer:
        self.raise_if_ended()
        if self._job.stop.is_set():
            raise Failure("stopped").as_error()
        done = self._skipped + self._asked.total()
        self._asked[digest := request_digest(params)] += 1
        key = f"{digest} {self._asked[digest]}"
        if self._expected and key not in self._expected:
            raise CtxlabError(CHANGED)
        self._expected.discard(key)
        if key in self._answers:
            return self._answers[key]
        estimate = max_usage(params, self._runner.endpoint.api) if is_billed else None
        if estimate:
            self._check_cap(estimate)
        self._job.preview = ""
        self._add(sent := RequestSent(key, self._runner.endpoint.url, estimate, self._price(estimate)))
        self._job.report(done / max(self._planned, done + 1), at_once=True)
        answer = call(params)
        answer = replace(
            answer, cost=self._price(answer.usage), possible_cost=self._price(answer.possible_usage)
        )
        self._add(AnswerReceived(answer))
        self._job.save()
        self._charge(sent, answer)
        if answer.failure and answer.failure.kind not in OF_ONE_ANSWER:
            self._failure = answer.failure
        return answer

    def _add(self, entry: RunEntry) -> None:
        self._job.add(msgspec.to_builtins(entry))

    def _price(self, usage: Usage | None) -> float | None:
        return self._runner.pricing.cost(usage or Usage()) if self._runner.pricing else None

    def _charge(self, sent: RequestSent, answer: Answer) -> None:
        """Counts a call towards the cap, even if it was only possibly billed."""
        usage = answer.usage or answer.possible_usage or Usage()
        self._cost += self._price(usage) or 0
        self._tokens += usage.prompt + usage.output
        if sent.max_usage:
            self._underestimate = max(self._underestimate, usage.prompt / max(1, sent.max_usage.prompt))

    def _check_cap(self, estimate: Usage) -> None:
        highest = estimate + Usage(input=round(estimate.prompt * (self._underestimate - 1)))
        tokens, price = self._tokens + highest.prompt + highest.output, self._price(highest)
        cost, cap = None if price is None else self._cost + price, self._runner.cap
        if not cap.allows(cost, tokens):
            reach = f"{size(tokens)} tokens" if cost is None else money(cost)
            raise StoppedError(
                f"Stopped by the cap of {cap.in_words(cost is not None)}: the next call could bring the "
                f"total to {reach}."
            )
