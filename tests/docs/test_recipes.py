"""Follows the README's install and then each recipe of docs/claims.md, and checks its effect.

The tests share one cluster and run in the page's order, as a reader would. A block's first line
says who runs it: `# As shop` is a user with only the `edit` role in that namespace.
"""

import re
import subprocess

import pytest

from tests.support import kubeconfigs, objects
from tests.support.api import retried
from tests.support.hostname_claims import CLAIMS, cause_in, claim, refused_for
from tests.support.pages import DOCS
from tests.support.routes import admit, ingress

ROOT = DOCS.parent
ADMINISTRATOR = "an administrator"
TEAMS = ("shop", "blog", "orders", "support")


def blocks(text):
    return re.findall(r"(?ms)^```(sh|yaml)\n(.*?)^```$", text)


def sections(page):
    _, *parts = re.split(r"(?m)^## (.*)\n", page.read_text())
    return dict(zip(parts[::2], parts[1::2], strict=True))


RECIPES = {
    heading: steps
    for heading, text in sections(DOCS / "claims.md").items()
    if (steps := blocks(text))
}


class Reader:
    def __init__(self, box, api, folder):
        self._environment = box.environment()
        self._users = {team: kubeconfigs.member(api, folder, team) for team in TEAMS}
        self._users[ADMINISTRATOR] = self._environment["KUBECONFIG"]
        self.left = [(heading, *step) for heading, steps in RECIPES.items() for step in steps]

    def follow(self, heading):
        """Runs the page's next block, which must be under that heading. Returns what it prints."""
        under, language, text = self.left.pop(0)
        assert under == heading
        user = re.match(r"# As (.*)", text)[1]
        if language == "yaml":
            return self.run(user, "kubectl apply -f -", stdin=text)
        return self.run(user, text)

    def run(self, user, script, stdin=""):
        done = subprocess.run(
            ["bash", "-e", "-c", script],
            cwd=ROOT,
            env=self._environment | {"KUBECONFIG": str(self._users[user])},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=400,
        )
        assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
        return done.stdout


@pytest.fixture(scope="module")
def sandbox(start_sandbox):
    with start_sandbox() as (box, api):
        # The README's `helm install`, with the sandbox's ports and one replica to save time.
        box.install("replicas=1", "shutdownDelaySeconds=0")
        api.store(*map(objects.namespace, TEAMS))
        yield box, api


@pytest.fixture(scope="module")
def reader(box, api, tmp_path_factory):
    reader = Reader(box, api, tmp_path_factory.mktemp("users"))
    install, *steps = (text for _, text in blocks(sections(ROOT / "README.md")["Install"]))
    assert re.findall(r"--set ([\w.]+)", install) == ["image.repository"]
    for step in steps:
        reader.run(ADMINISTRATOR, step)
    box.wait_until_admitting()
    return reader


def route(namespace, hostname, path="/", lender=None):
    metadata = {"annotations": {CLAIMS: lender}} if lender else {}
    body = ingress(namespace, objects.unique("try"), hostname, **metadata)
    body["spec"]["rules"][0]["http"]["paths"][0]["path"] = path
    return body


def may(api, manifest):
    return retried(lambda: api.create(manifest, dry_run=True)).ok


def routers_of(api, hostname):
    stored = api.request("GET", "/apis/networking.k8s.io/v1/ingresses").stored()["items"]
    return sorted(
        one["metadata"]["namespace"]
        for one in stored
        if one["spec"]["rules"][0]["host"] == hostname
    )


def test_the_readmes_zone_gives_each_name_one_holder(reader, api):
    admit(api, route("blog", "news.example.com"))
    assert refused_for(api, route("shop", "*.example.com")) == "claimed"
    assert refused_for(api, route("shop", "news.example.com")) == "taken"
    assert refused_for(api, route("shop", "example.com")) == "claimed"
    assert refused_for(api, route("support", "free.example.com")) == "claimed"
    admit(api, claim("", "home", "example.com", sharedWith=["shop"]), route("shop", "example.com"))
    assert refused_for(api, route("blog", "example.com")) == "claimed"


def test_a_kept_name_is_refused_to_others_with_the_contact(reader, api):
    wanted = route("blog", "www.example.com")
    assert may(api, wanted)
    reader.follow("Keep a name")
    assert refused_for(api, wanted) == "claimed"
    assert "#shop-oncall" in api.create(wanted).refusal()
    admit(api, route("shop", "www.example.com"))


