import subprocess
import sys

# The libraries are imported first, so that only our own modules are measured.
MEASURE = """
import importlib, pkgutil, sys, tracemalloc
import bayesgp

def import_all():
    for module in pkgutil.walk_packages(bayesgp.__path__, "bayesgp."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)

import_all()
for name in [name for name in sys.modules if name.startswith("bayesgp.")]:
    del sys.modules[name]
tracemalloc.start()
import_all()
print(tracemalloc.get_traced_memory()[1])
"""


def test_importing_allocates_nothing_large():
    peak = int(subprocess.run([sys.executable, "-c", MEASURE], capture_output=True, check=True).stdout)
    assert 1e5 < peak < 10e6
