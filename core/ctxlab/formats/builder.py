"""The thread builder, under the public name by which other packages' readers import it."""

from ctxlab.builder import ThreadBuilder

__all__ = ["ThreadBuilder"]
