"""Command lines made from the release's click tree. They are parsed, and no command runs."""

import contextlib
import io
import json
import shlex

import click

from condor_mesos.cli.main import main

# The last word is for the options that take only a file that exists.
WORDS = ("1", "name", "2 GB", "5m", "log_level=info", __file__)


def contexts(command=main, parent=None, path=()):
    context = click.Context(command, parent, **command.context_settings)
    yield path, context
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from contexts(command.get_command(context, name), context, (*path, name))


def options(context):
    return [one for one in context.command.get_params(context) if isinstance(one, click.Option)]


def values_for(parameter):
    bounds = [getattr(parameter.type, side, None) for side in ("min", "max")]
    return [*getattr(parameter.type, "choices", WORDS), *(str(bound) for bound in bounds if bound is not None)]


def candidates(context):
    """The shortest line, and that line with each value of each argument and each spelling of each option."""
    arguments = [one for one in context.command.params if isinstance(one, click.Argument)]
    usual = [values_for(one)[0] for one in arguments]
    shortest = usual[: sum(one.required for one in arguments)]
    needed = [word for one in options(context) if one.required for word in (one.opts[0], values_for(one)[0])]
    yield [*needed, *shortest]
    for place, argument in enumerate(arguments):
        for value in values_for(argument):
            yield [*needed, *usual[:place], *[value] * (2 if argument.nargs < 0 else 1), *shortest[place + 1 :]]
    for option in options(context):
        for spelling in (*option.opts, *option.secondary_opts):
            for value in [[]] if option.is_flag else ([one] for one in values_for(option)):
                yield [*needed, spelling, *value, *shortest]


def verdict(context, words):
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            context.command.make_context(None, list(words), context.parent)
    except click.exceptions.Exit:
        pass  # --help and --version end the program while it is parsed.
    except click.ClickException as error:
        return f"refused: {error.format_message()}"
    return "accepted"


def write(folder):
    lines = {}
    for path, context in contexts():
        lines[" ".join(path)] = accepted = [one for one in candidates(context) if verdict(context, one) == "accepted"]
        for option in options(context):
            assert set(option.opts) <= {word for line in accepted for word in line}, f"No line has {option.opts}"
    (folder / "lines.json").write_text(json.dumps(lines))


def traits(option):
    """What parsing one line does not show."""
    variables = [option.envvar] if isinstance(option.envvar, str) else option.envvar or []
    return dict.fromkeys([*variables, *(["may be repeated"] if option.multiple else [])], True)


def read(folder):
    lines = json.loads((folder / "lines.json").read_text())
    return {
        " ".join(("condor-mesos", *path)): {
            "options": {spelling: traits(one) for one in options(context) for spelling in one.opts},
            "lines": {shlex.join(words): verdict(context, words) for words in lines.get(" ".join(path), [])},
        }
        for path, context in contexts()
    }
