"""What a part saves is what it does."""

import copy
import inspect

import pytest

import prl_keras as prl


class Scaled(prl.priorities.Priority):
    def __init__(self, factors=(1,), width=None, **kwargs):
        super().__init__(**kwargs)
        self.factors, self.width, self.total = factors, width, None

    def build(self, input_shape):
        self.total = self.add_state("total")

    def widen(self, width):
        self.width = width


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (prl.selectors.TopK, "k"),
        (prl.selectors.Uniform, "epsilon"),
        (prl.priorities.SimilarityNovelty, "components"),
        (prl.priorities.SimilarityNovelty, "kind"),
        (prl.manipulations.Symmetry, "variants"),
        (lambda: prl.models.SparseAutoencoder((4,)), "sparsity"),
        (lambda: prl.Prioritized(prl.models.SparseAutoencoder((4,))), "selector"),
        (Scaled, "factors"),
        (Scaled, "unheard_of"),
    ],
)
def test_a_part_cannot_be_changed_from_outside(make, name):
    part = make()
    with pytest.raises(prl.UserError, match=f"{name} can't be changed.*Make a new one"):
        setattr(part, name, 5)
    part.trainable = False  # Keras's own attributes stay free


def test_parts_that_were_given_one_list_keep_what_it_held_then():
    shared, parts = [0, 1], []
    for more in (2, 3):
        parts.append((prl.manipulations.Disparity(shared), Scaled(shared)))
        shared.append(more)
    for (manipulation, priority), held in zip(parts, ([0, 1], [0, 1, 2]), strict=True):
        assert manipulation.get_config()["pixels"] == list(manipulation.shifts) == held
        assert priority.get_config()["factors"] == list(priority.factors) == held


def test_what_a_part_changes_in_itself_is_saved():
    part = Scaled([1, 2])
    part.build((None,))
    part.widen(3)
    part.factors[0] = 7
    assert part.get_config() == copy.deepcopy(part).get_config() == {"factors": [7, 2], "width": 3}


def test_arguments_that_are_passed_on_by_position_are_kept():
    class Mine(prl.selectors.TopK):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)

    for again in (copy.deepcopy(Mine(7, epsilon=0.5)), Mine.from_config(Mine(7, epsilon=0.5).get_config())):
        assert (again.k, again.epsilon) == (7, 0.5)


def test_a_shipped_parts_tables_are_read_only():
    with pytest.raises(ValueError, match="read-only"):
        prl.manipulations.Blur([0, 1]).sigmas[1] = 2


def test_help_shows_the_constructors_arguments():
    assert list(inspect.signature(prl.selectors.TopK).parameters) == ["k", "epsilon", "kwargs"]
