import pytest
from hypothesis import given
from hypothesis import strategies as st

from claimkeeper.rules.takoform.hostnames import InvalidHostname, canonical
from claimkeeper.rules.wording import quoted

LABELS = st.from_regex(r"[a-z0-9]([a-z0-9-]{0,20}[a-z0-9])?", fullmatch=True)


@given(st.lists(LABELS, min_size=2, max_size=6), st.randoms(), st.booleans())
def test_every_spelling_of_a_name_has_the_same_canonical_form(labels, random, rooted):
    name = ".".join(labels)
    spelling = "".join(random.choice([char, char.upper()]) for char in name) + "." * rooted
    assert canonical(spelling) == name


@given(st.text(alphabet="aZ0-._ \nİſ", max_size=8))
def test_exactly_the_grammar_is_accepted(text):
    labels = text.removesuffix(".").split(".")
    legal = len(labels) > 1 and all(
        label and set(label) <= set("aZ0-") and label.strip("-") == label for label in labels
    )
    if legal:
        assert canonical(text) == ".".join(labels).lower()
    else:
        with pytest.raises(InvalidHostname):
            canonical(text)


@given(st.text(max_size=400))
def test_users_text_is_quoted_as_one_printable_token(text):
    shown = quoted(text)
    assert shown.isprintable()
    assert '"' not in shown[1:-1].replace("\\\\", "").replace('\\"', "")


def test_a_huge_hostname_gives_a_short_message():
    with pytest.raises(InvalidHostname, match="1000001 characters") as raised:
        canonical("a." * 500_000 + "a")
    assert len(str(raised.value)) < 400
