import numpy as np
import pandas as pd
import pytest

import bayesgp as bg
from bayesgp.cli import main
from tests.helpers import base_data, quick_fit

SUMMARIES = ["mean", "sd", "lower", "upper", "median"]
A, Y = base_data(30)
X = pd.DataFrame(
    {
        "dose": np.round(A[:, 0] - 0.5, 2),
        "day": pd.Timestamp("2024-01-13") + pd.to_timedelta(np.round(15 * A[:, 1]), unit="D"),
        "site": pd.Categorical(np.resize(["NA", "01", "=A1"], 30)),
    }
)


@pytest.fixture(scope="module")
def fitted():
    return quick_fit(bg.gp_model(X, Y))


@pytest.fixture
def predict(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def predict(text, *flags, model=fitted):
        model.save("m.nc")
        (tmp_path / "new.csv").write_text(text)
        return main(["predict", "m.nc", "new.csv", "--out", "out.csv", *flags])

    return predict


def written(**options):
    return pd.read_csv("out.csv", keep_default_na=False, na_values="", dtype={"id": str}, **options)


def assert_predicts(table, model, rows, **options):
    np.testing.assert_allclose(table[SUMMARIES], model.predict(rows, **options).to_dataframe()[SUMMARIES])


def test_every_cell_is_kept_beside_the_librarys_predictions(predict, fitted):
    new = X[["site", "day", "dose"]].assign(id="007", note="-1+2").rename(columns={"dose": " Dose"})
    assert predict(new.to_csv(), "--prob", "0.5") == 0
    table = written()
    assert list(table) == ["Unnamed: 0", "site", "day", "Dose", "id", "note", *SUMMARIES]
    assert table.loc[2, ["site", "id", "note"]].tolist() == ["'=A1", "007", "'-1+2"]
    assert table["Dose"].tolist() == X["dose"].tolist()
    assert_predicts(table, fitted, X, prob=0.5)


@pytest.mark.parametrize("row", [0, 1])
def test_one_row_is_read_as_the_training_rows_were(predict, fitted, row):
    text = X.iloc[[row]].to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    assert predict(text, "--decimal", ",", "--no-noise") == 0
    assert_predicts(written(sep=";", decimal=","), fitted, X.iloc[[row]], noise=False)


@pytest.mark.parametrize(
    ("name", "separator"), [("out.TSV", "\t"), ("out.tsv.gz", "\t"), ("out.csv.xz", ",")]
)
def test_the_name_says_the_format(predict, fitted, name, separator):
    assert predict(X.to_csv(index=False), "--out", name) == 0
    assert_predicts(pd.read_csv(name, sep=separator), fitted, X)


def test_a_title_a_decimal_comma_and_another_spelling_need_no_option(predict, fitted, capsys):
    assert predict("Next year, north\ndose;day;site\n0,25;2024-01-20;=a1\n") == 0
    assert "reading '=a1' as '=A1'" in capsys.readouterr().err
    assert_predicts(
        written(sep=";", decimal=","), fitted, {"dose": [0.25], "day": ["2024-01-20"], "site": ["=A1"]}
    )
    model = quick_fit(bg.gp_model(X[["dose"]], Y))
    assert predict("Next year\nDose\n0,25\n0,5\n", model=model) == 0
    assert_predicts(written(sep=";", decimal=","), model, [0.25, 0.5])


def test_a_row_with_a_gap_stays_in_its_place(predict, fitted, capsys):
    new = X.assign(dose=X["dose"].mask(X.index == 1).mask(X.index == 4, 9.0))
    assert predict(new.to_csv(index=False), "--dropna") == 0
    err = capsys.readouterr().err
    assert "No prediction for 1 of 30 rows" in err and "Rows 6 lie far outside" in err
    assert written()["mean"].isna().tolist() == list(X.index == 1)
    assert_predicts(written().drop(1), fitted, new.drop(1))


def test_classes_from_one_column_get_a_probability(predict, capsys):
    model = quick_fit(bg.gp_model(X[["dose"]], np.where(Y > 0.5, "yes", "no"), likelihood="bernoulli"))
    assert predict("dose\n0,25\n", "--decimal", ",", model=model) == 0
    assert "probability that y is 'yes'" in capsys.readouterr().out
    assert_predicts(written(sep=";", decimal=","), model, [0.25], noise=False)
    assert main(["predict", "m.nc", "new.csv", "--decimal", ","]) == 0
    assert "probability that y is 'yes'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("row", "ending"),
    [
        ("0,03.02.2024,01", "pass --date-format %d.%m.%Y or --date-format %m.%d.%Y."),
        ("0,2024-02-03,east", "fit on data that has the category."),
        ("0,2024-02-03T10:00Z,01", "and write them without it."),
    ],
)
def test_an_error_advises_only_what_the_command_can_follow(predict, capsys, row, ending):
    assert predict(f"dose,day,site\n{row}\n") == 2
    assert capsys.readouterr().err.strip().endswith(ending)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("dose,site\n1,01\n", [], "no column 'day'"),
        ("dose,day,site\n1,2024-01-20,east\n", [], "unseen category 'east'"),
        ("dose,day,site\nlow,2024-01-20,01\n", [], "'low' in rows 2"),
        ("dose,day,site\n1,soon,01\n", [], "'soon' in row 2, which is no date"),
        ("dose,day,site\n1,20,01\n", [], "held dates"),
        ("dose,day,site\n1,2024-01-20T10:00+02:00,01\n", [], "no time zone at fitting"),
        ("dose,day,site\n1,2024-01-20,\n", [], "rows 2. Pass --dropna"),
        ("dose,day,site,sd\n1,2024-01-20,01,3\n", [], "--drop sd"),
        ("", ["--out", "new.csv"], "would overwrite"),
        ("", ["--out", "m.nc"], "would overwrite"),
        ("", ["--out", "out.xlsx"], "not as .xlsx. End --out in .csv"),
        ("", ["--out", "out.parquet.gz"], "not as .parquet"),
        ("", ["--prob", "90"], "--prob must be between"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(predict, text, flags, message, capsys, tmp_path):
    assert predict(text, *flags) == 2
    err = capsys.readouterr().err
    assert message in err and err.count("\n") == 1
    assert not list(tmp_path.glob("out*"))


@pytest.mark.parametrize(("place", "offset"), [("America/New_York", "UTC-05:00"), ("Europe/London", "UTC")])
def test_a_daily_cycle_never_slips_with_a_new_offset(predict, capsys, place, offset):
    winter = pd.date_range("2024-02-28", periods=40, freq="5h", tz=place)
    summer = pd.date_range("2024-04-15", periods=4, freq="6h", tz=place)
    text = pd.DataFrame({"t": summer}).to_csv(index=False)

    def fit(zone, kernel):
        X = pd.DataFrame({"t": winter.tz_convert(zone)})
        return quick_fit(bg.gp_model(X, np.sin(np.pi * winter.hour / 12), kernel=kernel, noise=0.01))

    daily = bg.kernels.Periodic(period=1.0)
    assert predict(text, model=fit(offset, daily)) == 2
    assert f"predict with --time-zone {offset}." in capsys.readouterr().err
    assert predict(text, "--time-zone", offset, model=fit(offset, daily)) == 0
    assert predict(text, model=fit(offset, bg.kernels.Matern())) == 0
    assert predict(text, model=fit(place, daily)) == 0
    np.testing.assert_allclose(written()["mean"], [0, 1, 0, -1], atol=0.02)
