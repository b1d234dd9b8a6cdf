"""Logs with more in them than the fixtures: several requests, tool calls, repeats and a compaction."""

from tests.formats.claude_logs import Log, use
from tests.formats.reading import encoded

ROUNDS = range(1, 7)
COMPACTED = 4


def clock(round_, second=0):
    return f"2026-03-01T10:{round_:02}:{second:02}.000Z"


def claude_code():
    log = Log()
    for at in ROUNDS:
        if at == COMPACTED:
            log.compact("So far, boats were counted.")
        log.user("Go on.")
        log.reply(1000 + 100 * at, "Reading.", use(f"a{at}"), use(f"b{at}"))
        log.result(f"a{at}", "two boats")
        log.result(f"b{at}", "two boats")
        log.reply(1050 + 100 * at, "Done.")
    return log.lines


def codex():
    lines, total = [], {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}

    def line(kind, **payload):
        lines.append({"timestamp": clock(*divmod(len(lines), 60)), "type": kind, "payload": payload})

    def say(role, part, text):
        line("response_item", type="message", role=role, content=[{"type": part, "text": text}])

    def bill(prompt):
        last = {"input_tokens": prompt, "output_tokens": 20, "total_tokens": prompt + 20}
        total.update({name: total[name] + count for name, count in last.items()})
        line(
            "event_msg", type="token_count", info={"total_token_usage": dict(total), "last_token_usage": last}
        )

    line("session_meta", id="thread-1", cwd="/repo", base_instructions={"text": "Count boats."})
    for at in ROUNDS:
        if at == COMPACTED:
            line("compacted", message="So far, boats were counted.")
        line("turn_context", model="gpt-5")
        say("user", "input_text", "Go on.")
        line("response_item", type="function_call", name="shell", arguments="{}", call_id=f"c{at}")
        bill(1000 + 100 * at)
        line("response_item", type="function_call_output", call_id=f"c{at}", output="two boats")
        say("assistant", "output_text", "Done.")
        bill(1050 + 100 * at)
    return lines


def pi():
    lines = [{"type": "session", "version": 3, "id": "pi-long", "timestamp": clock(0), "cwd": "/repo"}]
    for at in ROUNDS:
        reply = {"content": [{"type": "text", "text": "Done."}], "usage": {"input": 100 * at, "output": 20}}
        for message in (
            {"role": "user", "content": "Go on."},
            {"role": "assistant", "model": "gpt-5", **reply},
        ):
            link = {"id": f"e{len(lines)}", "parentId": f"e{len(lines) - 1}" if lines[1:] else None}
            lines.append({"type": "message", **link, "timestamp": clock(at, len(lines)), "message": message})
    return lines


def gemini_cli():
    lines = [{"sessionId": "gemini-long", "projectHash": "abc", "startTime": clock(0), "kind": "main"}]
    for at in ROUNDS:
        reply = {"id": f"g{at}", "timestamp": clock(at, 1), "type": "gemini", "content": "Done."}
        lines += [
            {"id": f"u{at}", "timestamp": clock(at), "type": "user", "content": [{"text": "Go on."}]},
            reply,
            reply | {"model": "gemini-2.5-pro", "tokens": {"input": 100 * at, "output": 20}},
            {"$set": {"lastUpdated": clock(at, 2)}},
        ]
    return lines


def messages():
    exchanges = ([("user", "Go on."), ("assistant", f"Boat {at // 2}.")] for at in ROUNDS)
    return [{"role": role, "content": text} for exchange in exchanges for role, text in exchange]


def api_capture():
    def exchange(at):
        asked = {"model": "claude-sonnet-4-5", "max_tokens": 99, "messages": messages()[: 2 * at - 1]}
        answer = {"id": f"msg_{at}", "type": "message", "role": "assistant", "model": asked["model"]}
        answer["content"] = [{"type": "text", "text": messages()[2 * at - 1]["content"]}]
        answer["usage"] = {"input_tokens": 100 * at, "output_tokens": 20}
        request = {"timestamp": 1772359200 + at, "url": "https://example.org/v1/messages", "body": asked}
        return {"request": request, "response": {"status_code": 200, "body": answer}}

    return [exchange(at) for at in ROUNDS]


def native():
    lines = [{"ctxlab": 1, "type": "session"}]
    for at in ROUNDS:
        lines += [
            {"type": "block", "id": at, "kind": "user", "text": "Go on."},
            {"type": "turn", "number": at, "added": [at], "model": "gpt-5", "usage": {"input": 100 * at}},
        ]
    return lines


def mini_swe_agent():
    """A run whose replies have no ids, as the first versions wrote it."""
    asked = [{"role": "system", "content": "Use bash."}, *messages()]
    return {"trajectory_format": "mini-swe-agent-1", "info": {}, "messages": asked}


def swe_agent():
    """A run without timings, as the first versions wrote it."""
    history = [{"role": "system", "content": "Use bash."}, *messages()]
    return {"environment": "main", "trajectory": [], "history": history, "info": {}}


LONG_LOGS = {
    f"long {log.__name__}": encoded(log())
    for log in (claude_code, codex, pi, gemini_cli, messages, api_capture, native, mini_swe_agent, swe_agent)
}
