"""A watchdog that logs why a trainer has waited for long.

It cannot raise: from here, trainers that wait for this one elsewhere look the same as slow ones.
"""

import logging
import threading
import time
import weakref

from parashard.torch._sync._averaging import Intent

# After how many seconds to say what, once.
_CAUSES = {
    Intent.SUM_ROWS: (
        10.0,
        "to read a table's weight.grad, which needs the other trainers' gradients. If they wait "
        "for this one elsewhere, as in an all_reduce or a barrier, none will go on. Read the "
        "gradients on all trainers, or directly before step()",
    ),
    Intent.END_BACKWARD: (
        60.0,
        "at the end of backward(), to average the gradients with the other trainers. If they wait "
        "for this one elsewhere, as in an all_reduce or a barrier, none will go on. Run a "
        "backward pass that only some trainers take inside optimizer.no_sync()",
    ),
}


class StallWatch:
    """Has a thread for as long as it lives, so that a wait costs only setting `wait`."""

    def __init__(self, rank: int) -> None:
        self.wait: tuple[Intent, float] | None = None  # What for, and since when.
        arguments = weakref.ref(self), rank
        threading.Thread(
            target=_watch, args=arguments, name="parashard-stalls", daemon=True
        ).start()


def _watch(watch: "weakref.ref[StallWatch]", rank: int) -> None:
    unreported = set(_CAUSES)
    while unreported and watch() is not None:
        intent, since = getattr(watch(), "wait", None) or (None, 0.0)
        if intent is not None and intent in unreported:
            seconds, cause = _CAUSES[intent]
            if time.monotonic() - since >= seconds:
                unreported.remove(intent)
                message = "parashard: trainer %d has waited %g s %s."
                logging.getLogger("parashard").warning(message, rank, seconds, cause)
        time.sleep(1)
