"""Long tables give back the wide ones that they were made from, and doses keep their place."""

import numpy as np
import pandas as pd
import pytest

from eqfinder import example, read_table


@pytest.fixture
def read(tmp_path):
    def read(text, long=("name", "value"), **options):
        (tmp_path / "long.csv").write_text(text)
        return read_table(tmp_path / "long.csv", long=long, **options)

    return read


def rows(table):
    return table.reset_index().fillna(-1).to_numpy().tolist()


@pytest.mark.parametrize("order", ["by name", "by time", "shuffled"])
def test_the_wide_table_comes_back(read, order):
    long = example().melt("Year", var_name="name")
    long = {"by name": long, "by time": long.sort_values("Year")}.get(
        order, long.sample(frac=1, random_state=0)
    )
    table = read(long.to_csv(index=False))
    assert rows(table[["Hare", "Lynx"]]) == example().to_numpy().tolist()
    assert rows(read(long.to_csv(index=False), columns=["Lynx"])) == rows(table[["Lynx"]])


@pytest.mark.parametrize("seed", range(10))
def test_runs_replicates_and_repeated_doses_come_back(read, seed):
    rng = np.random.default_rng(seed)
    wide = pd.DataFrame(
        {"time": np.sort(rng.integers(0, 12, (2, 15))).ravel(), "run": np.repeat(["b", "a"], 15)}
    )
    wide["dose"] = np.where(wide.duplicated() | (rng.random(30) < 0.6), np.nan, 100.0)
    wide[["x", "y"]] = rng.integers(1, 99, (30, 2))
    long = wide.melt(["time", "run", "dose"], var_name="name")
    table = read(long.to_csv(index=False), run="run")
    assert rows(table[["run", "dose", "x", "y"]]) == wide.fillna(-1).to_numpy().tolist()


def test_a_reading_after_a_dose_stays_after_it(read):
    carried = "t,name,value,dose\n0,,,9\n0,x,1,\n1,x,2,\n1,,,8\n1,y,3,\n2,x,4,\n2,y,5,\n"
    assert rows(read(carried)) == [
        [0, 9, -1, -1],
        [0, -1, 1, -1],
        [1, -1, 2, -1],
        [1, 8, -1, -1],
        [1, -1, -1, 3],
        [2, -1, 4, 5],
    ]
    named = "t,name,value\n0,dose,9\n0,x,1\n1,x,2\n2,x,3\n"
    assert rows(read(named)) == [[0, 9, -1], [0, -1, 1], [1, -1, 2], [2, -1, 3]]


def test_names_read_at_different_times_share_one_clock(read):
    lines = [f"{2 * i + j},{name},{i}\n" for j, name in enumerate("xy") for i in range(8)]
    assert read("t,name,value\n" + "".join(lines)).index.tolist() == list(range(16))


@pytest.mark.parametrize(
    ("line", "long", "message"),
    [
        ("2,,3", ("name", "value"), "line 6, column 'name', is empty, but the value needs a name"),
        ("2,t,3", ("name", "value"), "also a column's label"),
        ("2,x,high", ("name", "value"), "line 6, column 'x', holds 'high'"),
        ("2,x,3", ("kind", "value"), "no name column 'kind'"),
        ("2,x,3", "name", "give two columns"),
        ("2,x,3", None, "long=, or --long"),
    ],
)
def test_faults_are_named(read, line, long, message):
    with pytest.raises(ValueError, match=message):
        read(f"t,name,value\n0,x,1\n0,y,2\n1,x,2\n1,y,4\n{line}\n3,x,1\n", long)


def test_names_that_differ_only_in_case_get_a_note(read):
    with pytest.warns(UserWarning, match=r"kept the names \['Hare', 'HARE'\] apart"):
        assert list(read("t,name,value\n0,Hare,1\n1,HARE,2\n2,Hare,3\n")) == ["Hare", "HARE"]
