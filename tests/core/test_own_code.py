"""Any edit that could change a result changes the hash; nothing else about the process does."""

import importlib
import itertools
import sys
import textwrap

import keras
import numpy as np
import pytest
from helpers import python, tiny_source, tiny_task

import prl_keras as prl
from prl_keras.core.own_code import OwnCode
from prl_keras.settings.describe import describe


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Writes files, runs a script beside them as if in a new process, and describes the script's `part`."""
    folders = (tmp_path / str(number) for number in itertools.count())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(script, **files):
        folder = next(folders)
        for name, text in files.items():
            path = folder / (name.replace("__", "/") + ("" if "." in name else ".py"))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text))
        folder.mkdir(exist_ok=True)
        with monkeypatch.context() as patch:
            patch.syspath_prepend(folder)
            patch.chdir(folder)
            patch.setenv("LAB", "")
            try:
                names = {"__name__": "__main__", "prl": prl, "keras": keras, "np": np}
                exec(textwrap.dedent(script), names)
                return describe(names["part"])
            finally:
                for name in [name for name in sys.modules if name.startswith(("lab", "deeper"))]:
                    del sys.modules[name]
                importlib.invalidate_caches()

    return run


def in_class(member):
    return f"class Mine(prl.priorities.Priority):\n    {member}\npart = Mine()"


# Each program has one $, for which 1 and 2 are tried.
USES_LAB = "import lab\npart = lambda r: lab.score(r)"
PROGRAMS = {
    "a constant in a helper": (USES_LAB, {"lab": "SIGN = $\ndef score(r): return SIGN * r"}),
    "a helper's helper": (USES_LAB, {"lab": "def score(r):\n import deeper\n return deeper.A", "deeper": "A = $"}),
    "a name looked up as text": (USES_LAB, {"lab": "A = $\ndef score(r): return globals()['A']"}),
    "an import inside the function": ("def part(r):\n from lab import A\n return A", {"lab": "A = $"}),
    "an import by text": ("import importlib\npart = lambda r: importlib.import_module('lab').A", {"lab": "A = $"}),
    "a package": ("from lab.a import part", {"lab__a": "from . import b\npart = lambda r: b.A", "lab__b": "A = $"}),
    "a constant set by the script": (f"{USES_LAB}\nlab.A = $", {"lab": "A = 0\ndef score(r): return A"}),
    "a file that it reads": ("part = lambda r: open('factor.txt').read()", {"factor.txt": "$"}),
    "a file in a folder": ("part = lambda r: 'lab_data'", {"lab_data__factor.txt": "$"}),
    "a variable of the environment": ("import os\nos.environ['LAB'] = '$'\npart = lambda r: os.environ['LAB']", {}),
    "a file that a part is given": (
        "class A(prl.priorities.Priority):\n def __init__(self, path): super().__init__()\npart = A('a.txt')",
        {"a.txt": "$"},
    ),
    "a source that a part is given": (
        "class A(prl.priorities.Priority):\n def __init__(self, *data): super().__init__()\n"
        "part = A(prl.sources.arrays(np.full((9, 8, 8), 1 / $)))",
        {},
    ),
    "an object that wraps a function": (
        "import functools\nclass A:\n def __init__(self, a):\n  functools.update_wrapper(self, abs)\n  self.a = a\n"
        "part = A($)",
        {},
    ),
    "a layer's attribute": ("layer = keras.layers.Identity()\nlayer.gain = $\npart = lambda r: layer(r)", {}),
    "a private method": (in_class("def _sign(self): return $"), {}),
    "a static method": (in_class("@staticmethod\n    def sign(): return $"), {}),
    "a class method": (in_class("@classmethod\n    def sign(cls): return $"), {}),
    "a property": (in_class("@property\n    def sign(self): return $"), {}),
    "a private constant": (in_class("_SIGN = $"), {}),
    "a base class": ("class Base(prl.priorities.Priority): A = $\nclass Mine(Base): pass\npart = Mine()", {}),
    "a closure": ("part = (lambda a: lambda r: a * r)($)", {}),
    "a default": ("def part(r, *, a=$): return a", {}),
    "a partial": ("import functools\npart = functools.partial(np.multiply, $)", {}),
    "a cached function": ("import functools\n@functools.cache\ndef a(): return $\npart = lambda r: a()", {}),
    "a tf.function": ("import tensorflow as tf\npart = tf.function(lambda r: $ * r)", {}),
    "a bound method": ("class A:\n def f(self, r): return self.a\na = A()\na.a = $\npart = a.f", {}),
    "the middle of a long array": ("a = np.zeros(9999)\na[5000] = $\npart = lambda r: a", {}),
    "a table's columns": ("import pandas as pd\na = pd.DataFrame({'c$': [0]})\npart = lambda r: a", {}),
    "a network's weights": (
        "net = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False)])\n"
        "net.set_weights([np.array([[$]])])\npart = lambda r: net(r)",
        {},
    ),
    "a loss that forgets its config": (
        "class L(keras.losses.Loss):\n def __init__(self, a):\n  super().__init__(name='l')\n  self.a = a\npart = L($)",
        {},
    ),
    "a loss given by its registered name": (
        "@keras.saving.register_keras_serializable('lab')\ndef loss(a, b): return $\npart = 'lab>loss'",
        {},
    ),
    "a function inside a shipped part": ("part = prl.priorities.Negated(lambda r: $ * r.error)", {}),
    "a task's rare draw": (
        "def f(x, v, seed): return x * v / ($ if seed == 999 else 1)\n"
        "part = prl.Task(prl.sources.arrays(np.zeros((9, 8, 8, 1))), f, levels=[1, 0.5])",
        {},
    ),
    "an explicit version": ("@prl.code_version($)\ndef part(r): return r", {}),
    "a closure under one version": ("part = (lambda a: prl.code_version(1)(lambda r: a * r))($)", {}),
}


