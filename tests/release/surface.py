"""List the public names, defaults and flags as a running program finds them.

griffe reads the source, so it cannot see whether a lazy name loads, what a default
that is a named constant is worth, or what argparse accepts.
"""

import argparse
import inspect
from importlib import import_module
from unittest import mock

from .commands import run

MODULES = ["sklearn_bop", "sklearn_bop.datasets", "sklearn_bop.plot"]


def of_library():
    found = {}
    for module in map(import_module, MODULES):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = defaults(thing)
            if inspect.isclass(thing):
                found[f"bases of {path}"] = {
                    base.__name__: True
                    for base in thing.__mro__
                    if not base.__module__.startswith("sklearn_bop")
                }
                for member, value in inspect.getmembers(thing):
                    if not member.startswith("_"):
                        found[f"{path}.{member}"] = defaults(value)
    return found


def defaults(thing):
    if inspect.isclass(thing):
        thing = thing.__init__
    if not (inspect.isfunction(thing) or inspect.ismethod(thing)):
        return {}
    parameters = inspect.signature(thing).parameters.values()
    return {p.name: repr(p.default) for p in parameters if p.default is not p.empty}


def of_command():
    """Describe each subcommand's flags, from the parser that the command builds."""
    parse = argparse.ArgumentParser.parse_known_args
    with mock.patch.object(
        argparse.ArgumentParser, "parse_known_args", autospec=True, side_effect=parse
    ) as spy:
        run(["--version"])
    return flags(spy.call_args.args[0])


def flags(parser):
    found = {}
    for action in parser._actions:
        if isinstance(action.choices, dict):
            found |= {name: flags(each) for name, each in action.choices.items()}
            continue
        for flag in action.option_strings:
            found[flag] = {
                "default": action.default,
                "takes a value": action.nargs != 0,
                "choices": dict.fromkeys(action.choices or (), True),
            }
            if not action.required:
                found[flag]["optional"] = True
    return found
