"""Tables and other data files as people save them: the right numbers, or a located cause."""

import json

import numpy as np
import pytest
from support import command

MATRIX, VECTOR = "f64[n, m]", "f64[n]"
TABLE = [[1.5, -2.0], [3.0, 40.25]]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(folder):
    def run(data, type_=MATRIX, picked="", name="x.csv"):
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
        (folder / "f.ad").write_text(f"def f(x: {type_}) {{ x }}")
        (folder / "f.py").write_text("def f(x):\n    return x\n")
        program = "f.ad" if type_ else "f.py:f"
        return command("run", program, "--backend=reference", f"x=@{name}{picked}")

    return run


def value(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    "data",
    [
        "1.5,-2\n3,40.25",
        '\ufeffa,"b, c"\r\n1.5, -2\r\n\r\n"3" ,4025e-2\r\n',
        "a,b\r1.5,-2\r3,40.25\r\x1a",
        "Größe;Maß\n1,5;-2\n3;40,25\n".encode("cp1252"),
        "sep=;\na;b;\n1,5;-2;\n3;40,25;\n;;\n",
        "Run 3, 2024;;\n;;\n;a;b\n;1,5;-2\n;3;40,25\n",
        "a\tb\r\n1,5\t-2\r\n3\t40,25\r\n".encode("utf-16"),
        "a\tb\n1.5\t-2\n3\t40.25\n".encode("utf-16-le"),
        '"1,5",-2\n3,"40,25"\n',
        "Run 3\n\n1.5 -2\n3 40.25\n",
        "2024\na,b\n1.5,-2\n3,40.25\n",
        "1,5 -2\n3 40,25\n",
        "1.5,\t-2\n3,\t40.25\n",
        "Run 3 of 2024\n  my a    my b\n   1.5      -2\n     3   40.25\n",
        "1.5\xa0,\u22122\n\xa03,40.25\n",
        "1.5\xa0\xa0-2\n3\xa040.25\n",
        ",a,b\n0,1.5,-2\n7,3,40.25\n",
        ",0,1\n0,1.5,-2\n1,3,40.25\n",
        '"","a","b"\n"one",1.5,-2\n"two",3,40.25\n',
        '"a" "b"\n"1" 1.5 -2\n"2" 3 40.25\n',
        "a\tb\n1\t1.5\t-2\n2\t3\t40.25\n",
        "     a      b\n0  1.5  -2.00\n1  3.0  40.25\n",
        "# a b\n1.5D0 -2 # first\n# more\n3 40.25\n",
        '"a\n# b","c;d"\n1.5,-2\n3,40.25\n',
        'Rate,100\n"Iris" data\nheight,weight\n(m),(kg)\n1.5,-2\n3,40.25\n',
        "| a | b |\n|---|---|\n| 1.5 | -2 |\n| 3 | 40.25 |\n",
    ],
)
def test_same_numbers_as_a_clean_file(data, run):
    assert value(run(data)) == TABLE


@pytest.mark.parametrize(
    ("data", "type_", "wanted"),
    [
        ("1,5\n2,25\n", VECTOR, [1.5, 2.25]),
        ("1,5\n2,25\n", MATRIX, [[1, 5], [2, 25]]),
        ("1,5\n2,25\n", "f64[n, 1]", [[1.5], [2.25]]),
        ("mass\n1\n2,5\n3\n", VECTOR, [1, 2.5, 3]),
        ("mass\n1\n2,5\n3\n", None, [1, 2.5, 3]),
        ("Run 3\nmass in kg\n1\n2\n", VECTOR, [1, 2]),
        ("1,5\n", "f64", 1.5),
        ("1,5\n", VECTOR, [1, 5]),
        ("100,200,300\n", VECTOR, [100, 200, 300]),
        ("1\n2\n", MATRIX, [[1], [2]]),
        ("1\n2\n", None, [1, 2]),
        ("1,2\n3,4\n", None, [[1, 2], [3, 4]]),
        (",0\n0,5\n1,7\n", VECTOR, [5, 7]),
        ("1.234,5;2.000\n", VECTOR, [1234.5, 2000]),
        ("1\u202f234,5;2 000\n", VECTOR, [1234.5, 2000]),
        ('"1,234",0.5\n', VECTOR, [1234, 0.5]),
        ("1,234;5\n", VECTOR, [1.234, 5]),
        ("1.234\n5.678\n", VECTOR, [1.234, 5.678]),
        ("1 234,5 678,9\n", VECTOR, [1, 234.5, 678.9]),
        ("9007199254740993\n2.0\n", "i64[n]", [9007199254740993, 2]),
        ("ok\nTRUE\nfalse\n", "bool[n]", [True, False]),
        ("1,2.5,true\n", "(i64, f64, bool)[n]", [[1, 2.5, True]]),
        ("a,b\n", VECTOR, []),
    ],
)
def test_the_type_settles_the_reading(data, type_, wanted, run):
    assert value(run(data, type_)) == wanted


