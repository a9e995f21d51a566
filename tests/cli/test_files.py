import argparse
import gzip

import pandas as pd
import pytest

from bayesgp.cli import files

CLEAN = "dose,site,Yield\n1.5,north,10.25\n2.5,south,11.5\n-3.5,north,1200.75\n4.5,south,13.0\n"
TABLE = pd.DataFrame(
    {"dose": [1.5, 2.5, -3.5, 4.5], "site": ["north", "south"] * 2, "Yield": [10.25, 11.5, 1200.75, 13.0]}
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, *flags, name="data.csv"):
        path = tmp_path / name
        if callable(content):
            content(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        parser = argparse.ArgumentParser()
        files.add_arguments(parser)
        return pd.concat(files.read_table(path, parser.parse_args(flags)), axis=1).reset_index(drop=True)

    return read


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), []),
        (CLEAN.replace("\n", "\r"), []),
        (CLEAN.replace(",", ";"), []),
        (
            CLEAN.replace("Yield", "Yield,a;b").replace("5\n", "5,1\n").replace("0\n", "0,1\n"),
            ["--drop", "a;b"],
        ),
        (CLEAN.replace("10.25", "10.25,").replace("Yield", "Yield,,"), []),
        ("sep=;\n" + CLEAN.replace(",", ";"), []),
        (CLEAN.replace(",", "\t"), []),
        (CLEAN.replace(",", "   "), ["--sep", "space"]),
        ("\n" + CLEAN.replace("\n", "\n,,\n \n"), []),
        (CLEAN.replace("\n", ",,\n"), []),
        (CLEAN.replace(",", " , ").replace("-", "−"), ["--target", " yield"]),
        (CLEAN.replace("north", '"north"'), []),
        (EUROPEAN, ["--decimal", ","]),
        (EUROPEAN.replace("1200", "1.200"), ["--decimal", ",", "--thousands", "."]),
        ("Trial 7\n\n" + CLEAN, ["--skip-rows", "1"]),
        (CLEAN.encode("utf-16"), ["--encoding", "utf-16"]),
        (TABLE.assign(a=1, b="x").to_csv(index=False), ["--drop", "A,b"]),
        (TABLE[["Yield", "dose", "site"]].to_csv(index=False), ["--target", "YIELD"]),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_table(read, content, flags):
    pd.testing.assert_frame_equal(read(content, *flags), TABLE, check_dtype=False)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data.csv.gz", gzip.compress(CLEAN.encode())),
        ("data.parquet", TABLE.to_parquet),
        ("data.xlsx", lambda path: TABLE.to_excel(path, index=False, startrow=2, startcol=1)),
    ],
    ids=["gzip", "parquet", "xlsx"],
)
def test_formats(read, name, content, tmp_path):
    pd.testing.assert_frame_equal(read(content, name=name), TABLE, check_dtype=False)
    for broken in ((tmp_path / name).read_bytes()[:-30], CLEAN):
        with pytest.raises(ValueError, match=name):
            read(broken, name=name)


def rows(cells):
    return "x,y\n" + "".join(f"{cell},{i}\n" for i, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (EUROPEAN, [], "'dose' has '1,5' in row 2.*--decimal ','"),
        (CLEAN, ["--decimal", ","], "--decimal '.'"),
        (CLEAN.replace("1200.75", '"1,200.75"'), [], "'1,200.75' in row 4.*--thousands ','"),
        ("Trial 7\n" + CLEAN, [], "Line 1 .*--skip-rows"),
        ("Trial 7,,\n" + CLEAN, [], "--skip-rows"),
        ("Trial 7, May\n" + CLEAN, [], "--skip-rows"),
        (CLEAN + ",Total,1235.5\n", ["--drop", "dose"], "Line 6 begins with 'Total'"),
        (CLEAN + "1,north\n", [], "Line 6 has 2 cells"),
        (CLEAN.replace("south", "süd").encode("cp1252"), [], "--encoding"),
        (CLEAN.encode("utf-16"), [], "--encoding"),
        (CLEAN, ["--encoding", "klingon"], "--encoding"),
        (CLEAN.replace("2.5", "?"), [], "'dose' are missing .* rows 3.*--dropna"),
        (CLEAN.replace("2.5", "broken"), [], "'dose' holds numbers, but also 'broken' in rows 3"),
        (CLEAN.replace("11.5", "broken"), [], "'Yield' must hold numbers, but has 'broken' in rows 3"),
        (CLEAN, ["--target", "size"], "no column 'size'.*'dose'"),
        (CLEAN, ["--target", "site"], "does not hold numbers.*--target"),
        (CLEAN.replace("site", "dose"), [], "More than one column is named 'dose'"),
        (CLEAN.partition("\n")[2], [], "--no-header"),
        (rows(f"P{i}" for i in range(300)), [], "300 distinct texts.*--drop 'x'"),
        (rows(["5%", "10%"] * 5), [], "not a plain number"),
        (rows(["01/02/2024", "03/02/2024"]), [], "day or the month may come first.*--date-format"),
        (rows(["2024-01-30", "2024-02-30"]), [], "'2024-02-30' in row 3"),
        ("", [], "no rows"),
        ("x,y\n", [], "no rows"),
    ],
)
def test_an_ambiguous_or_wrong_file_names_the_cause_and_the_flag(read, content, flags, message):
    with pytest.raises(ValueError, match=message):
        read(content, *flags)


