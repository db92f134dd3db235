"""If one of these fails, TensorFlow or Keras has changed something private: mend `core/internals.py`."""

import re
from pathlib import Path

import keras
import keras_tuner
import numpy as np
import pytest
import tensorflow as tf
from helpers import ROOT
from keras import layers

import prl_keras as prl
from prl_keras.core import internals

X = tf.constant([[1.0, 0.0], [0.0, 0.0]])


def test_no_other_file_uses_a_private_name_of_the_libraries():
    private = re.compile(r"keras\.src|__internal__|tensorflow\.(python|compiler)|\b_keras_|(?<!self)\._[a-z]")
    package = ROOT / "prl_keras"
    files = [*package.glob("training/*.py"), *package.glob("models/*.py"), package / "pipelines" / "plan.py"]
    found = [line.strip() for file in files for line in file.read_text("utf-8").splitlines() if private.search(line)]
    assert [line for line in found if "._fields" not in line] == []  # a record's own


@pytest.mark.parametrize("xla", [False, True])
def test_a_trace_knows_whether_it_is_for_xla(xla):
    assert bool(tf.function(internals.is_tracing_for_xla, jit_compile=xla, autograph=False)()) is xla


def test_the_barrier_reaches_xla_and_changes_no_value():
    function = tf.function(internals.optimization_barrier, jit_compile=True, autograph=False)
    np.testing.assert_array_equal(function(X), X)
    assert "opt-barrier" in function.experimental_get_compiler_ir(X)("hlo")


def test_keras_names_layers_again_from_earlier_counts():
    counts = internals.name_counts()
    names = [layers.Dense(1).name for _ in range(2)]
    internals.set_name_counts(counts)
    assert layers.Dense(1).name == names[0] != names[1]


def test_keras_says_which_models_allow_xla():
    assert internals.allows_xla(keras.Sequential([layers.Dense(1)]))
    assert not internals.allows_xla(keras.Sequential([layers.StringLookup(vocabulary=["a"])]))


def test_layers_and_metrics_are_found():
    dense = layers.Dense(1)
    model = keras.Sequential([keras.Sequential([dense])])
    model.spread = keras.metrics.Mean()
    model.compile(loss="mse", metrics=["mae"])
    assert {model, dense} <= set(internals.all_layers(model))
    assert internals.own_metrics(model) == [model.spread]


def test_compiled_metrics_are_built_without_an_update():
    model = keras.Sequential([layers.Identity()])
    model.compile(loss="mse", metrics=["mae"])
    internals.build_compiled_metrics(model, X, X + 1)
    assert float(model.get_metrics_result()["mae"]) == 0


def test_a_nested_models_output_is_found_in_the_outer_graph():
    class OwnCall(keras.Model):
        def call(self, x):
            return 2 * super().call(x)

    inner = keras.Sequential([keras.Input((2,)), layers.Rescaling(3.0)])
    graph = internals.layer_graph(keras.Sequential([keras.Input((2,)), layers.Rescaling(2.0), inner]))
    (output,) = internals.outputs_in_graph(graph, inner)
    np.testing.assert_array_equal(keras.Model(graph.input, output)(X), 6 * X)
    assert internals.layer_graph(graph) is graph
    assert internals.layer_graph(OwnCall(graph.input, output)) is None


def test_adams_moments_are_found():
    adam, variables = keras.optimizers.Adam(beta_1=0.5, beta_2=0.75), [keras.Variable(0.0), keras.Variable(0.0)]
    adam.apply([tf.constant(1.0), tf.constant(4.0)], variables)
    assert [float(moment.numpy()) for moment in internals.adam_moments(adam, variables[1])] == [2, 4]


def test_keras_still_has_what_a_self_building_model_overrides_and_resets():
    model = internals.SelfBuildingModel()
    assert callable(keras.Model._maybe_symbolic_build)
    assert vars(model)["_initial_epoch"] is None


def test_activity_regularisers_are_diverted_and_put_back():
    regularizer, seen = keras.regularizers.L1(1.0), []
    model = keras.Sequential([keras.Input((2,)), layers.Identity(activity_regularizer=regularizer)])
    with internals.divert_activity_regularizers(model, lambda *call: seen.append(call) or tf.constant(6.0)):
        model(X)
    assert [call[0] for call in seen] == [regularizer] == [model.layers[0].activity_regularizer]
    assert [float(loss) for loss in model.losses] == [3], "Keras no longer divides a penalty by the batch size"


