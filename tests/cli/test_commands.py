import os
import shutil
import signal
import subprocess

import pytest
import tensorflow as tf
from helpers import PRL, ROOT, TINY_TOML, command, same_weights, wait_for
from typer.testing import CliRunner

import prl_keras as prl
from prl_keras.cli.commands import app
from prl_keras.papers.figures import FIGURES

NAMES = [entry.callback.__name__ for entry in app.registered_commands]


@pytest.mark.parametrize("name", NAMES)
def test_every_command_has_help_with_an_example(name):
    assert f"Example: prl {name}" in CliRunner().invoke(app, [name, "--help"]).output


def test_the_help_of_reproduce_names_every_figure():
    shown = "".join(CliRunner().invoke(app, ["reproduce", "--help"]).output.split())
    assert [name for name in FIGURES if name not in shown] == [f"prl-{number}" for number in range(4, 8)]


def test_a_mistake_is_one_line(tmp_path):
    done = command("run", "disparty", "--out", tmp_path)
    assert (done.returncode, done.stderr) == (1, "Error: Unknown experiment 'disparty'. Did you mean 'disparity'?\n")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("study disparity --set conditions=[1]", "table of tables"),
        ("study disparity --set subject=1", "Unknown setting 'subject'"),
        ("tune disparity --set jobs=3", "Unknown setting 'jobs'"),
        ("run disparity --set data=2024", "in quotes"),
        ("run disparity --set options.data=mnist", "in place of options.data"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(line, cause, tmp_path):
    error = CliRunner().invoke(app, [*line.split(), "--out", str(tmp_path / "out")]).exception
    assert isinstance(error, prl.UserError) and cause in str(error) and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("action", "name"), [("export", "model.keras"), ("report", "examples.npz"), ("report", "history.csv")]
)
def test_a_damaged_file_is_named(action, name, tmp_path):
    run = shutil.copytree(ROOT / "tests" / "stored" / "format-1" / "run", tmp_path / "run")
    (run / name).write_bytes(b"" if name.endswith("csv") else (run / name).read_bytes()[:200])
    error = CliRunner().invoke(app, [action, str(run)]).exception
    assert isinstance(error, prl.UserError) and f"{name} is damaged" in str(error)


@pytest.mark.slow
def test_a_run_that_is_interrupted_and_then_killed_ends_bit_identical(tmp_path):
    # The paper's network, for its batch norm and tuned kernels; and a schedule of levels.
    network = 'model = {filters = 2, hidden = 8}\nexperiment = "onset"\nepochs = 480\n'
    kept = [line for line in TINY_TOML.splitlines() if not line.startswith(("model", "experiment", "epochs"))]
    (tmp_path / "run.toml").write_text(network + "\n".join(kept))
    arguments, history = (
        ["run", tmp_path / "run.toml", "--threads", "1", "--out", tmp_path / "killed"],
        tmp_path / "killed" / "history.csv",
    )
    whole = prl.run(tmp_path / "run.toml", out=tmp_path / "whole")
    for stop, epochs in ((signal.SIGINT, 3), (signal.SIGKILL, 31)):
        with subprocess.Popen([*PRL, *arguments], stderr=subprocess.PIPE, text=True) as process:
            wait_for(lambda epochs=epochs: history.exists() and history.read_text().count("\n") > epochs)
            process.send_signal(stop)
            said = process.communicate()[1]
        assert not (tmp_path / "killed" / "result.json").exists()
        assert stop == signal.SIGKILL or (process.returncode == 130 and "resume" in said and "Traceback" not in said)

    done = command(*arguments)
    assert done.returncode == 0 and (f"bias {whole['bias']:.3f}" in done.stdout) == whole["learned"]
    assert ("has not learned" in done.stdout) != whole["learned"]
    assert len(done.stderr.strip().splitlines()) == 1 and "100%" in done.stderr, done.stderr
    same_weights(*(prl.load_model(tmp_path / name / "model.keras") for name in ("whole", "killed")))
    for name in ("history.csv", "result.json", "stimuli.csv"):
        assert (tmp_path / "whole" / name).read_bytes() == (tmp_path / "killed" / name).read_bytes()

    assert CliRunner().invoke(app, ["export", str(tmp_path / "whole"), "--out", str(tmp_path / "again")]).exit_code == 0
    assert set(tf.saved_model.load(str(tmp_path / "again")).signatures) == {
        "encode",
        "decode",
        "reconstruct",
        "priority",
        "serving_default",
    }


def test_audit_prints_the_levels():
    of_a_search = ["--set", "n_train=10", "--set", "n_test=5", "--set", "tuner=grid"]
    shown = CliRunner().invoke(app, ["audit", "symmetry", *of_a_search]).output
    assert "symmetry on MNIST sample" in shown and "top-bottom" in shown


def test_a_file_with_a_relative_path_starts_quietly_with_onednn_left_on(tmp_path):
    (tmp_path / "a.toml").write_text('experiment = "symmetry"\ndata = "nowhere"')
    environment = {**os.environ, "TF_ENABLE_ONEDNN_OPTS": "1"}
    del environment["TF_CPP_MIN_LOG_LEVEL"]
    done = command("run", "a.toml", "--out", "out", cwd=tmp_path, env=environment)
    assert len(done.stderr.splitlines()) <= 2 and done.stderr.splitlines()[-1].startswith("Error: data must be")
    assert "TF_ENABLE_ONEDNN_OPTS" not in os.environ  # `configure` has run in this process
