"""How the text of `fit` is read, and what is said when it cannot be."""

import numpy as np
import pytest

import eqfinder
from eqfinder.system.lines import MAX_TEXT, split
from eqfinder.system.statements import interpret
from eqfinder.terms.expressions import evaluate

T = np.linspace(0, 5, 20)
TABLE = {"t": T, "x": 3 * np.exp(-0.7 * T), "u": np.sin(T)}


def read(text, columns=("x",), time="t"):
    return interpret(split(text), columns, time).system


def rates(equations, **values):
    point = [np.float64(values.get(name, np.nan)) for name in equations.variables]
    return [float(evaluate(tree, point)) for tree in equations.rates]


def test_each_name_gets_its_role():
    text = """
        gut' = -ka*gut  # absorption; first order
        blood' = ka*gut - ke*blood
        gut(0) = Dose; blood(0) = 0
        conc = blood/V
    """
    found = read(text, ["Wt", "Dose", "conc"], "Time")
    assert (found.states, found.inputs) == (("gut", "blood"), ("Dose",))
    assert (found.constants, list(found.readings)) == (("ka", "ke", "V"), ["conc"])
    assert found.statements() == ["gut(0) = Dose", "blood(0) = 0", "conc = blood/V"]
    assert rates(found, gut=2, blood=3, ka=5, ke=7) == [-10, 10 - 21]


def test_abbreviations_may_come_in_any_order_and_keep_their_brackets():
    found = read("x' = 2*flow; flow = inflow - x; inflow = N/2; N = 10")
    assert (found.constants, rates(found, x=1)) == ((), [8])


def test_a_second_order_equation_adds_the_rate_as_a_state():
    found, _, opened = interpret(split("x'' = -x - c*x' + ...; x'(0) = 2*x(0)"), ["x"], "t")
    assert (found.states, opened) == (("x", "x_dot"), [1])
    assert rates(found, x=1, x_dot=2, c=3) == [2, -7]
    assert found.statements() == ["x_dot(0) = 2*x(0)"]


@pytest.mark.parametrize("text", ["x′ = −k·x*t", "dx/dt = -k*x*t", "x’ = -k×x*Day"])
def test_what_a_word_processor_makes_of_it(text):
    assert rates(read(text, time="Day"), x=2, k=3, t=5, Day=5) == [-30]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("y = ", "cannot read"),
        ("y''' = 1", "cannot read"),
        ("y'' + c*y' = 1", "only one rate and a factor"),
        ("y' = (x", "cannot read"),
        ("x' = 1", "x already has an equation"),
        ("x = 1", r"x is a state; write x\(0\)"),
        ("y(0) = 1", "y has a start but no equation"),
        ("x(0) = 1; x(0) = 2", "given twice"),
        ("x(0) = 2*x(0)", "uses x itself"),
        ("y' = z'", "z' has no equation"),
        ("y' = x(1)", "another state's start"),
        ("y' = a; a = b; b = a", "defined through itself"),
        ("y' = a; a = 1; a = 2", "defined twice"),
        ("y' = a; a = 1 + ...", "only a rate may end"),
        ("cnoc = x/V", "cnoc is neither a column nor used"),
        ("sin' = 1", "sin is a function"),
        ("y' = " + "x+" * 600 + "x", "over 1,000 characters"),
    ],
    ids=lambda text: text[:20],
)
def test_an_error_names_its_line(line, message):
    with pytest.raises(ValueError, match=f"^line 3: .*{message}"):
        eqfinder.fit(f"# decay\nx' = -k*x\n{line}", TABLE)


@pytest.mark.parametrize(
    "code",
    ["open('made', 'w')", "__import__('os').mkdir('made')", "x.real", "(lambda: 1)()", "[x][0]"],
)
def test_the_text_is_never_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="^line 1: "):
        eqfinder.fit(f"x' = {code}", TABLE)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x' = -x #".ljust(MAX_TEXT + 1), "over 20,000 characters"),
        ("x' = " + "+".join(f"k{i}" for i in range(101)), "101 constants"),
        ("; ".join(["x' = 1", *(f"y{i}' = 1" for i in range(32))]), "33 states"),
        # Written out, this short text would have 4**15 terms.
        (
            "x' = a15; a0 = x;" + ";".join(f"a{i + 1} = a{i}*a{i}+a{i}*a{i}" for i in range(15)),
            "line 1: .*characters",
        ),
        ("N = 763", "gives no rate"),
        (["x' = -x"], "must be text"),
    ],
    ids=["text", "constants", "states", "abbreviations", "no rate", "list"],
)
def test_limits(text, message):
    with pytest.raises(ValueError, match=message):
        eqfinder.fit(text, TABLE)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"guess": {"c": 1}}, "guess names 'c'; choose from k"),
        ({"guess": {"k": np.nan}}, "finite number"),
        ({"guess": [1]}, "must be a dict"),
        ({"guess": {"k": 2}, "bounds": {"k": (0, 1)}}, "outside its bounds"),
        ({"bounds": {"k": (1, 0)}}, "low below high"),
        ({"bounds": {"u": (0, 1)}}, "choose from k, x"),
        ({"vary": ["x"]}, "vary names 'x'"),
        ({"vary": "k"}, "needs several runs"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        eqfinder.fit("x' = -k*x", TABLE, **options)


def test_a_text_that_names_no_column_says_which_there_are():
    with pytest.raises(ValueError, match="'x'.*'u'|x, u"):
        eqfinder.fit("y' = -k*y", TABLE)
