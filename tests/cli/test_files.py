import argparse
import gzip
import re
import shlex

import pandas as pd
import pytest

from bayesgp.cli import advice, files, options
from bayesgp.data.encoding import learn_column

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
        options.add_table(parser)
        args = parser.parse_args(flags)
        try:
            return pd.concat(files.read_table(path, args)[:2], axis=1).reset_index(drop=True)
        except ValueError as error:
            raise ValueError(advice.reworded(error, args)) from None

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
        ("x;y\n3,087;1\n950;2\n", [], "'x' has '3,087' in row 2.*--decimal ','.*--thousands ','"),
        ('x,y\n"3,087",1.5\n950,2.5\n', [], "'3,087' in row 2.*--thousands ','"),
        ("x;y\n1.200;1,5\n950;2,5\n", [], "'1.200' in row 2.*--thousands '.'"),
        ("x;y\n1,05;1.5\n2,5;2.5\n", [], "'1,05' in row 2.*--decimal ','"),
        (CLEAN, ["--decimal", ","], "--decimal '.'"),
        ("Trial 7, May\nx,y\n1,2\n3,4\n", [], "Line 2 holds no number.*--skip-rows 1; if units"),
        (CLEAN.replace("site", ""), [], "Column 2 has no name on line 1"),
        ("x,,y\na,b,c\na,d,e\n", [], "Column 2 has no name on line 1"),
        ("Trial 7\n1,2.5\n3,4.5\n", ["--sep", ","], "--skip-rows 1 --no-header"),
        ("x,z,y\n1,,2\n3,,4\n", ["--dropna"], "'z' is empty. Pass --drop 'z'"),
        (rows(["2024-01-30T10:00+09:00", "2024-01-31T10:00"]), [], "zone, as in row 2, with.*row 3"),
        (rows(["13/02/24", "14/02/24"]), [], "--date-format %d/%m/%y or --date-format %y/%m/%d"),
        (rows(["13/02/70", "13/02/65"]), ["--date-format", "%d/%m/%y"], "'13/02/65' in row 3, whose century"),
        (rows(["Jan-24", "Feb-24"]), [], "--date-format %b-%y"),
        (CLEAN + ",Total,1235.5\n", ["--drop", "dose"], "Line 6 begins with 'Total'"),
        (CLEAN + "1,north\n", [], "Line 6 has 2 cells"),
        (CLEAN.replace("south", "süd").encode("cp1252"), [], "--encoding"),
        (CLEAN.encode("utf-16"), [], "--encoding"),
        (CLEAN, ["--encoding", "klingon"], "--encoding"),
        (CLEAN.replace("2.5", "?"), [], "'dose' are missing .* rows 3.*--dropna"),
        (CLEAN.replace("2.5", "broken"), [], "'dose' holds numbers, but also 'broken' in rows 3"),
        (CLEAN.replace("11.5", "broken"), [], "'Yield' must hold numbers, but has 'broken' in rows 3"),
        (CLEAN, ["--target", "size"], "no column 'size'.*'dose'"),
        (CLEAN, ["--target", "site"], "must hold numbers.*classes .north., .south.*--target"),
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
        (['"Feb 1, 2024"', '"Feb 13, 2024"'], []),
        (["2/1/2024 1:05 PM", "2/13/2024 12:05 AM"], []),
        (["2024-02-01 10:00:00 UTC", "2024-02-13 10:00:00 UTC"], []),
        (["1-Feb-24", "13-Feb-24"], []),
        (["2/1/24", "2/13/24"], []),
        (["2024w04.4", "2024w06.2"], ["--date-format", "%Yw%U.%w"]),
        (["01/02/24", "13/02/24"], ["--date-format", "%d/%m/%y"]),
    ],
)
def test_dates_with_one_reading(read, cells, flags):
    assert read(rows(cells), *flags)["x"].dt.strftime("%F").tolist() == ["2024-02-01", "2024-02-13"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "content",
    [
        "x;y\n3,087;1\n950;2\n",
        "x;y\n1.200;1\n950;2\n",
        "Trial 7, May\nx,y\n1,2\n3,4\n",
        "x,z,y\n1,,2\n3,,4\n",
        "x,z,y\n" + "".join(f"{i},plot {i},{i}\n" for i in range(20)),
        "x,z,y\n1,1,1\n2,2,2\n3,many,3\n",
        rows(["01/02/2024", "03/02/2024"]),
        rows(["13.02.24", "14.02.24"]),
        rows([1, "", 3]),
    ],
)
def test_each_flag_that_a_refusal_names_reads_the_file(read, content):
    with pytest.raises(ValueError) as refusal:
        read(content)
    offered = re.findall(r"--skip-rows \d|--[a-z-]+ (?:'.'|%\S+[yY])|--dropna", str(refusal.value))
    assert offered
    for flags in offered:
        assert len(read(content, *shlex.split(flags))) >= 2


def test_what_is_left_out_is_said(read):
    with pytest.warns(UserWarning, match="Dropped 1 of 4 rows"):
        assert read(CLEAN.replace("2.5", "NA"), "--dropna")["dose"].tolist() == [1.5, -3.5, 4.5]
    with pytest.warns(UserWarning, match="row labels"):
        assert list(read(TABLE.to_csv())) == list(TABLE)


