"""Turn a long table, which has one line for each reading, into one column for each name."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from eqfinder.data.clocks import restarts
from eqfinder.data.names import find_column
from eqfinder.data.tables.cells import TableError, is_value, refuse
from eqfinder.data.tables.sources import MAX_CELLS, MAX_COLUMNS


def spread(
    columns: list[pd.Series], long: Sequence[str], notes: list[str]
) -> tuple[list[pd.Series], pd.Series]:
    """The columns with one for each name in place of the two, and the name on each line."""
    free = {column.name: column for column in columns}
    names = free.pop(find_column(list(free), long[0], "name"))
    values = free.pop(find_column(list(free), long[1], "value"))
    names = names.mask(names.isin(["NA", "."]) & ~values.map(is_value), "")
    refuse(names, (names == "") & values.map(is_value), "but the value needs a name; fill it in")
    refuse(names, names.isin(list(free)), "which is also a column's label; rename one of them")
    labels = names[names != ""].unique()
    if len(labels) > min(MAX_COLUMNS, MAX_CELLS / len(names)):
        raise TableError(
            f"the column {names.name!r} holds {len(labels):,} different names, which is too many; "
            "give the column of names first, and that of the values second"
        )
    folded = pd.Series(labels).str.casefold().str.strip(".")
    if alike := labels[folded.duplicated(keep=False)].tolist():
        notes.append(f"kept the names {alike} apart; if they are the same, spell them alike")
    return [*free.values(), *(values.where(names == k, "").rename(k) for k in labels)], names


def gather(frame: pd.DataFrame, names: pd.Series, run: list[str], notes: list[str]) -> pd.DataFrame:
    """Join the lines of one time into one row, or into several if they are replicates.

    A reading that stands after a dose at the same time stays in a later row than the dose.
    """
    name = names.to_numpy()
    runs = pd.factorize(frame[run[0]])[0] if run else np.zeros(len(frame), int)
    times = pd.factorize(frame.index, sort=True)[0] * (frame.index.name is not None)
    if any(restarts(own.to_numpy()) for _, own in pd.Series(times).groupby([runs, name])):
        notes.append("the times start again, and were read as replicates; if not, name the runs")
    carried = frame.drop(columns=[*run, *names.unique()], errors="ignore").reset_index(drop=True)
    lines = pd.DataFrame({"run": runs, "time": times, "name": name})
    lines["moment"] = lines.groupby(["run", "time"]).ngroup()
    lines["carried"] = pd.factorize(pd.Series(map(bytes, carried.to_numpy())))[0]

    # A dose is a line with no name, or with other values than the rest of its time. If no
    # column has the gaps that doses leave, it may be a name that is not read with the others.
    may_be_dose = (lines.name == "") | ~lines.duplicated(["moment", "carried"], keep=False)
    if carried.fillna(0).to_numpy().all():
        moments = lines.groupby("name").moment.transform("nunique")
        may_be_dose |= moments <= lines.moment.nunique() / 2
    lines["stage"] = 2 * may_be_dose.groupby(lines.moment).cumsum() - may_be_dose
    alike = ["moment", "stage", "carried"]
    lines["replicate"] = lines.groupby([*alike, "name"]).cumcount()

    # Left in the file's order, a table sorted by name would seem to start its clock again.
    lines = lines.sort_values("moment", kind="stable")
    rows = lines.groupby([*alike, "replicate"], sort=False).ngroup().to_numpy()
    frame = frame.iloc[lines.index]
    index = frame.index[np.unique(rows, return_index=True)[1]]
    joined = frame.groupby(rows).first()
    return joined.set_axis(index) if index.name else joined
