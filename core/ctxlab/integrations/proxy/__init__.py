"""A local proxy that records an agent's model calls, and can apply a policy to them."""
