"""A 3×3 convolution of stride 2, written as few matrix products.

Along one axis, output i is w0·x[2i] + w1·x[2i+1] + w2·x[2i+2], so three outputs take nine multiplications.
Winograd's minimal filtering takes seven, by multiplying sums of taps with sums of inputs; on both axes, that is
49 in place of 81. Each multiplication is a product of matrices over the channels, so the sums cost little beside it.

A *term* adds up a few such multiplications, and each output is a signed sum of terms.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

Size = tuple[int, int]
# With fewer channels, Winograd's sums cost more than the multiplications that they save.
_MIN_CHANNELS = 8
# Beyond this many outputs, a matrix of weights for each term outweighs a small batch.
_MAX_POSITIONS = 256


class _Term(NamedTuple):
    """Σ over m of (taps[m] · w)(inputs[m] · x), which is added to each output with its factor in `outputs`."""

    taps: Sequence[Sequence[float]]
    inputs: Sequence[Sequence[float]]
    outputs: Sequence[float]


_PLAIN = [_Term(taps=[[1, 0, 0], [0, 1, 0], [0, 0, 1]], inputs=[[1, 0, 0], [0, 1, 0], [0, 0, 1]], outputs=[1])]
# F(3, 2) on the outer taps. The middle tap's three multiplications join terms that exist anyway.
_WINOGRAD = [
    _Term(taps=[[1, 0, 0], [0, 1, 0]], inputs=[[1, 0, 0, 0, -1, 0, 0], [0, 1, 0, -1, 0, 0, 0]], outputs=[1, 0, 0]),
    _Term(taps=[[0.5, 0, 0.5], [0, 1, 0]], inputs=[[0, 0, 1, 0, 1, 0, 0], [0, 0, 0, 1, 0, 0, 0]], outputs=[1, 1, 1]),
    _Term(taps=[[0.5, 0, -0.5]], inputs=[[0, 0, -1, 0, 1, 0, 0]], outputs=[1, -1, 1]),
    _Term(taps=[[0, 0, 1], [0, 1, 0]], inputs=[[0, 0, -1, 0, 0, 0, 1], [0, 0, 0, -1, 0, 1, 0]], outputs=[0, 0, 1]),
]
# For outputs that are left over: the plain sum, in terms as deep as Winograd's, so that they share its groups.
_SINGLE = [
    _Term(taps=[[1, 0, 0]], inputs=[[1, 0, 0]], outputs=[1]),
    _Term(taps=[[0, 1, 0], [0, 0, 1]], inputs=[[0, 1, 0], [0, 0, 1]], outputs=[1]),
]


class Group(NamedTuple):
    """All the terms of a convolution that have one number of multiplications. They make one batched product.

    Attributes:
        taps: (terms·depth, 9), the sum of taps in each multiplication.
        inputs: (terms·depth, positions of the large map), the sum of inputs in each.
        outputs: (terms, positions of the small map), each term's factor in each output.
        shares_weights: Whether every term takes the kernel as it is, and one product serves them all.
    """

    taps: np.ndarray
    inputs: sparse.csr_array
    outputs: sparse.csr_array
    shares_weights: bool = False

    @property
    def terms(self) -> int:
        """The number of terms."""
        return self.outputs.shape[0]

    @property
    def depth(self) -> int:
        """The number of multiplications in each."""
        return len(self.taps) // self.terms


@cache
def product_groups(pad: Size, small: Size, large: Size, channels: int) -> tuple[Group, ...]:
    """Return the groups whose terms add up to a convolution.

    Args:
        pad: The zeros before the first row and the first column.
        small: The output's height and width.
        large: The input's.
        channels: The input's channels.
    """
    is_small = math.prod(small) <= _MAX_POSITIONS
    winograd = is_small and channels >= _MIN_CHANNELS
    rows, columns = (_along_axis(*axis, winograd) for axis in zip(pad, small, large, strict=True))
    groups = _merged([_crossed(down, across) for down, across in itertools.product(rows, columns)])
    return tuple(Group(group.taps, group.inputs, group.outputs, shares_weights=not is_small) for group in groups)


def _along_axis(pad: int, small: int, large: int, winograd: bool) -> tuple[Group, ...]:
    """The groups of a convolution in one dimension."""
    tiles = [(start, _PLAIN) for start in range(small)]
    if winograd:
        # Single outputs come first, where padding spares one of their multiplications.
        singles = small % 3
        tiles = [(start, _SINGLE) for start in range(singles)]
        tiles += [(start, _WINOGRAD) for start in range(singles, small, 3)]
    terms = [
        Group(np.array(term.taps), _placed(term.inputs, 2 * start - pad, large), _placed([term.outputs], start, small))
        for start, tile in tiles
        for term in tile
    ]
    return _merged([term for term in terms if term.inputs.nnz])


def _placed(factors: Sequence[Sequence[float]], start: int, size: int) -> sparse.csr_array:
    """`factors` as the columns from `start` on of a matrix with `size` columns. Those outside it meet zeros."""
    return sparse.csr_array(np.array(factors) @ np.eye(len(factors[0]), size, start))


def _crossed(down: Group, across: Group) -> Group:
    """The terms in two dimensions: each of `down` with each of `across`."""
    order = np.arange(len(down.taps) * len(across.taps)).reshape(down.terms, down.depth, across.terms, across.depth)
    by_term = order.swapaxes(1, 2).ravel()
    inputs = sparse.kron(down.inputs, across.inputs, "csr")
    outputs = sparse.kron(down.outputs, across.outputs, "csr")
    return Group(np.kron(down.taps, across.taps)[by_term], inputs[by_term], outputs)


def _merged(groups: Sequence[Group]) -> tuple[Group, ...]:
    """One group for each depth."""
    by_depth = defaultdict(list)
    for group in groups:
        by_depth[group.depth].append(group)
    return tuple(
        Group(np.vstack(taps, dtype=np.float32), sparse.vstack(inputs, "csr"), sparse.vstack(outputs, "csr"))
        for taps, inputs, outputs, _ in (zip(*same, strict=True) for same in by_depth.values())
    )
