"""What a formula takes from outside its table: matched to the right rows, and kept as it was."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from simulators import random_network

import netchoice as nc
from netchoice.models import storage

from_formula = nc.ConditionalLogit.from_formula


@pytest.fixture
def table(survey):
    return survey.sort_values("comfort")


@pytest.fixture
def network():
    edges, options = random_network(0)
    return nc.TemporalNetwork(edges, **options)


def assert_same_fit(model, expected):
    fit, expected = model.fit(), expected.fit()
    assert fit.nobs == expected.nobs
    assert_allclose(fit.params, expected.params, rtol=1e-7)


def test_a_series_gives_patsys_column(table):
    w = table["comfort"] * 1.0  # noqa: F841
    expected = patsy.dmatrix("0 + I(cost - w)", table)
    assert_allclose(from_formula("I(cost - w)", table).exog, expected)


@pytest.mark.parametrize("rows", ["all", "subset", "among", "drop"])
@pytest.mark.parametrize(
    "terms",
    [
        "{}",
        "I(cost - {})",
        "I(cost > {})",
        "I(cost > 1 and {} > 0)",
        "center({}):cost",
        "bs({}, df=4)",
        "C({} > 0)",
        "np.maximum(cost, {})",
        "np.where({} > 0, cost, 0)",
        "I(income * {}):C(mode)",
    ],
)
def test_a_series_is_the_column_with_its_labels(table, terms, rows):
    other = table.sample(frac=1, random_state=1)
    scope, options = {"w": other["comfort"], "other": other}, {}
    if rows == "subset":
        options = {"subset": table["week"] < 7}
    if rows == "drop":
        table = table.assign(exposure=table["exposure"].mask(table.index % 50 == 0))
        options = {"missing": "drop", "offset": "exposure"}

    def model(name):
        process = nc.Process(terms.format(name), f"{name} > -1" if rows == "among" else None)
        return from_formula(process, table, eval_env=scope, **options)

    assert_same_fit(model("w"), model("comfort"))
    assert_same_fit(model("other.comfort"), model("comfort"))


def test_series_as_the_outcome_a_choosers_trait_and_a_class(table, survey):
    y, w, rich = survey["chosen"], survey["comfort"], survey["income"]  # noqa: F841
    assert_same_fit(from_formula("y ~ rich:mode", table), from_formula("income:mode", table))
    scope, models = {"w": w, "array": table["comfort"].to_numpy()}, []
    for name in ("w", "comfort"):
        classes = {"all": "cost", "some": nc.Process("1", f"{name} > 0")}
        models.append(nc.MixtureLogit.from_formula(classes, table, eval_env=scope))
    assert models[0].loglike([-1, 0.5, 0.5]) == pytest.approx(models[1].loglike([-1, 0.5, 0.5]))
    classes = {"all": "cost", "some": nc.Process("1", "array > 0")}
    with pytest.raises(ValueError, match="array has no index"):
        nc.MixtureLogit.from_formula(classes, table, eval_env=scope)


def test_look_ups_arrays_and_functions(table):
    fare = table.groupby("mode")["cost"].mean()
    w, array = table["comfort"], table["comfort"].to_numpy()  # noqa: F841

    def less(x):
        return x - w

    own = table.assign(fare=table["mode"].map(fare), gap=table["cost"] - w)
    for term in ("less(cost)", "I(cost - array)"):
        model = from_formula(f"mode.map(fare) + {term}", table)
        assert_same_fit(model, from_formula("fare + gap", own))


@pytest.mark.parametrize("term", ["w", "I(cost > w)", "np.fmax(cost, w)", "less(cost)"])
@pytest.mark.parametrize("spoil", [lambda w: w[1:], lambda w: w.set_axis(w.index // 2)])
def test_other_labels_are_an_error(table, term, spoil):
    w = spoil(table["comfort"])

    def less(x):
        return x - w

    with pytest.raises(ValueError, match=r"index.*does not match.*as a column"):
        from_formula(term, table)


def test_without_an_index_a_series_is_refused(survey, network, tmp_path):
    w = survey["comfort"]  # noqa: F841
    survey.to_parquet(tmp_path / "table")
    with pytest.raises(ValueError, match="no index"):
        from_formula("I(cost - w)", tmp_path / "table")
    with pytest.raises(ValueError, match="no index"):
        nc.ConditionalLogit.from_network("I(degree - w)", network)


def test_a_saved_fit_keeps_its_way_of_matching(table):
    w = table["comfort"]
    fit = from_formula("I(cost - w)", table).fit()
    assert pickle.loads(pickle.dumps(fit)).model.loglike(fit.params) == pytest.approx(fit.llf)
    # A fit without the field took the labels of a Series for positions.
    state = fit.state()
    del state["fit"]["data"]["spec"]["processes"][0][0]["factors"]["I(cost - w)"]["aligns"]
    old = pickle.loads(pickle.dumps(storage.Saved(state)))
    assert_allclose(old.model.exog[:, 0], table["cost"].to_numpy() - w.sort_index().to_numpy())


@pytest.mark.parametrize("term", ["(cost | person)", "comfort:(cost | person)"])
def test_a_bar_is_never_taken_for_a_logical_or(survey, term):
    with pytest.raises(ValueError, match=r"logical or, write I\("):
        from_formula(f"comfort + {term}", survey)


def test_a_logical_or_stays_within_a_call_and_in_conditions(network):
    exact = nc.ConditionalLogit.from_network
    with pytest.raises(ValueError, match="logical or"):
        exact("(reciprocal | fof)", network)
    assert_same_fit(exact("I(reciprocal | fof)", network), exact("I(reciprocal or fof)", network))
    assert_same_fit(*(exact("degree", network, among=f"reciprocal {o} fof") for o in ("|", "or")))


def test_a_fit_never_changes(survey):
    table, w, x = survey.copy(), survey["comfort"].copy(), survey[["cost"]].to_numpy(copy=True)
    fare, weight = {"car": 2.0}, survey["week"].to_numpy(float)
    formula = "cost + w + mode.map(fare).fillna(0)"
    fits = [
        from_formula(formula, table, freq_weights=weight).fit(),
        nc.ConditionalLogit(table["chosen"], x, table["choice"]).fit(),
        nc.ConditionalLogit(table["chosen"], table[["cost"]], table["choice"]).fit(),
    ]
    assert_frame_equal(table, survey)
    before = [fit.evaluate() for fit in fits]
    table["cost"] *= 10
    table.loc[:, "chosen"] = 0
    w *= 10
    x *= 10
    weight[:] = 1
    fare["car"] = 9.0
    for fit, expected in zip(fits, before, strict=True):
        assert_series_equal(fit.evaluate(), expected)
        assert_series_equal(pickle.loads(pickle.dumps(fit)).evaluate(), expected)


def test_new_tables_are_grouped_by_the_same_columns(survey):
    table = survey.assign(animal=survey["choice"] // 7, step=survey["choice"] % 7)
    expected = from_formula("cost", table).fit()
    table = table.drop(columns="choice")
    fit = pickle.loads(pickle.dumps(from_formula("cost", table, groups=["animal", "step"]).fit()))
    for rows in (slice(None), slice(2), slice(None, None, -2)):
        assert_series_equal(fit.predict(table[rows]), expected.predict(survey[rows]))
    assert_series_equal(fit.evaluate(table), expected.evaluate())
    with pytest.raises(ValueError, match="'step'"):
        fit.predict(table.drop(columns="step"))
    indexed = survey.set_index("choice")
    assert_allclose(from_formula("cost", indexed).fit().predict(indexed), expected.predict())


def test_a_long_utility_is_refused_until_the_limit_is_raised(survey):
    signs = np.random.default_rng(0).choice([1, -1, 1], 1999)
    text = "b * cost" + "".join(f" {'+' if s > 0 else '-'} comfort / 1000" for s in signs)
    with pytest.raises(ValueError, match=r"limit is 1,000.*max_terms="):
        nc.Utility(text, {"b": 0})
    fit = from_formula(nc.Utility(text, {"b": 0}, max_terms=4000), survey).fit()
    offset = survey["comfort"] * signs.sum() / 1000
    assert_allclose(fit.params, from_formula("cost", survey, offset=offset).fit().params, rtol=1e-6)


def test_a_formula_too_long_for_patsy_is_explained(survey):
    with pytest.raises(ValueError, match=r"too long.*parentheses"):
        from_formula(" + ".join(["cost"] * 2000), survey)
    hundred = f"({' + '.join(['cost'] * 100)})"
    assert from_formula(" + ".join([hundred] * 20), survey).exog_names == ["cost"]


@pytest.mark.parametrize(("column", "name"), [(2, "2"), ("AMOUNT", "amount")])
def test_a_column_of_weights_is_found_as_other_columns_are(column, name):
    edges = pd.DataFrame({"source": [0, 2, 3], "target": [1, 1, 1], "time": [1, 2, 3]})
    edges[column] = [5.0, 7.0, 1.0]
    feature = f"weighted(degree, '{name}')"
    rows = nc.build_choices(nc.TemporalNetwork(edges), [feature])
    assert rows[feature][rows["chosen"] == 1].tolist() == [5, 12]
