"""One function for each command."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from prl_keras.cli.options import Data, Epochs, Jobs, Out, Scheduler, Seed, Set, Steps, Threads, given
from prl_keras.core.runtime import configure, leave_gpus_to_workers

app = typer.Typer(
    help="How do a learner's motivations shape what it prefers? Start with: prl demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Subject = Annotated[
    str,
    Argument(
        metavar="EXPERIMENT|FILE.toml",
        help="disparity, symmetry, itd, onset, categories, conditions, mixed, vergence, orienting, or a file.",
    ),
]
WorldOrSubject = Annotated[
    str, Argument(metavar="WORLD|EXPERIMENT|FILE.toml", help="synthetic or shapes, for a bandit; or as for prl run.")
]
Folder = Annotated[Path, Argument(metavar="DIR", help="A folder that prl wrote.")]
_DEMO_STEPS = 1200
_DEMO_NOTE = (
    "This is a short demo. The bias is the share of test digits that are reconstructed best at zero disparity. At "
    "1,200 steps the uniform control's is in an early dip, from which it recovers to about 0.5 on all of MNIST. For a "
    "finding, run: prl study disparity --out runs/study"
)


def _done(out: Path) -> None:
    typer.echo(f"Report: {out / 'report.html'}")


def _summary(result: dict[str, Any]) -> str:
    from prl_keras.report.learning_words import learning_finding
    from prl_keras.storage.results import Learning

    def numbers(*names: str) -> str:
        return ", ".join(f"{name} {result[name]:.3f}" for name in names if result.get(name) is not None)

    if result.get("learned") is False and result.get("trained_on", result["steps"]):
        return f"{numbers('final_error')}\n{' '.join(learning_finding(Learning.model_validate(result)))}".strip()
    return numbers(
        "final_error", "bias", "chance", "probe_accuracy", "probe_accuracy_converged", "disentangled_share", "mir"
    )


def _run_one(settings: dict[str, Any], out: Path, threads: int | None) -> None:
    configure(threads)
    from prl_keras.runs.commands import run_here
    from prl_keras.runs.progress import progress_bar

    with progress_bar("training") as progress:
        result = run_here(settings, out, progress)
    typer.echo(_summary(result))
    _done(out)


def _become_parent() -> None:
    """This process only plans and gathers. Its workers need the cores and the GPUs."""
    configure(threads=1)
    leave_gpus_to_workers()


def _run_study(settings: dict[str, Any], out: Path, **how: Any) -> None:
    _become_parent()
    from prl_keras.storage.listed_runs import raise_failures
    from prl_keras.studies.study import Study

    table = Study(settings).run(out, **how)
    if how.get("index") is None:
        typer.echo("\n".join(table.attrs["finding"]))
        _done(out)
    raise_failures(table)


@app.command(epilog="Example: prl demo --out runs/demo")
def demo(out: Out = Path("runs/demo"), seed: Seed = None, jobs: Jobs = None, set_: Set = None) -> None:
    """Train PRL beside its uniform control on the bundled digits."""
    short = {"experiment": "disparity", "steps": _DEMO_STEPS, "methods": ["prl", "uniform"], "seeds": [seed or 0]}
    settings = given({**short, "title": "Does compression make a learner prefer zero disparity?"}, set_)
    if settings.get("steps") == _DEMO_STEPS:
        settings.setdefault("note", _DEMO_NOTE)
    _run_study(settings, out, jobs=jobs)


@app.command(epilog="Example: prl run disparity --steps 2400 --set k=25 --out runs/k25")
def run(
    subject: Subject,
    out: Out,
    method: Annotated[str | None, Option(help="prl (the default), uniform, full, yoked or untrained.")] = None,
    data: Data = None,
    steps: Steps = None,
    epochs: Epochs = None,
    seed: Seed = None,
    threads: Threads = None,
    set_: Set = None,
) -> None:
    """Train and test one model. Repeat the command to resume."""
    _run_one(given(subject, set_, method=method, data=data, steps=steps, epochs=epochs, seed=seed), out, threads)


@app.command(epilog="Example: prl study disparity --steps 2400 --out runs/controls")
def study(
    subject: WorldOrSubject,
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder for the results.")] = None,
    data: Data = None,
    steps: Steps = None,
    epochs: Epochs = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    index: Annotated[int | None, Option(metavar="I", help="Do only run I, counted from 0; prl report gathers.")] = None,
    robustness: Annotated[
        bool | None, Option("--robustness", help="Also vary k, epsilon, the code's size, the length and the energy.")
    ] = None,
    count: Annotated[bool, Option("--count", help="Print the number of runs to start with.")] = False,
    set_: Set = None,
) -> None:
    """Run a grid of settings and seeds, with paired controls."""
    settings = given(subject, set_, data=data, steps=steps, epochs=epochs, robustness=robustness)
    if count:
        configure()
        from prl_keras.studies.study import Study

        typer.echo(len(Study(settings)))
    elif out is None:
        raise typer.BadParameter("a study needs a folder for its results.", param_hint="--out")
    else:
        _run_study(settings, out, jobs=jobs, scheduler=scheduler, index=index)


@app.command(epilog="Example: prl reproduce prl-3 --quick --out runs/paper")
def reproduce(
    figures: Annotated[
        list[str],
        Argument(
            metavar="FIGURE...",
            help="prl-2 to prl-8, bias-by-steps, stability, priorities, novelty-1b, novelty-1c, novelty-1d, "
            "novelty-2b, novelty-scenes, active-passive, agent-steering, agent-passive, agent-rearing; or prl, "
            "novelty, active or all.",
        ),
    ],
    out: Out,
    quick: Annotated[bool, Option("--quick", help="Tiny runs on the bundled data, to see that it works.")] = False,
    data: Annotated[str | None, Option(metavar="SRC", help="The digits; mnist by default.")] = None,
    audio: Annotated[str | None, Option(metavar="SRC", help="The recordings; audiomnist by default.")] = None,
    photos: Annotated[
        str | None, Option(metavar="DIR", help="Photographs to cut an agent's patches from; else dead leaves.")
    ] = None,
    shapes: Annotated[
        str | None, Option(metavar="SRC", help="tfds:shapes3d or 3dshapes.h5; else rendered scenes.")
    ] = None,
    seeds: Annotated[int | None, Option(metavar="N", min=1, help="A fixed number of seeds, counted from 20.")] = None,
    most_seeds: Annotated[
        int | None, Option(metavar="N", help="Stop adding seeds for open claims at 6, 12 or 24 (the default).")
    ] = None,
    tables: Annotated[
        Path | None, Option(metavar="DIR", help="Go on from the tables in an earlier reproduction's figures/.")
    ] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="Epochs on digits and recordings; not an agent's.")] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Draw a paper's figures, with a verdict on each claim."""
    _become_parent()
    from prl_keras.papers import reproduction

    stimuli = {"data": data, "audio": audio, "photos": photos, "shapes": shapes}
    scale = given(None, None, **stimuli, seeds=seeds, most_seeds=most_seeds, epochs=epochs)
    verdicts = reproduction.reproduce(figures, out, quick=quick, tables=tables, jobs=jobs, scheduler=scheduler, **scale)
    for claim in verdicts.itertuples():
        typer.echo(f"{claim.figure}: {claim.claim}: {claim.verdict}")
    _done(out)


