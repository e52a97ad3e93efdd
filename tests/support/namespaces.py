"""Linux namespaces, for programs that must neither change this machine nor listen on it.

A command runs as root of a new user namespace, and as the first process of a new process namespace.
When it ends, Linux kills all the others and undoes their mounts.
"""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

REQUIRED = "CLAIMKEEPER_TESTS_REQUIRE_NAMESPACES"
_FIRST_PROCESS = ("--pid", "--fork", "--kill-child", "--mount-proc")


@contextmanager
def unshare(*kinds, all_users=False):
    """Yields the words to put before a command. `kinds` are more of `unshare`'s, such as `--net`.

    With `all_users` there are 65,536 users and groups inside, and not only root.
    """
    flags = [*_FIRST_PROCESS, *kinds]
    if not all_users:
        yield ["unshare", "--map-root-user", *flags]
    elif os.geteuid() != 0:
        yield ["unshare", "--map-root-user", "--map-auto", *flags]
    else:
        # Root has no range in /etc/subuid for `--map-auto`, but may write the maps itself.
        holding = ["unshare", "--user", "sh", "-c", "echo; read -r _"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen(holding, text=True, **pipes) as holder:
            if not holder.stdout.readline():
                raise OSError(holder.stderr.read())
            for ids in ("uid_map", "gid_map"):
                Path(f"/proc/{holder.pid}/{ids}").write_text("0 0 65536")
            yield ["nsenter", f"--target={holder.pid}", "--user", "unshare", *flags]


def require(*kinds, all_users=False):
    """Skips on a machine that cannot make these namespaces, or fails if the tests have to run."""
    try:
        with unshare(*kinds, all_users=all_users) as inside:
            subprocess.run([*inside, "true"], check=True, capture_output=True, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        cause = str(getattr(error, "stderr", error)).strip()
        reason = f"this machine cannot make the Linux namespaces that the test runs in: {cause}"
        if os.environ.get(REQUIRED):
            pytest.fail(f"{reason}; {REQUIRED} is set, so allow them as CONTRIBUTING.md says")
        pytest.skip(reason)
