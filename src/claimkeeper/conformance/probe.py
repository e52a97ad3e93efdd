"""Writing to the cluster, and holding each answer against what is stored afterwards.

`Failed` means that the cluster broke a rule. A `ClusterError` means that it gave no verdict.
"""

import asyncio
from dataclasses import dataclass

from claimkeeper.conformance import objects
from claimkeeper.conformance.workspace import Workspace
from claimkeeper.kube.client import MERGE_PATCH, Json
from claimkeeper.kube.connection import ApiError

# Long enough for status to pass to another replica.
_SETTLE_SECONDS = 60
_POLL_SECONDS = 0.1
# The API server's own answers about credentials, deadlines and load.
_NO_VERDICT = (401, 408, 429)


class Failed(Exception):
    """The message says what was expected and what happened."""


class NotApplicable(Exception):
    """The message says why the check has no meaning on this cluster."""


@dataclass(frozen=True, slots=True)
class Attempt:
    body: Json
    # A merge patch for the stored object of that name. Without one, the body is created.
    patch: Json | None = None


def create(body: Json) -> Attempt:
    return Attempt(body)


def update(body: Json) -> Attempt:
    return Attempt(body, {"spec": body["spec"]})


class Probe:
    """One check's access to the cluster, and the record of the steps that held."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.steps: list[str] = []

    def expect(self, what: str, found: object, wanted: object) -> None:
        if found != wanted:
            raise Failed(f"{what}: expected {wanted!r}, found {found!r}")
        self.steps.append(f"as expected: {what}")

    async def admitted(self, what: str, write: Attempt) -> Json:
        """The object as the write stored it, before any controller could repair it."""
        answer = await self.send(write)
        if isinstance(answer, ApiError):
            raise Failed(f"{what}: expected it to be admitted, but it was refused: {answer}")
        self.steps.append(f"admitted: {what}")
        return answer

    async def refused(self, what: str, write: Attempt, *naming: str) -> str:
        """The message of a refusal that names each of `naming` and changed nothing."""
        before = await self.workspace.read(write.body)
        answer = await self.send(write)
        if not isinstance(answer, ApiError):
            raise Failed(f"{what}: expected a refusal, but it was admitted")
        await self.confirm_refusal(what, write, answer, before, *naming)
        self.steps.append(f"refused, nothing stored: {what}")
        return answer.message

    async def confirm_refusal(
        self, what: str, write: Attempt, answer: ApiError, before: Json | None, *naming: str
    ) -> None:
        if (answer.code, answer.reason) != (400, "BadRequest"):
            raise Failed(f"{what}: expected 400 BadRequest, found {answer.reason}: {answer}")
        # Without these, a refusal for some other reason would pass.
        for part in ("invalid_argument:", *naming):
            if part not in answer.message:
                raise Failed(f"{what}: expected the refusal to say {part!r}, found: {answer}")
        if self._substance(await self.workspace.read(write.body)) != self._substance(before):
            raise Failed(f"{what}: it was refused, but {objects.key(write.body)} was written")

    async def legal_alone(self, what: str, writes: list[Attempt]) -> list[Json | None]:
        """Tries each write of a race as a dry run. Returns what is stored under their names."""
        # Concurrent as well, which leaves a connection open for each of the racing writes.
        for alone in await asyncio.gather(*(self.send(write, dry_run=True) for write in writes)):
            if isinstance(alone, ApiError):
                raise Failed(f"{what}: each is legal alone, but a dry run was refused: {alone}")
        return [await self.workspace.read(write.body) for write in writes]

    async def send(self, write: Attempt, *, dry_run: bool = False) -> Json | ApiError:
        """The stored object, or the refusal."""
        call, body = self.workspace.call, write.body
        params = {"dryRun": "All"} if dry_run else {}
        try:
            if write.patch is None:
                return await call("POST", objects.path(body, named=False), body, params=params)
            return await call(
                "PATCH", objects.path(body), write.patch, params=params, content_type=MERGE_PATCH
            )
        except ApiError as error:
            if error.code >= 500 or error.code in _NO_VERDICT:
                raise
            return error

    async def queues(self, where: str, *names: str) -> None:
        for name in names:
            body = objects.queue(where, name)
            await self.workspace.call("POST", objects.path(body, named=False), body)

    async def delete(self, body: Json) -> None:
        """Returns once the object is gone, since a terminating holder still holds."""
        await self.workspace.call("DELETE", objects.path(body))
        give_up = _now() + _SETTLE_SECONDS
        while await self.workspace.read(body):
            if _now() > give_up:
                raise Failed(f"{objects.key(body)} is there {_SETTLE_SECONDS} s after its deletion")
            await asyncio.sleep(_POLL_SECONDS)

    async def ready(self, body: Json) -> Json:
        """The stored object, once status says that its present generation is Ready."""
        return await self._settled(body, "Ready")

    async def stalled(self, body: Json) -> Json:
        """The same, once it says Stalled instead."""
        return await self._settled(body, "Stalled")

    async def _settled(self, body: Json, condition: str) -> Json:
        give_up = _now() + _SETTLE_SECONDS
        while True:
            if (stored := await self.workspace.read(body)) is None:
                raise Failed(f"{objects.key(body)} was admitted, but has disappeared")
            status = stored.get("status", {})
            holding = [c["type"] for c in status.get("conditions", ()) if c["status"] == "True"]
            current = status.get("observedGeneration") == stored["metadata"]["generation"]
            if current and {"Ready", "Stalled"}.intersection(holding) == {condition}:
                return stored
            if _now() > give_up:
                raise Failed(
                    f"{objects.key(body)} is not {condition} after {_SETTLE_SECONDS} s; "
                    f"its status is {status}"
                )
            await asyncio.sleep(_POLL_SECONDS)

    def _substance(self, stored: Json | None) -> object:
        """What a write could change, without what status writes change at any moment."""
        if stored is None:
            return None
        meta = stored["metadata"]
        if stored["kind"] == "Namespace":
            return meta["labels"].get(self.workspace.tenant_label)
        return meta["uid"], meta["generation"], stored["spec"]


def _now() -> float:
    return asyncio.get_running_loop().time()
