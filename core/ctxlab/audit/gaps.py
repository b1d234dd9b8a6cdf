"""Which findings and practices can be judged on a log that has gaps."""

from ctxlab.model import Session

FROM_BILLS_ALONE = frozenset({"overflow", "uncached-prompt"})
"""The rules that read no text. Any other, including a new one, needs the log's content."""
FROM_CACHE_COUNTS = frozenset({"cache-miss", "uncached-prompt"})
"""These compare each call's cache counts with those of the call before it."""
NO_CONTENT = "The log lacks the content that would show this."


def can_check(session: Session, rule: str) -> bool:
    """Whether the log has all that a rule depends on."""
    if rule in FROM_CACHE_COUNTS and (session.lacks("usage") or session.lacks("cache")):
        return False
    return rule in FROM_BILLS_ALONE or not session.lacks("content")


def can_try_fixes(session: Session) -> bool:
    """Whether a fix's saving can be worked out. Without content or cache counts it would be a guess."""
    return not (session.lacks("content") or session.lacks("cache"))
