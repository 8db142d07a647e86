"""`row_metric` and `count_metric`: metrics that users define by a formula."""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, get_args, overload

import numpy as np
from numpy.typing import ArrayLike

from gpueval import archive
from gpueval.exceptions import InputError, with_prefix
from gpueval.formulas.count_ratios import Counts
from gpueval.formulas.elementwise import Measurement, undefined_where
from gpueval.formulas.expressions import (
    INPUT,
    Expression,
    Operand,
    as_data,
    evaluated,
    from_data,
    parameters_of,
    substituted,
)
from gpueval.formulas.registry import UNBOUNDED, Direction, Metric, OwnName, mean_of_term
from gpueval.formulas.sums import Term
from gpueval.tallies.confusion import Confusion
from gpueval.tallies.errors import Errors
from gpueval.tallies.multilabel import MultilabelConfusion

MOST_NAME_LETTERS = 100
_INPUTS = {"row": ("y", "p"), "count": Counts._fields}

Formula = Callable[..., Operand]


class OwnMetric(Metric):
    """A user's metric, as `row_metric` and `count_metric` return it.

    It holds the traced formula, and not the function that it came from. It is never in the registry.
    """

    def __init__(self, name: str, kind: str, best: Direction, steps: Sequence[Sequence[str | float]]) -> None:
        """Check every argument, since they may come from a saved file."""
        if not (
            isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= MOST_NAME_LETTERS
        ):
            raise InputError(
                f"a metric's name is 1 to {MOST_NAME_LETTERS} printable letters, not {name!r:.120}",
                option="name",
            )
        if best not in get_args(Direction):
            raise InputError(
                f'best must be "higher", "lower", "nearest zero" or "none", not {best!r:.120}', option="best"
            )
        self._kind = kind
        self._input_of = {name: name for name in _INPUTS[kind]}  # by the function's parameters
        self.expression = from_data(steps, _INPUTS[kind])
        if kind == "row":
            # The sum is named for the formula, so that sums of different formulas are never added.
            term = Term(f"formula {self.expression.digest.hex()}", lambda y, p: self.expression)
            mean = partial(mean_of_term, term=term, undefined_when="its formula is not finite on some row")
            super().__init__(mean, best, UNBOUNDED, needs=[term], is_mean=True, of_positive=True)
        else:
            super().__init__(self._of_counts, best, UNBOUNDED, of_positive=True)
        self.tally = Errors if kind == "row" else Confusion
        self.name = OwnName(name, self)
        self.__name__ = str(name)
        self.__doc__ = None

    def _of_counts(self, tally: Confusion) -> Measurement:
        def values_of(counts: Counts) -> np.ndarray:
            return np.add(evaluated(self.expression, counts._asdict()), np.zeros(np.shape(counts.tp)))

        if isinstance(tally, MultilabelConfusion):
            return tally.mean_over_labels(
                values_of(tally._per_class), "its formula is not finite for some label"
            )
        value = values_of(tally._of_positive(tally._per_class))
        return undefined_where(~(abs(value) < math.inf), "its formula is not finite here", Measurement(value))

    def __call__(self, *values: ArrayLike, **named: ArrayLike) -> Any:
        """Return the formula's value, as the original function would. Another formula may call it too."""
        standard = _INPUTS[self._kind]
        # The standard names work whatever the function called its parameters.
        input_of = {name: name for name in standard} if {*named} <= {*standard} else self._input_of
        inputs: dict[str, Any] = dict(zip(self._input_of.values(), values))
        inputs |= {input_of.get(name, name): value for name, value in named.items()}
        read = {step.value for step in self.expression.steps if step.operation == INPUT}
        if len(values) > len(standard) or not read <= {*inputs} <= {*standard}:
            raise TypeError(
                f"the metric is called as {self.__name__}({', '.join(self._input_of)}); any other parameter "
                "of its function was fixed when the metric was made"
            )
        is_traced = any(isinstance(value, Expression) for value in inputs.values())
        return (substituted if is_traced else evaluated)(self.expression, inputs)

    @property
    def __signature__(self) -> inspect.Signature:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature([inspect.Parameter(name, kind) for name in self._input_of])

    def __repr__(self) -> str:
        formula = self.expression.digest.hex()[:16]
        return f"<{self._kind}_metric {self.__name__!r}, best {self.direction}, formula {formula}>"

    def state(self) -> archive.State:
        steps = as_data(self.expression)
        return {"name": self.__name__, "kind": self._kind, "best": self.direction, "steps": steps}

    def __reduce__(self) -> tuple[Any, ...]:
        return *archive.pickled("metric", self.state()), self._input_of

    def __setstate__(self, input_of: dict[str, str]) -> None:
        self._input_of = input_of


