"""What agent frameworks save by themselves: message dumps, checkpoints, session stores and exported runs."""
