import argparse
import ast
import re
from pathlib import Path

import pytest

import bayesgp as bg
from bayesgp.cli import advice, compare


def parsed():
    commands = argparse.ArgumentParser().add_subparsers()
    compare.add_parser(commands)
    return commands.choices["compare"].parse_args([]), commands.choices["compare"].format_help()


@pytest.mark.parametrize(
    ("python", "flags"),
    [
        (
            "Fit gp_model(..., noise='varying'), or with transform='log'.",
            "Pass --noise varying, or --transform log.",
        ),
        ("Use fit(model, 'nuts'), or gp_model(..., ard=False).", "Use --methods nuts, or --isotropic."),
        (
            "If so, fit gp_model(..., likelihood=bg.likelihoods.NegativeBinomial(exposure='at risk')).",
            "If so, pass --likelihood negative-binomial --exposure 'at risk'.",
        ),
        (
            "Add kernels.Periodic(period=pd.Timedelta(days=7)) to the kernel. Leave-one-out measures "
            "interpolation: to judge forecasts, pass forecast= to loo or compare.",
            "Add the time within the cycle as a column. Leave-one-out measures interpolation, not forecasts.",
        ),
        (
            "If so, fit gp_model(..., likelihood='student-t') to the logit of y, with no transform.",
            "If so, give the logit of the target as a column, and fit that with --likelihood student-t and "
            "no --transform.",
        ),
        ("Drop it. Or use bg.Marginal(..., noise=f).", "Drop it."),
    ],
)
def test_calls_become_flags(python, flags):
    assert advice.remedy(python, parsed()[0]) == flags


def test_every_fixed_remedy_survives_and_names_only_flags_that_exist():
    args, usage = parsed()
    trees = (ast.parse(path.read_text("utf-8")) for path in Path(bg.__file__).parent.rglob("*.py"))
    calls = [
        n for tree in trees for n in ast.walk(tree) if getattr(getattr(n, "func", 0), "id", 0) == "Finding"
    ]
    given = [call.args[2] for call in calls if len(call.args) > 2]
    given += [branch for each in given if isinstance(each, ast.IfExp) for branch in (each.body, each.orelse)]
    remedies = [each.value for each in given if isinstance(each, ast.Constant)]
    assert len(remedies) > 10
    for python in remedies:
        flags = advice.remedy(python, args)
        assert flags, python
        assert all(f"{flag} " in usage for flag in re.findall(r"--[a-z-]+", flags))
