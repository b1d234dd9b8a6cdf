"""Finds what a shell command line is about, past wrappers such as `bash -lc` and `cd x &&`.

This reads enough of the shell's syntax to label a command. It cannot tell whether a command is safe.
"""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

MAX_CHARACTERS = 2000
MAX_NESTING = 4
QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*\""""
TOKEN = re.compile(
    rf"""(?P<comment>\#[^\n]*)|(?P<redirect>[\d&]?[<>]+&?-?)|(?P<end>&&|\|\||[;&|\n()])
    |(?P<word>(?:{QUOTED}|\$\((?:[^()]|\([^()]*\))*\)|\\.|[^\s;&|()<>])+)""",
    re.VERBOSE | re.DOTALL,
)
ASSIGNMENT = re.compile(r"\w+=")
SHELL = re.compile(r"(ba|z|da|k|fi)?sh|pwsh|powershell|cmd")
SCRIPT_FLAG = re.compile(r"-[a-z]*c|-Command|/[cC]")
LAUNCHER = re.compile(
    r"(do|then|else|if|while|until|[{!]|env|sudo|time|nohup|exec|npx|uvx|bunx|timeout \S+"
    r"|(uv|poetry|pipenv) run|(pnpm|bundle|mise) exec|python[\d.]* -m) "
)
MINOR = re.compile(
    r"cd|pushd|popd|export|set|unset|source|\.|for|done|fi|\}|true|\[\[?|echo|printf|pwd|sleep|mkdir|git add"
)
HERE_DOCUMENT = re.compile(r"""(<<-?\s*['"]?(\w+)['"]?[^\n]*)\n.*?(?:^\s*\2$|\Z)""", re.DOTALL | re.MULTILINE)
WITH_SUBCOMMANDS = re.compile(
    "git|gh|go|cargo|npm|pnpm|yarn|bun|pip3?|uv|poetry|docker|kubectl|make|just|mise|mix|dotnet|gradlew?|mvn|brew"
)
OPTIONS_WITH_VALUES = ("-C", "-c", "-R", "--repo", "--filter", "--prefix", "--dir")
PAGER = re.compile("cat|bat|head|tail|nl|sed|less|more|Get-Content")
PATH = re.compile(r"[^*$|;]*[\w-]\.\w+|[\w.~/-]*/[\w.-]+|\.\w+|[A-Z]\w+")


class Command(NamedTuple):
    line: str
    """The command, and the rest of the line after it."""
    program: str
    """Such as "pytest" or "git diff"."""
    files: tuple[str, ...]
    """The files that it prints."""


def parse_commands(line: str, directory: str) -> list[Command]:
    """The commands in a line that do more than prepare or print a heading. If none does, the last one."""
    commands = list(_commands(line[:MAX_CHARACTERS], directory, MAX_NESTING))
    return [command for command in commands if not MINOR.fullmatch(command.program)] or commands[-1:]


def located(path: str, directory: str) -> str:
    """The path with forward slashes, and absolute if the directory is."""
    path, directory = path.replace("\\", "/"), directory.replace("\\", "/")
    is_absolute = path.startswith("~") or path[1:2] == ":"
    return posixpath.normpath(path if is_absolute else posixpath.join(directory, path))


def _commands(line: str, directory: str, nesting: int) -> Iterator[Command]:
    line = HERE_DOCUMENT.sub(r"\1", line.replace("\\\n", " "))
    for tokens in _steps(line):
        words = [_unquoted(token[0]) for token in tokens]
        if (start := _program_index(words)) >= len(words):
            continue
        program, arguments = posixpath.basename(words[start]).removesuffix(".exe"), words[start + 1 :]
        if nesting and (script := _script(program, arguments)):
            yield from _commands(script, directory, nesting - 1)
            continue
        if program == "cd" and arguments:
            directory = posixpath.join(directory, arguments[-1])
        yield Command(
            " ".join([program, *line[tokens[start].end() :].split()]),
            _with_subcommand(program, arguments),
            tuple(located(file, directory) for file in _printed_files(program, arguments)),
        )


def _steps(line: str) -> Iterator[list[re.Match[str]]]:
    """The words of each simple command, without redirections. Filters after a pipe are left out."""
    words: list[re.Match[str]] = []
    previous, is_filter = None, False
    for token in TOKEN.finditer(line + "\n"):
        if token.lastgroup == "word" and previous != "redirect":
            words.append(token)
        elif token.lastgroup == "end" and words:
            if not is_filter:
                yield words
            is_filter = token[0] == "|" and not MINOR.fullmatch(words[0][0])
            words = []
        previous = token.lastgroup


def _unquoted(word: str) -> str:
    return re.sub(QUOTED, _quoted_text, word, flags=re.DOTALL)


def _quoted_text(quoted: re.Match[str]) -> str:
    text = quoted[0][1:-1]
    return text if quoted[0][0] == "'" else re.sub(r'\\(["\\$`])', r"\1", text)


def _program_index(words: list[str]) -> int:
    """Skips variables, and programs such as `env` and `uv run` that only start another."""
    index = 0
    while index < len(words):
        ahead = " ".join([posixpath.basename(words[index]), *words[index + 1 : index + 3], ""])
        if ASSIGNMENT.match(words[index]) or words[index].startswith("-"):
            index += 1
        elif launcher := LAUNCHER.match(ahead):
            index += launcher[0].count(" ")
        else:
            break
    return index


def _script(program: str, arguments: list[str]) -> str:
    """What a shell is told to run."""
    flags = (index for index, word in enumerate(arguments) if SCRIPT_FLAG.fullmatch(word))
    flag = next(flags, None) if SHELL.fullmatch(program) else None
    return "" if flag is None else " ".join(arguments[flag + 1 :])


def _with_subcommand(program: str, arguments: list[str]) -> str:
    if not WITH_SUBCOMMANDS.fullmatch(program):
        return program
    words = [
        word
        for before, word in zip(["", *arguments], arguments, strict=False)
        if before not in OPTIONS_WITH_VALUES and re.fullmatch(r"[a-z][\w:-]*", word)
    ]
    runs_script = words[:1] == ["run"] and program not in ("go", "cargo", "docker")
    return " ".join([program, *words[: 2 if program == "gh" or runs_script else 1]])


def _printed_files(program: str, arguments: list[str]) -> list[str]:
    if not PAGER.fullmatch(program):
        return []
    operands = [word for word in arguments if word and not word.startswith("-")]
    # The first operand of sed is its script.
    return list(filter(PATH.fullmatch, operands[1:] if program == "sed" else operands))
