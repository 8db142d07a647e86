"""Calls a function here and in scikit-learn: both must refuse, or give the same shapes and values."""

import warnings
from itertools import product

import numpy as np
from sklearn import metrics as sk

import gpueval as ge


def grid(**choices):
    return [dict(zip(choices, values)) for values in product(*choices.values())]


def weightings(rows):
    """Return three choices of weights: none, fractions, and whole numbers with zeros."""
    random = np.random.default_rng(rows)
    return [None, random.uniform(0.1, 3, rows), np.r_[0, 1, random.integers(0, 4, rows)][:rows]]


def _outcome(function, arguments, options, refusals):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if function.__name__ != "confusion_matrix":  # scikit-learn leaks this one from its own call to that
            warnings.filterwarnings("ignore", "A single label was found")
        try:
            value = function(*arguments, **options)
        except refusals as error:
            return error, None
    return value, any(issubclass(warning.category, UserWarning) for warning in caught)


def assert_same(ours, theirs, context):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs), context
        assert_same(tuple(ours.values()), tuple(theirs.values()), context)
    elif isinstance(theirs, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair, context)
    elif theirs is None or isinstance(theirs, str):
        assert ours == theirs, context
    else:
        assert type(ours) is (np.ndarray if np.ndim(theirs) else float), context
        assert np.shape(ours) == np.shape(theirs), context
        # scikit-learn gets some counts by subtraction, which leaves it a residue where we have zero.
        np.testing.assert_allclose(ours, theirs, rtol=1e-11, atol=1e-12, err_msg=context)


def compare(name, *arguments, **options):
    """Compare one call with scikit-learn's, and return whether there was a value to compare."""
    theirs, they_warn = _outcome(
        getattr(sk, name), arguments, options, (ValueError, TypeError, NotImplementedError)
    )
    ours, we_warn = _outcome(getattr(ge.metrics, name), arguments, options, ge.InputError)
    context = f"{name}, {options}: ours {ours!r}, theirs {theirs!r}"
    assert isinstance(ours, Exception) == isinstance(theirs, Exception), context
    if isinstance(theirs, Exception):
        return False
    assert_same(ours, theirs, context)
    assert we_warn == they_warn, f"only {'we' if we_warn else 'they'} warn: {context}"
    return True


def compare_all(name, data_sets, options):
    compared = [
        compare(name, *data, **chosen, **({} if weights is None else {"sample_weight": weights}))
        for data in data_sets
        for chosen in options
        for weights in (weightings(len(data[0])) if name not in ("max_error", "auc") else [None])
    ]
    assert any(compared), "every call was refused"
