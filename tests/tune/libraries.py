"""Small libraries of sessions, and a search over one."""

from msgspec.structs import replace

from ctxlab.prices import Prices
from ctxlab.tune.cohort import Cohort
from ctxlab.tune.results import SearchPlan
from ctxlab.tune.scorer import Scorer
from ctxlab.tune.search import searched
from ctxlab.workers import workers
from tests.replay.scripts import SONNET, Script


def coding(name, turns=40, reach=4, tokens=4_000, model=SONNET):
    """Each call opens a file that a result `reach` turns ago pointed to. Every fifth edits a line from it."""
    script = Script(model).user()
    for turn in range(turns):
        earlier = max(0, turn - reach)
        edit = {"old_string": f"return the total of part {earlier} here"} if turn % 5 == 4 else {}
        result = f"see src/part_{turn}.py\nreturn the total of part {turn} here\n" + "and so on " * 200
        script.call("Edit" if edit else "Read", result, tokens, path=f"src/part_{earlier}.py", **edit)
    return replace(script.say().session(), id=name, title=name)


def library(count=6, **facts):
    return [coding(f"s{number}", **{"turns": 30 + 4 * number} | facts) for number in range(count)]


def scoring(sessions, executor, store=None, prices=None, **options):
    return Scorer(Cohort.of(sessions, prices or Prices()), executor, store, **options)


def tuned(sessions, store=None, prices=None, **plan):
    with workers(1) as executor, scoring(sessions, executor, store, prices) as scorer:
        return searched(scorer, SearchPlan(**{"trials": 12} | plan))
