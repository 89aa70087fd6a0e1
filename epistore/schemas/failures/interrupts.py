"""Making sure that an interrupt stops a job.

Python raises KeyboardInterrupt wherever the main thread happens to be. In a weakref callback or a
destructor, which h5py runs for every object, the exception is dropped, and some libraries turn it into
an error of their own. So an interrupt is also remembered, and raised again at the next safe place.
"""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any


class _State(threading.local):
    """Each thread has its own, since an interrupt is meant for the main thread's job alone."""

    is_interrupted = False
    is_watched = False
    has_published = False


_state = _State()


def stop_on_signals() -> None:
    """For a process of epistore's own: Ctrl-C, and a scheduler's SIGTERM, stop the job and clean up."""
    signal.signal(signal.SIGTERM, _interrupt)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as a shell sets it for a background job
        signal.signal(signal.SIGINT, _interrupt)


def _interrupt(*_: object) -> None:
    _state.is_interrupted = True
    raise KeyboardInterrupt


def check() -> None:
    """Raises an interrupt that was lost."""
    if _state.is_interrupted:
        raise KeyboardInterrupt


@contextlib.contextmanager
def publishing() -> Iterator[None]:
    """Surrounds the step that makes an output visible, which an interrupted job never takes."""
    check()
    yield
    _state.has_published = True


@contextlib.contextmanager
def watched() -> Iterator[None]:
    """A block or function that ends in KeyboardInterrupt if it was interrupted, however else it ends.

    It leaves the signal handlers alone, so a caller's own code may still catch Ctrl-C on purpose.
    """
    with _remembering():
        try:
            yield
        except Exception:
            check()
            raise
        check()


@contextlib.contextmanager
def _remembering() -> Iterator[None]:
    if _state.is_watched or threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier_hook = sys.unraisablehook

    def remember(dropped: Any) -> None:
        if isinstance(dropped.exc_value, KeyboardInterrupt):
            _state.is_interrupted = True
        else:
            earlier_hook(dropped)

    try:
        sys.unraisablehook = remember
        _state.is_watched = True
        _state.has_published = False
        yield
    except KeyboardInterrupt as interrupt:
        if _state.has_published:
            interrupt.add_note("An output had been written by then, and it is whole.")
        raise
    finally:
        sys.unraisablehook = earlier_hook
        _state.is_watched = False
        _state.is_interrupted = False
