"""Runs the handlers in kopf, and closes the ways in which kopf would fail open or leak.

- kopf admits a review that reaches no handler. Here only a handler that ran to its end admits.
- kopf shows users the text of any exception, and cannot set a Status' reason or details.
- kopf remembers every uid that it sees in an update, and diffs whole objects. It is shown no uid,
  and only the fields that a handler patches.
- kopf watches nothing and manages no webhook configuration, so it strips no finalizer and a
  stopping replica removes nothing.
- kopf discovers resources once, and a route's CRD can come later. It is shown every route as an
  Ingress.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any, cast

import kopf

from claimkeeper.kube.client import Client, Json
from claimkeeper.ledger.door import OverShare, current_ticket
from claimkeeper.ledger.request import AlreadyExists, Refused, Undecided
from claimkeeper.ledger.store import StoreError, UnreadableLedger
from claimkeeper.ledger.views import now
from claimkeeper.rules.routes.verdict import Cause
from claimkeeper.webhook.handlers import ANY, Call, Webhook
from claimkeeper.webhook.review import HELD_BACK, Answer, MalformedReview, Outcome, Review

log = logging.getLogger(__name__)

_current: ContextVar[tuple[Call, list[MalformedReview], Json]] = ContextVar("call")

# Lets the decision's own deadline, which gives the better message, pass first.
_GRACE_SECONDS = 0.1
# A write that is going to be admitted anyway should not wait long for a warning.
_WARN_SECONDS = 2.0
# A review that runs out of time, having waited this long for its turns, is told that as the cause.
_HELD_SECONDS = 0.5
_ADMITTED = Answer(Outcome.ADMITTED)


class Engine:
    def __init__(self, webhooks: Iterable[Webhook]) -> None:
        self.webhooks = {webhook.id: webhook for webhook in webhooks}
        self._review: kopf.WebhookFn | None = None

    @property
    def ready(self) -> bool:
        return self._review is not None

    async def decide(
        self, webhook: Webhook, review: Review, deadline: float, *, warn: bool = False
    ) -> tuple[Answer, Json]:
        """The answer, and the `response` that carries it. Raises only MalformedReview."""
        given = review.resource.group, review.resource.version, review.resource.resource
        if any(own not in (ANY, its) for own, its in zip(webhook.resource, given, strict=True)):
            raise MalformedReview(f"/{webhook.id} judges only {webhook.resource[2]}")
        if warn:
            deadline = min(deadline, now() + _WARN_SECONDS)
        call, faults, response = Call(review, deadline, warn=warn), list[MalformedReview](), Json()
        shown = _for_kopf(webhook, review)
        _current.set((call, faults, shown["request"]["object"]["metadata"]))
        if self._review is None:
            call.answer = Answer.unavailable("this replica has not loaded its view yet")
        else:
            try:
                reply = await self._review(shown, webhook=cast(Any, webhook.id))
                response = dict(reply["response"])
            except Exception:
                log.exception("kopf failed", extra={"namespace": review.namespace})
                call.answer = None
        if faults:
            raise faults[0]
        answer = call.answer or Answer.failed()
        if answer.outcome is Outcome.ADMITTED:
            return answer, response
        is_late = answer.outcome is not Outcome.REFUSED and now() >= deadline - _GRACE_SECONDS
        if is_late and current_ticket().waited >= _HELD_SECONDS:
            answer = HELD_BACK
        # The limits bound a replica's memory, which a warning would not.
        return answer.unadmitted(review.uid, warn=warn and answer.rule != Cause.LIMIT)

    @asynccontextmanager
    async def running(self, client: Client) -> AsyncIterator[asyncio.Task[None]]:
        """Yields the operator's task. kopf discovers resources once, so the CRDs must exist."""
        handed_over: asyncio.Future[kopf.WebhookFn] = asyncio.Future()

        async def server(review: kopf.WebhookFn) -> AsyncIterator[kopf.WebhookClientConfig]:
            handed_over.set_result(review)
            yield {}
            await asyncio.Event().wait()

        settings = kopf.OperatorSettings()
        settings.admission.server = server
        settings.admission.managed = None
        settings.posting.enabled = False
        settings.scanning.disabled = True
        settings.process.ultimate_exiting_timeout = None
        stop = asyncio.Event()
        tasks = await kopf.spawn_tasks(
            registry=self._registry(client),
            settings=settings,
            # Without one kopf looks up the user's name, and a container's uid may have none.
            identity=cast(Any, "claimkeeper"),
            standalone=True,
            clusterwide=True,
            stop_flag=stop,
        )
        operator = asyncio.create_task(kopf.run_tasks(tasks, ignored=_NotKopfs()))
        try:
            either: list[asyncio.Future[Any]] = [handed_over, operator]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if operator.done():
                operator.result()
                raise RuntimeError("kopf stopped while it was starting")
            for webhook in self.webhooks.values():
                # Raises if discovery missed a resource, which only a restart mends.
                await handed_over.result()(_probe(webhook), webhook=cast(Any, "no-handler"))
            self._review = handed_over.result()
            yield operator
        finally:
            self._review = None
            stop.set()
            await asyncio.wait([operator])

    def _registry(self, client: Client) -> kopf.OperatorRegistry:
        registry = kopf.OperatorRegistry()

        @kopf.on.login(registry=registry)
        async def login(**_: Any) -> kopf.AiohttpSession:
            # kopf would build a TLS context of its own, and keep the token that it was given.
            session = client.new_session()
            return kopf.AiohttpSession(server=client.configuration.host, aiohttp_session=session)

        for webhook in self.webhooks.values():
            on = kopf.on.mutate if webhook.mutates else kopf.on.validate
            register = on(
                *_shown(webhook), id=webhook.id, subresource="*", param=webhook, registry=registry
            )
            register(_handle)
        return registry


