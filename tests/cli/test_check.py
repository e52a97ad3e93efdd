import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from claimkeeper import __version__
from tests.manifests.checking import domain_text, dump, folder_with_kubectl, run, write
from tests.support.objects import worker

ROOT = Path(__file__).parents[2]
TRANSCRIPTS = re.findall(
    r"^\$ claimkeeper (.*)\n((?:(?!\$ |```).*\n)*)", (ROOT / "docs/check.md").read_text(), re.M
)


def test_the_docs_show_real_output(pytestconfig, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", folder_with_kubectl(pytestconfig))
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    assert TRANSCRIPTS
    for command, shown in TRANSCRIPTS:
        assert run(*shlex.split(command)).output == shown


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "name a file"),
        ([""], "a path is empty"),
        (["--fix", "-"], "--fix rewrites files"),
        (["--fix", "--cluster"], "--fix rewrites files"),
        (["--context=prod", "."], "without --cluster"),
        (["--kubeconfig=file", "."], "without --cluster"),
        (["--no-routes", "--route-reserved=a.example=a", "."], "with --no-routes"),
        (["--no-routes", "--route-allow-catch-all", "."], "with --no-routes"),
        (["--no-routes", "--route-exempt-namespace=a", "."], "with --no-routes"),
        (["--routes", "--no-strict-routes", "."], "remove the flag"),
        (["--routes", "--route-extra-kind=[", "."], "JSON"),
        (["--suggest-claims", "."], "use it with --cluster"),
        (["--routes", "--route-reserved=A.example=a", "."], "in lower case"),
        (["-n", "Prod", "."], "--namespace"),
    ],
)
def test_arguments_that_make_no_sense_are_refused(arguments, said):
    result = run("check", *arguments, env={"COLUMNS": "200"})
    assert result.exit_code == 2
    assert said in result.stderr


def test_github_annotates_both_sides_and_text_cannot_start_a_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(Path("a,b:100%.yaml"), domain_text("a.example", r'"x\n::error::%0A"'))
    write(Path("b.yaml"), dump(worker("default")) + "---\n" + domain_text("a.example"))
    result = run("check", "-o", "github", ".")
    *commands, summary = result.stdout.splitlines()
    assert [line.split("::")[1] for line in commands] == [
        "error file=a%2Cb%3A100%25.yaml,line=4,title=claimkeeper schema",
        "error file=b.yaml,line=14,title=claimkeeper duplicate-hostname",
        "notice file=a%2Cb%3A100%25.yaml,line=7,title=claimkeeper duplicate-hostname",
        "notice title=claimkeeper",
    ]
    assert r"x\n::error::%250A" in commands[0]
    assert (result.exit_code, summary) == (1, "Checked 3 objects in 2 files: 2 errors, 0 warnings.")


def test_names_cannot_steer_the_terminal(tmp_path):
    write(tmp_path / "a\nb.yaml", domain_text("a.example", r'"\e[2J[red]"'))
    first = run("check", tmp_path).stdout.splitlines()[0]
    assert r"a\nb.yaml:4: error: WorkerCustomDomain default/\x1b[2J[red]:" in first


def test_a_missing_kubeconfig_is_not_a_clean_result(tmp_path):
    result = run("check", "--cluster", env={"KUBECONFIG": str(tmp_path / "none")})
    assert result.exit_code == 2
    assert "cannot use the kubeconfig" in result.stdout
    assert "Incomplete" in result.stdout


def test_checking_files_imports_nothing_of_the_server():
    command = [sys.executable, "-X", "importtime", "-m", "claimkeeper", "check", ROOT / "examples"]
    log = subprocess.run(command, capture_output=True, text=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "yaml" in imported
    assert not imported & {"kopf", "kubernetes", "aiohttp", "cryptography", "rich"}


def test_the_pre_commit_hooks_see_the_whole_repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(Path("apps/a.yaml"), domain_text("A.example"))
    checking, fixing = (
        [*shlex.split(hook["entry"])[1:], *hook["args"]]
        for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    )
    assert [run(*hook).exit_code for hook in (checking, fixing, checking)] == [1, 0, 0]


def test_the_version_is_shown():
    assert run("--version").stdout == f"claimkeeper {__version__}\n"


@pytest.mark.parametrize(("typed", "offered"), [("check --fi", "--fix"), ("graph -o m", "mermaid")])
def test_the_shell_completes_options_and_their_values(typed, offered):
    request = {
        "_CLAIMKEEPER_COMPLETE": "complete_bash",
        "COMP_WORDS": f"claimkeeper {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    command = [sys.executable, "-m", "claimkeeper"]
    assert subprocess.check_output(command, env=request, text=True).split() == [offered]
