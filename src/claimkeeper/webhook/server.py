"""The two listeners: reviews over HTTPS, and probes and metrics over plain HTTP."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from itertools import product

import orjson
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from claimkeeper.ledger.door import Door, current_ticket
from claimkeeper.ledger.views import now
from claimkeeper.webhook import bodies
from claimkeeper.webhook.callers import Callers
from claimkeeper.webhook.engine import Engine
from claimkeeper.webhook.handlers import NAMESPACE_WEBHOOK
from claimkeeper.webhook.metrics import Metrics
from claimkeeper.webhook.review import HELD_BACK, Answer, MalformedReview, Outcome, Review

log = logging.getLogger(__name__)

# Far more than an API server can make of one write.
_ABSURD_BYTES = 2**28
# Kubernetes' default and maximum for a webhook.
_DEFAULT_TIMEOUT = 10
_MAX_TIMEOUT = 30
_NO_ADDRESS = "the connection was closed before its address was known"
_OTHER_SETTINGS = Answer.retry(
    "claimkeeper's settings are being changed, and this replica has other ones",
    after=5,  # Ten of client-go's retries then outlast a usual rollout.
)


class ReviewServer:
    def __init__(
        self,
        engine: Engine,
        metrics: Metrics,
        client_names: tuple[str, ...],
        *,
        door: Door,
        callers: Callers | None,
        not_ready: Callable[[], str | None],
        unable: Collection[str],
        find_superseded: Callable[[], Awaitable[Collection[str]]],
        fingerprints: Mapping[str, str],
    ) -> None:
        """The API server keeps a connection to a pod, ready or not, until that is closed.

        So while this replica is draining or not ready, and for the webhooks that it is `unable` to
        judge, each connection ends with its next answer, and is re-opened elsewhere.

        A webhook's path must end in its entry of `fingerprints`, or in nothing if it has none. So
        the API server picks the settings for all replicas at once.
        """
        self.draining = False
        # The webhooks for which this draining replica's successors have other settings.
        self.superseded: Collection[str] = ()
        self._fingerprints = fingerprints
        self.app = web.Application()
        for ending, mode in product(("", "/{fingerprint:[0-9a-f]+}"), ("", "/{mode:warn}")):
            self.app.router.add_post(f"{mode}/{{webhook}}{ending}", self._serve)
        self._door, self._callers = door, callers
        self._not_ready, self._unable, self._find_superseded = not_ready, unable, find_superseded
        self._engine, self._metrics, self._client_names = engine, metrics, client_names

    async def _serve(self, request: web.Request) -> web.Response:
        began = now()
        if self._client_names and _common_name(request) not in self._client_names:
            return self._reject(403, "this client certificate's common name is not allowed")
        if self._callers:
            # A connection that has been reset has no address left, and its body can still be read.
            refusal = await self._callers.refusal(request.remote) if request.remote else _NO_ADDRESS
            if refusal:
                return self._reject(403, refusal)
        id_ = request.match_info["webhook"]
        if id_ not in self._engine.webhooks and id_ not in self._unable:
            return self._reject(404, "no webhook has this path; upgrade the chart with the image")
        if (request.content_length or 0) > _ABSURD_BYTES:
            return self._reject(413, bodies.TOO_LARGE)
        body = await bodies.Body.begin(request.content)
        # Writes of cluster-scoped objects share by webhook, so no namespace can put off its move.
        in_namespace = body.namespace and id_ != NAMESPACE_WEBHOOK
        ticket = self._door.ticket(body.namespace if in_namespace else f"/{id_}")
        return await ticket.run(partial(self._answer, request, id_, body, began))

    async def _answer(
        self, request: web.Request, id_: str, body: bodies.Body, began: float
    ) -> web.Response:
        deadline = began + _budget(request.query.get("timeout", ""))
        warn, is_route = "mode" in request.match_info, id_ in self._fingerprints
        other_rules = request.match_info.get("fingerprint") != self._fingerprints.get(id_)
        outdated = other_rules or id_ in (*self.superseded, *self._unable)
        try:
            review = await body.read(deadline)
            if outdated and review.uid:
                answer, response = _OTHER_SETTINGS.unadmitted(review.uid, warn=warn)
            elif isinstance(review, Review):
                webhook = self._engine.webhooks[id_]
                answer, response = await self._engine.decide(webhook, review, deadline, warn=warn)
                if answer.outcome is Outcome.ERROR and await self._replaced(id_, deadline):
                    answer, response = _OTHER_SETTINGS.unadmitted(review.uid, warn=warn)
                elif answer.rule == HELD_BACK.rule and is_route:
                    # Not admitted under warn either: being held back must not pass the limits.
                    answer, response = HELD_BACK.unadmitted(review.uid, warn=False)
            elif review.uid:
                # A verdict, since a webhook that fails open would pass over an HTTP error.
                # Even under warn an unread route is not admitted: it could be over any limit.
                answer, response = review.answer.unadmitted(review.uid, warn=warn and not is_route)
            else:
                code = 429 if review.answer.outcome is Outcome.RETRY else 413
                return self._reject(code, review.answer.message)
        except MalformedReview as fault:
            return self._reject(400, f"not a valid AdmissionReview: {fault}")

        self._metrics.decided(id_, answer, now() - began)
        if (waited := current_ticket().waited) or answer.rule == HELD_BACK.rule:
            self._metrics.held_back.inc()
            log.info("held back", extra={"namespace": body.namespace, "seconds": round(waited, 3)})
        if answer.outcome is not Outcome.ADMITTED:
            about = {
                "webhook": id_,
                "rule": answer.rule,
                **_about(review),
                "cause": answer.message,
            } | ({"holder": answer.holder} if answer.holder else {})
            level = logging.ERROR if answer.outcome is Outcome.ERROR else logging.INFO
            log.log(level, str(answer.outcome), extra=about)
        envelope = {
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "response": response,
        }
        reply = web.Response(body=orjson.dumps(envelope), content_type="application/json")
        if self.draining or outdated or self._not_ready():
            reply.force_close()
        return reply

    async def _replaced(self, id_: str, deadline: float) -> bool:
        """An upgrade that turns off a rule or a kind takes away the rights before the webhook."""
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                return id_ in await self._find_superseded()
        return False

    def _reject(self, status: int, text: str) -> web.Response:
        self._metrics.rejected.labels(status).inc()
        log.warning("request rejected", extra={"code": status, "cause": text})
        reply = web.Response(status=status, text=f"{text}\n")
        reply.force_close()
        return reply


def _about(review: Review | bodies.Unread) -> dict[str, object]:
    if not isinstance(review, Review):
        return {"namespace": review.namespace}
    return {
        "operation": review.operation,
        "namespace": review.namespace,
        "object": review.object.metadata.name[:253],
        "user": review.user_info.username[:253],
        "dry_run": review.dry_run,
    }


def _budget(timeout: str) -> float:
    """Seconds to decide in, leaving time for the answer to travel. The API server sends "10s"."""
    given = re.fullmatch(r"([1-9][0-9]{0,5})s", timeout)
    seconds = min(int(given[1]), _MAX_TIMEOUT) if given else _DEFAULT_TIMEOUT
    return seconds - min(1.0, 0.4 * seconds)


def _common_name(request: web.Request) -> str | None:
    subject = (request.get_extra_info("peercert") or {}).get("subject", ())
    return next((value for part in subject for key, value in part if key == "commonName"), None)


def monitoring_app(metrics: Metrics, not_ready: Callable[[], str | None]) -> web.Application:
    """`not_ready` gives the reason, if there is one."""

    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        reason = not_ready()
        return web.Response(status=503 if reason else 200, text=f"{reason or 'ok'}\n")

    async def scrape(_: web.Request) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE_LATEST}
        return web.Response(body=generate_latest(metrics.registry), headers=headers)

    app = web.Application()
    app.add_routes(
        [web.get("/healthz", alive), web.get("/readyz", ready), web.get("/metrics", scrape)]
    )
    return app
