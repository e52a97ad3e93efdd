"""Writing to the cluster, and holding each answer against what is stored afterwards.

`Failed` means that the cluster broke a rule. A `ClusterError` means that it gave no verdict.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from claimkeeper.conformance import objects
from claimkeeper.conformance.workspace import Workspace
from claimkeeper.kube.client import MERGE_PATCH, Json
from claimkeeper.kube.connection import ApiError

# Long enough for status to pass to another replica.
_SETTLE_SECONDS = 60
_POLL_SECONDS = 0.1
# A server that queries and then admits loses nearly every race, so a few rounds expose it.
ROUNDS = 3
# The API server's own answers about credentials, deadlines and load.
_NO_VERDICT = (401, 408, 429)


class Failed(Exception):
    """The message says what was expected and what happened."""


class NotApplicable(Exception):
    """The message says why the check has no meaning on this cluster."""


class Update(NamedTuple):
    """A merge patch for the stored object that has the body's name."""

    body: Json
    patch: Json


# A body alone is created.
Write = Json | Update


def update(body: Json) -> Update:
    return Update(body, {"spec": body["spec"]})


class Probe:
    """One check's access to the cluster. It adds each step that holds to `steps`."""

    def __init__(self, workspace: Workspace, pair: tuple[str, str], steps: list[str]) -> None:
        self.workspace, self.pair, self.steps = workspace, pair, steps
        self.hostname, self.kinds = workspace.hostname, workspace.route_kinds

    def expect(self, what: str, found: object, wanted: object) -> None:
        if found != wanted:
            raise Failed(f"{what}: expected {wanted!r}, found {found!r}")
        self.steps.append(f"as expected: {what}")

    async def admitted(self, what: str, write: Write) -> Json:
        """The object as the write stored it, before any controller could repair it."""
        answer = await self.send(write)
        if isinstance(answer, ApiError):
            raise Failed(f"{what}: expected it to be admitted, but it was refused: {answer}")
        self.steps.append(f"admitted: {what}")
        return answer

    async def refused(
        self, what: str, write: Write, *saying: str, hiding: str = "", dry_run: bool = False
    ) -> str:
        """Returns its message. It must change nothing, and not name the namespace `hiding`."""
        before = await self._substance(write)
        answer = await self.send(write, dry_run=dry_run)
        if not isinstance(answer, ApiError):
            raise Failed(f"{what}: expected a refusal, but it was admitted")
        await self._confirm_refusal(what, write, answer, before, saying)
        if hiding and hiding in answer.message:
            raise Failed(f"{what}: the refusal names the other namespace, {hiding}")
        self.steps.append(f"refused{' in a dry run' if dry_run else ', nothing stored'}: {what}")
        return answer.message

    async def race(self, what: str, writes: Sequence[Write], *saying: str) -> list[str]:
        """The keys of those that were stored. Each refusal also names its write's hostname."""
        # Concurrent as well, which leaves a connection open for each of the racing writes.
        for alone in await asyncio.gather(*(self.send(write, dry_run=True) for write in writes)):
            if isinstance(alone, ApiError):
                raise Failed(f"{what}: each is legal alone, but a dry run was refused: {alone}")
        before = [await self._substance(write) for write in writes]
        answers = await asyncio.gather(*map(self.send, writes))
        winners = []
        for write, answer, old in zip(writes, answers, before, strict=True):
            asked = objects.hostnames(body := _body(write))
            if isinstance(answer, ApiError):
                await self._confirm_refusal(what, write, answer, old, (*asked, *saying))
            elif (stored := await self.workspace.read(body)) and objects.hostnames(stored) == asked:
                winners.append(objects.key(body))
        return winners

    async def send(self, write: Write, *, dry_run: bool = False) -> Json | ApiError:
        """The stored object, or the refusal."""
        call, params = self.workspace.call, {"dryRun": "All"} if dry_run else {}
        try:
            if not isinstance(write, Update):
                return await call("POST", objects.path(write, named=False), write, params=params)
            path = objects.path(write.body)
            return await call("PATCH", path, write.patch, params=params, content_type=MERGE_PATCH)
        except ApiError as error:
            if error.code >= 500 or error.code in _NO_VERDICT:
                raise
            return error

    async def queues(self, where: str, *names: str) -> None:
        await self.workspace.create(*(objects.queue(where, name) for name in names))

    async def delete(self, body: Json) -> None:
        """Returns once the object is gone, since a terminating holder still holds."""
        await self.workspace.call("DELETE", objects.path(body))
        async for stored in self._polls(body):
            if stored is None:
                return
        raise Failed(f"{objects.key(body)} is there {_SETTLE_SECONDS} s after its deletion")

    async def settled(self, body: Json, condition: str = "Ready") -> Json:
        """The stored object, once status says that its present generation is Ready, or Stalled."""
        async for stored in self._polls(body):
            if stored is None:
                raise Failed(f"{objects.key(body)} was admitted, but has disappeared")
            status = stored.get("status", {})
            holding = [c["type"] for c in status.get("conditions", ()) if c["status"] == "True"]
            current = status.get("observedGeneration") == stored["metadata"]["generation"]
            if current and {"Ready", "Stalled"}.intersection(holding) == {condition}:
                return stored
        late = f"{objects.key(body)} is not {condition} after {_SETTLE_SECONDS} s"
        raise Failed(f"{late}; its status is {status}")

    async def _polls(self, body: Json) -> AsyncIterator[Json | None]:
        give_up = time.monotonic() + _SETTLE_SECONDS
        while time.monotonic() < give_up:
            yield await self.workspace.read(body)
            await asyncio.sleep(_POLL_SECONDS)

    async def _confirm_refusal(
        self, what: str, write: Write, answer: ApiError, before: object, saying: Sequence[str]
    ) -> None:
        if (answer.code, answer.reason) != (400, "BadRequest"):
            raise Failed(f"{what}: expected 400 BadRequest, found {answer.reason}: {answer}")
        # Without these, a refusal for some other reason would pass.
        for part in ("invalid_argument:", *saying):
            if part not in answer.message:
                raise Failed(f"{what}: expected the refusal to say {part!r}, found: {answer}")
        if await self._substance(write) != before:
            raise Failed(f"{what}: it was refused, but {objects.key(_body(write))} was written")

    async def _substance(self, write: Write) -> object:
        """What the write could change, without what status writes change at any moment."""
        if (stored := await self.workspace.read(_body(write))) is None:
            return None
        meta = stored["metadata"]
        if stored["kind"] == "Namespace":
            return meta["labels"].get(self.workspace.tenant_label)
        return meta["uid"], meta["generation"], stored["spec"]


def _body(write: Write) -> Json:
    return write.body if isinstance(write, Update) else write
