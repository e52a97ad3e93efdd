"""How the probe reads each thing that the webhook can answer."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from multidict import CIMultiDict

from claimkeeper.cluster.dry_run import Addition, Outcome, contact_in, try_write
from claimkeeper.rules.routes.messages import with_cause
from claimkeeper.rules.routes.verdict import Cause
from claimkeeper.rules.wording import quoted
from claimkeeper.webhook.review import Answer

HOST = "a.example"


def probed(warning):
    """The answer to a write that is admitted with that warning, as under warn."""
    header = "299 - " + '"{}"'.format(warning.replace("\\", "\\\\").replace('"', '\\"'))

    async def read():
        return b"{}"

    @asynccontextmanager
    async def respond(*_, **__):
        yield SimpleNamespace(headers=CIMultiDict(Warning=header), read=read)

    return asyncio.run(try_write(SimpleNamespace(open=respond), Addition("ns", HOST)))


@pytest.mark.parametrize(
    ("answer", "read_as"),
    [
        (Answer.unavailable("no list of ingresses"), Outcome.UNANSWERED),
        (Answer.failed(), Outcome.UNANSWERED),
        (Answer.retry("a competing write"), Outcome.WAITING),
    ],
)
def test_an_admission_without_a_verdict_is_no_admission(answer, read_as):
    assert probed(answer.as_warning().message).outcome is read_as


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (with_cause("in other words", Cause.COVERED), Cause.COVERED),
        ("for no stated cause", None),
        ("for a reason of a later release (cause: new)", None),
        (with_cause("this namespace has too many", Cause.LIMIT), None),
    ],
)
def test_a_refusal_is_read_by_its_cause(message, cause):
    answer = probed(f"would be refused: {message}")
    assert answer.cause is cause
    assert answer.outcome is (Outcome.REFUSED if cause else Outcome.UNANSWERED)


@pytest.mark.parametrize("contact", ["#a", '"; contact: "b', "\\", "\x1b[2J\n\u202e\U000e0001é"])
def test_a_contact_is_read_back_as_it_was_written(contact):
    answer = probed(f"would be refused: claimed; contact: {quoted(contact)} (cause: claimed)")
    assert contact_in(answer.message) == contact
