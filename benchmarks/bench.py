"""The control planes of a run. A part asks for those that it needs, and the others are stopped."""

import shutil
import time
from collections.abc import Callable, Collection
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from benchmarks import staging
from benchmarks.plan import Plan
from benchmarks.stage import Setup, Stage
from claimkeeper.sandbox.cluster import Sandbox


class Bench:
    def __init__(
        self,
        plan: Plan,
        folder: Path,
        pool: Executor,
        say: Callable[[str], None],
        parts: Collection[str] = (),
    ) -> None:
        """`parts` are those that will be run."""
        self.plan, self.say, self.parts = plan, say, parts
        # The cluster that most parts share.
        self.main = Setup(plan.domains[1], with_baselines=True)
        self.setup_seconds = 0.0
        self._folder, self._pool = folder, pool
        self._running: dict[Setup, tuple[Stage, ExitStack]] = {}

    def stages(self, *setups: Setup) -> list[Stage]:
        """New ones are prepared side by side, since much of that is waiting."""
        began = time.monotonic()
        for unwanted in self._running.keys() - setups:
            self._running.pop(unwanted)[1].close()
        with ThreadPoolExecutor() as threads:
            new = [setup for setup in setups if setup not in self._running]
            for job in [threads.submit(staging.prepare, *self._start(setup)) for setup in new]:
                job.result()
        self.setup_seconds += time.monotonic() - began
        return [self._running[setup][0] for setup in setups]

    def keep_logs(self, target: Path) -> None:
        for setup, (stage, _) in self._running.items():
            shutil.copytree(stage.box.directory / "logs", target / str(setup), dirs_exist_ok=True)

    def close(self) -> None:
        self.stages()

    def _start(self, setup: Setup) -> tuple[Stage, ExitStack]:
        self.say(f"Setting up the cluster {setup}")
        stack = ExitStack()
        box = stack.enter_context(Sandbox(self._folder / str(setup)))
        self._running[setup] = Stage(box, setup, self.plan, self._pool), stack
        return self._running[setup]
