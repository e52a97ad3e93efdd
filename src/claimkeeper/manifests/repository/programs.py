"""Runs the user's own kustomize, kubectl and Helm, side by side and for a limited time."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from claimkeeper.children import child_environment
from claimkeeper.manifests.text.input_files import CHART, MAX_BYTES
from claimkeeper.rules.routes.kinds.catalogue import catalogue
from claimkeeper.rules.takoform.kinds import API_VERSION

# A part takes less than a second, unless it has to clone a remote base.
MAX_SECONDS, MAX_SECONDS_TO_FETCH = 30, 120

# In one run, since the other side of a conflict may be in the rest of the input.
PIPE_IT = "pipe its output to this command with the path `-` added, and leave it out with --exclude"
_ELSE = "or leave it out with --exclude"
_KUBERNETES = "1.34.0"
# Many charts render a route only if the cluster serves its kind.
_SERVED = [API_VERSION] + [
    f"{one.group}/{version}{kind}"
    for one in catalogue()
    for version in ([one.version] if one.version else ["v1", "v1beta1", "v1alpha1"])
    for kind in ("", f"/{one.kind}")
    if one.group
]

_Item = TypeVar("_Item")


class NotRendered(Exception):
    """The message names the cause and the remedy."""


class Hopeless(NotRendered):
    """Rendering its parts one by one would not help."""


class TimedOut(NotRendered):
    pass


def first_installed(*programs: str) -> str:
    if program := next(filter(shutil.which, programs), None):
        return program
    none = "neither is" if programs[1:] else "that is not"
    raise Hopeless(
        f"rendering it takes {' or '.join(programs)}, and {none} on PATH; install it, {_ELSE}"
    )


def run(
    command: Sequence[str],
    cause: Callable[[str], str],
    *,
    fetches: bool = False,
    settings: Mapping[str, str] | None = None,
) -> str:
    """`cause` turns what a program that failed has said into a clause."""
    program, seconds = command[0], MAX_SECONDS_TO_FETCH if fetches else MAX_SECONDS
    # Files and not pipes, which a child of the program could keep open after the time is up.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        try:
            code = subprocess.call(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                env={**child_environment(), "GIT_TERMINAL_PROMPT": "0", **(settings or {})},
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            message = f"{program} did not render it within {seconds} s; find out why, {_ELSE}"
            raise TimedOut(message) from None
        except (OSError, ValueError) as error:
            raise Hopeless(f"cannot run {program}: {error}; correct that, {_ELSE}") from None
        file = errors if code else output
        file.seek(0)
        data = file.read(MAX_BYTES + 1)
    if code:
        said = " ".join(cause(data[-10_000:].decode(errors="replace")).split())[-600:]
        raise NotRendered(
            f"{program} cannot render it: {said or 'it gave no reason'}; correct it, {_ELSE}"
        )
    if len(data) > MAX_BYTES:
        raise Hopeless(f"it renders to more than {MAX_BYTES // 2**20} MiB; split it, {_ELSE}")
    return data.decode(errors="replace")


def write_empty_chart(folder: Path, name: str) -> None:
    write(folder / CHART, as_json({"apiVersion": "v2", "name": name, "version": "1.0.0"}))


def helm_template(
    chart: Path, name: str, namespace: str, values: dict[str, Any], *, apis: Iterable[object] = ()
) -> str:
    def cause(said: str) -> str:
        return said.partition("Use --debug flag")[0].replace(f"{chart.parent}/", "")

    write(file := chart.with_name("values.json"), as_json(values))
    command = [
        *(first_installed("helm"), "template", f"--values={file}", "--skip-tests"),
        # A schema can refer to any file or URL.
        "--skip-schema-validation",
        f"--namespace={namespace}",
        f"--kube-version={_KUBERNETES}",
        f"--api-versions={','.join(map(str, (*_SERVED, *apis)))}",
        *("--", name, str(chart)),
    ]
    nothing = str(chart.with_name("none"))
    return run(command, cause, settings={"KUBECONFIG": nothing, "HELM_PLUGINS": nothing})


def as_json(value: Any) -> str:
    """YAML has no escapes for the halves of a character, which JSON would write by default."""
    return json.dumps(value, ensure_ascii=False)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(errors="replace"))


def side_by_side(work: Callable[[_Item], object], items: Iterable[_Item]) -> None:
    """With a progress bar, if standard error is a terminal."""
    if not (items := list(items)):
        return
    from concurrent.futures import ThreadPoolExecutor, as_completed  # Plain files need none of it.

    # With some to spare, so that a part that hangs leaves no processor idle.
    pool = ThreadPoolExecutor((os.cpu_count() or 1) + 2)
    try:
        done: Iterable[Any] = as_completed([pool.submit(work, item) for item in items])
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import track

            what = f"Rendering {len(items):,} kustomizations and charts"
            done = track(done, what, len(items), console=Console(stderr=True), transient=True)
        for one in done:
            one.result()
    finally:
        pool.shutdown(cancel_futures=True)
