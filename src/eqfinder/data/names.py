"""Column labels: which one the user means, which is the time, and what each is called in a term."""

import datetime
import keyword
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

PHRASE_LENGTH = 40  # characters of a label in words that go into its name

_UNIT = re.compile(r"(?<=\S)\s*[(\[][^()\[\]]*[)\]]\s*$")
_CLEARLY_TIME = re.compile(r"t|(elapsed[ _]?)?time([ _/].*|stamp)?|date[ _]?time|t[_/](s|ms|min|h)")
_MAYBE_TIME = re.compile(
    r"(date|year|quarter|month|week|day|hour|minute|second|sec|time)s?|doy|day.?of.?year|hhmm(ss)?"
    r"|zeit|temps|tiempo|jahr|datum"
)


def without_unit(label: object) -> str:
    """'Hare (thousands)' and 'Hare [1000]' become 'Hare'."""
    text = str(label)  # only its end is searched, which bounds the work
    return (text[:-200] + _UNIT.sub("", text[-200:])).strip()


def plain(label: object) -> str:
    """The label without its unit, in lower case."""
    return without_unit(label).lower()


def limit_remedy(cell: str, label: Any) -> str:
    """What to do about a cell such as <0.5; empty for any other."""
    if not (found := re.fullmatch(r"\s*([<≤>≥])=?\s*([-+]?[.,]?\d[\d.,eE+-]*)\s*", cell)):
        return ""
    name, limit, is_floor = identifiers([label])[0], found[2].replace(",", "."), found[1] in "<≤"
    pair, span = (f"{limit}, None", f"{limit}:") if is_floor else (f"None, {limit}", f":{limit}")
    return (
        f"which is a sensor's limit; write {found[2]} in such cells, and declare it with "
        f"Noise(limits={{{name!r}: ({pair})}}) or --limits {name}={span}"
    )


def identifiers(labels: Sequence[object]) -> list[str]:
    """Distinct identifiers for the labels. A unit in brackets goes, unless it tells two apart."""
    short = [without_unit(label) for label in labels]
    heads = [text[:PHRASE_LENGTH] for text in short]
    names: list[str] = []
    for i, label in enumerate(labels):
        text = short[i] if short.count(short[i]) == 1 else str(label)
        text = unicodedata.normalize("NFKC", text)  # as Python's own parser does
        if not text.isidentifier() and heads.count(heads[i]) == 1:
            text = text[:PHRASE_LENGTH]
        if not text.isidentifier():
            words = "".join(c if f"_{c}".isidentifier() else " " for c in text).split()
            text = "_".join(words) or str(i)
        name = text if text.isidentifier() else f"x{text}"
        while keyword.iskeyword(name) or name in names:
            name += "_"
        names.append(name)
    return names


def respell(text: str, spelling: Mapping[str, str]) -> str:
    """Replace labels such as 'lambda' or 'Angle/rad' in a term with their names."""
    odd = [
        label
        for label, name in spelling.items()
        if label != name and any(c.isalpha() for c in label)
    ]
    if not odd or not isinstance(text, str):
        return text
    pattern = "|".join(map(re.escape, sorted(odd, key=len, reverse=True)))
    return re.sub(rf"(?<!\w)(?:{pattern})(?!\w)", lambda match: spelling[match[0]], text)


def find_column(labels: Sequence[Any], wanted: Any, role: str) -> Any:
    """The label that the user means, who may leave out its unit or use its name."""
    for spelt in (labels, [without_unit(label) for label in labels], identifiers(labels)):
        if list(spelt).count(wanted) == 1:
            return labels[list(spelt).index(wanted)]
    folded = [without_unit(label).casefold() for label in labels]
    if folded.count(str(wanted).casefold()) == 1 and len(str(wanted)) > 1:  # t is not T
        return labels[folded.index(str(wanted).casefold())]
    shown = ", ".join(repr(label) for label in labels[:30])
    raise ValueError(f"there is no {role} column {wanted!r}; choose from {shown}")


def is_time_label(label: object) -> bool:
    """Whether the label is one that a time goes by."""
    return _is_clearly_time(label) or bool(_MAYBE_TIME.fullmatch(plain(label)))


def time_column(columns: Mapping[Any, Any]) -> Any:
    """The label of the column that holds the times, or None if none clearly does."""
    for found in (
        [label for label, column in columns.items() if _holds_times(column)],
        [label for label in columns if _is_clearly_time(label)],
        [label for label in columns if is_time_label(label)],
    ):
        if len(found) > 1:
            raise ValueError(
                f"the columns {found} could each be the time; name one (t=, or --time) and leave "
                "the others out (--columns)"
            )
        if found:
            return found[0]
    return None


def _is_clearly_time(label: object) -> bool:
    # A capital T is a temperature more often than a time.
    return bool(_CLEARLY_TIME.fullmatch(plain(label))) and without_unit(label) != "T"


def _holds_times(column: Any) -> bool:
    array = np.asarray(column)  # dates with a zone come out as objects
    return array.dtype.kind in "mM" or isinstance(next(array.flat, None), datetime.date)
