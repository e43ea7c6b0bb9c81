"""Let Ctrl-C through CasADi, which may take it for a failure of the solver and print that."""

import io
import signal
import sys
import threading
from collections.abc import Callable
from functools import wraps
from types import FrameType
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def interruptible(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """The same function, which ends with whatever Ctrl-C raised in it, and prints nothing more."""

    @wraps(function)
    def guarded(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        usual, stderr, is_inside = signal.getsignal(signal.SIGINT), sys.stderr, False
        if not callable(usual) or threading.current_thread() is not threading.main_thread():
            return function(*arguments, **options)
        raised: list[BaseException] = []

        def handler(number: int, frame: FrameType | None) -> None:
            try:
                usual(number, frame)
            except BaseException as error:
                raised.append(error)
                if is_inside:  # else it waits, so that the usual handler is sure to be put back
                    sys.stderr = io.StringIO()
                    raise

        signal.signal(signal.SIGINT, handler)
        try:
            is_inside = True
            if raised:
                raise raised[0]
            return function(*arguments, **options)
        finally:
            is_inside = False
            if raised:
                sys.stderr = stderr
            signal.signal(signal.SIGINT, usual)
            if raised:
                raise raised[0] from None

    return guarded
