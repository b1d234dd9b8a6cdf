"""Says what went wrong in a session, where, what it cost, and what would have fixed it."""

from ctxlab.audit.auditor import audit, cache_rewrites
from ctxlab.audit.findings import Audit, CacheRewrite, Finding, Fix, Occurrence

__all__ = ["Audit", "CacheRewrite", "Finding", "Fix", "Occurrence", "audit", "cache_rewrites"]
