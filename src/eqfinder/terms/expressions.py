"""Read, evaluate and differentiate the text of a term, without ever running it as code.

A term becomes a tree of tuples such as ``("*", ("variable", 0), ("number", 2.0))``.
"""

import ast
import math
import operator
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

Tree: TypeAlias = tuple[Any, ...]

MAX_LENGTH = 200  # characters in a user's term
MAX_STORED_LENGTH = 4000  # and in one whose abbreviations are written out
MAX_DEPTH = 200  # bounds every recursion below
ZERO: Tree = ("number", 0.0)
ONE: Tree = ("number", 1.0)

# Each allowed function with its derivative, written in x.
FUNCTIONS = {
    "sin": "cos(x)",
    "cos": "-sin(x)",
    "tan": "1 + tan(x)**2",
    "exp": "exp(x)",
    "log": "1/x",
    "log10": "1/(x*log(10))",
    "sqrt": "0.5*x**-0.5",
    "sinh": "cosh(x)",
    "cosh": "sinh(x)",
    "tanh": "1 - tanh(x)**2",
    "atan": "1/(1 + x**2)",
    "abs": "sign(x)",
    "sign": "0",
}
PAIRWISE = ("min", "max")
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
LARGEST = sys.float_info.max
_KEYWORD_AFTER_NUMBER = re.compile(r"\b\d[\d_.ej]*(and|else|for|if|in|is|not|or)")
_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "**": 3}
_SYMBOLS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_RELATIONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_BRANCHES = {
    **dict.fromkeys([*FUNCTIONS, "negative"], 1),
    **dict.fromkeys([*_BINDING, *PAIRWISE, *COMPARISONS], 2),
    "if": 3,
}


class UnknownName(ValueError):
    """A term uses a name that it was not offered."""


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, float) and exponent == 3:
        return base * base * base  # twenty times faster than pow
    return base**exponent


ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": _power,
    "negative": operator.neg,
}
_NUMPY = {
    **ARITHMETIC,
    **{name: getattr(np, name.replace("atan", "arctan")) for name in FUNCTIONS},
    **{name: lambda a, b, holds=holds: 1.0 * holds(a, b) for name, holds in COMPARISONS.items()},
    "if": np.where,
    "min": np.minimum,
    "max": np.maximum,
    "number": np.float64,  # overflows to inf where a Python float would raise
}


def _extended_power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, float) and exponent.is_integer():
        return _power(base, exponent)
    inside = (base > 0) | (exponent % 1 == 0)
    return np.where(inside, base, 1.0) ** exponent * inside


# Noise, or a solver's last step, can push a state just below zero: a tank runs dry. The one rule
# for that: a root, a fractional power or a logarithm of what is not positive counts as zero.
EXTENDED = {
    **_NUMPY,
    "**": _extended_power,
    "sqrt": lambda x: np.sqrt(np.maximum(x, 0.0)),
    "log": lambda x: np.log(np.where(x > 0, x, 1.0)),
    "log10": lambda x: np.log10(np.where(x > 0, x, 1.0)),
}


