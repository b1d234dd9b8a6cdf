"""Says what went wrong in a session, where, what it cost, and what would have fixed it."""

from ctxlab.audit.auditor import DEFAULT_USABLE_WINDOW, audit, cache_rewrites, default_usable_window
from ctxlab.audit.findings import Audit, CacheRewrite, Finding, Fix, Occurrence, Practice

__all__ = [
    "DEFAULT_USABLE_WINDOW",
    "Audit",
    "CacheRewrite",
    "Finding",
    "Fix",
    "Occurrence",
    "Practice",
    "audit",
    "cache_rewrites",
    "default_usable_window",
]
