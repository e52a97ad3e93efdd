"""The route verdict on facts, in one word. `system` is exempt, and `me` has the label team=shop."""

from claimkeeper.rules.routes.chains import Ownership
from claimkeeper.rules.routes.holdings import IndexedHoldings
from claimkeeper.rules.routes.rule import RouteRule
from claimkeeper.rules.routes.verdict import verdicts

RULE = RouteRule(frozenset({"system"}), {"www.kept.com": frozenset({"me"})})
LABELS = {"me": {"team": "shop"}}


def knowing(stored, rule=RULE):
    return Ownership(rule, IndexedHoldings.of(stored, lambda name: LABELS.get(name, {})))


def answer(stored, writer, rule=RULE):
    """The cause of the first name that is refused."""
    found = verdicts(knowing(stored, rule), writer, writer.hostnames)
    return next((one.cause for one in found if not one.admitted), "admitted")
