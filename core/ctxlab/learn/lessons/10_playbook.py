from typing import NamedTuple

from ctxlab.learn.lesson import Control, Figure, Lesson, Lines, Link, Scene, band
from ctxlab.learn.published import CONTEXT_COLLAPSE
from ctxlab.memory.playbook import Add, Edit, MarkBullet, Playbook, Remove, Update
from ctxlab.replay import Replayer
from ctxlab.text import counted


class Task(NamedTuple):
    turn: int
    """Where the coding sample learns it."""
    detail: str
    """What a later task would need, word for word."""
    edits: list[Edit]
    rewrite: list[str]
    """The whole playbook, as a model that favours brevity might write it anew."""


WAIT = "If ledgerctl pull answers 503, add --wait instead of retrying."
PERIODS = "A period ends where the next one starts: see period_for."
QUIET = "Run pytest -q; verbose output runs to thousands of tokens."
TASKS = [
    Task(18, "--wait", [Add(WAIT), Add("Print a whole event file to see what is wrong.")], [WAIT]),
    Task(
        31,
        "uniq -d",
        [Add("Find repeated events with sort | uniq -d on the first column."), MarkBullet(2, "harmful")],
        [WAIT, "Find repeated events with uniq -d."],
    ),
    Task(50, "period_for", [Add(PERIODS), Remove(2)], [WAIT, "Check the events for repeats.", PERIODS]),
    Task(
        62,
        "1.x collectors",
        [Update(3, "Find repeated events with sort | uniq -d, but 1.x collectors reuse their ids.")],
        ["Wait for ledgerctl.", "Check for repeats; 1.x collectors reuse ids.", PERIODS],
    ),
    Task(
        70,
        "pytest -q",
        [Add(QUIET), Add(f"{WAIT[:-1]} it."), MarkBullet(4, "helpful")],
        ["Mind slow services, repeated events and period boundaries.", QUIET],
    ),
    Task(
        116,
        "--snapshot",
        [
            Add("Take final figures from ledgerctl pull --snapshot, never from live data."),
            MarkBullet(5, "helpful"),
        ],
        ["Check data and boundaries carefully, and test often.", "Use --snapshot for final figures."],
    ),
]


def play(replayer: Replayer, tasks: int) -> Scene:
    edited, rewritten = Playbook(), Playbook()
    kept: dict[str, list[float | None]] = {"Rewrites": [], "Small edits": []}
    for task in TASKS[:tasks]:
        changes = edited.apply(task.edits)
        rewritten.apply([*(Remove(bullet.id) for bullet in rewritten.bullets), *map(Add, task.rewrite)])
        for counts, playbook in zip(kept.values(), (rewritten, edited), strict=True):
            counts.append(sum(done.detail in playbook.text for done in TASKS))
    by_rewrites, by_edits = (counts[-1] or 0 for counts in kept.values())
    return Scene(
        facts={"tasks": counted(tasks, "task"), "details": counted(tasks, "detail")}
        | {"edited": by_edits, "rewritten": by_rewrites},
        answer=band(by_rewrites / tasks, 0.5, 1),
        figures=[
            Figure(
                "Kept by small edits",
                f"{by_edits}",
                f"{counted(len(edited.bullets), 'bullet')}, {edited.tokens} tokens",
            ),
            Figure(
                "Kept by rewrites",
                f"{by_rewrites}",
                f"{counted(len(rewritten.bullets), 'bullet')}, {rewritten.tokens} tokens",
            ),
            Figure("The last task's edits", f"{len(changes)}", ", ".join(edit.action for edit in changes)),
        ],
        chart=Lines(kept, "Details that are still there word for word, by task"),
        link=Link(view="Transcript", turn=task.turn),
        notes=["The link opens the turn of the coding sample that the last detail comes from."],
        exhibit=f"The rewrite: {' '.join(task.rewrite)}",
    )


LESSON = Lesson(
    title="The playbook",
    sample="sample-coding",
    background="A playbook is a list of what an agent has learnt, which goes into every window. After a "
    "task, a model can propose small edits, which plain code merges. Or it can write the whole list anew, "
    "and models tend to shorten what they rewrite.",
    question="Each of {tasks} teaches one detail. In our script, how many survive rewriting the list every "
    "time?",
    guesses=("Under half", "Half or more", "All"),
    controls=[Control("tasks", "Tasks done", range(1, len(TASKS) + 1), len(TASKS))],
    takeaway="Of {details}, small edits keep {edited} and rewrites keep {rewritten}. An edit can lose only "
    "the bullet that it names, while every rewrite puts all of them at stake.",
    play=play,
    published=CONTEXT_COLLAPSE,
    scripted="We scripted both the edits and the rewrites, and the real merge code applies them. No model "
    "ran.",
)
