"""Writes Claude Code logs line by line."""

from datetime import UTC, datetime, timedelta

from tests.formats.reading import encoded

MODEL = "claude-sonnet-4-5"
START = datetime(2026, 3, 1, 10, tzinfo=UTC)


def text(words):
    return {"type": "text", "text": words}


def use(call_id, name="Read", **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments or {"file_path": call_id}}


def tool(name, **fields):
    return {"name": name, "description": f"The {name} tool.", "input_schema": {"type": "object"}} | fields


class Log:
    """Each line follows the one before, unless it is given a `parentUuid`. Methods return its uuid."""

    def __init__(self, session="s1", minute=0, **on_every_line):
        self.lines, self.last, self.minute = [], None, minute
        self.common = {"sessionId": session, "cwd": "/repo", "isSidechain": False} | on_every_line

    def line(self, line_type, **fields):
        time = START + timedelta(minutes=self.minute, seconds=len(self.lines))
        uuid = f"{self.common['sessionId']}-{self.common.get('agentId', '')}-{len(self.lines)}"
        own = {"type": line_type, "uuid": uuid, "parentUuid": self.last, "timestamp": time.isoformat()}
        self.lines.append(own | self.common | fields)
        self.last = uuid
        return uuid

    def user(self, content, **fields):
        return self.line("user", message={"role": "user", "content": content}, **fields)

    def result(self, call_id, content, **fields):
        return self.user([{"type": "tool_result", "tool_use_id": call_id, "content": content}], **fields)

    def reply(self, prompt, *parts, id=..., output=20, model=MODEL, **fields):
        """One line for each part, as a response is streamed. The last has the whole output count."""
        message_id = f"msg_{self.common['sessionId']}_{prompt:020}" if id is ... else id
        for at, part in enumerate(parts, 1):
            usage = {"input_tokens": prompt, "output_tokens": output if at == len(parts) else 1}
            content = [text(part) if isinstance(part, str) else part]
            message = {"role": "assistant", "model": model, "content": content, "usage": usage}
            self.line("assistant", message=message | ({"id": message_id} if message_id else {}), **fields)
            fields.pop("parentUuid", None)
        return self.last

    def talk(self, *prompts, **fields):
        for prompt in prompts:
            self.user(f"question {prompt}")
            self.reply(prompt, f"answer {prompt}", **fields)
        return self

    def compact(self, summary, **metadata):
        fields = {"compactMetadata": metadata} if metadata else {}
        self.line(
            "system", subtype="compact_boundary", parentUuid=None, logicalParentUuid=self.last, **fields
        )
        anchor = self.user(summary, isCompactSummary=True)
        for preserved in metadata.values():
            preserved["anchorUuid"] = anchor

    def record(self, record_type, **fields):
        """A line that is no part of the chain."""
        ids = {key: value for key, value in self.common.items() if key in ("sessionId", "agentId")}
        self.lines.append({"type": record_type} | ids | fields)

    def attach(self, attachment_type, *rendered, **data):
        fields = {"rendered": [{"content": content} for content in rendered]} if rendered else {}
        return self.line("attachment", attachment={"type": attachment_type} | data, **fields)

    def request(self, system="rules", tools=(), messages=(), **params):
        """Records a request, and returns the field by which a reply refers to it."""
        name = f"request-{self.common.get('agentId', '')}-{len(self.lines)}"
        self.record(
            "api-request-shape", shapeHash=name, shape={"system": [text(system)], "tools": list(tools)}
        )
        tail = [f"{name}-{at}" for at in range(len(messages))]
        for digest, content in zip(tail, messages, strict=True):
            self.record("api-request-blob", hash=digest, message={"role": "user", "content": content})
        self.record("api-request", id=name, shapeHash=name, params=params, keep=0, tail=tail)
        return {"requestRef": name}

    def exit(self, totals, counted_from=START, **fields):
        """`totals` has each model's input tokens, output tokens and any other fields."""
        usage = {
            model: {"inputTokens": prompt, "outputTokens": output, "costUSD": prompt / 1000} | dict(*other)
            for model, (prompt, output, *other) in totals.items()
        }
        self.record("cost-state", startTime=1000 * counted_from.timestamp(), modelUsage=usage, **fields)
        return self

    def continued_as(self, session, minute, restamped=False, **on_every_line):
        """A log that opens with a copy of this one."""
        later = Log(session, minute, **on_every_line)
        changes = later.common if restamped else on_every_line
        later.lines, later.last = [line | changes for line in self.lines], self.last
        return later

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encoded(self.lines))
        return path


def agent(name, session="s1", minute=1):
    return Log(session, minute, isSidechain=True, agentId=name)