def test_masks_ranks_and_logits_are_as_the_losses_have_them():
    assert internals.mask_of(layers.Masking()(X)).numpy().tolist() == [True, False]
    assert internals.mask_of(X + 1) is None
    assert [part.shape for part in internals.match_ranks(X[:, 0], X[:, :1])] == [(2, 1), (2, 1)]
    certain = internals.as_column(keras.activations.sigmoid(tf.constant([50.0])))
    assert float(keras.losses.binary_crossentropy(tf.zeros((1, 1)), certain)[0]) == pytest.approx(50)


def test_keras_matches_losses_to_outputs_without_calling_or_logging_them():
    matcher = internals.LossMatcher({"b": "mae", "a": "mse"}, {"a": 2.0, "b": 3.0}, output_names=["a", "b"])
    matches = matcher.match({"a": X, "b": X + 1}, [X + 2, X + 3], None)
    found = [(match.loss.name, int(match.target[1, 1]), int(match.output[1, 1]), match.factor) for match in matches]
    assert found == [("mse", 0, 2, 2), ("mae", 1, 3, 3)]
    assert [(mean.name, float(mean.count.numpy())) for mean in matcher.trackers] == [("a_loss", 0), ("b_loss", 0)]


def test_a_datasets_steps_have_the_names_that_plans_expect():
    start = tf.data.Dataset.range(2)
    steps = {
        "Map": start.map(tf.abs),
        "ParallelMap": start.map(tf.abs, num_parallel_calls=2),
        "UnorderedMap": start.map(tf.abs, num_parallel_calls=2, deterministic=False),
        "Prefetch": start.prefetch(1),
        "Options": start.with_options(tf.data.Options()),
        "AssertCardinality": start.apply(tf.data.experimental.assert_cardinality(2)),
    }
    for name, dataset in steps.items():
        assert (internals.dataset_step(dataset), internals.dataset_inputs(dataset)) == (name, [start])


def end(oracle, trial):
    oracle.update_trial(trial.trial_id, {"loss": 0})
    trial.status = "COMPLETED"
    oracle.end_trial(trial)


def grid_tuner(folder):
    space = keras_tuner.HyperParameters()
    space.Choice("a", [1, 2, 3])
    return prl.tuning.GridSearch(lambda hp: None, objective="loss", hyperparameters=space, directory=folder)


def test_a_tuner_hands_over_a_callback_that_saves_weights(tmp_path):
    class Spy(keras_tuner.HyperModel):
        def build(self, hp):
            return keras.Sequential()

        def fit(self, hp, model, callbacks):
            paths.append(internals.weight_saver(callbacks).filepath)
            return 0.0

    paths = []
    keras_tuner.RandomSearch(Spy(), max_trials=1, directory=tmp_path).search()
    assert [Path(path).parent.name for path in paths] == ["trial_0"] and internals.weight_saver([object()]) is None


def test_a_reloaded_grid_goes_on_in_order_and_repeats_no_ended_trial(tmp_path):
    def next_value(tuner):
        trial = tuner.oracle.create_trial("tuner")
        end(tuner.oracle, trial)
        tuner.save()
        return trial.hyperparameters["a"]

    values = []
    for _ in range(3):
        tuner = grid_tuner(tmp_path)
        internals.forget_ended_retries(tuner.oracle)
        values.append(next_value(tuner))
    assert values == [1, 2, 3]


def test_hyperband_counts_the_trials_of_each_bracket(tmp_path):
    oracle = keras_tuner.Hyperband(lambda hp: None, "loss", max_epochs=9, directory=tmp_path).oracle
    oracle.hyperparameters.Float("a", 0, 1)
    brackets = []
    while (trial := oracle.create_trial("tuner")).status == "RUNNING":
        brackets.append(trial.hyperparameters["tuner/bracket"])
        end(oracle, trial)
    assert internals.hyperband_brackets(oracle) == np.bincount(brackets).tolist() and brackets[0] == max(brackets)