@app.command(epilog="Example: prl tune disparity --trials 10 --out runs/search")
def tune(
    subject: Subject,
    out: Out,
    data: Data = None,
    trials: Annotated[int | None, Option(metavar="N", help="Trials at most; 20, or Hyperband's own.")] = None,
    steps: Steps = None,
    epochs: Epochs = None,
    tuner: Annotated[str | None, Option(help="random (the default), grid, bayesian or hyperband.")] = None,
    objective: Annotated[
        str | None,
        Option(
            help="balanced (the default), bias, probe_accuracy, error_expected, error_all, or an agent's final_error."
        ),
    ] = None,
    seed: Annotated[
        int | None, Option(metavar="S", help="Fixes the tuner's draws. Trials train on --set 'seeds=[0, 1]'.")
    ] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    set_: Set = None,
) -> None:
    """Search settings with KerasTuner. Repeat the command to resume."""
    _become_parent()
    from prl_keras.tuning import search

    settings = given(
        subject, set_, data=data, trials=trials, steps=steps, epochs=epochs, tuner=tuner, objective=objective, seed=seed
    )
    best = search(settings, out=out, jobs=jobs, scheduler=scheduler)
    if best.get("learned", True):
        typer.echo("Best: " + ", ".join(f"{name} = {value}" for name, value in best["settings"].items()))
    else:
        typer.echo("No winner: the best setting hasn't learned. Train for more steps, or on more stimuli.")
    _done(out)


