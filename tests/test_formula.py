"""The formula language: what it means, what it builds and what it refuses."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gramian
from gramian.formula import Call, Column, Number, blocks, layout, parse
from gramian.formula.grammar import parse_arithmetic
from gramian.formula.learning import learn

RANDOM = np.random.default_rng(0)
N = 600
FRAME = pl.DataFrame(
    {
        "y": RANDOM.standard_normal(N),
        "x": RANDOM.uniform(1, 2, N),
        "z": RANDOM.standard_normal(N),
        "a": RANDOM.choice(["p", "q"], N),
        "b": RANDOM.choice(["r", "s", "t"], N),
        "g": RANDOM.choice([f"g{k:02}" for k in range(30)], N),
    }
)


def design_of(right, frame=FRAME):
    return learn(parse(f"y ~ {right}").expand(frame.columns), frame)


def matrix(design, frame):
    return blocks.encode(design, frame).block.to_array()[:, 1:]


# The names are those of R's model.matrix.
@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("a*b", "1 aq bs bt aq:bs aq:bt"),
        ("a:b", "1 ap:br aq:br ap:bs aq:bs ap:bt aq:bt"),
        ("0+a+b", "ap aq bs bt"),
        ("0+a:b", "ap:br aq:br ap:bs aq:bs ap:bt aq:bt"),
        ("0+x+a*b", "x ap aq bs bt aq:bs aq:bt"),
        ("x:a", "1 x:ap x:aq"),
        ("x+x:b", "1 x x:bs x:bt"),
        ("b:a+a", "1 aq bs:ap bt:ap bs:aq bt:aq"),
        ("a+a:b", "1 aq ap:bs aq:bs ap:bt aq:bt"),
        ("(a+x+z)^2", "1 aq x z aq:x aq:z x:z"),
        ("x*z*a-x:z:a-1", "x z ap aq x:z x:aq z:aq"),
        ("x*(a+b)", "1 x aq bs bt x:aq x:bs x:bt"),
        ("(x+z):(a+b)", "1 x:ap x:aq x:bs x:bt z:ap z:aq z:bs z:bt"),
        (". - g - b + log(x) + x", "1 x z aq log(x)"),
        (". - g - b + offset(log(x))", "1 z aq"),
        ("-1 + I(x**2) + I(1/x)", "I(x^2) I(1/x)"),
        ("1", "1"),
    ],
)
def test_columns_are_named_and_ordered_as_in_r(right, names):
    design = design_of(right)
    assert ["1"] * design.intercept + design.names[1:] == names.split()


@pytest.mark.parametrize(
    "right", ["x*a*b", "z + g + b", "g*a + x", "x*g + z", "0 + g:b", "g:x:a + b", "0 + g"]
)
def test_each_storage_holds_the_products_that_the_names_say(right):
    design, columns = design_of(right), {name: FRAME[name].to_numpy() for name in "xz"}
    for name in "abg":
        columns |= {name + level: (FRAME[name] == level).to_numpy() for level in set(FRAME[name])}
    expected = [
        np.prod([columns[part] for part in name.split(":")], 0) for name in design.names[1:]
    ]
    assert_allclose(matrix(design, FRAME), np.transpose(expected), rtol=1e-15)
    assert blocks.encode(design, FRAME).block.row_size < 30


def test_a_pickled_design_builds_the_same_columns_batch_by_batch():
    design = design_of("spline(x, df=4)*a + poly(z, degree=2):g")
    copy = pickle.loads(pickle.dumps(design))
    batches = [matrix(copy, batch) for batch in FRAME.iter_slices(299)]
    assert_allclose(np.vstack(batches), matrix(design, FRAME), atol=1e-15)


def test_long_frames_are_filled_run_by_run():
    design, frame = design_of("poly(x, 20)*b + g"), pl.concat([FRAME] * 20)
    assert_allclose(matrix(design, frame), np.tile(matrix(design, FRAME), (20, 1)), atol=1e-15)


@pytest.mark.parametrize(
    ("right", "from_r"),
    [
        (
            "spline(x, 3)",
            [
                [0.2005403766331, -0.526418488662, 0.325878112029],
                [0.3402697304987, 0.482717883367, -0.239213363425],
                [-0.8605341246291, 0.508902077151, 1.351632047478],
            ],
        ),
        ("spline(x, 1)", [[-0.106904496765], [0.338530906422], [1.051227551522]]),
        (
            "poly(x, 3)",
            [
                [-0.4803023654630, 0.849395755391, -1.6707015551231],
                [0.0533669294959, -0.407106841341, 0.1146761856579],
                [0.9072378014300, 2.066478662814, 5.2642657085771],
            ],
        ),
    ],
)
@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_bases_are_those_of_r_inside_and_outside_the_range(right, from_r, origin):
    x = origin + np.array([1.0, 2, 4, 7, 11, 16, 22, 29, 37, 46])
    new = pl.DataFrame({"x": origin + np.array([-5.0, 20, 60])})
    found = matrix(design_of(right, pl.DataFrame({"x": x})), new)
    assert_allclose(found, from_r, rtol=1e-6 if origin else 1e-10)


def test_a_spline_of_a_mostly_tied_column_has_full_rank():
    frame = FRAME.with_columns(x=pl.col("z").clip(1))
    assert gramian.fit("y ~ spline(x, 4)", frame).statistics["rank"] == 5


def test_arithmetic_has_the_usual_precedence():
    x, z = FRAME["x"].to_numpy(), FRAME["z"].to_numpy()
    found = matrix(design_of("I(-x^2 + 2^-x^2/z*3 - z - 1e-1) + sqrt(exp(log(x)))"), FRAME)
    assert_allclose(found.T, [-(x**2) + 2 ** -(x**2) / z * 3 - z - 0.1, np.sqrt(x)])


TREES = st.recursive(
    st.builds(Column, st.text(min_size=1, max_size=5)) | st.builds(Number, st.floats(0, 1e300)),
    lambda inner: (
        st.builds(Call, st.sampled_from("+-*/^"), st.tuples(inner, inner))
        | st.builds(Call, st.sampled_from(["negative", "log"]), st.tuples(inner))
    ),
    max_leaves=8,
)


@given(TREES)
def test_an_expression_is_read_back_from_its_text(tree):
    assert parse_arithmetic(str(tree)) == tree


@pytest.mark.parametrize(
    "name", ["class", "log", "Sepal.Length", "größe", "面积", "मूल्य", "`1st floor`", r"`a\`~b`"]
)
def test_any_column_can_be_named(name):
    frame = FRAME.rename({"x": name.strip("`").replace("\\", "")})
    found = gramian.fit(f"y ~ {name}", frame).table()
    assert found["term"][1] == name
    assert found["estimate"].equals(gramian.fit("y ~ x", FRAME).table()["estimate"])


def test_levels_are_in_declared_or_sorted_order():
    frame = pd.DataFrame(
        {
            "y": FRAME["y"][:60],
            "size": pd.Categorical(["S", "M", "L"] * 20, ["XS", "S", "M", "L"]),
            "number": [10.0, 2.0, 2.5, 2.0] * 15,
            "code": ["10", "9", "10", "10", "A1"] * 12,
            "flag": np.arange(60) < 25,
        }
    )
    names = gramian.fit("y ~ size + C(number) + C(code) + flag", frame).table()["term"][1:]
    assert " ".join(names) == "sizeM sizeL C(number)2.5 C(number)10 C(code)9 C(code)A1 flagTRUE"


def test_a_declared_category_has_the_same_levels_in_any_spelling(tmp_path):
    cells = zip(["2,5", "10,5"] * 6, ["31.01.2020", "13.02.2020", "13.02.2020"] * 4, strict=True)
    lines = [f"{k % 5},5;{size};{day}" for k, (size, day) in enumerate(cells)]
    (tmp_path / "d.csv").write_text("\n".join(["y;size;day", *lines]))
    model = gramian.fit("y ~ C(size) + C(day)", tmp_path / "d.csv")
    assert model.table()["term"][1:].to_list() == ["C(size)10.5", "C(day)2020-02-13"]
    assert np.isfinite(model.predict(tmp_path / "d.csv")).all()


def test_dates_count_in_days_whatever_their_type(tmp_path):
    days = [datetime.date(2020, 1, 1) + datetime.timedelta(k) for k in range(N)]
    frame = pl.DataFrame({"y": 2.0 * np.arange(N) + FRAME["y"], "day": days})
    frame.write_csv(tmp_path / "d.csv")
    model = gramian.fit("y ~ day", frame)
    assert_allclose(model.table()["estimate"][1], 2, atol=1e-3)
    for data in (tmp_path / "d.csv", frame.cast({"day": pl.Datetime("ns")}), frame.to_pandas()):
        assert_allclose(model.predict(data), model.predict(frame), rtol=1e-12)
    with pytest.raises(ValueError, match=r"'day'.*dates"):
        model.predict({"day": [2021]})


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y + x", "no '~'"),
        ("y ~ x +", "ends too soon"),
        ("y ~ x ~ z", "character 7"),
        ("y ~ x / z", r"inside I\("),
        ("y ~ x^2", r"I\(x\^2\)"),
        ("y ~ 2*x", "2 is not a term"),
        ("y ~ x + y", "both sides"),
        ("y ~ 0", "no terms"),
        ("1 ~ x", "no column"),
        ("y ~ eval(x)", "cannot call 'eval'"),
        ("y ~ np.log(x)", "cannot call 'np.log'"),
        ("y ~ I(x[0])", "Cannot read"),
        ("y ~ log(x, 2)", "one argument"),
        ("y ~ poly(x)", "degree"),
        ("y ~ spline(x, 1e9)", "df"),
        ("y ~ log(poly(x, 2))", "Make it a term"),
        ("y ~ z:offset(x)", "only be added"),
        ("y ~ I(1e999*x)", "too large"),
        ("y ~ log(a)", "'a' is used as a number"),
        ("y ~ log(z)", r"log\(z\) is not finite .* where z is -"),
        ("y ~ poly(I(x*0), 2)", "3 distinct values"),
        ("y ~ . - gg", "Did you mean 'g'"),
        ("y ~ C(x)", r"C\(x\) has a different level in each"),
        pytest.param("y ~ " + "log(" * 5000 + "x" + ")" * 5000, "nests", id="calls"),
        pytest.param("y ~ " + "(" * 5000 + "x" + ")" * 5000, "nests", id="brackets"),
        pytest.param("y ~ " + "x + " * 30_000 + "x", "characters", id="long"),
        pytest.param("y ~ " + "*".join(f"I(x+{k})" for k in range(40)), "multiply out", id="many"),
        ("y ~ x + g:C(g):factor(g)", r"g:C\(g\):factor\(g\), with 27,000"),
    ],
)
def test_what_is_refused_and_why(formula, message):
    with pytest.raises(ValueError, match=message):
        gramian.fit(formula, FRAME)


def test_thousands_of_terms_may_be_written_out():
    assert len(parse("y ~ " + " + ".join(f"x{k}" for k in range(5000))).expand().terms) == 5000


def test_a_design_beyond_memory_is_refused_before_it_is_built():
    with pytest.raises(ValueError, match=r"GB.*poly\(x, 20\)"):
        layout.check_size(design_of("z + poly(x, 20)"), 10**12, 5000)


def test_ref_chooses_the_baseline(tmp_path):
    frame = FRAME.with_columns(k=pl.int_range(N) % 3)
    model = gramian.fit("y ~ x:C(b) + C(b, ref='t') + x + factor(k, ref=2)", frame)
    names = "C(b)r C(b)s x factor(k)0 factor(k)1 x:C(b)r x:C(b)s"
    assert " ".join(model.table()["term"][1:]) == names
    model.save(tmp_path / "model.json")
    fitted = gramian.fit("y ~ x * b + C(k)", frame).predict(frame)
    assert_allclose(gramian.load(tmp_path / "model.json").predict(frame), fitted, atol=1e-12)
    means = dict(frame.group_by("b").agg(pl.mean("y")).rows())
    wanted = [means["s"], means["r"] - means["s"], means["t"] - means["s"]]
    assert_allclose(gramian.fit('y ~ C(b, ref="s")', frame).table()["estimate"], wanted)


def test_ref_takes_any_text():
    frame = FRAME.with_columns(pl.col("a").replace("q", 'z\'s "\\"'))
    assert design_of(r"""C(a, ref='z\'s "\\"')""", frame).names[1:] == ["C(a)p"]


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("C(b, ref='u')", "baseline 'u'.*'r', 's' and 't'"),
        ("C(b, ref='r') + x:C(b, ref='s')", "two baselines"),
        ("C(b, ref=t)", "baseline in quotes"),
        ("C(b, 't')", 'as in C.b, ref="a".'),
        ("log(x, ref='t')", "takes one argument,"),
        ("poly(x, '2')", "needs its degree"),
    ],
)
def test_bad_baselines(right, message):
    with pytest.raises(ValueError, match=message):
        design_of(right)
