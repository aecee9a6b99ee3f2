"""A sum of decision trees, such as gradient boosting gives."""

from functools import cached_property
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from coefficients.model.predictor import Columns, Explained, Grouped, Stored
from windows.arrays import Array, Floats

_NODE_FIELDS = ("column", "threshold", "null_left", "left", "right", "value")
_Index = Annotated[int, Field(ge=-1, lt=2**31)]  # a larger one would not fit an array


class Tree(Stored):
    """Nodes as parallel lists. The root is first, and children come after their parent."""

    column: list[_Index] = Field(min_length=1)  # an index into `Trees.columns`, or -1 at a leaf
    threshold: list[float]  # values up to it go left
    null_left: list[bool]
    left: list[_Index]
    right: list[_Index]
    value: list[float]  # at a split, the mean of its leaves over the training rows

    @model_validator(mode="after")
    def _is_a_tree(self) -> Self:
        size = len(self.column)
        if any(len(getattr(self, part)) != size for part in _NODE_FIELDS):
            raise ValueError("a tree's lists must be equally long")
        splits = [node for node in range(size) if self.column[node] >= 0]
        if not all(node < self.left[node] < size and node < self.right[node] < size for node in splits):
            raise ValueError("a node's children must come after it")
        return self


class _Nodes(NamedTuple):
    """All trees' nodes in one table, in which a leaf leads to itself. Unsigned indices are faster."""

    roots: Array
    source: Array  # a column of the values, which are stacked twice: nulls as lowest, then as highest
    threshold: Floats
    children: Array  # left and right, alternating
    gain: Floats  # the change in value on going to that child
    variable: Array
    root_values: float
    depth: int


class Trees(Grouped):
    """Each split credits its variable with the change in value along the row's path."""

    type: Literal["trees"] = "trees"
    columns: list[str] = Field(min_length=1)
    intercept: float
    trees: list[Tree] = Field(min_length=1)

    @model_validator(mode="after")
    def _knows_its_columns(self) -> Self:
        if any(max(tree.column) >= len(self.columns) for tree in self.trees):
            raise ValueError("a tree splits on a column that is not listed")
        return self

    @property
    def reads(self) -> list[str]:
        return self.columns

    @cached_property
    def _nodes(self) -> _Nodes:
        sizes = [len(tree.column) for tree in self.trees]
        roots = np.cumsum([0, *sizes[:-1]])
        column, threshold, null_left, left, right, value = (
            np.concatenate([getattr(tree, part) for tree in self.trees]) for part in _NODE_FIELDS
        )
        leaf, node = column < 0, np.arange(len(column))
        children = np.where(leaf, node, np.array([left, right]) + np.repeat(roots, sizes)).T
        column = np.maximum(column, 0)
        depth, level = 0, roots
        while len(level := np.unique(children[level[~leaf[level]]])):
            depth += 1
        return _Nodes(
            roots=roots.astype(np.uint32),
            source=np.where(null_left, column, column + len(self.columns)).astype(np.uint32),
            threshold=threshold,
            children=children.ravel().astype(np.uint32),
            gain=(value[children] - value[:, None]).ravel(),
            variable=np.array(self.places, np.uint32)[column],
            root_values=float(value[roots].sum()),
            depth=depth,
        )

    def explain(self, columns: Columns) -> Explained:
        from coefficients.model.tree_walk import walk

        nodes, values = self._nodes, np.array([columns[name] for name in self.columns], np.float64)
        stacked = np.empty((values.shape[1], 2 * len(values)))
        stacked.T[: len(values)], stacked.T[len(values) :] = np.fmax(values, -np.inf), np.fmin(values, np.inf)
        tables = nodes.roots, nodes.source, nodes.threshold, nodes.children, nodes.gain, nodes.variable
        credits = walk(stacked, tables, nodes.depth, len(self.variables) + 1)
        log_odds = self.intercept + nodes.root_values + np.add.accumulate(credits)[-1]
        return Explained(log_odds, credits[:-1])
