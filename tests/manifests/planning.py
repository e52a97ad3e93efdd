"""Reads the output of `--suggest-claims` as its user would."""

import re
from collections import defaultdict

import yaml


def members(text):
    """By hostname, the namespaces that the claims share it with."""
    found = defaultdict(set)
    for spec in (one["spec"] for one in yaml.safe_load_all(text)):
        for name in spec["hostnames"]:
            found[name].update(spec.get("sharedWith", {}).get("namespaces", ()))
    return dict(found)


def uncommented(text):
    """With the claims of every marked entry."""
    return re.sub(r"(?m)^# ---\n(# .*\n)+", lambda m: re.sub(r"(?m)^# ", "", m[0]), text)


def steps(text):
    """The script at the head of the plan."""
    return "\n".join(re.findall(r"(?m)^#   (.*)", text.partition("\n---")[0]))


def removals(text, mark):
    """The commands under each decision with that mark, for a use that is not meant."""
    entries = (one for one in text.split("\n\n") if one.startswith(f"# {mark}"))
    return [line for one in entries for line in re.findall(r"(?m)^#   (kubectl .*)", one)]
