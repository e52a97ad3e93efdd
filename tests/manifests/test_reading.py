import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from claimkeeper.manifests.text.documents import MAX_DEPTH
from claimkeeper.manifests.text.input_files import MAX_BYTES
from tests.manifests.checking import check, domain_text, dump, write
from tests.support.objects import API_VERSION, domain, worker

OBJECTS = [worker("a"), domain("a", "one", "a.example"), domain("a", "two", "a.example")]
CLEAN = dump(*OBJECTS)
LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}
ANCHORED = f"""\
apiVersion: &v v1
kind: List
items:
- {json.dumps(OBJECTS[0])}
- &domain
  apiVersion: &api {API_VERSION}
  kind: WorkerCustomDomain
  metadata: &meta {{name: one, namespace: a}}
  spec:
    hostname: a.example
    worker: {{apiVersion: *api, kind: ModuleWorker, name: app}}
- <<: *domain
  metadata: {{<<: [*meta], name: two}}
"""
TYPED = {
    "apiVersion": API_VERSION,
    "kind": "WorkerCustomDomainList",
    "items": [{"metadata": one["metadata"], "spec": one["spec"]} for one in OBJECTS[1:]],
}
FORMS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "joined files with marks": CLEAN.replace("---\n", "---\n\ufeff"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "latin-1 comment": b"# caf\xe9\n" + CLEAN.encode(),
    "empty documents": "---\n---\n# Source: a\n--- # b\n" + CLEAN + "...\n---\nnull\n---",
    "no last line end": CLEAN.rstrip(),
    "anchors and merges": ANCHORED,
    "list": dump(LIST),
    "typed list": dump(OBJECTS[0], TYPED),
    "json": json.dumps(LIST),
    "json with tabs and escapes": json.dumps({**LIST, "a": "😀/"}, indent="\t").replace("/", r"\/"),
    "json with odd characters": json.dumps({**LIST, "a": "\x7f\u2028"}, ensure_ascii=False),
    "json stream": "\n".join(map(json.dumps, OBJECTS)),
    "json documents": "\n---\n".join(map(json.dumps, OBJECTS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_file_gives_the_same_result(form, tmp_path):
    report = check(write(tmp_path / "all.yaml", FORMS[form]))
    assert (report.code, report.errors) == (1, [("duplicate-hostname", "two")])
    assert (len(report.findings), report.summary["objects"]) == (1, 3)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_both_sides_have_their_file_and_line(end, tmp_path):
    first = write(tmp_path / "a.yaml", domain_text("a.example", "one"))
    text = "\ufeff# é\n---\n\n---\n" + domain_text("a.example", "two")
    second = write(tmp_path / "b.yaml", text.replace("\n", end))
    (error,) = check(tmp_path).of("error")
    (side,) = error["related"]
    assert (error["file"], error["line"]) == (str(second), 11)
    assert (side["file"], side["line"]) == (str(first), 7)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
BROKEN = {
    "indentation": ("a: 1\n---\nb:\n  c: 1\n d: 2\n", 5, "correct the syntax"),
    "tab": ("a:\n\tb: 1\n", 2, "not tabs"),
    "code fence": ("```yaml\na: 1\n```\n", 1, 'starts with "`"'),
    "open quote": ('a: 1\nb: "x\nc: 2\n', 3, "from line 2"),
    "json": ('{\n"a": 1\n"b": 2}', 3, "cannot parse"),
    "template": ("a: 1\nb: {{ .Values.b }}\n", 2, "rendered output"),
    "control character": ("a: é\nb: \x01\n", 2, "control character"),
    "unknown alias": ("a: &x 1\n---\nb: *x\n", 3, '"*x"'),
    "alias of itself": ("a: &x [*x]\n", 1, '"*x"'),
    "merge of text": ("a:\n  <<: b\n", 2, "merges only maps"),
    "deep yaml": ("a: 1\nb: " + "[" * 500_000, 2, "levels deep"),
    "deep json": ('{"a":' * 100_000 + "1" + "}" * 100_000, 1, "levels deep"),
    "alias expansion": (BOMB, 19, "aliases expand"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_an_unparsable_file_is_named_with_its_line_and_the_rest_is_checked(fault, tmp_path):
    text, line, said = BROKEN[fault]
    broken = write(tmp_path / "a.yaml", text + "\n---\n" + dump(worker("b")))
    write(tmp_path / "b.yaml", CLEAN)
    report = check(tmp_path)
    (problem,) = report.of("unchecked")
    assert (report.code, problem["file"], problem["line"]) == (2, str(broken), line)
    assert said in problem["message"]
    assert report.errors == [("duplicate-hostname", "two")]


def test_documents_after_an_unparsable_one_are_checked():
    report = check("-", stdin="a: [\n---\n" + CLEAN)
    assert (report.code, report.errors) == (2, [("duplicate-hostname", "two")])


@pytest.mark.parametrize(("depth", "code"), [(MAX_DEPTH, 0), (MAX_DEPTH + 1, 2)])
def test_the_limit_of_nesting_is_exact(depth, code):
    assert check("-", stdin="[" * depth + "]" * depth).code == code


@pytest.mark.parametrize(("depth", "code"), [(MAX_DEPTH, 0), (MAX_DEPTH + 1, 2)])
def test_the_levels_behind_an_alias_count(depth, code):
    inner, outer = "{a: " * 100 + "1" + "}" * 100, depth - 101
    report = check("-", stdin=f"a: &a {inner}\nb: {'[' * outer}*a{']' * outer}")
    said = [one["line"] for one in report.findings if "levels deep" in one["message"]]
    assert (report.code, said) == (code, [2] * bool(code))


def test_a_file_past_the_size_limit_is_refused(tmp_path):
    path = write(tmp_path / "big.yaml", "")
    os.truncate(path, MAX_BYTES + 1)
    report = check(path)
    assert report.code == 2
    assert "larger than 64 MiB" in report.findings[0]["message"]


def test_a_forgotten_separator_is_a_warning():
    report = check("-", stdin=domain_text("a.example") + "apiVersion: v1\nkind: ConfigMap\n")
    assert [(one["rule"], one["line"]) for one in report.findings] == [("repeated-key", 9)]


def test_a_bare_list_is_an_error_and_its_items_are_checked():
    report = check("-", stdin=json.dumps(OBJECTS))
    assert report.errors == [("schema", None), ("duplicate-hostname", "two")]


def test_a_folder_is_read_once_without_hidden_and_excluded_files(tmp_path):
    kept = write(tmp_path / "apps/deep/a.YML", dump(worker("a")))
    for name in (".git/a.yaml", "chart/templates/a.yaml", "apps/a.tpl.yaml", "notes.txt"):
        write(tmp_path / name, domain_text("["))
    (tmp_path / "apps/loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.yaml")
    report = check(tmp_path, kept, "--exclude=chart/templates/", "--exclude=*.tpl.yaml")
    assert (report.code, report.findings, report.summary["files"]) == (0, [], 1)


def test_finding_nothing_to_read_is_an_error(tmp_path):
    for report, said in (
        (check(tmp_path), "found no .yaml"),
        (check(tmp_path / "typo.yaml"), "No such file"),
        (check("-", stdin="\n"), "standard input is empty"),
    ):
        assert report.code == 2
        assert said in report.findings[0]["message"]


PIECES = [*"[]{}:-,&*!|>?'\"#\n\t ", "<<: ", "&a ", "*a ", "---\n", "null", "1e999", "\ufeff"]


@given(st.lists(st.tuples(st.integers(0, len(ANCHORED)), st.sampled_from(PIECES)), max_size=4))
def test_a_damaged_file_gets_a_report_that_matches_the_exit_code(edits):
    text = ANCHORED
    for at, piece in edits:
        text = text[:at] + piece + text[at:]
    report = check("-", stdin=text)
    assert report.code == (2 if report.of("unchecked") else 1 if report.errors else 0)
