"""What the adapters for agent frameworks share. Each framework has one file in `integrations/`."""
