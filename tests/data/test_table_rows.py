"""No row of a table is gained or lost: it is read rightly, or refused with two ways out."""

import pytest

import chad
from chad._data.files import read_value
from chad.lang.decoding import text_of

NAMED = "name,w\na,1.5\nb,2.5\nc,3.25\n"


@pytest.fixture
def rows(tmp_path):
    def rows(text, picked=""):
        (tmp_path / "t.csv").write_text(text, "utf-8")
        return len(read_value(f"{tmp_path / 't.csv'}{picked}", None, []))

    return rows


# The lines above the doubtful one, that line, the same as the refusal says to keep it, the lines
# below, the picked columns, and the number of rows with it.
DOUBTFUL = [
    *(
        (NAMED, f"{label},{value}", f"{label}_,{value}", "", ":w", 4)
        for label, value in [
            *((label, 7) for label in ("Total", "TOTAL:", "Grand Total", "Summe", "Total 2024")),
            *((label, 2.4) for label in ("mean", "Average", "All", "Std")),
            ("Max", 3.25),
            ("", 7.25),
            ("", 2.42),
        ]
    ),
    ("n,w\na,1.51\nb,2.5\nc,13\n", "Yhteensä,17.01", "Yhteensä_,17.01", "", ":w", 4),
    ("n,w\na,1\nb,2\n", "North Total,3", "North Total_,3", "c,4\nd,6\n", ":w", 5),
    ("n,w\n", "Total,3", "Total_,3", "a,1\nb,2\n", ":w", 3),
    ("w,n\n1,a\n2,b\n", "3,Total", "3,Total_", "", ":w", 3),
    ("year,w\n2019,1\n2020,2\n", "Total,3", "Total_,3", "", ":w", 3),
    (",a,b\n0,1,2\n1,3,4\n", "All,4,6", "All_,4,6", "", "", 3),
    ("id,a,b\n", "#1,1.5,2.5", '"#1",1.5,2.5', "x3,5.5,6.5\nx4,1,2\n", ":a,b", 3),
    ("id a\nx 1\n", "#ff0000 2", '"#ff0000" 2', "y 3\n", ":a", 3),
    ("tag,note,a\nx,y,1\nz,y,1\n", '#go,"p, q",2', '"#go","p, q",2', "", ":a", 3),
    ("id,a\n", "#1,1.5", '"#1",1.5', "", ":a", 1),
    ("", "0,1,2", "+0,1,2", "1.5,2.5,3.5\n4.5,5.5,6.5\n", "", 3),
    ("", "0;1", "+0;1", "1,5;2\n4;5\n", "", 3),
    ("# my data\n", "0,1", "+0,1", "1.5,2\n4,5\n", "", 3),
    ("", "0,1,2", "+0,1,2", "51,70,90\n45,66,99\n80,70,60\n", "", 4),
    ("", "0", "+0", "1.5\n2.0\n", "", 3),
    ("", "2019,2020", "+2019,2020", "15,25\n45,55\n", "", 3),
    ("", "2024", "+2024", "1.5\n2.5\n", "", 3),
    ("", "400 410 420", "+400 410 420", ".1 .2 .3\n" * 3, "", 4),
    ("a,b\n", "low,high", "NaN,NaN", "1,2\n3,4\n", "", 3),
    ("a,b\n", "broken,spilled", "NaN,NaN", "1,2\n3,4\n", "", 3),
    ("a,b\n", "spilled", "NaN,NaN", "1,2\n3,4\n", "", 3),
    ("a,b\n", "--,--", "NaN,NaN", "1,2\n3,4\n", "", 3),
    ("a\n", "spilled", "NaN", "1\n2\n", ":a", 3),
    ("n,a\n", "Ann,", "Ann,NaN", "Bo,2\nCy,3\n", ":a", 3),
    ("n,a\n", "Ann,lost", "Ann,NaN", "Bo,2\nCy,3\n", ":a", 3),
    ("n,a\n", "A,-", "A,NaN", "B,2\nC,3\n", ":a", 3),
    (",a\n", "Ann,NA", "Ann,NaN", "Bo,2\nCy,3\n", "", 3),
    ("# n,a\n", "Ann,-", "Ann,NaN", "Bo,2\n", ":a", 2),
    ("a,b\n", "1.5 kg,2 kg", "1.5,2", "1,2\n3,4\n", "", 3),
    ("a\n", "absent", "NaN", "1\n2\n", "", 3),
    ("", "n.d.,n.d.", "NaN,NaN", "1,2\n3,4\n", "", 3),
    ("", "1.5 kg", "1.5", "2\n3\n", "", 3),
    ("", "l.5", "1.5", "2\n3\n", "", 3),
    ("", "NA,2", "NaN,2", "\n3,4\n5,6\n", "", 3),
    ("", "NA,2", "NaN,2,NaN", "3,4,5\n5,6,7\n", "", 3),
    ("1\n", "", "NaN", "2\n3\n", "", 4),
    ("1\n", " ", "NaN", "2\n", "", 3),
    ("mass\n", "", "NaN", "2\n3\n", "", 3),
    ("a,b\n1,2\n", ",", "NaN,NaN", "3,4\n", "", 3),
    ("a\tb\n", "\t", "NaN\tNaN", "1\t2\n3\t4\n", "", 3),
    ("a,b\n1,2\n", '"",""', "NaN,NaN", "3,4\n", ":b", 3),
]


