"""What Argo CD's generators and namespace metadata, and Flux's variables, make of a folder."""

from pathlib import Path

import pytest

from tests.manifests.checking import check, dump, labelled, reasons, write
from tests.manifests.test_charts import settings
from tests.manifests.test_deployers import HOST, application, argo, flux, losers, repository, save  # noqa: F401
from tests.support.hostname_claims import claim
from tests.support.routes import ingress

TEAMS = ("blog", "shop", "wiki")
ITEMS = [{"app": name, "live": str(name != "wiki").lower()} for name in TEAMS]
LIST, LIVE = {"list": {"elements": ITEMS}}, {"matchLabels": {"live": "true"}}
BUT_WIKI = {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["wiki"]}]}
FOLDERS = {"directories": [{"path": "apps/*"}, {"path": "apps/w*", "exclude": True}]}
OVERRIDE = {"list": {"elements": [{"app": "wiki", "live": "false"}]}}
ALL_LIVE = {"list": {"elements": [one | {"live": "true"} for one in ITEMS]}}


def application_set(generator, name, path=None, **spec):
    template = argo(name, path or f"apps/{name}", name)
    spec |= {"generators": [generator], "template": template, "goTemplate": "{{ " in name}
    save(
        "argocd/set.yaml",
        template | {"kind": "ApplicationSet", "metadata": {"name": "a"}, "spec": spec},
    )


@pytest.mark.parametrize(
    ("generator", "name"),
    [
        (LIST | {"selector": LIVE}, "{{app}}"),
        (LIST | {"selector": BUT_WIKI}, "{{ .app | upper | normalize }}"),
        ({"list": {"elementsYaml": dump(ITEMS)}, "selector": LIVE}, "{{ .app }}"),
        ({"git": FOLDERS | {"values": {"app": "{{path.basename}}"}}}, "{{values.app}}"),
        ({"git": FOLDERS | {"pathParamPrefix": "own"}}, "{{ last .own.path.segments }}"),
        ({"git": {"files": [{"path": "teams/*.json"}]}, "selector": LIVE}, "{{app}}"),
        (
            {"merge": {"mergeKeys": ["app"], "generators": [ALL_LIVE, OVERRIDE]}, "selector": LIVE},
            "{{app}}",
        ),
        (
            {
                "matrix": {
                    "generators": [
                        LIST | {"selector": LIVE},
                        {"git": {"directories": [{"path": "apps/{{app}}"}]}},
                    ]
                }
            },
            "{{path[1]}}",
        ),
        ({"clusters": {"selector": LIVE}}, '{{ index .metadata.labels "app" }}'),
    ],
)
def test_only_what_a_generator_makes_is_judged(generator, name):
    for item in ITEMS:
        application(f"apps/{item['app']}")
        save(f"teams/{item['app']}/config.json", item)
        secret = settings("Secret", item["app"], "argocd", name=item["app"], server="https://a")
        secret["metadata"]["labels"] = item | {"argocd.argoproj.io/secret-type": "cluster"}
        save(f"argocd/{item['app']}.yaml", secret)
    application_set(generator, name)
    report = check(".")
    assert (report.code, losers(report), report.summary["routesJudged"]) == (1, ["shop"], 2)
    assert report.notes[0].endswith("leave them out: apps/wiki/web.yaml")


def test_the_values_of_an_application_that_is_switched_off_fail_nothing():
    template = argo("{{app}}", "", "{{app}}")
    helm = {"valueFiles": ["$own/values/{{app}}.yaml"]}
    template["spec"]["sources"] = [{"chart": "site", "helm": helm}, {"ref": "own"}]
    spec = {"generators": [LIST | {"selector": LIVE}], "template": template}
    save("set.yaml", template | {"kind": "ApplicationSet", "spec": spec})
    for name in TEAMS:
        save(f"values/{name}.yaml", {"ingress": {"host": HOST}})
    report = check(".")
    assert (report.code, losers(report), report.summary["routesJudged"]) == (1, ["shop"], 2)


def test_a_generator_s_template_and_a_template_patch_override_the_set_s():
    for name in TEAMS:
        application(f"apps/{name}")
    home = {"spec": {"project": "", "destination": {"namespace": "all"}}}
    application_set({"list": LIST["list"] | {"template": home}}, "{{ .app }}")
    assert [one["rule"] for one in check(".").findings] == ["repeated-object"] * 2
    patch = '{{ if eq .app "wiki" }}spec: {destination: {name: other}}{{ end }}'
    application_set(LIST, "{{ .app }}", templatePatch=patch)
    assert losers() == ["shop"]


@pytest.mark.parametrize(
    ("path", "reason"), [("apps/{{branch}}", "open-deployer"), ("apps/shop", "unreadable")]
)
def test_what_only_a_server_could_generate_is_not_judged(path, reason):
    application("apps/shop")
    application_set({"pullRequest": {"github": {}}}, "{{branch}}", path)
    report = check(".")
    assert (report.code, [why for why, _ in reasons(report)]) == (2, [reason])


@pytest.mark.parametrize("namespace", [None, "shop"])
def test_a_folder_that_is_both_listed_and_deployed_is_judged_once(namespace):
    application("apps/shop", at=None if namespace else "shop", kustomized=True)
    application("apps/blog", "blog.example.com", "blog", kustomized=True)
    save("apps/kustomization.yaml", {"resources": ["shop", "blog"]})
    save("argocd/shop.yaml", argo("shop", "apps/shop", namespace))
    report = check(".")
    assert (report.findings, report.notes, report.summary["routesJudged"]) == ([], [], 2)
    application("apps/blog", at="blog")
    assert len(losers()) == 1


