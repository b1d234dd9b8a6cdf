"""The audit's rules, one a file. Findings of equal cost keep this order."""

from ctxlab.audit.rule import Rule
from ctxlab.audit.rules import (
    cache_miss,
    compaction_thrash,
    context_rot,
    duplicate_chunks,
    fetched_again,
    lost_in_the_middle,
    marked_wrong,
    overflow,
    oversized_output,
    poisoning,
    repeated_reads,
    retry_loop,
    silent_truncation,
    startup_overhead,
    uncached_prompt,
    unused_tools,
)

RULES: tuple[Rule, ...] = (
    marked_wrong.RULE,
    silent_truncation.RULE,
    fetched_again.RULE,
    overflow.RULE,
    poisoning.RULE,
    context_rot.RULE,
    lost_in_the_middle.RULE,
    retry_loop.RULE,
    compaction_thrash.RULE,
    cache_miss.RULE,
    uncached_prompt.RULE,
    oversized_output.RULE,
    repeated_reads.RULE,
    unused_tools.RULE,
    duplicate_chunks.RULE,
    startup_overhead.RULE,
)
