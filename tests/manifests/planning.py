"""Reads the output of `--suggest-claims` as its user would."""

import re
import shlex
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


def commands(text):
    return [shlex.split(line) for line in re.findall(r"(?m)^# (kubectl .*)", text)]
