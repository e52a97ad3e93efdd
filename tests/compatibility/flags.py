"""The flags of whichever claimkeeper is imported. As a script, it prints its place and them."""

import json
from enum import EnumType
from inspect import signature
from typing import get_args

import typer

import claimkeeper
from claimkeeper.cli.main import app


def flags():
    """By command, and then by each spelling of a flag: what a caller can rely on."""
    group = typer.main.get_command(app)
    return {name: dict(_of(command)) for name, command in {"": group, **group.commands}.items()}


def _of(command):
    parameters = signature(command.callback).parameters
    for one in command.params:
        if one.param_type_name == "option" and one.name in parameters:
            facts = {"switch": one.is_flag, "repeatable": one.multiple, "required": one.required}
            facts["choices"] = _choices(parameters[one.name].annotation)
            yield from ((spelling, facts) for spelling in (*one.opts, *one.secondary_opts))


def _choices(annotation):
    if isinstance(annotation, EnumType):
        return [choice.value for choice in annotation]
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


if __name__ == "__main__":
    print(json.dumps([claimkeeper.__file__, flags()]))
