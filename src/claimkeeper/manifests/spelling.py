"""The hostname that an author means. Unlike the server, this converts a U-label."""

from claimkeeper.rules.takoform.hostnames import MAX_LENGTH, InvalidHostname, canonical
from claimkeeper.rules.wording import quoted


def intended(spelling: object) -> str:
    """The canonical form, after UTS 46 non-transitional processing. Raises InvalidHostname."""
    if not isinstance(spelling, str) or spelling.isascii():
        return canonical(spelling)

    import idna

    try:
        # Mapping can shorten a name, though not by this much.
        if len(spelling) > 4 * MAX_LENGTH:
            raise idna.IDNAError("it is too long")
        labels = idna.uts46_remap(spelling, std3_rules=False).split(".")
        # ASCII labels answer to the grammar alone: IDNA would refuse a legal one such as r3--a.
        converted = ".".join(one if one.isascii() else idna.alabel(one).decode() for one in labels)
    except UnicodeError as error:
        raise InvalidHostname(
            f"hostname {quoted(spelling)} is not ASCII and has no A-label: {str(error)[:200]}; "
            "correct the name, or write its xn-- form yourself"
        ) from None
    return canonical(converted)
