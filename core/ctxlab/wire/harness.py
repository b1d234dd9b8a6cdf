"""Tells what a person wrote from what an agent's harness sent in their name."""

import re
import zlib
from collections.abc import Iterable

from msgspec.structs import replace

from ctxlab.model import Block
from ctxlab.wire.blocks import text_blocks, tool_call, tool_result

NOTE = re.compile(r"\s*(?:# AGENTS\.md instructions(?: for (.+))?|<user_instructions>)")
PROJECT_NOTE = "--- project-doc ---"
GLOBAL_NOTE_PATH = "~/.codex/AGENTS.md"
SKILL_LISTING = "<skills_instructions>"
INJECTED = re.compile(
    r"\s*<(environment_context|environment_details|system-reminder|turn_aborted|subagent_notification"
    r"|user_action|skill|hook_prompt|goal_context|codex_internal_context|recommended_plugins|session_context|hook_context"
    r"|task-notification|local-command-\w+)[ >]"
    r"|Warning: (apply_patch was requested|The maximum number of unified exec)"
)
SHELL_COMMAND = re.compile(r"\s*<user_shell_command>\s*<command>(.*?)</command>", re.DOTALL)
COMMAND_OUTPUT = re.compile(r"(Call id: \S+\n)?(Observation:|OBSERVATION:|EXECUTION RESULT of|<returncode>)")
FENCED_COMMAND = re.compile(r"^(```|<mswea_bash_command>|<command>|<function=)", re.MULTILINE)


def attributed(blocks: Iterable[Block]) -> list[Block]:
    """Relabels the `user` blocks that a harness wrote, so that only a person's words keep that kind."""
    return [new for block in blocks for new in _attributed(block)]


def _attributed(block: Block) -> list[Block]:
    if block.kind == "system" and block.text.startswith(SKILL_LISTING):
        return [replace(block, source="skill_listing")]
    if block.kind != "user":
        return [block]
    if note := NOTE.match(block.text):
        return _instruction_files(block, (note[1] or "").strip())
    if tag := INJECTED.match(block.text):
        return [replace(block, kind="injected", source=tag[1] or "")]
    if command := SHELL_COMMAND.match(block.text):
        return shell_command(command[1].strip(), block.text[command.end() :])
    return [block]


def _instruction_files(block: Block, folder: str) -> list[Block]:
    """Splits Codex's instructions into the user's own AGENTS.md and the project's."""
    separator = "\\" if "\\" in folder else "/"
    path = f"{folder.rstrip(separator)}{separator}AGENTS.md" if folder else "AGENTS.md"
    own, mark, project = block.text.partition(PROJECT_NOTE)
    files = [(own, GLOBAL_NOTE_PATH), (mark + project, path)] if mark else [(own, path)]
    return [replace(block, kind="note", text=text, source=source) for text, source in files]


def shell_command(command: str, output: str, is_error: bool = False) -> list[Block]:
    """Returns a command that the person ran, and its output, as a tool call and its result."""
    call = tool_call("shell", command, "user-shell")
    return [call, Block("tool_result", output, call_id=call.call_id, is_error=is_error)]


def with_command(reply: list[Block], tool: str, call_id: str) -> list[Block]:
    """Turns the command in the reply of an agent that writes commands as text into a tool call."""
    if any(block.kind == "tool_call" for block in reply):
        return reply
    if not reply or reply[-1].kind != "assistant":
        return [*reply, tool_call(tool, "", call_id)]
    text = reply[-1].text
    marks = list(FENCED_COMMAND.finditer(text))
    if marks:
        closed = len(marks) > 1 and marks[-1][1] == marks[-2][1] == "```"
        start = marks[-1 - closed].start()
    else:
        start = 0 if text.lstrip().startswith("{") else len(text)
    return [*reply[:-1], *text_blocks("assistant", text[:start]), tool_call(tool, text[start:], call_id)]


def with_commands(messages: list[list[Block]]) -> list[list[Block]]:
    """Turns each command's output that was sent as a user message into a tool result."""
    paired: list[list[Block]] = []
    for message in messages:
        follows_reply = paired and paired[-1] and paired[-1][-1].kind == "assistant"
        if follows_reply and message and message[0].kind == "user" and COMMAND_OUTPUT.match(message[0].text):
            # Not a running number, which would change as a sliding window moves.
            call_id = f"text-{zlib.crc32(paired[-1][-1].text.encode()):x}"
            paired[-1] = with_command(paired[-1], "command", call_id)
            message = tool_result(message, call_id)
        paired.append(message)
    return paired


def with_notes(block: Block, opening: re.Pattern[str], closing: str) -> list[Block]:
    """Splits a block into a `note` for each instruction file and the text around them.

    `opening` captures a file's path. `closing` ends the file, and may name that path as `{path}`.
    """
    blocks, position = [], 0
    while start := opening.search(block.text, position):
        marker = closing.format(path=start[1])
        if (found := block.text.find(marker, start.end())) < 0:
            break
        blocks.append(replace(block, text=block.text[position : start.start()]))
        position = found + len(marker)
        blocks.append(Block("note", block.text[start.start() : position], source=start[1]))
    blocks.append(replace(block, text=block.text[position:]))
    return [piece for piece in blocks if piece.text.strip()]
