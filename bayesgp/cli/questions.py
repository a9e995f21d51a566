"""``bayesgp effects`` and ``bayesgp contrast``: what a saved model says about its inputs."""

from argparse import Namespace
from typing import Any

import bayesgp as bg
from bayesgp._checks import check_fraction
from bayesgp._text import spreadsheet_safe
from bayesgp.averaging.stack import Fitted
from bayesgp.cli import files, models, saved
from bayesgp.plots.canvas import save

_PICTURES = (".png", ".svg", ".pdf")
#: As many lines as fit on a screen. A file gets every point.
_MOST_SHOWN = 21


def effects(args: Namespace) -> None:
    """Print an effect, and write it as a table or a picture."""
    check_fraction("--prob", args.prob)
    files.check_outputs(args.out, [args.model])
    pictures = [out for out in args.out if out.suffix.lower() in _PICTURES]
    others = f", or for a picture in one of {', '.join(_PICTURES)}"
    tables = {out: files.separator_for(out, others) for out in args.out if out not in pictures}
    model = bg.load(args.model)
    name, by = (text and files.find(text, list(saved.columns_of(model))) for text in (args.input, args.by))
    asked = {"by": by, "slope": args.slope, "prob": args.prob}
    asked["grid"] = args.at and saved.values_of(model, name, args.at.split(","))
    found = bg.effects(model, name, **asked)

    along = next(iter(found["mean"].dims))
    dense = not args.at and not saved.columns_of(model)[name].levels
    shown = found.thin({along: -(-found.sizes[along] // _MOST_SHOWN)}) if dense else found
    what = f"{'The change in ' * args.slope}{models.predicted(model.process)}"
    print(f"{what} along {name}, averaged over the other inputs, with {args.prob * 100:g}% bounds\n")
    print(shown.to_dataframe().reset_index().to_string(index=False, float_format="{:.5g}".format))
    for out, separator in tables.items():
        spreadsheet_safe(found.to_dataframe().reset_index()).to_csv(out, index=False, sep=separator or ",")
    for out in pictures:
        save(bg.plots.effects(model, name, **asked)[0], out)
    written = " and ".join(map(str, args.out))
    print(f"\nIt is in {written}" if written else "\nFor a picture, pass --out effect.png")


def contrast(args: Namespace) -> None:
    """Print the difference or ratio between two settings."""
    check_fraction("--prob", args.prob)
    model, scale = bg.load(args.model), "ratio" if args.ratio else "difference"
    found = bg.contrast(model, _setting(model, args.set), _setting(model, args.against), scale, args.prob)
    mean, lower, upper, positive = (float(found[name]) for name in ("mean", "lower", "upper", "p_positive"))
    what = models.predicted(model.process)
    print(f"{', '.join(args.set)} against {', '.join(args.against)}, adjusted for the other inputs")
    print(f"The {scale} in {what} is {mean:.4g}; {args.prob * 100:g}% bounds {lower:.4g} to {upper:.4g}.")
    print(f"The probability that the first is higher is {positive:.3f}.")


def _setting(model: Fitted, pairs: list[str]) -> dict[Any, Any]:
    setting = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise ValueError(f"Write a setting as INPUT=VALUE, such as dose=2, not {pair!r}.")
        values = saved.values_of(model, name, [text])
        setting[str(values.name)] = values.iloc[0]
    return setting
