"""Real agents of four frameworks, which do one task against a scripted model.

    with Model() as model:
        langchain_agent.run(model.url, middleware=[...])
    model.calls  # what the model saw, answered and billed

Each `*_agent.py` has `build`, which passes its options on to the framework's agent, and `run`, which builds
one and sends it the task's messages. With `delegates=True` one tool runs a sub-agent.
"""