def test_nan_spelled_out_is_a_value(run):
    assert run("NaN,nan\n-inf,1\n").stdout == "[[NaN, NaN], [-Infinity, 1.0]]\n"


@pytest.mark.parametrize(
    ("data", "picked"),
    [
        ("name,b,a,note\nAnn 1,-2,1.5,\nBo,40.25,3,late\n", ":a,b"),
        ("name a b\nAnn 1,5 -2\nBo 3 40,25\n", ":a, b"),
        ("name\ta\tb\nLot 1\t1.5\t-2\nLot 2\t3\t40.25\n", ":a,b"),
        ("# made today\n# a,b\n1.5 -2\n3 40.25\n", ":a,b"),
        ("a,b\nm,kg\n1.5,-2\n3,40.25\n", ":a,b"),
        ('"size, cm","t:\nlate"\n1.5,-2\n3,40.25\n', ":size, cm,t: late"),
        ("day,a,b\nyyyy-mm-dd,m,kg\n2024-01-01,1.5,-2\n2024-01-02,3,40.25\n", ":a,b"),
        ("land,2019,2020\nA,1.5,-2\nB,3,40.25\n", ":2019,2020"),
        ("a b\n1 1.5 -2\n2 3 40.25\n", ":a,b"),
        ("c,c,a,b\n0,0,1.5,-2\n0,0,3,40.25\n", ":a,b"),
    ],
)
def test_columns_by_name(data, picked, run):
    assert value(run(data, picked=picked, name="at 10:30.CSV")) == TABLE


