"""Split the text of equations into statements, and spell them as the parser needs."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from eqfinder.data.names import identifiers
from eqfinder.terms.expressions import FUNCTIONS, LARGEST, PAIRWISE

MAX_TEXT = 20_000  # characters
MAX_STATEMENT = 1000
NAME = r"[^\W\d]\w*"
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_WORD = re.compile(rf"(?<![\w.])({NAME})('*)(?:\s*\(\s*({_NUMBER})\s*\))?")
_LEFT = re.compile(rf"(?:(?P<factor>.+)\*\s*)?(?P<name>{NAME})(?P<primes>'*)\s*(?:\((?P<at>.+)\))?")
_RESERVED = {*FUNCTIONS, *PAIRWISE} - {"log10"}
_CALLED = ("ln", "log10", "total")  # functions only before a bracket, and else free as names
_PASTED = str.maketrans(
    dict.fromkeys("′’‘´", "'")
    | dict.fromkeys("−–—‐‑", "-")
    | dict.fromkeys("·⋅∙•∗×", "*")
    | dict.fromkeys("\u200b\ufeff\u00ad", "")
    | {"″": "''", "”": "''", "÷": "/", "∕": "/", "≤": "<=", "≥": ">=", "^": "**"}
)


class Line(NamedTuple):
    number: int
    kind: Literal["rate", "start", "jump", "definition"]
    name: str
    right: str
    primes: int = 0
    time: str = ""  # of a start or a jump
    operator: str = ""  # of a jump
    factor: str = ""  # of a rate, on the left
    is_open: bool = False  # it ends in + ...


@contextmanager
def on_line(number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"line {number}: {error}") from None


def split(text: str) -> list[Line]:
    """The statements, each with the number of its line."""
    if not isinstance(text, str):
        raise ValueError(
            f'equations must be text such as "x\' = -k*x", but is {type(text).__name__}'
        )
    if len(text) > MAX_TEXT:
        raise ValueError(f"the equations have over {MAX_TEXT:,} characters; shorten them")
    lines = []
    for number, line in enumerate(text.splitlines(), 1):
        with on_line(number):
            statements = filter(str.strip, plain(line.partition("#")[0]).split(";"))
            lines += [_line(number, statement.strip()) for statement in statements]
    if not (states := {line.name for line in lines if line.kind == "rate"}):
        raise ValueError("the text gives no rate; write at least one, such as x' = -k*x")
    return [line._replace(right=_primed(line.right, states)) for line in lines]


def plain(text: str) -> str:
    """Text as a word processor leaves it, in the characters of a keyboard."""
    text = re.sub("⁻?[⁰¹²³⁴-⁹]+", r"**\g<0>", text.translate(_PASTED))
    text = unicodedata.normalize("NFKC", text).translate(_PASTED)
    text = re.sub(r"(?<!\w)π(?!\w)", "pi", text)
    for character in text:
        if not (character.isascii() or f"_{character}".isidentifier()):
            raise ValueError(
                f"cannot read the character {character!r} "
                f"({unicodedata.name(character, 'unnamed').lower()}); type it as in sqrt(x) or 1/2"
            )
    return text


def names_in(text: str) -> list[str]:
    """The names that an expression uses, in their order."""
    words = (word for word in _WORD.finditer(text) if not _is_syntax(word))
    return [spelt(word[1]) for word in words]


def respell(text: str, states: Collection[str], time: float | None = None) -> str:
    """An expression with names that `parse` takes: x' becomes x_dot, and x(`time`) becomes x."""

    def name(word: re.Match[str]) -> str:
        if _is_syntax(word):
            return re.sub("^ln", "log", word[0])
        if word[2] and not {spelt(word[1], len(word[2]) - 1), spelt(word[1])} <= set(states):
            raise ValueError(f"{word[1]}{word[2]} has no equation; add one, or remove the prime")
        own = spelt(word[1], len(word[2]))
        if word[3] and (own not in states or float(word[3]) != time):
            raise ValueError(
                f"{word[0]} may stand only in another state's start at that time; "
                "for a product, write *"
            )
        return own

    return _WORD.sub(name, text)


def spelt(name: str, primes: int = 0) -> str:
    return identifiers([name])[0] + "_dot" * primes


def _is_syntax(word: re.Match[str]) -> bool:
    """Whether a word is a function, or part of a condition."""
    called = word.string[word.end(1) :].lstrip().startswith("(")
    condition = word[1] in ("if", "else") and re.search(r"\bif\b.*\belse\b", word.string)
    return word[1] in _RESERVED or (called and word[1] in _CALLED) or bool(condition)


def _primed(text: str, states: Collection[str] | None = None) -> str:
    """Leibniz's derivatives, of these states or of anything, written with primes."""

    def primes(found: re.Match[str]) -> str:
        if states is not None and spelt(found[2]) not in states:
            return found[0]
        return found[2] + ("''" if found[1] else "'")

    pattern = rf"(?<!\w)d(\*\*2)?\s*({NAME})(?:\(t\))?\s*/\s*dt(?(1)\*\*2)(?!\w)"
    return re.sub(pattern, primes, text)


def _line(number: int, statement: str) -> Line:
    if len(statement) > MAX_STATEMENT:
        raise ValueError(f"a statement has over {MAX_STATEMENT:,} characters; name a part of it")
    left, equals, right = (part.strip() for part in statement.partition("="))
    operator = left[-1:] if left.endswith(("+", "-", "*")) else ""
    found = _LEFT.fullmatch(_primed(left.removesuffix(operator).strip()).removesuffix("(t)"))
    unreadable = ValueError(
        f"cannot read {statement[:60]!r}; write a rate as x' = ... or x'' = ..., a start as "
        "x(0) = ..., a jump as x += ..., and anything else as name = ..."
    )
    if not (found and equals and right):
        raise unreadable
    if found["name"] in _RESERVED:
        raise ValueError(f"{found['name']} is a function; choose another name")
    primes, time, factor = len(found["primes"]), (found["at"] or "").strip(), found["factor"] or ""
    right, is_open = re.subn(r"(^|\+)\s*\.\.\.$", "", right)
    kind: Literal["rate", "start", "jump", "definition"] = (
        "jump" if operator else "start" if time else "rate" if primes else "definition"
    )
    if primes > (2 if kind == "rate" else 1) or (factor and kind != "rate"):
        raise unreadable
    if is_open and kind != "rate":
        raise ValueError("only a rate may end in + ...")
    if kind == "start" and not (re.fullmatch(_NUMBER, time) and abs(float(time)) <= LARGEST):
        raise ValueError(f"the time of a start is {time[:40]}; give a finite number")
    name, right = spelt(found["name"]), right.strip() or "0"
    return Line(number, kind, name, right, primes, time, operator, factor, bool(is_open))
