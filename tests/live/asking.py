"""Small sessions, and scripted models that do what the live features ask of a real one."""

import json
import re

from ctxlab.assembler.policy_files import load_policy
from ctxlab.live.cost_estimate import Cap
from ctxlab.live.endpoint import Endpoint, checked_url
from ctxlab.live.runner import Runner
from ctxlab.live.runs import LiveRun
from ctxlab.live.windows import Windows
from ctxlab.prices import Prices
from ctxlab.replay import Replayer
from ctxlab.store import Store
from tests.live.server import API_KEY
from tests.replay.scripts import SONNET, Script

COMPACTING = ("compaction.threshold=2500", "compaction.keep_recent=1", "compaction.summary_tokens=60")


def tickets():
    """The first result names two tickets, which turns 8 and 9 close. `COMPACTING` folds it before then."""
    script = Script(system=100).user("Close the open tickets.")
    script.call("list", "ticket_77 is open\nticket_88 is open")
    for number in range(6):
        script.call("read", f"Page {number} says nothing new.", page=number)
    script.call("close", tokens=10, ticket="ticket_77").call("close", tokens=10, ticket="ticket_88")
    return script.say("Both are closed.").session()


def windows_of(session, *settings, model=SONNET, **options):
    replayer = Replayer(session)
    outcome = replayer.replay(load_policy("as-logged", settings)).result
    return Windows(session.main, replayer.baseline, outcome, model, **options)


def started(plan, server, store=None, run=None, timeout=20, key=API_KEY, **cap):
    """Starts a new run of the plan, or resumes `run`."""
    pricing = Prices().pricing(plan.settings.model, None)
    run = run or LiveRun.new(tickets(), plan.settings, len(plan.calls()), bool(pricing))
    endpoint = Endpoint(checked_url(server.url, run.api), key, api=run.api)
    return Runner(endpoint, pricing, Cap(**cap), timeout).start(store or Store(), run, plan)


def ended(job, seconds=600):
    assert job.wait(seconds)
    return LiveRun(job.record)


def finished(plan, server, *arguments, **options):
    return ended(started(plan, server, *arguments, **options))


def prompt_of(body):
    return body["messages"][0]["content"]


def recalling(characters):
    """A model that answers a probe from only so many of the prompt's last characters."""

    def answer(body):
        whole = prompt_of(body)
        seen = whole[-characters:]
        if whole.startswith("Copy"):
            return whole.partition("\n\n")[2][:characters]
        if project := re.search(r"release code for project (\w+)\?", seen):
            codes = re.findall(rf"release code for project {project[1]} is (\S+)\.", seen)
        else:
            room = re.search(r"meets in the (\w+) room", seen)
            codes = re.findall(rf"door code of the {room[1]} room \w+ (\S+)\.", seen) if room else []
        return f"It is {codes[-1]}." if codes else "I cannot find it."

    return answer


def learning(body):
    """A reflector that finds bullet 1 helpful once it exists, and a curator that adds one bullet a step."""
    bullets = len(re.findall(r"^- \[\d+\]", prompt_of(body), re.MULTILINE))
    if body["system"].startswith("Review"):
        return json.dumps({"lessons": ["Something was learnt."], "helpful": [1] if bullets else []})
    advice = ("List tickets first.", "Read each page once.", "Close by id.", "Report at the end.")
    return json.dumps({"edits": [{"op": "add", "section": "Tickets", "text": advice[bullets % len(advice)]}]})
