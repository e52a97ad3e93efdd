"""The handlers of routes and HostnameClaims."""

from collections.abc import Awaitable, Callable

from claimkeeper.admission.routes import RouteChange, RouteWrites
from claimkeeper.kube.client import Json
from claimkeeper.ledger.request import Undecided
from claimkeeper.rules.routes.claims import CLAIM_GROUP, CLUSTER_CLAIMS, ClaimFact, to_claim
from claimkeeper.rules.routes.kinds.catalogue import GATEWAY_GROUP, INGRESSES
from claimkeeper.rules.routes.kinds.reading import RouteSource
from claimkeeper.rules.routes.names import CATCH_ALL
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.webhook.handlers import ANY, Call, Patch, Webhook
from claimkeeper.webhook.review import ROLLOUT_RETRY_SECONDS, MalformedReview, Review

_SOLVER_LABEL = "acme.cert-manager.io/http01-solver"


class RouteHandlers:
    """Without `writes`, the route rule was off when this replica started."""

    def __init__(
        self,
        writes: RouteWrites | None,
        rule: RouteRule,
        require_namespace: Callable[[str], Awaitable[None]],
    ) -> None:
        self._writes, self._require_namespace = writes, require_namespace
        self._sources = {(source.group, source.plural): source for source in rule.sources.values()}

    def webhooks(self) -> list[Webhook]:
        return [
            Webhook("validate-ingress", (INGRESSES.group, ANY, INGRESSES.plural), self._validate),
            Webhook("validate-route", (GATEWAY_GROUP, ANY, ANY), self._validate),
            Webhook("validate-other-route", (ANY, ANY, ANY), self._validate),
            Webhook("validate-claim", (CLAIM_GROUP, ANY, ANY), self._validate),
        ]

    async def _validate(self, call: Call, _: Patch, warnings: list[str]) -> None:
        review = call.review
        if (source := self._sources.get((review.resource.group, review.resource.resource))) is None:
            raise MalformedReview("this replica does not judge that kind of route")
        if (source is CLUSTER_CLAIMS) == bool(review.namespace):
            raise MalformedReview("namespace does not suit the kind")
        if self._writes is None:
            message = "the route rule is being turned on, and this replica does not have it yet"
            raise Undecided(message, rule="route", retry_after=ROLLOUT_RETRY_SECONDS)
        write, request = review.write(), call.request()
        if source.group == CLAIM_GROUP:
            old, new = _claims(source, review)
            review.release()
            await self._require_namespace(review.namespace)
            warnings += await self._writes.claim(request, write, old, new)
        else:
            change = _change(source, review)
            review.release()
            await self._require_namespace(review.namespace)
            warnings += await self._writes.route(request, source.key, write, change)


def _change(source: RouteSource, review: Review) -> RouteChange:
    old, new = (source.names(body) if body else {} for body in _bodies(review))
    return RouteChange(
        [hostname for hostname in new if hostname not in old],
        len(new) - len(old),
        new[CATCH_ALL].remedy if CATCH_ALL in new else "",
        (review.object.metadata.labels or {}).get(_SOLVER_LABEL) == "true",
    )


def _claims(source: RouteSource, review: Review) -> tuple[ClaimFact | None, ClaimFact]:
    old, new = _bodies(review)
    try:
        return to_claim(source, old) if old else None, to_claim(source, new)
    except (AttributeError, KeyError, TypeError) as error:
        raise MalformedReview("the claim's spec has not passed its schema") from error


def _bodies(review: Review) -> tuple[Json, Json]:
    """The object before and after the write. Before a create it is empty."""
    old, new = (
        {
            "metadata": {
                "namespace": review.namespace,
                "name": one.metadata.name,
                "annotations": one.metadata.annotations or {},
            },
            "spec": one.spec,
        }
        if one
        else {}
        for one in (review.old_object, review.object)
    )
    return old, new
