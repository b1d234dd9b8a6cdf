"""Names a tool call, or its result, by its file, command or query. The names are log text."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import filterfalse
from typing import Any, NamedTuple

from ctxlab.model import Block, Thread
from ctxlab.names import tool_name
from ctxlab.shell import Command, located, parse_commands
from ctxlab.tool_calls import PATH_KEYS, arguments_of

MAX_NAME = 200
MAX_LOOKBACK = 400
"""How many blocks before a poll are searched for the call that started the process."""
COMMAND_KEYS = ("command", "cmd", "commandLine", "keystrokes")
DIRECTORY_KEYS = ("workdir", "cwd", "directory")
FILE_KEYS = (*PATH_KEYS, "file", "target_file", "notebook_path", "paths", "dir_path", "uri")
QUERY_KEYS = ("pattern", "query", "q", "regex", "glob_pattern", "search_term")
TITLE_KEYS = (
    "description",
    "subject",
    "title",
    "summary",
    "skill",
    "name",
    "task_name",
    "question",
    "prompt",
)
PROCESS_KEYS = ("session_id", "cell_id", "task_id", "bash_id", "shell_id")
NOT_A_SUBJECT = re.compile("^(script|targets?|ids)$|time|max|limit|delay|offset", re.IGNORECASE)
SHELL_TOOL = re.compile("bash|shell|terminal|command", re.IGNORECASE)
PATCHED_FILE = re.compile(r"\*\*\* (?:Update|Add|Delete) File: (.+?)(?:\\n|$)", re.MULTILINE)
SCRIPT_CALL = re.compile(r"\btools\.(\w+)\(")
SCRIPT_ARGUMENT = re.compile(r"""(\w+)["']?\s*:\s*(?:(["'`])((?:(?!\2)[^\\]|\\.)*)\2|(\d+))""", re.DOTALL)
SCRIPT_OPENING = re.compile(r"^\s*(?://.*\n\s*)*(?:const|let|var) \w+ ?= ?(?:await )?")
SCRIPT_ESCAPE = re.compile(r"\\(.)", re.DOTALL)


class Subject(NamedTuple):
    """What a tool call was about."""

    tool: str
    """For a script, the first tool that the script calls."""
    name: str = ""
    """One line: the end of the file's path, the command or the query. Empty if the call names nothing."""
    file: str = ""
    """The one path or URL that was read, changed or searched. Absolute where the call says enough."""
    command: str = ""
    """The program that a shell ran, such as "pytest" or "git diff"."""
    process: str = ""
    """The id of the background process that the call polls, if its start was not found."""


def subject_of(block: Block, thread: Thread) -> Subject:
    """The subject of a tool call, or of the call that a result answers.

    A call that polls a background process takes the name of the command that started the process.
    """
    call = block if block.answers is None else thread.blocks[block.answers]
    if call.kind != "tool_call":
        return Subject(tool_name(block.tool), block.source)
    subject = subject_of_call(call)
    if subject.process and (start := _process_start(call, subject.process, thread)):
        return start._replace(tool=subject.tool)
    return subject


def subject_of_call(call: Block) -> Subject:
    """The subject as far as the call alone shows it."""
    return _subject(call.tool, call.text)


def short_paths(paths: Iterable[str]) -> dict[str, str]:
    """For each path, its shortest ending that tells it from the others.

    A relative path that ends exactly one other path is taken for that file, and gets the same name.
    """
    namesakes: dict[str, list[str]] = {}
    for path in set(paths):
        namesakes.setdefault(_ending(path, 1), []).append(path)
    names = {}
    for group in namesakes.values():
        whole = [path for path in group if not any(other.endswith(f"/{path}") for other in group)]
        matches = {path: [file for file in whole if file.endswith(f"/{path}")] for path in group}
        files = [path for path in group if len(matches[path]) != 1]
        for path in files:
            depth = 1
            while any(other != path and _ending(other, depth) == _ending(path, depth) for other in files):
                depth += 1
            names[path] = _ending(path, depth)
        names |= {path: names[matches[path][0]] for path in group if len(matches[path]) == 1}
    return names


@lru_cache(maxsize=8192)
def _subject(tool: str, text: str) -> Subject:
    arguments = arguments_of(Block("tool_call", text))
    if isinstance(arguments, dict):
        subject = _described(tool, arguments)
    elif not text.startswith("***") and not SHELL_TOOL.search(tool) and SCRIPT_CALL.search(text):
        subject = _of_script(text)
    elif SHELL_TOOL.search(tool):
        subject = _described(tool, {"command": arguments})
    else:
        source = SCRIPT_OPENING.sub("", arguments) if isinstance(arguments, str) else arguments
        subject = _described(tool, {"input": source})
    return subject._replace(tool=tool_name(subject.tool), name=" ".join(subject.name[:MAX_NAME].split()))


def _described(tool: str, arguments: Mapping[str, Any]) -> Subject:
    directory, line = _first(arguments, DIRECTORY_KEYS), _first(arguments, COMMAND_KEYS)
    path, query = _first(arguments, FILE_KEYS), _first(arguments, QUERY_KEYS)
    if not path and "apply_patch" in f"{tool} {line[:40]}":
        patched = PATCHED_FILE.search("\n".join(map(str, arguments.values())))
        path = patched[1] if patched else ""
    # An editor's `command` is a verb such as "view", beside a path.
    if not path and (commands := parse_commands(line, directory)):
        return _of_commands(tool, commands)
    if "://" in path:
        return Subject(tool, path.partition("://")[2], path)
    file = path and located(path, directory)
    if query:
        is_file = "." in _ending(file, 1).strip(".")
        return Subject(tool, f"{query} in {_ending(file, 1)}", file) if is_file else Subject(tool, query)
    if file:
        return Subject(tool, _ending(file, 2), file)
    if process := _first(arguments, PROCESS_KEYS):
        return Subject(tool, process=process)
    return Subject(tool, _first(arguments, (*TITLE_KEYS, *filterfalse(NOT_A_SUBJECT.search, arguments))))


def _of_script(source: str) -> Subject:
    """The subject of a script for Codex's `exec`, which calls `tools.exec_command({cmd: ...})` and others."""
    _, *calls = SCRIPT_CALL.split(source, maxsplit=20)
    first, *rest = (
        _described(tool, _script_arguments(after) | {"script": source})
        for tool, after in zip(calls[::2], calls[1::2], strict=True)
    )
    others = {subject.name for subject in rest} - {first.name}
    return _with_others(first, len(others)) if first.file else first


def _of_commands(tool: str, commands: Sequence[Command]) -> Subject:
    first = commands[0]
    if not first.files:
        return Subject(tool, first.line, command=first.program)
    others = {name for command in commands for name in command.files or [command.line]} - {first.files[0]}
    subject = Subject(tool, _ending(first.files[0], 2), first.files[0], first.program)
    return _with_others(subject, len(others))


def _with_others(subject: Subject, others: int) -> Subject:
    """Adds "+ 2 more" to the name, and drops the file, since the output is not that one file's."""
    return subject._replace(name=f"{subject.name} + {others} more", file="") if others else subject


def _first(arguments: Mapping[str, Any], keys: Iterable[str]) -> str:
    """The first of these arguments that has a value, as text."""
    for key in keys:
        match arguments.get(key):
            case str(text) if text.strip():
                return text
            case int(number) if not isinstance(number, bool):
                return str(number)
            case [str(), *_] as words:
                return shlex.join(map(str, words)) if key in COMMAND_KEYS else str(words[0])
    return ""


def _script_arguments(source: str) -> dict[str, str]:
    """The literal values in JavaScript source. Of a key that repeats, the first."""
    arguments: dict[str, str] = {}
    for key, _, text, number in SCRIPT_ARGUMENT.findall(source[:5000]):
        value = SCRIPT_ESCAPE.sub(lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), text)
        arguments.setdefault(key, number or value)
    return arguments


def _process_start(poll: Block, process: str, thread: Thread) -> Subject | None:
    """The subject of the latest earlier call whose result announced the process's id."""
    for result in reversed(thread.blocks[max(0, poll.id - MAX_LOOKBACK) : max(0, poll.id)]):
        if result.answers is None or process not in (ends := f"{result.text[:400]}\n{result.text[-400:]}"):
            continue
        if re.search(rf"(ID|Id|_id)\W{{1,4}}{re.escape(process)}\b", ends):
            subject = subject_of_call(thread.blocks[result.answers])
            if not subject.process:
                return subject
            process = subject.process
    return None


def _ending(path: str, parts: int) -> str:
    return "/".join(path.split("/")[-parts:])
