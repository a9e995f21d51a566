import argparse
import ast
import pickle
import re
from pathlib import Path

import pytest

import bayesgp as bg
from bayesgp._findings import Advice, Finding, Option
from bayesgp.cli import advice, options


def parsed():
    commands = argparse.ArgumentParser().add_subparsers()
    options.add_compare(commands)
    return commands.choices["compare"].parse_args([])


@pytest.mark.parametrize(
    ("remedy", "python", "shell"),
    [
        (
            Advice("Use {}{}.", Option(noise="varying"), Advice(", or {}", Option(transform="log"))),
            "Use gp_model(..., noise='varying'), or gp_model(..., transform='log').",
            "Use --noise varying, or --transform log.",
        ),
        (
            Advice("Use {}, or {}.", Option(method="nuts"), Option(ard=False)),
            "Use fit(model, 'nuts'), or gp_model(..., ard=False).",
            "Use --methods nuts, or --isotropic.",
        ),
        (
            Advice("Add Group(columns={!r}).", "{seed=1}", shell="Fit each {!r} on its own."),
            "Add Group(columns='{seed=1}').",
            "Fit each '{seed=1}' on its own.",
        ),
    ],
)
def test_each_face_words_a_remedy(remedy, python, shell):
    finding = pickle.loads(pickle.dumps(Finding("code", "Wrong.", remedy)))
    assert finding.remedy == python and str(finding) == f"Wrong. {python}"
    assert advice.notes([finding], "", parsed()) == [f"Wrong. {shell}"]


def test_errors_name_the_flags_that_the_command_has():
    error = ValueError("Use solver='sparse', refit=True or product='dense'.")
    assert advice.reworded(error, parsed()) == "Use --solver sparse, --refit or product='dense'."
    assert advice.reworded(UserWarning(Advice("Call f().", shell="Wait.")), parsed()) == "Wait."


def test_no_advice_leaves_the_shell_with_a_call_or_a_flag_that_it_lacks():
    trees = (ast.parse(path.read_text("utf-8")) for path in Path(bg.__file__).parent.rglob("*.py"))
    calls = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call)]
    named = {
        name: [c for c in calls if getattr(c.func, "id", "") == name]
        for name in ("Option", "Advice", "Finding")
    }
    assert {k.arg for call in named["Option"] for k in call.keywords} <= {*vars(parsed()), "method", "ard"}
    texts = [call.keywords[0].value if call.keywords else call.args[0] for call in named["Advice"]]
    texts += [call.args[2] for call in named["Finding"]]
    fixed = [text.value for text in texts if isinstance(text, ast.Constant)]
    assert len(fixed) > 20
    assert [text for text in fixed if re.search(r"\bbg\.|\w\(", text)] == []
