"""Save the fits and the study in this folder. They come from commit 193a6ae, and are never written again.

PYTHONPATH=a/checkout/of/193a6ae python tests/released/make_1.py
"""

import json
import tempfile
import warnings
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from cases_1 import CASES, STUDY, Y, answers, elpd

import bayesgp as bg

HERE = Path(__file__).parent

warnings.simplefilter("ignore")
recorded = {}
# Most of a small netCDF file is padding, so the fits are kept zipped.
with tempfile.TemporaryDirectory() as folder, ZipFile(HERE / "fits_1.zip", "x", ZIP_DEFLATED) as archive:
    for name, case in CASES.items():
        given = case.given() or {"model": bg.gp_model(case.inputs()[0], Y, **case.model)}
        fit = bg.fit(method=case.method, seed=0, cores=1, progressbar=False, **given, **case.options)
        fit.save(Path(folder, "fit.nc"))
        archive.write(Path(folder, "fit.nc"), f"{name}.nc")
        recorded[name] = answers(case, fit) | {"elpd": elpd(fit) if case.has_loo else None}
results = bg.study.run(**STUDY, replications=2, out=HERE / "study")
recorded["study"] = {name: results[name].values.tolist() for name in ("mse", "nlpd", "nle", "seconds")}
(HERE / "answers_1.json").write_text(json.dumps(recorded, indent=1) + "\n")