@pytest.mark.parametrize("text", [CLEAN, EUROPEAN, CLEAN.replace(",", "\t")])
@pytest.mark.parametrize(
    "above",
    [
        "Trial 7\n",
        "Trial 7{0}{0}\n{0}{0}\n",
        "Trial 7, May; north, south, east and west\n\n",
        "# sown early, by hand, twice\n# a; b; c\n#\n",
        "Exported{0}2024\nBy{0}Ann\n",
        "Plots{0}{0}Harvest\n",
    ],
)
def test_a_title_or_notes_are_skipped_and_named(read, text, above):
    with pytest.warns(UserWarning) as said:
        pd.testing.assert_frame_equal(read(above.format(text[4]) + text), TABLE, check_dtype=False)
    assert f"header on line {above.count(chr(10)) + 1}." in str(said[0].message)


def test_a_title_in_a_workbook_and_a_header_that_is_a_comment(read):
    sheet = pd.DataFrame([["Trial 7"], list(TABLE), *TABLE.to_numpy()])
    with pytest.warns(UserWarning, match="Skipping 'Trial 7'"):
        found = read(lambda path: sheet.to_excel(path, index=False, header=False), name="data.xlsx")
    pd.testing.assert_frame_equal(found, TABLE, check_dtype=False)
    with pytest.warns(UserWarning, match="Skipping 'Trial 7'"):
        assert list(read("Trial 7, May\n\nx,y\n1,2\n3,4\n")) == ["x", "y"]
    with pytest.warns(UserWarning, match="Skipping '# a'"):
        assert list(read("# a,b\n# x,y\n1,2\n3,4\n")) == ["# x", "y"]


@pytest.mark.parametrize(
    "content",
    [
        EUROPEAN,
        EUROPEAN.replace("1200", "1.200"),
        EUROPEAN.replace("1200", "1\u202f200"),
        EUROPEAN.replace("13,0", "13,000"),
        CLEAN.replace("1200.75", '"1,200.75"'),
        CLEAN.replace("1200", "1'200"),
    ],
)
def test_marks_that_the_numbers_show_need_no_option(read, content):
    with pytest.warns(UserWarning, match="as the decimal mark"):
        pd.testing.assert_frame_equal(read(content), TABLE, check_dtype=False)


def test_semicolons_inside_cells_separate_nothing(read):
    assert read("a,b,y\n3.5,1;2,7\n4.5,2;3,8\n")["b"].tolist() == ["1;2", "2;3"]


def test_times_keep_their_zone_or_have_none(read):
    times = pd.date_range("2024-03-30", periods=3, tz="Europe/Berlin")
    assert read(rows(times.tz_localize(None)))["x"].dt.tz is None
    assert [time.isoformat() for time in read(rows(times))["x"]] == [time.isoformat() for time in times]


def test_spellings_of_one_category_are_merged_and_named(read):
    assert read(rows(["caf\u00e9 au lait", "cafe\u0301\u00a0au  lait", "tea"]))["x"].nunique() == 2
    assert read(rows(["tea", "tea\0", "\u200btea", "milk"]))["x"].nunique() == 2
    cells = ["Clay", "clay", "sand", "clay", "CLAY."]
    with pytest.warns(UserWarning, match="--categorical.*reading 'CLAY.', 'Clay' as 'clay', 'clay'"):
        assert read(rows(cells))["x"].tolist() == ["clay", "clay", "sand", "clay", "clay"]
    assert read(rows(cells), "--categorical", "x")["x"].tolist() == cells
    assert read(rows(["AA", "Aa", "aa"]))["x"].nunique() == 3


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


@pytest.mark.parametrize("written", ["America/New_York", "UTC", None])
def test_times_are_put_in_the_named_zone(read, written):
    times = pd.date_range("2024-03-09", periods=3, tz="America/New_York")
    cells = times.tz_convert(written) if written else times.tz_localize(None)
    found = read(rows(cells), "--time-zone", "America/New_York")["x"]
    assert str(found.dt.tz) == "America/New_York"
    assert found.tolist() == times.tolist()


@pytest.mark.parametrize(
    ("time", "zone", "message"),
    [
        ("2024-03-10 02:30", "America/New_York", "skip or show twice"),
        ("2024-11-03 01:30", "America/New_York", "skip or show twice"),
        ("2024-11-03 01:30", "New York", "is unknown"),
    ],
)
def test_times_that_a_zone_cannot_place_are_refused(read, time, zone, message):
    with pytest.raises(ValueError, match=message):
        read(rows(["2024-01-01 00:00", time]), "--time-zone", zone)


@pytest.mark.parametrize(
    ("zone", "start"),
    [
        ("America/New_York", "2024-03-06"),
        ("America/Chicago", "2024-10-30"),
        ("America/Denver", "2024-10-30"),
        ("Europe/Berlin", "2024-10-24"),
        ("Europe/London", "2024-03-27"),
        ("Europe/Athens", "2024-03-27"),
        ("Australia/Sydney", "2024-04-03"),
    ],
)
def test_offsets_across_one_change_give_the_clock_of_the_next_year(read, zone, start):
    found = learn_column("x", read(rows(pd.date_range(start, periods=100, freq="2h", tz=zone)))["x"]).zone
    later = pd.date_range(start, periods=1500, freq="7h", tz=zone)
    assert later.tz_convert(found).hour.equals(later.hour)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("content", ["x,y\n1.250E-07,1\n3.500E+00,2\n", "x;y\n1,250E-07;1\n3,500E+00;2\n"])
def test_three_digits_before_an_exponent_are_decimals(read, content):
    assert read(content)["x"].tolist() == [1.25e-7, 3.5]