@pytest.mark.parametrize(
    ("data", "picked", "report"),
    [
        ("1,2\n3\n", "", "2:1: error: this row has 1 cell, but the table has 2"),
        ("1\n2,3\n4,5\n", "", "1:1: error: this row has 1 cell"),
        ("1,2\n3,4,5\n", "", "2:5: error: this row has 3 cells"),
        ("n,a,b\nAnn,1\nBo,2,3\nCy,4,5\n", ":a", "2:1: error: this row has 2 cells"),
        ("1,2\n3,four\n", "", "2:3: error: in column 2, `four` is not a number"),
        ("one,2\n3,4\n", "", "1:1: error: in column 1, `one` is not a number"),
        ("a,b\nNA,NA\n3,4\n", "", "2:1: error: in column 1 (`a`), `NA` is not a number; write NaN"),
        ("1,2\n#N/A,4\n", "", "2:1: error: in column 1, `#N/A` is not"),
        ("n,a\nAnn,1\nBo,\n", ":a", "3:4: error: in column 2 (`a`), the cell is empty"),
        ("n,a\nAnn,1\nBo,lost\n", ":a", "3:4: error: in column 2 (`a`), `lost` is not"),
        ("a\tb\tc\n1\t\t3\n4\t5\t6\n", "", "2:3: error: in column 2 (`b`), the cell is empty"),
        ("1.5\t\t-2\n3\t40.25\n", "", "2:1: error: this row has 2 cells, but the table has 3"),
        ("mass\n1,50\n2,05\n", "", "2:1: error: `1,50` is ambiguous"),
        ("1,2\n,4\n", "", "2:1: error: in column 1, the cell is empty"),
        ("1,2,\n3,4,5\n", "", "1:5: error: in column 3, the cell is empty"),
        ("1\t\t3\n4\t5\t\n", "", "1:3: error: in column 2, the cell is empty"),
        ('a\n1\n""\n2\n', "", "3:1: error: in column 1 (`a`), the cell is empty"),
        ("1,2\n3,4\nTotal,6\n", "", "3:1: error: in column 1, `Total` is not"),
        ("1.5;2,5\n", "", "1:5: error: in column 2, `2,5` needs a decimal comma"),
        ("1,234\t5\n", "", "1:1: error: in column 1, `1,234` is ambiguous"),
        ("5;1.234\n", "", "1:3: error: in column 2, `1.234` is ambiguous"),
        ("a,b\n1,5,2,5\n", "", "2:5: error: this row has 4 cells, but the header on line 1 has 2"),
        ("a b\n1 5 6\n2 7 8\n", "", "1:1: error: this row is ambiguous"),
        ("1,1e999\n", "", "1:3: error: in column 2, `1e999` is too large"),
        ('a,b\n1,"x\n2,y\n', ":a", "2:3: error: this quote is never closed"),
        ("name,a\nAnn,1\n", "", "`Ann` is not a number; pick columns by name, as in `@x.csv:a`"),
        ("height,b\n1,2\n", ":hieght", "no column `hieght`; did you mean `height`?"),
        ("a,a\n1,2\n", ":a", "1:3: error: columns 1 and 2 are both called `a`"),
        ("1,2\n3,4\n", ":1", "cannot pick `1`, as no header"),
        ("a,b\n1,2\n", ":", "name is missing"),
        ("\n", "", "1:1: error: this file is empty"),
        (b"PK\3\4\x14\0\0\0\xff", "", "this is not text"),
    ],
)
def test_fault_is_located(data, picked, report, run):
    result = run(data, picked=picked)
    assert (result.exit_code, result.stdout) == (1, "")
    assert report in result.stderr


@pytest.mark.parametrize(
    ("data", "type_", "report"),
    [
        ("mass\n1,5\n2,5\n", None, "2:1: error: `1,5` is ambiguous"),
        ("a,b\n1,5\n2,5\n", VECTOR, "2:3: error: one column is wanted"),
        ("1,500\n2,250\n", VECTOR, "1:1: error: in column 1, `1,500` is ambiguous"),
        ("1\n2.5\n", "i64[n]", "2:1: error: in column 1, `2.5` is not an integer"),
    ],
)
def test_table_does_not_fit_the_type(data, type_, report, run):
    assert report in run(data, type_).stderr


def test_all_that_is_skipped_is_noted(run):
    result = run("Survey\x1b\n# raw\n,height,weight\n,m,kg\n0,1.5,-2\n,,\n1,3,40.25\n")
    assert result.stderr.splitlines() == [
        "x.csv:1: note: skipped a title: `Survey\\x1b`",
        "x.csv:2: note: skipped 1 comment line",
        "x.csv:3: note: skipped a header of 2 columns: `,height,weight`",
        "x.csv:4: note: skipped a row under the header: `,m,kg`",
        "x.csv:5: note: skipped the first column, which labels the rows",
        "x.csv:6: note: skipped 1 empty row",
    ]


def test_rows_past_the_first_are_read_as_carefully(run):
    rows = "".join(f"{at};2.000\n" for at in range(20_000))
    assert value(run(rows + "0,5;1\n"))[-2:] == [[19_999, 2000], [0.5, 1]]
    assert "x.csv:20002:3: error" in run(rows + "0,5;1\n1;x\n").stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_json_in_any_unicode_encoding(encoding, run):
    assert value(run(f"{TABLE}\r\n".encode(encoding), name="x.JSON")) == TABLE


def test_only_a_table_has_columns_to_pick(run, folder):
    np.save("saved.npy", TABLE)
    data = (folder / "saved.npy").read_bytes()
    assert "only a table has columns" in run(data, picked=":a", name="x.npy").stderr
