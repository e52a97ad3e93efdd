"""The handlers of routes and HostnameClaims."""

from pydantic import ValidationError

from claimkeeper.admission.admitter import Admitter
from claimkeeper.admission.routes import RouteChange
from claimkeeper.kube.client import Json
from claimkeeper.ledger.request import Refused
from claimkeeper.rules.routes.asking import read_route, to_route
from claimkeeper.rules.routes.claims import CLAIM_GROUP, CLUSTER_CLAIMS, to_claim
from claimkeeper.rules.routes.kinds.catalogue import GATEWAY_GROUP, INGRESSES
from claimkeeper.rules.routes.kinds.reading import RouteSource
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.specs import CLAIM_SPECS
from claimkeeper.webhook.handlers import ANY, Call, Patch, Webhook
from claimkeeper.webhook.review import MalformedReview, Review, first_fault

_REMEDIES = {
    "extra_forbidden": "there is no such key; correct its spelling, or remove it",
    "string_type": "it has no value; give it one",
    "bool_type": "it has no value; write true or false",
}


class RouteHandlers:
    def __init__(self, admitter: Admitter, rule: RouteRule) -> None:
        self._admitter = admitter
        self._sources = {(source.group, source.plural): source for source in rule.sources.values()}

    def webhooks(self) -> list[Webhook]:
        return [
            Webhook("validate-ingress", (INGRESSES.group, ANY, INGRESSES.plural), self._validate),
            Webhook("validate-route", (GATEWAY_GROUP, ANY, ANY), self._validate),
            Webhook("validate-other-route", (ANY, ANY, ANY), self._validate),
            Webhook("validate-claim", (CLAIM_GROUP, ANY, ANY), self._validate),
        ]

    async def _validate(self, call: Call, _: Patch, __: list[str]) -> None:
        review = call.review
        if (source := self._sources.get((review.resource.group, review.resource.resource))) is None:
            raise MalformedReview("this replica does not judge that kind of route")
        if (source is CLUSTER_CLAIMS) == bool(review.namespace):
            raise MalformedReview("namespace does not suit the kind")
        write, request = review.write(), call.request()
        change = (_claim_change if source.group == CLAIM_GROUP else _route_change)(source, review)
        review.release()
        await self._admitter.require_namespace(review.namespace)
        await self._admitter.routes.decide(request, write, change)


def _route_change(source: RouteSource, review: Review) -> RouteChange:
    old, new = _bodies(review)
    route, remedies = read_route(source, new)
    if not old:
        return RouteChange.of(None, route, remedies)
    edited = _edit(source, old) != _edit(source, new)
    return RouteChange.of(to_route(source, old), route, remedies, edited=edited)


def _edit(source: RouteSource, body: Json) -> object:
    """Differs after a change of the spec, or of an annotation that is read."""
    meta = body["metadata"]
    read = {key: text for key, text in meta["annotations"].items() if source.reads(key)}
    return meta["generation"], read


def _claim_change(source: RouteSource, review: Review) -> RouteChange:
    old, new = _bodies(review)
    try:
        # The CRD keeps what it would otherwise drop from a selector, for this to refuse.
        if not old or old["metadata"]["generation"] != new["metadata"]["generation"]:
            CLAIM_SPECS[source.kind].model_validate(new["spec"])
        return RouteChange.of(to_claim(source, old) if old else None, to_claim(source, new))
    except ValidationError as error:
        raise Refused("schema", f"spec is not valid at {first_fault(error, _REMEDIES)}") from None
    except (AttributeError, KeyError, TypeError) as error:
        raise MalformedReview("the claim's spec has not passed its schema") from error


def _bodies(review: Review) -> tuple[Json, Json]:
    """The object before and after the write. Before a create it is empty."""
    old, new = (
        {
            "metadata": {
                "namespace": review.namespace,
                "name": one.metadata.name,
                "generation": one.metadata.generation,
                "creationTimestamp": one.metadata.creation_timestamp,
                "labels": one.metadata.labels or {},
                "annotations": one.metadata.annotations or {},
            },
            "spec": one.spec,
        }
        if one
        else {}
        for one in (review.old_object, review.object)
    )
    return old, new