@pytest.mark.parametrize(
    ("cells", "flags"),
    [
        (["2024-02-01", "2024-02-13"], []),
        (["01.02.2024", "13.02.2024"], []),
        (["2/1/2024", "2/13/2024"], []),
        (["1 Feb 2024", "13 Feb 2024"], []),
        (["01/02/24", "13/02/24"], ["--date-format", "%d/%m/%y"]),
    ],
)
def test_dates_with_one_reading(read, cells, flags):
    assert read(rows(cells), *flags)["x"].dt.strftime("%F").tolist() == ["2024-02-01", "2024-02-13"]


def test_what_is_left_out_is_said(read):
    with pytest.warns(UserWarning, match="Dropped 1 of 4 rows"):
        assert read(CLEAN.replace("2.5", "NA"), "--dropna")["dose"].tolist() == [1.5, -3.5, 4.5]
    with pytest.warns(UserWarning, match="row labels"):
        assert list(read(TABLE.to_csv())) == list(TABLE)


def test_spellings_of_one_category_are_merged_or_named(read):
    assert read(rows(["caf\u00e9 au lait", "cafe\u0301\u00a0au  lait", "tea"]))["x"].nunique() == 2
    assert read(rows(["tea", "tea\0", "\u200btea", "milk"]))["x"].nunique() == 2
    with pytest.warns(UserWarning, match="in row 3, which counts as a category"):
        read(rows(["tea", "Tea.", "milk"]))


def test_codes_can_be_declared_categories(read):
    assert list(read(rows([1, 2, 1]), "--categorical", "x")["x"].cat.categories) == ["1", "2"]


@pytest.mark.parametrize(
    "notes",
    [{3: '"big'}, {3: '"big', 7: '"small'}, {3: '"big', 4: '5"'}, {3: '"', 8: '"'}, {3: '"a', 6: '"b"'}],
)
@pytest.mark.parametrize("layout", ["{0},{1},{2}\n", "{0};{2};{1}\n"])
def test_a_stray_quote_swallows_no_rows(read, notes, layout):
    text = layout.format("x", "y", "note") + "".join(
        layout.format(i, i, notes.get(i, "ok")) for i in range(10)
    )
    with pytest.raises(ValueError, match="Line 5 opens a quote"):
        read(text, "--drop", "note")


def test_quotes_that_lose_nothing_are_kept(read):
    table = read('note,x,y\n"two\nlines, ""so""",1,2\n5" nail,3,4\n"ok" ,5,6\n')
    assert table["note"].tolist() == ['two lines, "so"', '5" nail', "ok"]
    assert table["y"].tolist() == [2, 4, 6]


@pytest.mark.parametrize("word", ["NA", "Na", "Nan", "null"])
def test_a_category_that_looks_missing(read, word):
    text = rows(["EU", word, "AS", "EU"])
    with pytest.warns(UserWarning, match="read as a category"):
        assert read(text, "--categorical", "x")["x"].tolist() == ["EU", word, "AS", "EU"]
    with pytest.warns(UserWarning, match="Dropped 1"), pytest.warns(match="row 3.*--categorical 'x'"):
        assert len(read(text, "--dropna")) == 3
    with pytest.warns(UserWarning, match="Dropped 1"):
        assert read(rows([1, word, 2]), "--categorical", "x", "--dropna")["x"].tolist() == ["1", "2"]


@pytest.mark.parametrize(
    ("sep", "cells"),
    [(";", ["950", "1.200"]), (";", ["1.201", "-13.456"]), (",", ["950", "1.200"]), ("\t", ["1.251", "80"])],
)
def test_a_dot_that_may_group_thousands_needs_an_option(read, sep, cells):
    text = rows(cells).replace(",", sep)
    with pytest.raises(ValueError, match=r"--thousands '\.'.*--decimal '\.'"):
        read(text)
    assert read(text, "--thousands", ".")["x"].tolist() == [int(cell.replace(".", "")) for cell in cells]
    assert read(text, "--decimal", ".")["x"].tolist() == list(map(float, cells))


@pytest.mark.parametrize(
    "text", ["x,y\n1.200,1\n2.345,2\n", "x;y\n1.200;1\n0.345;2\n", "x;y\n1.200;1.5\n2.345;2\n"]
)
def test_plain_decimals_need_none(read, text):
    assert read(text)["x"][0] == 1.2
