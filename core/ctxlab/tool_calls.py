"""Tells from a tool call's name and arguments whether it only reads, and what it reads."""

import re
from typing import Any, NamedTuple

import msgspec

from ctxlab.model import Block

READING_VERB = re.compile(
    "read|view|open|cat|grep|glob|ls|list|find|search|get|fetch|lookup|query|describe|show|retrieve"
    "|webfetch|websearch"
)
WRITING_VERB = re.compile("write|edit|replace|create|update|delete|remove|set|send|insert|patch|add|mark")
IN_PLACE = r".* (-[a-zA-Z]*i|--in-place)"
READING_COMMAND = re.compile(
    r"(cd|cat|head|tail|nl|wc|ls|tree|pwd|grep|rg|sort(?!.* -o)|uniq|cut|jq|stat|file|echo|which|diff"
    rf"|find(?!.* -(delete|exec))|sed(?!{IN_PLACE})|git( -C \S+)? (show|log|diff|status|grep|blame|ls-files))"
    r"(\s|$)"
)
WRITING_COMMAND = re.compile(
    rf">|\bsed{IN_PLACE}|\b(mv|rm|cp|tee|apply_patch|git (checkout|restore|apply))\b"
)
QUOTED = re.compile(r"'[^']*'|\"(?:[^\"\\]|\\.)*\"|2>&1|2>\s*/dev/null")
NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
PATH_KEYS = ("file_path", "filePath", "absolute_path", "path", "filename", "url")
RANGE_KEYS = {"offset", "limit", "view_range", "start_line", "end_line"}


class Reading(NamedTuple):
    target: str
    """Equal for calls that read the same thing."""
    part: str
    """The range that was asked for. Empty for the whole."""


def arguments_of(call: Block) -> Any:
    try:
        return msgspec.json.decode(call.text)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return call.text


def reading_of(call: Block, is_known_to_read: bool = False) -> Reading | None:
    """Returns what a call reads, or None unless it evidently changes nothing."""
    arguments = arguments_of(call)
    if not (is_known_to_read or _only_reads(call.tool, arguments)):
        return None
    if not isinstance(arguments, dict):
        return Reading(f"{call.tool} {call.text}", "")
    target = sorted(
        (key, str(value)) for key, value in arguments.items() if key not in (*RANGE_KEYS, "description")
    )
    part = sorted((key, str(value)) for key, value in arguments.items() if key in RANGE_KEYS)
    is_file = any(key in arguments for key in PATH_KEYS) and len(target) == 1
    # Only a file is read whole by default. A search without `limit` may return less than one with it.
    return Reading(f"{call.tool} {target}", str(part) if part or not is_file else "")


def may_write(call: Block) -> bool:
    """Whether the call may change what it names. Running a test or a build is taken not to."""
    arguments = arguments_of(call)
    command = _command(arguments)
    if command is not None and " " in command:
        return bool(WRITING_COMMAND.search(QUOTED.sub("", command)))
    return not _only_reads(call.tool, arguments)


def _command(arguments: Any) -> str | None:
    command = arguments.get("command") or arguments.get("cmd") if isinstance(arguments, dict) else None
    if isinstance(command, list) and command:
        command = command[-1] if str(command[0]).endswith("sh") else " ".join(map(str, command))
    return command if isinstance(command, str) else None


def _only_reads(tool: str, arguments: Any) -> bool:
    if (command := _command(arguments)) is not None:
        bare = QUOTED.sub("", command)
        steps = filter(None, map(str.strip, re.split(r"[|;&\n`]|\$\(", bare)))
        return command == "view" or (">" not in bare and all(map(READING_COMMAND.match, steps)))
    words = {word.lower() for word in NAME_WORD.findall(tool)}
    return any(map(READING_VERB.fullmatch, words)) and not any(map(WRITING_VERB.fullmatch, words))
