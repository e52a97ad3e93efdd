"""No chart, and then the route rule alone. tests/cluster/test_settings.py has other tenancies."""

from tests.conformance import runs
from tests.support.routes import GRPC_ROUTE, HTTP_ROUTE, TLS_ROUTE, crd, install_crds


def test_a_cluster_without_the_chart_and_then_with_routes_alone(start_sandbox, tmp_path):
    with start_sandbox() as (box, api):
        done = runs.in_process(api)
        assert (done.exit_code, done.stdout) == (2, "")
        assert done.stderr.endswith("; install the claimkeeper chart first\n")

        # Older releases of Gateway API have TLSRoute only in an alpha version.
        install_crds(api, crd(HTTP_ROUTE), crd(TLS_ROUTE, ["v1alpha2"]))
        done = runs.in_process(api, "--routes")
        assert (done.exit_code, "pass --no-takoform" in done.stderr) == (2, True)
        done = runs.in_process(api, "--routes", "--no-takoform")
        assert done.exit_code == 1
        without_claims = dict.fromkeys(runs.CLAIM_CHECKS, "N/A")
        assert runs.marks(done.stdout) == dict.fromkeys(runs.ROUTE_CHECKS, "FAIL") | without_claims
        assert "Kinds of route: Ingress, HTTPRoute, TLSRoute\n" in done.stderr
        shown = runs.documented("claimkeeper conformance --routes --no-takoform")
        assert runs.without_times(done.stdout).startswith(runs.without_times(shown).rstrip(".\n"))

        install_crds(api, crd(GRPC_ROUTE))
        box.install("replicas=1", "takoform.enabled=false", "routes.mode=enforce")
        done = runs.as_the_hook(box, api, tmp_path)
        assert (done.exit_code, runs.marks(done.stdout)) == (0, runs.ROUTES_PASS), done.output
        assert "Kinds of route: Ingress, HTTPRoute, GRPCRoute, TLSRoute\n" in done.stderr
