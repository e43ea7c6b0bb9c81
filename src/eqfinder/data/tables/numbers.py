"""Read numbers with either decimal mark, and work out from the file which one it uses."""

import pandas as pd

from eqfinder.data.names import limit_remedy
from eqfinder.data.tables.cells import NUMBER, Flag, Stored, kind_of, refuse, split

_DIGITS = {
    ".": r"(?:\d*|[1-9]\d{0,2}(?:[, ']\d{3})+)(?:\.\d*)?",
    ",": r"(?:\d*|[1-9]\d{0,2}(?:[. ']\d{3})+)(?:,\d*)?",
}


def decimal_mark(columns: list[pd.Series], separator: str | None) -> str:
    """The mark that most cells prove, as 1,5 and 0.250 do and 1,234 does not."""
    typed = [c[[not isinstance(cell, Stored) for cell in c]].iloc[:5000] for c in columns]
    digits = [split(column, NUMBER).digits.str for column in typed]
    votes = {mark: sum(d.fullmatch(form).sum() for d in digits) for mark, form in _DIGITS.items()}
    for column, some in zip(typed, digits, strict=True) if votes["."] == votes[","] else ():
        # Three decimals after a point are everyday, unless something hints at thousands.
        hint = separator == ";" or (separator != "," and some.isdigit().any())
        problem = "where the mark could set off decimals or thousands; name the decimal mark"
        refuse(
            column, some.contains("[.,]" if hint else ","), f"{problem} (decimal=, or --decimal)"
        )
    return max(votes, key=votes.__getitem__)


def read_numbers(column: pd.Series, mark: str) -> pd.Series:
    """The column's values, with NaN where one is missing. A unit must be the same in all."""
    parts = split(
        column.map(lambda c: c.replace(".", mark) if isinstance(c, Stored) else c), NUMBER
    )
    rest, parts = column[parts.digits == ""], parts[parts.digits != ""]
    problem = "which is not a finite number; correct it or leave it empty"
    bad = rest.map(kind_of) != "missing"
    if bad.any():
        refuse(rest, bad, limit_remedy(rest[bad].iloc[0], column.name) or problem)
    cells, fits = column.drop(rest.index), parts.digits.str.fullmatch(_DIGITS[mark])
    flags = cells.map(lambda cell: isinstance(cell, Flag)).astype(bool)
    if not flags.all():  # a whole column is a switch, but one alone comes from an IF with no else
        refuse(cells[flags].replace({"0": "FALSE", "1": "TRUE"}), flags[flags], problem)
    refuse(cells, ~fits, f"but the decimal mark is {mark!r}; use one mark throughout")
    odd = ~parts.unit.isin(parts.unit.mode()[:1])
    refuse(cells, odd, "unlike the other cells; give all the same unit, or none")
    digits = parts.digits.str.replace(rf"[^\d{mark}]", "", regex=True).str.replace(",", ".")
    values = (digits + "e" + parts.power.mask(parts.power == "", "0")).astype(float)
    refuse(cells, values > 1e50, "which is over 1e50; rescale the column")
    return values.mask((parts.sign == "-") | (parts.after != ""), -values).reindex(column.index)
