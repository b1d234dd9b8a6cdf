"""The thread builder, under the name by which readers import it."""

from ctxlab.builder import Mark, ThreadBuilder, content, main_first

__all__ = ["Mark", "ThreadBuilder", "content", "main_first"]