@app.command(epilog="Example: prl explore synthetic --agent novelty --out runs/bandit")
def explore(
    subject: WorldOrSubject,
    out: Out,
    agent: Annotated[str | None, Option(help="novelty (the default), random, or fixed with --set arm=NAME.")] = None,
    data: Annotated[
        str | None, Option(metavar="SRC", help="As for prl run; for shapes, tfds:shapes3d or 3dshapes.h5.")
    ] = None,
    seed: Seed = None,
    threads: Threads = None,
    set_: Set = None,
) -> None:
    """Let a bandit choose what a model learns from. Repeat the command to resume."""
    _run_one(given(subject, set_, learner="bandit", agent=agent, data=data, seed=seed), out, threads)


@app.command(epilog="Example: prl act vergence --agent active --seed 0 --out runs/agent")
def act(
    subject: Annotated[str, Argument(metavar="EXPERIMENT|FILE.toml", help="vergence, orienting, or a file.")],
    out: Out,
    agent: Annotated[
        str | None,
        Option(help="active (the default), random, untrained, frozen-active, frozen-prl or frozen-uniform."),
    ] = None,
    data: Data = None,
    steps: Steps = None,
    seed: Seed = None,
    threads: Threads = None,
    set_: Set = None,
) -> None:
    """Let an agent learn to see, and to move its eyes or its head. Repeat the command to resume."""
    _run_one(given(subject, set_, learner="agent", agent=agent, data=data, steps=steps, seed=seed), out, threads)


@app.command(epilog="Example: prl audit symmetry")
def audit(subject: Subject, data: Data = None, set_: Set = None) -> None:
    """Show what else differs between a task's levels, before any training."""
    configure()
    from prl_keras.studies.audits import audits

    for name, found in audits(given(subject, set_, data=data)).items():
        typer.echo(f"{name}\n{found}\n")


@app.command(epilog="Example: prl score runs/lab new_pictures/ --out scores.csv")
def score(
    folder: Folder,
    paths: Annotated[list[Path], Argument(metavar="FILE_OR_FOLDER...", help="Pictures or recordings.")],
    out: Annotated[Path, Option(metavar="FILE.csv", help="The table to write.")],
    codes: Annotated[bool, Option("--codes", help="Also give each file's code.")] = False,
    level: Annotated[str | None, Option(help="Show the files at this level of the run's manipulation.")] = None,
) -> None:
    """Give each file's error, energy and priority under a run, or under every run of a study."""
    configure()
    from prl_keras.core.files import write_table
    from prl_keras.runs import scoring

    scoring.check_replaceable(out)
    table = scoring.score(folder, paths, codes=codes, level=level)
    write_table(out, table)
    if (table["learned"].eq(False) & (table["method"] != "untrained")).any():
        typer.echo("Some of these runs have not learned, so their scores are no preferences: see the column learned.")
    typer.echo(f"Scores: {out}")


@app.command(epilog="Example: prl report runs/demo")
def report(folder: Folder) -> None:
    """Draw a folder's report again; for a study, gather its runs first."""
    configure()
    from prl_keras.stored import redraw

    _done(redraw(folder).parent)


@app.command(epilog="Example: prl export runs/k25 --out exported")
def export(
    folder: Folder,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default savedmodel/ in the folder.")] = None,
) -> None:
    """Write a run's SavedModel again."""
    configure()
    from prl_keras.stored import export_again

    typer.echo(f"SavedModel: {export_again(folder, out)}")
