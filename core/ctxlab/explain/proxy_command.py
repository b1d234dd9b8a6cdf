"""Writes the command that runs a policy in an agent, through the proxy."""

import json
import shlex
from collections.abc import Iterator
from typing import Any

from ctxlab.assembler.policy import Policy
from ctxlab.assembler.policy_files import AS_LOGGED, Data, load_policy, parse_value, policy_data, presets
from ctxlab.assembler.proxy_policy import proxy_policy

PROGRAMS = {
    "Claude Code": "claude",
    "Codex": "codex",
    "Gemini CLI": "gemini",
    "OpenCode": "opencode",
    "pi": "pi",
}
"""By agent's name, the programs that `ctxlab run` knows how to set up."""
ANY_PROGRAM = "YOUR_AGENT"


def run_command(policy: Policy, agent: str, policy_file: str = "") -> str:
    """Returns a line for a POSIX shell. `agent` is as `agent_name` gives it.

    Without a `policy_file` that holds the policy, the options spell it out.
    """
    options = ["--policy", policy_file] if policy_file else _policy_options(policy)
    return shlex.join(["ctxlab", "run", *options, "--", PROGRAMS.get(agent, ANY_PROGRAM)])


def demo_command(policy: Policy) -> str:
    """Returns the line that runs the policy in the scripted agent."""
    return shlex.join(["ctxlab", "run", "--demo", *(_policy_options(policy) or ["--policy", AS_LOGGED])])


def proxy_notes(policy: Policy, agent: str) -> list[str]:
    """Lists how the command differs from the policy, and what else to know before running it."""
    applied, notes = proxy_policy(policy)
    if policy.undoes_logged_edits:
        notes.append("The proxy cannot undo the agent's own cuts.")
    if applied.recall and not policy.recall:
        notes.append(
            "Each block that it shortens ends with the path of the full text, which takes tokens too."
        )
    if agent not in PROGRAMS:
        notes.append(f"{ANY_PROGRAM} is any command that honours ANTHROPIC_BASE_URL or OPENAI_BASE_URL.")
    return notes


def set_arguments(policy: Data, base: Data | None = None) -> list[str]:
    """Returns the `--set` arguments that give a policy, from `base` or else from the log as it is."""
    return [word for setting in _settings(base or {}, policy) for word in ("--set", setting)]


def _policy_options(policy: Policy) -> list[str]:
    """Returns the shortest options that give the policy: a preset, and the settings that differ from it."""
    data, spellings = policy_data(policy), []
    for name in presets():
        preset = load_policy(name)
        # Naming another preset, or this one without its rules, would mislead.
        is_start = name in (AS_LOGGED, "recommended") and _rules(preset) <= _rules(policy)
        if is_start or preset == policy:
            chosen = [] if name == AS_LOGGED else ["--policy", name]
            changes = [] if preset == policy else set_arguments(data, policy_data(preset))
            spellings.append([*chosen, *changes])
    return min(spellings, key=lambda words: len(" ".join(words)))


def _rules(policy: Policy) -> set[str]:
    return {strategy.rule for strategy in policy.strategies()}


def _settings(base: Data, wanted: Data, table: str = "") -> Iterator[str]:
    """Yields the `key.path=value` settings that turn one policy's data into another's."""
    yield from (f"{table}{key}=off" for key in base if key not in wanted)
    for key, value in wanted.items():
        if value == base.get(key):
            continue
        if isinstance(value, dict) and not table:
            yield from (
                _settings(base.get(key, {}), value, f"{key}.") if value or key in base else [f"{key}=on"]
            )
        elif value == {}:  # setting an empty table keeps what it holds
            yield from (f"{table}{key}=off", f"{table}{key}=on")
        else:
            is_plain = isinstance(value, str) and value.isprintable() and parse_value(value) == value
            yield f"{table}{key}={value if is_plain else _toml(value)}"


def _toml(value: Any) -> str:
    """Writes a TOML value on one line."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