async def _handle(*, patch: kopf.Patch, warnings: list[str], param: Any = None, **_: Any) -> None:
    call, faults, shown_metadata = _current.get()
    about = {"namespace": call.review.namespace}
    try:
        async with asyncio.timeout_at(call.deadline + _GRACE_SECONDS):
            await param.handle(call, patch, warnings)
        # Only now, so that kopf holds no labels that the handler has let go of.
        if param.mutates and (labels := call.review.object.metadata.labels) is not None:
            shown_metadata["labels"] = labels
        call.answer = Answer(Outcome.ADMITTED, "canonical") if patch.get("spec") else _ADMITTED
    except AlreadyExists:
        # Under warn the API server is left to say so itself.
        call.answer = _ADMITTED if call.warn else Answer.exists(call.review)
    except Refused as refusal:
        call.answer = Answer.refused(refusal.rule, str(refusal), refusal.holder)
    except Undecided as holdup:
        call.answer = Answer.retry(str(holdup), holdup.rule, holdup.retry_after)
    except OverShare:
        call.answer = HELD_BACK
    except (StoreError, TimeoutError) as error:
        # The cause can name another tenant's objects, so it stays in the log.
        log.warning("API server call failed", extra=about | {"cause": str(error) or "timed out"})
        call.answer = Answer.unavailable("claimkeeper's own calls to the API server are failing")
    except UnreadableLedger as error:
        call.answer = Answer.failed(str(error))
    except MalformedReview as fault:
        faults.append(fault)
    except Exception:
        log.exception("handler failed", extra=about)


def _shown(webhook: Webhook) -> tuple[str, str, str]:
    return ("networking.k8s.io", "v1", "ingresses") if ANY in webhook.resource else webhook.resource


def _for_kopf(webhook: Webhook, review: Review) -> Any:
    spec = review.object.spec
    # kopf removes a map that a patch leaves empty, so `metadata` must hold more than the labels.
    body: Json = {"metadata": {"namespace": review.namespace}}
    if webhook.mutates and isinstance(spec, dict) and isinstance(spec.get("hostname"), str):
        body["spec"] = {"hostname": spec["hostname"]}
    return _request(
        _shown(webhook),
        uid=review.uid,
        operation=review.operation,
        subResource=review.sub_resource,
        dryRun=review.dry_run,
        object=body,
    )


def _probe(webhook: Webhook) -> Any:
    return _request(_shown(webhook), operation="CREATE", object={"metadata": {}})


def _request(resource: tuple[str, str, str], **fields: object) -> Json:
    named = dict(zip(("group", "version", "resource"), resource, strict=True))
    return {"request": {"resource": named, "userInfo": {}, **fields}}


class _NotKopfs(frozenset[asyncio.Task[Any]]):
    """On exit kopf cancels every task but those in `ignored`. All of ours are in this."""

    def __contains__(self, task: object) -> bool:
        return True
