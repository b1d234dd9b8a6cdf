"""Ranks blocks with the embedder and the reranker that a policy names, in this process or at an endpoint."""
