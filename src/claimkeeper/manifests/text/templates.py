"""Text that another tool has yet to fill in: which tool that is, and how to read around it."""

import re
from typing import Any

HELM = (
    "if this is a template, check its rendered output with `helm template CHART | claimkeeper "
    "check -`, and leave it out with --exclude"
)
_FLUX = (
    "pipe the file, or what its kustomization renders, through `flux envsubst` to "
    "`claimkeeper check -`, and leave it out with --exclude"
)
_SOPS = (
    "decrypt it with `sops --decrypt FILE | claimkeeper check -`, "
    "and leave the file out with --exclude"
)
_VARIABLE = re.compile(r"\$\{[A-Za-z_#]")

_WHOLE_VARIABLE = re.compile(r"\$\{[^{}]{1,200}\}")
_STAND_IN = re.compile(r"0var(\d+)x")


def remedy(text: object) -> str | None:
    """None for a value that stands for itself."""
    if not isinstance(text, str):
        return None
    if "{{" in text:
        return HELM
    if _VARIABLE.search(text):
        return _FLUX
    return _SOPS if text.startswith("ENC[") else None


def has_only_variables(text: str) -> bool:
    """Whether all that is left to fill in is `${NAME}`, which stands for one value everywhere."""
    return remedy(text) is _FLUX


class Masks:
    """Lets a grammar of hostnames read text with `${variables}`, each as if it were one label."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def masked(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.masked(one) for key, one in value.items()}
        if isinstance(value, list):
            return list(map(self.masked, value))
        return _WHOLE_VARIABLE.sub(self._stand_in, value) if isinstance(value, str) else value

    def unmasked(self, text: str) -> str:
        written = {str(number): variable for variable, number in self._numbers.items()}
        return _STAND_IN.sub(lambda found: written.get(found[1], found[0]), text)

    def _stand_in(self, found: re.Match[str]) -> str:
        return f"0var{self._numbers.setdefault(found[0], len(self._numbers))}x"
