"""A scripted agent, on which a policy can be tried without a key."""