def _traced(kind: str, best: Direction, name: str | None, formula: Formula) -> OwnMetric:
    name = name or str(getattr(formula, "__name__", "<lambda>"))
    inputs = _INPUTS[kind]
    if not callable(formula):
        raise InputError(f'{kind}_metric takes a function, and its options by name, as in best="lower"')
    if name == "<lambda>":
        raise InputError(
            f"this formula has no name; give one, as in {kind}_metric(formula, name=...)", option="name"
        )
    input_of = parameters_of(formula, inputs)
    try:
        steps = as_data(Expression.of(formula(*map(Expression.input, input_of.values()))))
    except InputError as error:
        raise with_prefix(f"the formula of {name!r} cannot be compiled: ", error) from error
    except (TypeError, AttributeError, OverflowError) as error:
        raise InputError(
            f"the formula of {name!r} cannot be compiled: {error}. It takes ({', '.join(inputs)}) as single "
            "numbers, and returns one by arithmetic and numpy's functions, such as np.where"
        ) from error
    metric = OwnMetric(name, kind, best, steps)
    metric._input_of = input_of
    return metric


@overload
def row_metric(formula: Formula, *, best: Direction = ..., name: str | None = ...) -> OwnMetric: ...
@overload
def row_metric(*, best: Direction = ..., name: str | None = ...) -> Callable[[Formula], OwnMetric]: ...
def row_metric(
    formula: Formula | None = None, *, best: Direction = "lower", name: str | None = None
) -> OwnMetric | Callable[[Formula], OwnMetric]:
    """Return a metric that is the weighted mean of `formula(y, p)` over the rows. It serves as a decorator.

    The formula is called once, on stand-ins that record its arithmetic, which is then compiled for the CPU or
    the GPU. It may use numbers, `+ - * / **`, `abs`, comparisons joined by `& | ~`, and numpy's `where`,
    `abs`, `minimum`, `maximum`, `clip`, `sqrt`, `square`, `exp`, `log`, `log1p` and `sign`, in at most 200
    steps. If it is not finite on some row, the metric is NaN.

    Args:
        formula: A function of one row's truth y and its prediction or score p. When the call that uses the
            metric has a `pos_label`, y is 1 for that class and 0 for the rest.
        best: Which values are the best: "lower", "higher", "nearest zero" or "none".
        name: The metric's name in reports. The default is the function's name, so a lambda needs one.

    Returns:
        The metric, to pass wherever a metric's name is taken. It can still be called like the function.
        Without `formula`, a decorator that makes the metric.

    Raises:
        InputError: The formula uses something else, such as `if`. The message says what to write instead.

    >>> import numpy as np, gpueval as ge
    >>> @ge.row_metric(best="lower")
    ... def shortfall(y, p):
    ...     return np.where(p < y, 3 * (y - p), p - y)
    >>> ge.evaluate([1, 2], [0, 3], metrics=["mae", shortfall]).value("shortfall")
    2.0
    """
    return partial(_traced, "row", best, name) if formula is None else _traced("row", best, name, formula)


@overload
def count_metric(formula: Formula, *, best: Direction = ..., name: str | None = ...) -> OwnMetric: ...
@overload
def count_metric(*, best: Direction = ..., name: str | None = ...) -> Callable[[Formula], OwnMetric]: ...
def count_metric(
    formula: Formula | None = None, *, best: Direction = "higher", name: str | None = None
) -> OwnMetric | Callable[[Formula], OwnMetric]:
    """Return a metric that is `formula(tp, fp, fn, tn)` of the positive class. It serves as a decorator.

    The formula may use what that of a `row_metric` may. Where it is not finite, the metric is NaN, and a
    threshold search rules that threshold out.

    Args:
        formula: A function of the four counts. With `sample_weight`, each count is a sum of weights.
            Parameters that are named tp, fp, fn and tn may come in any order.
        best: Which values are the best: "higher", "lower", "nearest zero" or "none".
        name: The metric's name in reports. The default is the function's name, so a lambda needs one.

    Returns:
        The metric, to pass wherever a metric's name is taken, including as the objective or a constraint of
        `best_threshold`. It can still be called like the function. Without `formula`, a decorator that makes
        the metric.

    >>> import gpueval as ge
    >>> @ge.count_metric(best="higher")
    ... def profit(tp, fp, fn, tn):
    ...     return 40 * tp - 7 * fp
    >>> ge.best_threshold([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], profit)[:2]
    (0.4, 73.0)
    """
    return partial(_traced, "count", best, name) if formula is None else _traced("count", best, name, formula)
