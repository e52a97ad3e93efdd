"""The route rule's settings."""

import pytest

from claimkeeper.rules.routes.rule import RouteRule

RULE = RouteRule.parse(["system"], ["*.a.com=shop,blog", "parked.com="])


def test_a_reservation_may_name_several_namespaces_or_none():
    assert RULE.reserved == {"*.a.com": {"shop", "blog"}, "parked.com": set()}


@pytest.mark.parametrize(
    ("exempt", "reserved", "said"),
    [
        ([], ["a.com"], "is not HOSTNAME=NAMESPACE"),
        ([], ["A.com=shop"], "in lower case"),
        ([], ["a.com.=shop"], "without a root dot"),
        ([], ["a.com=shop", "a.com=blog"], "reserved twice"),
        ([], ["a.com=shop,"], "not a namespace's name"),
        (["Shop"], [], "not a namespace's name"),
    ],
)
def test_a_wrong_setting_names_its_fault(exempt, reserved, said):
    with pytest.raises(ValueError, match=said):
        RouteRule.parse(exempt, reserved)
