"""Small logs in the native format, with chosen labels and bills."""

from ctxlab.formats.builder import ThreadBuilder
from ctxlab.formats.native import write_native
from ctxlab.model import Block, Session, Usage


def write_session(folder, name, labels, prompts=(1000,), model="claude-sonnet-4-5", time=None, **facts):
    """Writes a session with a user message and a turn for each of `prompts`, billed that many tokens."""
    builder = ThreadBuilder()
    for number, prompt in enumerate(prompts):
        builder.add(Block(kind="user", text=f"Request {number} of {name}"))
        builder.turn(
            [Block(kind="assistant", text="Done.")], usage=Usage(input=prompt), model=model, time=time
        )
    session = Session(name, threads=(builder.build("main"),), labels=labels, **facts)
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.jsonl").write_bytes(b"".join(write_native(session)))