@pytest.mark.parametrize("edited", PROGRAMS)
def test_an_edit_changes_the_hash_and_running_again_does_not(edited, program):
    script, files = PROGRAMS[edited]

    def with_value(value):
        return program(script.replace("$", value), **{name: text.replace("$", value) for name, text in files.items()})

    try:
        assert with_value("1") == with_value("1") != with_value("2")
    finally:
        keras.saving.get_custom_objects().pop("lab>loss", None)


def test_comments_the_rest_of_a_script_and_edits_under_one_version_change_nothing(program):
    helper = "def score(r): return r"
    assert program(USES_LAB, lab=helper) == program(f"{USES_LAB}\nseeds = [1, 2]", lab=f"# A note.\n\n{helper}")
    annotated = "class Mine(prl.priorities.Priority):\n weight: float = 1.0\npart = Mine()"
    assert program(annotated) == program(f"# A note.\n{annotated}")
    versioned = "import lab\n@prl.code_version('a')\nclass Mine(prl.priorities.Priority):\n A = {}\npart = Mine()"
    assert program(versioned.format(1), lab="A = 1") == program(versioned.format("lab.A + 1"), lab="A = 2")


def test_a_hash_is_the_same_in_every_process():
    code = """
import dataclasses, logging, threading
from prl_keras.core.own_code import OwnCode
@dataclasses.dataclass
class A:
    names: frozenset = frozenset("abcdefg")
a, log, lock = A(), logging.getLogger("lab"), threading.Lock()
print(OwnCode().hash(lambda r: (r in {"x", "y", "z"}, a, log, lock)))
"""
    assert python(code) == python(code)


def test_a_task_is_known_by_all_its_parts():
    def task(**options):
        return describe(prl.Task(tiny_source(), prl.manipulations.Symmetry(), **options))

    options = [{}, {"expected": "none"}, {"energy": "sobel"}, {"architecture": {"latent": 2}}]
    options += [{"schedule": [prl.Stage(1, ["none"])]}, {"spectrogram": prl.Spectrogram(hop=9)}]
    assert len({task(**each)["hash"] for each in options}) == len(options)
    assert describe(tiny_task()) == describe(tiny_task())


def test_a_file_that_is_edited_after_planning_is_named(tmp_path):
    (tmp_path / "factor.txt").write_text("1")
    code = OwnCode()
    code.hash(tmp_path / "factor.txt")
    code.check_files()
    (tmp_path / "factor.txt").write_text("22")
    with pytest.raises(prl.UserError, match=r"factor\.txt changed"):
        code.check_files()
