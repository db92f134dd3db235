import functools
import gc
import http.server
import os
import pickle
import signal
import tempfile
import threading
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import prl_keras as prl
from prl_keras.core import warm

_scratch = tempfile.TemporaryDirectory()
_kept = warm.Kept()
os.environ.update(
    NO_GCE_CHECK="true",
    MPLBACKEND="agg",
    PRL_CACHE=f"{_scratch.name}/cache",
    TFDS_DATA_DIR=f"{_scratch.name}/tfds",
    TF_XLA_FLAGS=f"--tf_xla_persistent_cache_directory={_scratch.name}/xla",
    no_proxy="127.0.0.1",
)
prl.configure(threads=1)
# A suite started in the background ignores Ctrl-C, and the commands that it tests would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

import keras  # noqa: E402
import tensorflow as tf  # noqa: E402

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_unconfigure():
    _scratch.cleanup()


@pytest.fixture(autouse=True)
def seeded():
    """Plain Keras layers draw from the global seed, which would otherwise depend on the tests that ran before."""
    keras.utils.set_random_seed(int(os.environ.get("PRL_TEST_SEED", 0)))


@pytest.fixture(autouse=True)
def earlier_objects_frozen():
    """Each full collection would otherwise scan the graphs of all earlier tests, which takes minutes in all."""
    gc.freeze()


@pytest.fixture
def real_data():
    if "PRL_TEST_DATA" not in os.environ:
        pytest.skip("PRL_TEST_DATA doesn't name a folder with mnist/ and fsdd/")
    return Path(os.environ["PRL_TEST_DATA"])


@pytest.fixture
def served(tmp_path):
    """A folder, and the loopback address at which it is served."""

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *args):
            pass

    folder = tmp_path / "served"
    folder.mkdir()
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def in_this_process(monkeypatch):
    """Do a study's or a search's jobs here, as one warm worker would, since a fresh process takes seconds to start."""
    from prl_keras.runs.workers.worker import Worker

    turn = threading.Lock()
    _kept.shelves["task"].clear()  # tests give one name to different data

    def do(worker, job, progress=lambda done: None):
        try:
            with turn, warm.keeping(_kept):
                pickle.loads(job)(progress=progress)
        except prl.UserError as error:
            return str(error)

    monkeypatch.setattr(Worker, "do", do)


@pytest.fixture
def meanwhile(monkeypatch):
    """Makes something happen once, just as the next study or reproduction starts its runs."""
    from prl_keras.studies import cells

    events, execute = [], cells.execute

    def after_events(*args):
        while events:
            events.pop()()
        execute(*args)

    monkeypatch.setattr(cells, "execute", after_events)
    return events.append


@pytest.fixture
def miniature(monkeypatch, tmp_path, in_this_process):
    """Whatever runs gets little data and a model that compiles at once, and writes to a scratch folder."""
    from prl_keras.pipelines.sources import bundled, lookup
    from prl_keras.settings import length

    for name in ("sample_digits", "sample_vowels"):
        small = getattr(bundled, name)().limited(250, 60)
        monkeypatch.setattr(lookup, name, lambda small=small: small)
    monkeypatch.setattr(prl.Task, "network", {"name": "SparseAutoencoder", "latent": 4})
    monkeypatch.setattr(length, "DEFAULT_STEPS", 30)
    monkeypatch.chdir(tmp_path)
