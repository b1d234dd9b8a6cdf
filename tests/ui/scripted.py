"""A session whose every tool call is a script, as Codex writes them."""

from ctxlab.model import Block, Session
from tests.audit.scripting import Script

COMMANDS = (
    ("cat src/parser.py", 3000),
    *(("git status", 300),) * 5,
    ("pytest -q", 9000),
    *(("git status", 300),) * 5,
    ("sed -n 1,90p src/parser.py", 2000),
    ("cat 'src/<b>lexer.py'", 5000),
)
"""Each with the tokens of its output, which enters on the turn after the call."""


def scripted_session():
    script = Script(billed=True).user("Fix the parser.")
    for number, (command, tokens) in enumerate(COMMANDS):
        source = f'text(await tools.exec_command({{cmd: "cd /repo && {command}"}}))'
        script.turn(Block("tool_call", source, tokens=20, tool="exec", call_id=f"call-{number}"))
        script.add("tool_result", f"Output {number}.", tokens, call_id=f"call-{number}")
    return Session("scripted", agent="codex", threads=(script.say().thread(),))
