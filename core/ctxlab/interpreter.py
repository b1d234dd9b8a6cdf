"""Settings of the Python interpreter, for ctxlab's own processes. The library leaves its host's alone."""

import gc
import sys


def collect_garbage_less_often() -> None:
    """Saves much time, since parsing and replaying make many objects and few cycles."""
    gc.set_threshold(200_000)


def switch_threads_sooner() -> None:
    """Lets a server send a chart or relay a stream while another thread computes."""
    sys.setswitchinterval(0.0005)
