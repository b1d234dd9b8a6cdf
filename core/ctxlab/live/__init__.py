"""Reruns, summaries, token counts, probes and playbooks: plans that a `ModelClient` carries out."""