def parse(
    text: str, names: Sequence[str], longest: int = MAX_LENGTH, *, statement: bool = False
) -> Tree:
    """Turn a term's text into a tree, or raise a ValueError that says what is not allowed.

    A `statement` may also hold conditions, totals, and a name at a time: ("at", name, time).
    """
    if not isinstance(text, str):
        raise ValueError(f"a term must be text such as 'x*y', but found {text!r}")
    if len(text) > longest:
        raise ValueError(f"a term has {len(text)} characters; shorten it to at most {longest}")
    if "^" in text:
        raise ValueError(f"the term {text!r} uses ^; write powers with **")
    try:
        if any(mark in text for mark in "'\"\\#") or _KEYWORD_AFTER_NUMBER.search(text):
            raise SyntaxError  # Python would warn about these, or skip them
        body = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        raise ValueError(
            f"cannot read the term {text!r}; write it like 'x*y' or 'x/(0.3 + x)'"
        ) from None

    def convert(node: ast.expr) -> Tree:
        match node:
            case ast.Constant(int() | float() as value) if value <= LARGEST:
                return ("number", float(value))
            case ast.Constant(int() | float()):
                raise ValueError(f"the term {text[:40]!r} holds too large a number; rescale it")
            case ast.Name(name) if name in names:
                return ("variable", names.index(name))
            case ast.Name("pi"):
                return ("number", math.pi)
            case ast.Name(name):
                raise UnknownName(
                    f"the term {text!r} uses the unknown name {name!r}; use one of "
                    f"{', '.join(names)}"
                )
            case ast.UnaryOp(ast.USub(), operand):
                inner = convert(operand)
                return ("number", -inner[1]) if inner[0] == "number" else ("negative", inner)
            case ast.UnaryOp(ast.UAdd(), operand):
                return convert(operand)
            case ast.BinOp(left, symbol, right) if type(symbol) in _SYMBOLS:
                return (_SYMBOLS[type(symbol)], convert(left), convert(right))
            case ast.Call(ast.Name(name), [argument], []) if name in FUNCTIONS:
                return (name, convert(argument))
            case ast.Call(ast.Name(name), [first, second], []) if name in PAIRWISE:
                return (name, convert(first), convert(second))
            case ast.Call(ast.Name("total"), [argument], []) if statement:
                return ("total", convert(argument))
            case ast.Call(ast.Name(name) as called, [time], []) if statement and name in names:
                return ("at", convert(called), convert(time))
            case ast.IfExp(ast.Compare() as test, then, otherwise) if statement:
                return ("if", convert(test), convert(then), convert(otherwise))
            case ast.Compare(left, [relation, *others], [right, *rest]) if (
                statement and type(relation) in _RELATIONS
            ):
                holds = (_RELATIONS[type(relation)], convert(left), convert(right))
                return ("*", holds, convert(ast.Compare(right, others, rest))) if rest else holds
        raise ValueError(
            f"the term {text!r} holds {ast.unparse(node)!r}, which is not allowed; use numbers, "
            f"names, + - * / ** and the functions {', '.join(FUNCTIONS)}, min(a, b), max(a, b)"
            + (", and conditions with <, <=, > or >=" if statement else "")
        )

    level, depth = [body], 0
    while level := [
        c for node in level for c in ast.iter_child_nodes(node) if isinstance(c, ast.expr)
    ]:
        if (depth := depth + 1) > MAX_DEPTH:
            raise ValueError(f"the term {text[:40]!r}... is nested too deeply; split it")
    return convert(body)


def unparse(tree: Tree, names: Sequence[str], binding: int = 0) -> str:
    """The text of a tree, with only the brackets that an operator of this `binding` needs."""
    kind = tree[0]
    if kind == "variable":
        return names[tree[1]]
    if kind == "number":
        text, own = (
            "pi" if tree[1] == math.pi else repr(tree[1]).removesuffix(".0"),
            2 if tree[1] < 0 else 9,
        )
    elif kind == "negative":
        text, own = "-" + unparse(tree[1], names, 3), 2
    elif kind in COMPARISONS:
        return f"({_comparison(tree, names)})"
    elif kind == "if":
        then, otherwise = (unparse(branch, names) for branch in tree[2:])
        test = _comparison(tree[1], names) if tree[1][0] in COMPARISONS else unparse(tree[1], names)
        return f"({then} if {test} else {otherwise})"
    elif own := _BINDING.get(kind, 0):
        left, right = (
            unparse(tree[1], names, own + (kind == "**")),
            unparse(tree[2], names, own + 1),
        )
        text = f"{left} {kind} {right}" if own == 1 else left + kind + right
    else:
        text, own = f"{kind}({', '.join(unparse(branch, names) for branch in tree[1:])})", 9
    return f"({text})" if own < binding else text


def _comparison(tree: Tree, names: Sequence[str]) -> str:
    return f"{unparse(tree[1], names)} {tree[0]} {unparse(tree[2], names)}"


def summands(tree: Tree) -> list[tuple[float, Tree]]:
    """A sum as its terms, each with its sign taken out."""
    match tree:
        case ("+" | "-", a, b):
            return summands(a) + summands(b if tree[0] == "+" else ("negative", b))
        case ("negative", a):
            return [(-sign, term) for sign, term in summands(a)]
        case ("number", value) if value < 0:
            return [(-1.0, ("number", -value))]
        case ("*" | "/", a, b) if len(parts := summands(a)) == 1:
            return [(parts[0][0], (tree[0], parts[0][1], b))]
    return [(1.0, tree)]


