"""Work off the UI thread."""

from collections.abc import Callable
from threading import Thread


class Cancelled(BaseException):
    """Unwinds work that nobody waits for any more. No handler of ordinary errors may swallow it."""


def start(work: Callable[[], object], failed: Callable[[Exception], object]) -> None:
    """In a daemon thread and not in one of Textual's workers, which quitting would wait for."""

    def run() -> None:
        try:
            work()
        except Cancelled:
            pass
        except Exception as error:
            failed(error)

    Thread(target=run, daemon=True).start()
