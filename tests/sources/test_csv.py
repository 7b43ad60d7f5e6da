"""CSV files as people save them give the clean file's result, or say why they cannot."""

import math

import pytest
from pytest import approx

import logscore as ls
from logscore.bulk.sources import parts
from logscore.bulk.sources.formats import text

CLEAN = "id,click,p,country\n007,1,0.9,Österreich\n7,0,0.25,Peru\n9,1,0.5,Peru\n10,0,0.125,Österreich\n"
LOSS = -math.log(0.9 * 0.75 * 0.5 * 0.875) / 4
SEMICOLONS = CLEAN.replace(",", ";")
SAVED = {
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": SEMICOLONS.replace(".", ",").replace(";", '","').replace("\n", '"\n"').join('" ')[:-2],
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "title": "Clicks, March\n\n" + CLEAN,
    "title in a padded row": "Clicks;;;\n;;;\n" + SEMICOLONS,
    "Excel's first line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n", "\n\n").replace("\n9", ",,,\n  \n9"),
    "header's case and spaces": CLEAN.replace("id,click,p,country", "ID, Click ,P ,COUNTRY"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",Peru", ', "Peru"'),
    "true and false": CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",false,"),
    "labels with points": CLEAN.replace(",1,", ",1.0,"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "decomposed accents": CLEAN.replace("Ö", "O\u0308", 1),
    "line breaks in a cell": CLEAN.replace("\n", ',"a\n\n""b"",\nc"\n'),
    "CR and quotes": CLEAN.replace("\n", "\r").replace("Peru", '"Peru"'),
    "a last cell that some rows omit": CLEAN.replace("country", "country,note").replace("Peru", "Peru,x", 1),
    "omitted cells beside line breaks": CLEAN.replace("country", "country,note").replace("Peru", 'Peru,"x\ny"', 1),
    "one trailing separator": CLEAN.replace("Peru", "Peru,", 1),
    "a cell's line with as many commas as a row": CLEAN.replace("\n", ',"a\nb, c, d, e, f"\n'),
    "a backslash before a doubled quote": CLEAN.replace("\n", ',"a\\""b, c"\n'),
    "escaped quotes": CLEAN.replace("country", "country,note").replace("Peru", 'Peru,"5\\", red\nx"'),
    "line breaks in the first cell": "".join(f'"a\nb",{line}\n' for line in CLEAN.splitlines()),
    "stray quotes": CLEAN.replace("\n", ',5" nail\n'),
}


@pytest.fixture(params=[1, 40, 1 << 22], autouse=True)
def block_bytes(request, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", request.param)
    monkeypatch.setattr(parts, "LEAST_BYTES", request.param)
    monkeypatch.setattr(parts, "PARTS", 10**9)


def score(tmp_path, content, **options):
    path = tmp_path / "a.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return ls.evaluate("click", "p", data=path, **options)


@pytest.mark.parametrize("name", SAVED)
def test_the_clean_result(tmp_path, name):
    report = score(tmp_path, SAVED[name], by="country", ids="id")
    assert report.log_loss == approx(LOSS, rel=1e-14)
    assert {key: group.count for key, group in report.groups.items()} == {"Österreich": 2, "Peru": 2}
    assert [record["id"] for record in report.worst] == ["9", "7", "10", "007"]
    assert score(tmp_path, SAVED[name]).log_loss == approx(LOSS, rel=1e-14)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("0.25", "0,25"), "row 3: has 5 cells, but the header has 4"),
        (CLEAN.replace("0.25", "25%"), "row 3, column 'p': '25%' is not a number"),
        (CLEAN.replace("0.25", "n/a"), "row 3, column 'p': pred is a NaN"),
        (CLEAN.replace("0,0.25", ","), "row 3, column 'click': y is a NaN"),
        (CLEAN.replace("0,0.25", "no,0.25"), "row 3, column 'click': 'no' is not a number, true or false.*labels="),
        (CLEAN.replace("7,0,", '"7,0,'), "row 3: a quote is not closed"),
        ("Title\n\n" + CLEAN.replace("\n7", "\n\n7").replace("0.25", "2"), "row 6, column 'p': pred is 2.0"),
        ('t,click,p\n"a,x",1,0.9\n"hi,0,0.2\nc",1,0.7\n', "row 3: a quote is not closed"),
        (CLEAN + "Total,2,1.775,\n", "row 6, column 'click'"),
        (CLEAN + "11,1", "row 6, column 'p'"),
        (SEMICOLONS.replace("0.9", "0,9"), "row 3, column 'p': '0.25' is ambiguous"),
        ("click,p,P \n1,0.5,0.5\n".replace("P ", "p"), "'p' could be any of the columns"),
        ("click,p\n", "no rows"),
        ("\n\n", "empty"),
        (b"PAR1" + bytes(range(256)), "binary data"),
    ],
)
def test_the_cause_is_named(tmp_path, content, message):
    with pytest.raises(ValueError, match=f"a.csv.*{message}"):
        score(tmp_path, content)


@pytest.mark.parametrize("rows", ["1\t0.5\t1,250\n", "1\t0,5\t1.250\n", "1\t1\t1,250\n"])
def test_a_thousands_separator_is_never_a_decimal_mark(tmp_path, rows):
    with pytest.raises(ValueError, match="row 2, column 'w': '1.250' is ambiguous"):
        score(tmp_path, "click\tp\tw\n" + rows, sample_weight="w")


def test_named_labels_and_rows_left_out(tmp_path):
    report = score(tmp_path, "click,p\nyes,0.5\nno,0.75\n?,NA\n", labels=["no", "yes"], ignore_index="?")
    assert (report.count, report.log_loss) == (2, approx(math.log(8) / 2))
    assert score(tmp_path, "click,p\n-1,0.75\n", labels=[-1, 1]).log_loss == approx(math.log(4))


def test_another_encoding_far_down(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "HEAD_BYTES", 20)
    with pytest.raises(ValueError, match="row 12: not UTF-8"):
        score(tmp_path, b"click,p,c\n" + b"1,0.5,a\n" * 10 + b"1,0.5,\xe9\n", by="c")


def test_utf8_below_an_ascii_start(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "HEAD_BYTES", 20)
    assert set(score(tmp_path, "click,p,c\n" + "1,0.5,a\n" * 10 + "1,0.5,é\n", by="c").groups) == {"a", "é"}


def test_a_line_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "HEAD_BYTES", 20)
    monkeypatch.setattr(text, "LONGEST_ROW", 100)
    with pytest.raises(ValueError, match="a line is longer than the limit"):
        score(tmp_path, "click,p,c\n1,0.5," + "a" * 1000)


def test_a_soft_label_below_the_first_rows_and_a_long_cell(tmp_path):
    report = score(tmp_path, f"click,p,note\n1,0.25,{'a' * 200_000}\n" + "1,0.25,\n" * 2 + "0.5,0.25,\n")
    assert report.log_loss == approx(-(3.5 * math.log(0.25) + 0.5 * math.log(0.75)) / 4, rel=1e-14)


def test_a_short_row_does_not_hide_a_long_one(tmp_path):
    rows = ["id,click,p,note", "a,1,0.5", "b,1,0,0.5,x", *["c,1,0.5,x"] * 9]
    with pytest.raises(ValueError, match="row 3: has 5 cells, but the header has 4"):
        score(tmp_path, "\n".join(rows) + "\n")


def test_a_column_can_be_compared_with_itself(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("click,p\n1,0.9\n0,0.2\n")
    result = ls.compare("click", "p", "p", data=[path])
    assert (result.difference, result.kl, result.interval) == (0, 0, (0, 0))