_SLOPES = {name: parse(slope, ["x"]) for name, slope in FUNCTIONS.items()}


def evaluate(
    tree: Tree, variables: Any, operations: Mapping[str, Callable[..., Any]] = _NUMPY
) -> Any:
    """The value of a tree, given one value (a number or an array) for each variable."""
    kind = tree[0]
    if kind == "variable":
        return variables[tree[1]]
    if kind == "number":
        return operations[kind](tree[1])
    return operations[kind](*[evaluate(branch, variables, operations) for branch in tree[1:]])


def compiled(tree: Tree, operations: Mapping[str, Callable[..., Any]]) -> Callable[[Any], Any]:
    """`evaluate` as nested functions, for a tree that a solver calls a hundred thousand times."""
    if tree[0] == "variable":
        return operator.itemgetter(tree[1])
    operation = operations[tree[0]]
    if tree[0] == "number":
        value = operation(tree[1])
        return lambda _: value
    first, *rest = (compiled(branch, operations) for branch in tree[1:])
    if not rest:
        return lambda variables: operation(first(variables))
    second = rest[0]
    if len(rest) > 1:
        return lambda variables: operation(first(variables), second(variables), rest[1](variables))
    return lambda variables: operation(first(variables), second(variables))


def differentiate(tree: Tree, variable: int) -> Tree:
    """The tree of the partial derivative; ZERO if the variable does not appear."""
    kind = tree[0]
    if kind in ("variable", "number"):
        return ONE if tree == ("variable", variable) else ZERO
    if kind in COMPARISONS:
        return ZERO
    if kind == "if":
        slopes = [differentiate(branch, variable) for branch in tree[2:]]
        return ZERO if slopes == [ZERO, ZERO] else ("if", tree[1], *slopes)
    a, da = tree[1], differentiate(tree[1], variable)
    if kind == "negative":
        return _times(("number", -1.0), da)
    if kind in FUNCTIONS:
        return _times(substitute(_SLOPES[kind], {0: a}), da)
    b, db = tree[2], differentiate(tree[2], variable)
    if kind in ("+", "-"):
        return da if db == ZERO else db if (kind, da) == ("+", ZERO) else (kind, da, db)
    if kind in PAIRWISE:  # max(a, b) = (a + b + |a - b|) / 2
        gap = differentiate(("abs", ("-", a, b)), variable)
        total = _plus(_plus(da, db), _times(("number", 1.0 if kind == "max" else -1.0), gap))
        return _times(("number", 0.5), total)
    if kind == "*":
        return _plus(_times(da, b), _times(a, db))
    if kind == "/":
        return _plus(_times(da, ("/", ONE, b)), _times(("negative", ("/", tree, b)), db))
    lower = ("number", b[1] - 1) if b[0] == "number" else ("-", b, ONE)
    slope = _times(b, a if lower == ONE else ("**", a, lower))
    return _plus(_times(slope, da), _times(_times(tree, ("log", a)), db))


def variables_in(tree: Tree) -> frozenset[int]:
    """The positions of the variables that a tree uses."""
    if tree[0] in ("variable", "number"):
        return frozenset(tree[1:] if tree[0] == "variable" else ())
    return frozenset().union(*map(variables_in, tree[1:]))


def nodes(tree: Tree) -> Iterator[Tree]:
    """A tree and all its branches, from the top down."""
    yield tree
    for branch in () if tree[0] in ("variable", "number") else tree[1:]:
        yield from nodes(branch)


def as_tree(nested: Any) -> Tree:
    """A tree from nested lists, such as a file holds, once they are seen to be one."""
    match nested:
        case ["variable", int() as position] if position >= 0:
            return ("variable", position)
        case ["number", int() | float() as value] if abs(value) <= LARGEST:
            return ("number", float(value))
        case [str() as kind, *branches] if _BRANCHES.get(kind) == len(branches):
            return (kind, *map(as_tree, branches))
    raise ValueError("an expression holds something that is not allowed")


def powers(tree: Tree) -> dict[Tree, float]:
    """A product as the power of each of its factors, without its sign."""
    match tree:
        case ("negative", a):
            return powers(a)
        case ("sqrt", a):
            return powers(("**", a, ("number", 0.5)))
        case ("**", a, ("number", exponent)):
            return {base: power * exponent for base, power in powers(a).items()}
        case ("*" | "/", a, b):
            found = powers(a)
            for base, power in powers(b).items():
                found[base] = found.get(base, 0) + (power if tree[0] == "*" else -power)
            return found
    return {tree: 1}


