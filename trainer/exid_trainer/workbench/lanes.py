"""The threads that work is done on, so that a page never freezes and slow work delays no marks."""

import asyncio
import gc
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import z3

ResultT = TypeVar("ResultT")

# The garbage collector may free z3's objects from another thread.
z3.Z3_enable_concurrent_dec_ref(z3.main_ctx().ref())

_SWITCH_SECONDS = 0.001


def favour_typing() -> None:
    """For a server's process, once its modules are loaded."""
    # A keystroke passes between threads many times, and each time waits this long for a busy one.
    sys.setswitchinterval(_SWITCH_SECONDS)
    # A full collection of the libraries' own objects takes longer than compiling the rules does.
    gc.freeze()


class Lane:
    """Does one thing at a time, in order. Work that is cancelled while it waits is dropped."""

    def __init__(self, name: str) -> None:
        self._thread = ThreadPoolExecutor(1, name)

    async def run(self, work: Callable[..., ResultT], *arguments: Any) -> ResultT:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)


# Writing what is typed.
SAVING = Lane("saving")
# Telling whether a figure is out of date, which must not wait for the figure.
WATCHING = Lane("watching")
# Compiling and completion.
TYPING = Lane("typing")
# Reading the log, and applying the rules to it.
COUNTING = Lane("counting")
# Checking effects, which can take many seconds.
MODELLING = Lane("modelling")
# All else. Neither z3 nor Matplotlib may be used from two threads, so they are used only here.
THINKING = Lane("thinking")