def test_a_host_is_shared_once_both_have_said_so(reader, api):
    assert refused_for(api, route("blog", "www.example.com", lender="shop/www")) == "claimed"
    reader.follow("Share a host")
    assert refused_for(api, route("blog", "www.example.com")) == "consent"
    reader.follow("Share a host")
    assert routers_of(api, "www.example.com") == ["blog", "shop"]
    assert refused_for(api, route("orders", "www.example.com", lender="shop/www")) == "claimed"


def test_a_borrower_gets_its_prefix_and_no_other(reader, api):
    name = "api.example.com"
    reader.follow("Lend a path")
    reader.follow("Lend a path")
    admit(api, route("shop", name))
    assert routers_of(api, name) == ["orders", "shop"]
    assert may(api, route("orders", name, "/orders-old", "shop/api"))
    assert refused_for(api, route("orders", name, "/", "shop/api")) == "path"
    assert refused_for(api, route("orders", name, "/orders")) == "consent"
    assert refused_for(api, route("blog", name, "/orders", "shop/api")) == "claimed"
    widened = {"spec": route("orders", name, "/pay")["spec"]}
    assert cause_in(api.patch(ingress("orders", "api"), widened).refusal()) == "path"


def test_a_name_moves_with_no_gap_and_its_old_holder_cannot_take_it_back(reader, api):
    name = "help.example.com"
    admit(api, ingress("shop", "help", name))
    for routers in (["shop"], ["blog", "shop"], ["blog"], ["blog"]):
        reader.follow("Move a name")
        assert routers_of(api, name) == routers
    assert refused_for(api, route("shop", name)) == "taken"
    assert refused_for(api, claim("shop", "help", name)) == "taken"
    assert may(api, claim("blog", "help", name))


def test_a_name_moves_out_of_its_zone_under_the_old_holders_claim(reader, api):
    name = "faq.example.com"
    admit(api, ingress("shop", "faq", name))
    for routers in (["shop"], ["shop", "support"], ["support"]):
        reader.follow("Move a name across zones")
        assert routers_of(api, name) == routers
    assert refused_for(api, route("blog", name)) == "claimed"
    # The claim, and not only its stored route, gives `support` the name.
    api.delete(ingress("support", "faq")).stored()
    admit(api, route("support", name, lender="shop/faq"))

    admit(api, claim("", "faq", name, sharedWith=["support"]))
    assert refused_for(api, route("shop", name)) == "claimed"
    assert may(api, route("support", name))


def test_a_teams_zone_is_first_come_within_it_and_closed_to_others(reader, api):
    for name in ("pay-prod", "pay-test"):
        api.store(objects.namespace(name))
        api.label(name, team="payments")
    reader.follow("Give a team a zone")
    admit(api, route("pay-prod", "api.payments.example.com"))
    assert refused_for(api, route("pay-test", "api.payments.example.com")) == "taken"
    assert refused_for(api, route("pay-test", "*.payments.example.com")) == "covers"
    assert may(api, claim("pay-test", "test", "test.payments.example.com"))
    admit(api, route("pay-prod", "payments.example.com"))
    assert refused_for(api, route("pay-test", "payments.example.com")) == "claimed"
    assert refused_for(api, route("shop", "shop.payments.example.com")) == "claimed"


def test_a_preview_gets_its_own_name_and_no_other(reader, api):
    reader.follow("Give every preview a name")
    api.store(objects.namespace("pr-42"))
    own = "pr-42.preview.example.com"
    assert refused_for(api, route("shop", own)) == "claimed"
    admit(api, route("pr-42", own), route("pr-42", f"api.{own}"))
    assert refused_for(api, route("pr-42", "pr-43.preview.example.com")) == "claimed"


def test_no_other_domain_is_allowed_and_the_zones_still_are(reader, api):
    elsewhere = route("shop", "www.example.org")
    assert may(api, elsewhere)
    reader.follow("Allow no other domain")
    assert refused_for(api, elsewhere) == "claimed"
    assert may(api, route("shop", "new.example.com"))


def test_the_recipes_leave_no_conflict_and_none_is_left_out(reader, api):
    for name in ("www", "api"):
        api.wait_for_reason(claim("shop", name), "InForce")
    # The administrator's claim has taken this name from `shop`.
    api.wait_for_reason(claim("shop", "faq"), "NotInForce")
    api.delete(claim("shop", "faq")).stored()
    shown = reader.follow("See whether it holds")
    assert re.search(r"(?m)^borrows .* orders/api .*/orders", shown)
    shown = reader.follow("List who has what")
    assert re.search(r"(?m)^api.example.com +shop +shop/api +orders \(/orders\)", shown)
    assert reader.left == []
    reader.run(ADMINISTRATOR, "claimkeeper check --cluster --routes")