def canonical(tree: Tree) -> Tree:
    """A key that is the same for 'x*y' and 'y*x', and for 'x*x' and 'x**2'."""

    def factors(branch: Tree) -> list[Tree]:
        match branch:
            case ("*", a, b):
                return factors(a) + factors(b)
            case ("**", ("variable", _) as a, ("number", exponent)) if exponent in range(1, 10):
                return [a] * int(exponent)
        return [branch]

    return tuple(sorted(factors(tree), key=repr))


def linear_form(tree: Tree, count: int) -> Any:
    """The array (a, b1, b2, ...) if the tree is a + b1 x1 + b2 x2 + ..., and else None."""
    points = np.c_[np.zeros(count), np.eye(count), np.sqrt(np.arange(count) + 2.5) * -1.5]
    with np.errstate(all="ignore"):
        values = np.broadcast_to(evaluate(tree, points), count + 2)
        form = np.r_[values[0], values[1:-1] - values[0]]
        linear = np.isclose(form[0] + form[1:] @ points[:, -1], values[-1], rtol=1e-9, atol=0)
    return form if linear and np.isfinite(form).all() else None


def add_up(trees: Sequence[Tree]) -> Tree:
    """The sum of some trees, in halves, so that a long one stays shallow."""
    if len(trees) < 2:
        return trees[0] if trees else ZERO
    return _plus(add_up(trees[: len(trees) // 2]), add_up(trees[len(trees) // 2 :]))


def _times(a: Tree, b: Tree) -> Tree:
    if ZERO in (a, b):
        return ZERO
    return b if a == ONE else a if b == ONE else ("*", a, b)


def _plus(a: Tree, b: Tree) -> Tree:
    return b if a == ZERO else a if b == ZERO else ("+", a, b)


def rewrite(tree: Tree, rule: Callable[[Tree], Tree]) -> Tree:
    """Apply `rule` to every node, from the leaves up."""
    if tree[0] in ("variable", "number"):
        return rule(tree)
    return rule((tree[0], *(rewrite(branch, rule) for branch in tree[1:])))


def substitute(tree: Tree, trees: Mapping[int, Tree]) -> Tree:
    """Put trees in place of some variables."""
    return rewrite(tree, lambda node: trees.get(node[1], node) if node[0] == "variable" else node)


def soften(tree: Tree, width: Callable[[Tree], float]) -> Tree:
    """Round each sign(a) off to tanh(a / width(a)), which a solver can cross or stick on."""

    def rule(node: Tree) -> Tree:
        if node[0] != "sign":
            return node
        return ("tanh", ("*", node[1], ("number", 1 / (width(node[1]) or 1.0))))

    return rewrite(tree, rule)


def to_sympy(tree: Tree, variables: Sequence[Any]) -> Any:
    """The tree as a SymPy expression, built node by node so that no text is evaluated."""
    import sympy

    def number(value: float) -> Any:
        return sympy.Integer(int(value)) if value in range(-99, 100) else sympy.Float(value)

    def power(base: Any, exponent: Any) -> Any:
        if base.is_number and exponent.is_number:  # exact towers such as 9**9**9 never finish
            with np.errstate(all="ignore"):
                return sympy.Float(np.float64(base) ** np.float64(exponent))
        return base**exponent

    def choose(test: Any, then: Any, otherwise: Any) -> Any:
        return sympy.piecewise_fold(test * then + (1 - test) * otherwise)

    def indicator(holds: Callable[..., Any]) -> Callable[..., Any]:
        return lambda a, b: sympy.Piecewise((1, holds(a, b)), (0, True))

    functions: dict[str, Any] = {name: getattr(sympy, name, None) for name in FUNCTIONS}
    functions |= {name: indicator(holds) for name, holds in COMPARISONS.items()}
    functions |= {"abs": sympy.Abs, "min": sympy.Min, "max": sympy.Max, "if": choose}
    functions["log10"] = lambda x: sympy.log(x, 10)
    return evaluate(tree, variables, {**ARITHMETIC, **functions, "**": power, "number": number})