def zone():
    audience = {"namespaceSelector": {"matchLabels": {"team": "red", "live": "yes"}}}
    own = claim(None, "zone", HOST)
    own["spec"]["sharedWith"] = audience
    save("zone.yaml", own)
    application("apps/shop")


@pytest.mark.parametrize(
    ("options", "written", "code"),
    [
        (["CreateNamespace=true"], {"live": "yes"}, 0),
        (["CreateNamespace=true"], {"live": "yes", "team": "blue"}, 1),
        ([], {"live": "yes"}, 1),
    ],
)
@pytest.mark.parametrize("file", ["a.yaml", "z.yaml"])
def test_argo_cd_labels_the_namespace_that_it_creates(options, written, code, file):
    zone()
    save(file, labelled("shop", **written))
    own = argo("shop", "apps/shop", "shop")
    managed = {"labels": {"team": "red"}}
    own["spec"]["syncPolicy"] = {"syncOptions": options, "managedNamespaceMetadata": managed}
    save("argocd/shop.yaml", own)
    assert check(".").code == code


@pytest.mark.parametrize(("team", "code"), [("red", 0), ("blue", 1)])
def test_flux_s_common_labels_reach_a_namespace(team, code):
    zone()
    save("apps/shop/namespace.yaml", labelled("any", live="yes", team="green"))
    save(
        "cluster.yaml", flux("shop", "apps/shop", "shop", commonMetadata={"labels": {"team": team}})
    )
    assert check(".").code == code


def from_sources(*names, kind="ConfigMap", optional=False, **inline):
    sources = [{"kind": kind, "name": name, "optional": optional} for name in names]
    return {"substituteFrom": sources, "substitute": inline}


@pytest.mark.parametrize(
    ("written", "post_build"),
    [
        ("${A}.example.com", from_sources("wrong", "right")),
        ("${A}.example.com", from_sources("wrong", A="www")),
        ("${A}.example.com", from_sources("right", kind="Secret")),
        ("${A}.example.com", from_sources("generated")),
        ("${B:=www}.example.com", from_sources("wrong", "absent", optional=True)),
        ("${A}${UNSET}.example.com", from_sources("right")),
        ("${A:0:3}.${B//-/.}", from_sources(A="www2", B="example-com")),
        ("${A%%-*}.${B##*-}", from_sources(A="www-a-b", B="a-b-example.com")),
        ("${A%-*}.${B#*-}", from_sources(A="www-a", B="a-example.com")),
        ("${A,,}", from_sources(A=HOST.upper())),
    ],
)
def test_flux_takes_variables_from_its_sources_in_order(written, post_build):
    application("a-shop", at="shop")
    application("app", written)
    sources = (
        ("ConfigMap", "wrong", "no"),
        ("ConfigMap", "right", "www"),
        ("Secret", "right", "www"),
    )
    save(
        "settings/all.yaml",
        *(settings(kind, name, "flux-system", A=a) for kind, name, a in sources),
    )
    write(Path("more/a.env"), "A=www\n")
    generator = {"name": "generated", "envs": ["a.env"], "options": {"disableNameSuffixHash": True}}
    save("more/kustomization.yaml", {"namespace": "flux-system", "configMapGenerator": [generator]})
    save("cluster.yaml", flux("blog", "app", "blog", postBuild=post_build))
    assert losers() == ["blog"]
    off = ingress(None, "web", written)
    off["metadata"]["annotations"] = {"kustomize.toolkit.fluxcd.io/substitute": "disabled"}
    save("app/web.yaml", off)
    assert ("route-conflict", "web") not in check(".").errors


def test_each_cluster_has_its_own_version_of_a_source():
    application("apps/shop", at="shop")
    application("apps/blog", "${A}.example.com", "blog")
    for cluster in ("prod", "stg"):
        apps = flux("apps", "apps", postBuild=from_sources("own"))
        save(f"clusters/{cluster}/all.yaml", apps, flux("settings", f"settings/{cluster}"))
        save(f"settings/{cluster}/a.yaml", settings("ConfigMap", "own", "flux-system", A=cluster))
    assert losers() == []
    save("settings/stg/a.yaml", settings("ConfigMap", "own", "flux-system", A="www"))
    assert losers() == ["shop"]


@pytest.mark.parametrize("is_encrypted", [False, True])
def test_a_variable_that_cannot_be_read_equals_itself_only_from_one_source(is_encrypted):
    application("app", "${A}.example.com")
    for name in ("shop", "blog") if is_encrypted else ():
        secret = settings("Secret", name, "flux-system") | {"stringData": {"A": "ENC[AES256_GCM]"}}
        save(f"{name}.yaml", secret)
    for second, code in (("shop", 1), ("blog", 2)):
        pairs = (("shop", "shop"), ("blog", second))
        save(
            "all.yaml",
            *(flux(n, "app", n, postBuild=from_sources(s, kind="Secret")) for n, s in pairs),
        )
        report = check(".")
        assert report.code == code
    assert (report.errors, reasons(report)) == ([], [("variable", "Ingress")])


def test_a_root_that_deploys_itself_patches_the_deployers_beside_it():
    application("a-shop", at="shop")
    application("app", "${A}.example.com")
    patch = dump([{"op": "add", "path": "/spec/postBuild", "value": from_sources(A="www")}])
    root = flux("root", "cluster", patches=[{"target": {"name": "blog"}, "patch": patch}])
    save("cluster/all.yaml", root, flux("blog", "app", "blog"))
    assert losers() == ["blog"]
