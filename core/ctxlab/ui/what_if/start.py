"""What the page opens on when the user has chosen no session, or no policy."""

from ctxlab.store.queries import Summary
from ctxlab.ui.library import Library, SessionView
from ctxlab.ui.what_if.trial import chosen_policy

MIN_TURNS, MIN_PEAK = 30, 50_000
"""Below these, few policies can repay the cache writes that they cause."""


def first_session(shelf: Library) -> str:
    """The newest session that is long enough for a policy to matter, or else the largest."""
    sessions = (shelf.own or shelf.samples).values()
    return next(filter(_is_long, sessions), max(sessions, key=lambda session: session.prompt_tokens)).id


def _is_long(session: Summary) -> bool:
    return session.turns >= MIN_TURNS and session.peak_prompt_tokens >= MIN_PEAK


def starting_note(view: SessionView) -> str:
    if chosen_policy(view):
        return "A starting point, fitted to each session until you change it."
    return "None of the usual starting points saves anything on this session. Try a longer one."
