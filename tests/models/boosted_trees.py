"""A model as a contributor would add it: this one file, and one entry in `MODELS`."""

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

from jaccal.models.amounts import NumberDistribution
from jaccal.models.conditional import ConditionalModel, Distribution

STAGES, RATE, RESIDUALS = 30, 0.2, 25


@dataclass(frozen=True)
class Tree:
    """The arrays of one of scikit-learn's trees, as a stored model holds no objects."""

    inputs: np.ndarray
    cuts: np.ndarray
    children: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, fitted):
        tree = fitted.tree_
        children = np.c_[tree.children_left, tree.children_right]
        return cls(tree.feature.copy(), tree.threshold.copy(), children, tree.value.flatten())

    def predict(self, inputs):
        rows, nodes = np.arange(len(inputs)), np.zeros(len(inputs), int)
        while (is_inner := self.children[nodes, 0] >= 0).any():
            goes_right = inputs[rows, self.inputs[nodes].clip(0)] > self.cuts[nodes]
            nodes = np.where(is_inner, self.children[nodes, goes_right.astype(int)], nodes)
        return self.values[nodes]


@dataclass(frozen=True)
class Forest:
    """One question's trees: a row of them for each level's log-odds, or one for a number."""

    trees: tuple[tuple[Tree, ...], ...]
    levels: np.ndarray
    numbers: np.ndarray  # Empty unless the question is a number. Sorted, with each one's level.
    residuals: np.ndarray

    def scores(self, inputs):
        return RATE * np.array([sum(t.predict(inputs) for t in own) for own in self.trees]).T


@dataclass(frozen=True)
class BoostedTrees(ConditionalModel):
    name = "boosted trees"
    prior = 0.5
    draw_weight = 3.0

    forests: tuple[Forest | None, ...]

    @classmethod
    def fit(cls, training):
        questions = range(len(training.targets))
        return cls(tuple(_forest(training, q) if training.targets[q] else None for q in questions))

    def predict(self, question, known):
        if not (forest := self.forests[question]):
            return None
        scores, width = forest.scores(_inputs(known, question)), known.layout.widths[question]
        if len(forest.numbers):
            amounts = scores + forest.residuals
            levels = forest.levels[np.searchsorted(forest.numbers[:-1], amounts)]
            chances = np.full(amounts.shape, 1 / RESIDUALS)
            numbers = NumberDistribution(levels, amounts, chances, scores[:, 0])
            return Distribution(numbers.by_level(width), numbers)
        odds = np.exp(np.c_[0 * scores, scores] if len(forest.levels) == 2 else scores)
        chances = np.zeros((len(known), width), np.float32)
        chances[:, forest.levels] = odds / odds.sum(axis=1, keepdims=True)
        return Distribution(chances)


def _inputs(table, question):
    """The other questions' levels, with numbers as numbers."""
    inputs = table.levels.astype(np.float32)
    for number in table.layout.numbers:
        inputs[:, number] = np.nan_to_num(table.amounts_of(number), nan=-1e9)
    return np.delete(inputs, question, axis=1)


def _forest(training, question):
    rows = np.flatnonzero(training.responses.levels[:, question] >= 0)
    table = training.responses.take(rows)
    inputs, levels, numbers = (
        _inputs(table, question),
        table.levels[:, question],
        table.amounts_of(question),
    )
    if len(np.unique(levels)) < 2:
        return None
    kind = GradientBoostingClassifier if numbers is None else GradientBoostingRegressor
    fitted = kind(init="zero", n_estimators=STAGES, learning_rate=RATE, random_state=training.seed)
    fitted.fit(inputs, levels if numbers is None else numbers, training.weights[rows])
    trees = tuple(tuple(map(Tree.of, own)) for own in fitted.estimators_.T)
    if numbers is None:
        return Forest(trees, fitted.classes_, np.zeros(0), np.zeros(0))
    order, places = np.argsort(numbers), (np.arange(RESIDUALS) + 0.5) / RESIDUALS
    return Forest(
        trees, levels[order], numbers[order], np.quantile(numbers - fitted.predict(inputs), places)
    )