@pytest.mark.parametrize(("above", "line", "kept", "below", "picked", "count"), DOUBTFUL)
def test_a_row_in_doubt_can_be_kept_or_dropped(above, line, kept, below, picked, count, rows):
    with pytest.raises(chad.InputError, match=r"to keep it as data, .*to drop the row") as refusal:
        rows(f"{above}{line}\n{below}", picked)
    assert refusal.value.location.line == above.count("\n") + 1
    assert rows(f"{above}{kept}\n{below}", picked) == count
    assert rows(f"{above}# {line}\n{below}", picked) == count - 1


@pytest.mark.parametrize(
    ("text", "picked", "count"),
    [
        (NAMED + "Max,2\nd,1\n", ":w", 5),
        ("n,w\na,1\nb,2\nc,3\n", ":w", 3),
        ("n,w\nTotal protein,1\nb,2\n", ":w", 2),
        ("rating,w\naverage,1\ngood,2\naverage,5\n", ":w", 3),
        ("n,w,remark\na,1,\nb,2,total\n", ":w", 2),
        (",w\ncount,3\nmean,2\nstd,1\n", "", 3),
        ("id,w\n1,5\n#2,6\n3,7\n", ":w", 2),
        ("1,2\n#3,4\n5,6\n", "", 2),
        ("n,w\na,1\n#checked twice\n,\nb,2\n", ":w", 2),
        ("0,1,2\n3,4,5\n6,7,8\n9,10,11\n", "", 4),
        ("a,b\n0,1\n0.5,2\n", "", 2),
        ("1,2,3\n4.5,5.5,6.5\n", "", 2),
        ("#\n0\n1\n", "", 2),
        ("0\n0.5\n1\n1.5\n", "", 4),
        ("2019,2020\n2021,2022\n", "", 2),
        ("2019,5\n2020,7.5\n", "", 2),
        ("t,v,T,c\nsec,m/s²,°C,mg/dL\n1,2,3,4\n5,6,7,8\n", "", 2),
        ("a,b\n[furlong],%\n1,2\n3,4\n", "", 2),
        ("Site:,Berlin\nheight,weight\n1,2\n3,4\n", "", 2),
        ("Site:,Berlin\nlen,wid\n1,2\n3,4\n", "", 2),
        ("Site,Berlin\nheight,weight\n1,2\n3,4\n", ":weight", 2),
        ("My results\n\n1\n2\n\n\n", "", 2),
        ("mass\n\n1\n\n2\n\n3\n", "", 3),
        ("1\n\n# second day\n2\n", "", 2),
        ("a,b\n1,2\n\n3,4\n,\n,\n", "", 2),
        ('name,a\n"two\nlines",1\nx,2\n', ":a", 2),
        ('a,note\n1,"two\nlines"\n2,x\n', ":a", 2),
    ],
)
def test_a_table_in_no_doubt_is_read(text, picked, count, rows):
    assert rows(text, picked) == count


@pytest.mark.parametrize(
    ("text", "picked", "cause"),
    [
        ('a,note\n1,x\n2,"\n3,"\n4,y\n', ":a", ":3:3: error: this quote runs on"),
        ("n,a,b\nAnn,1,NA\nn,a,b\nCy,2,3\nDi,4,5\n", ":a", ":3:3: error: .* `a` is not a number"),
    ],
)
def test_rows_are_not_swallowed(text, picked, cause, rows):
    with pytest.raises(chad.InputError, match=cause):
        rows(text, picked)


UNICODE = [f"utf-{bits}{order}" for bits in (16, 32) for order in ("-le", "-be")]


@pytest.mark.parametrize(
    "text", ["7", "[1]", "€\n5\n", "Größe;Maß\n", "1\xa0234,5", "a\x1b\n1\x1a"]
)
def test_short_texts_in_every_documented_encoding(text):
    for encoding in ("utf-8", "cp1252", *UNICODE):
        if not (text[0] == "€" and encoding.startswith("utf-16")):  # which needs its mark
            assert text_of(text.encode(encoding)) == text
        if encoding != "cp1252":
            assert text_of(f"\ufeff{text}".encode(encoding)) == text


def test_a_program_may_be_in_any_of_those_encodings(tmp_path):
    for encoding in ("cp1252", "utf-32", "utf-16-be"):
        (tmp_path / "f.ad").write_text("def größe(x: f64) { 2 * x }  # ±", encoding)
        assert chad.load(tmp_path / "f.ad").größe(1.0) == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_empty_file_is_empty_text(encoding, caplog):
    assert (text_of("".encode(encoding)), caplog.text) == ("", "")
