"""An event loop whose time jumps to the next timer, so that a minute's wait costs nothing."""

import asyncio
import functools
import selectors
from random import Random
from types import SimpleNamespace
from unittest.mock import patch


class _Skipping(selectors.SelectSelector):
    elapsed = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and no timer is set"
        self.elapsed += timeout
        return []


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._skipping = _Skipping()
        super().__init__(self._skipping)

    def time(self):
        return self._skipping.elapsed


def run(coroutine):
    """Like asyncio.run, but an error in a background task or a callback fails the run too."""
    errors = []
    with (
        # The real watcher draws its pauses at random, and gives way by the machine's clock.
        patch("random.uniform", Random(0).uniform),
        patch("claimkeeper.kube.client.time", SimpleNamespace(monotonic=float)),
        asyncio.Runner(loop_factory=_Loop, debug=False) as runner,
    ):
        runner.get_loop().set_exception_handler(lambda _, context: errors.append(context))
        result = runner.run(coroutine)
    assert not errors, errors
    return result


def in_virtual_time(test):
    @functools.wraps(test)
    def wrapper(*args, **kwargs):
        run(test(*args, **kwargs))

    return wrapper
