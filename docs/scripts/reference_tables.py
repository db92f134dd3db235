"""The reference of settings and commands, from the code that defines them."""

import inspect
from pathlib import Path

import griffe
import tomli_w
import typer.main
from markdown_tables import table

from prl_keras.cli.commands import app
from prl_keras.settings.agent import ActSettings, Rearing
from prl_keras.settings.runs import ExploreSettings, LearnerSettings, RunSettings
from prl_keras.settings.search import SearchSettings
from prl_keras.settings.study import Behaviour, StudySettings

SCHEMAS = (
    LearnerSettings,
    RunSettings,
    ExploreSettings,
    ActSettings,
    Rearing,
    StudySettings,
    Behaviour,
    SearchSettings,
)
NOT_TYPED = {"run"}  # a search gathers its runs' settings there


def settings(name):
    """The settings that a class adds to its parent's, each with the sentence under it."""
    schema = next(schema for schema in SCHEMAS if schema.__name__ == name)
    path = Path(inspect.getfile(schema))
    written = griffe.visit(path.stem, path, path.read_text(encoding="utf-8"))[name].attributes
    own = [setting for setting in schema.model_fields if setting in written and setting not in NOT_TYPED]
    rows = [(f"`{each}`", as_typed(schema.model_fields[each]), written[each].docstring.value) for each in own]
    return table(("setting", "default", "meaning"), rows)


def as_typed(field):
    if field.is_required() or field.default in (None, {}):
        return ""
    typed = tomli_w.dumps({"x": field.default}).removeprefix("x = ")
    return f"`{' '.join(typed.split()).replace('[ ', '[').replace(', ]', ']')}`"


def commands():
    sections = []
    for name, command in typer.main.get_command(app).commands.items():
        rows = [(as_shown(parameter), parameter.help) for parameter in command.params]
        example = f"```sh\n{command.epilog.removeprefix('Example: ')}\n```"
        sections += [f"### prl {name}", command.help, example, table(("argument", "meaning"), rows)]
    return "\n\n".join(sections)


def as_shown(parameter):
    if parameter.param_type_name == "argument":
        return " or ".join(f"`{kind}`" for kind in parameter.metavar.split("|"))
    value = "" if parameter.is_flag else f" {parameter.metavar or 'NAME'}"
    return f"`{parameter.opts[0]}{value}`"
