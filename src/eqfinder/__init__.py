"""Find differential equations in noisy measurements.

The names exported here are the public interface. Submodules serve the book and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from eqfinder.data.noise import Noise as Noise
    from eqfinder.data.tables.reader import read_table as read_table
    from eqfinder.datasets.examples import example as example
    from eqfinder.fields.discover import discover_pde as discover_pde
    from eqfinder.model.likelihood import compare as compare
    from eqfinder.model.model import Model as Model
    from eqfinder.model.model import load as load
    from eqfinder.ode.discover import discover as discover
    from eqfinder.ode.exact.fit import fit as fit
    from eqfinder.papers.aic import Ranking as Ranking
    from eqfinder.papers.aic import select_by_aic as select_by_aic
    from eqfinder.papers.bayes_estimators import JMAP as JMAP
    from eqfinder.papers.bayes_estimators import VBA as VBA
    from eqfinder.papers.stlsq import STLSQ as STLSQ
    from eqfinder.terms.integrate import DivergenceError as DivergenceError
else:
    # Each name loads its module on first use, so that importing the package is quick.
    _EXPORTS = {
        "Noise": "data.noise",
        "read_table": "data.tables.reader",
        "example": "datasets.examples",
        "discover_pde": "fields.discover",
        "compare": "model.likelihood",
        "Model": "model.model",
        "load": "model.model",
        "discover": "ode.discover",
        "fit": "ode.exact.fit",
        "Ranking": "papers.aic",
        "select_by_aic": "papers.aic",
        "JMAP": "papers.bayes_estimators",
        "VBA": "papers.bayes_estimators",
        "STLSQ": "papers.stlsq",
        "DivergenceError": "terms.integrate",
    }
    __all__ = list(_EXPORTS)

    def __getattr__(name: str) -> object:
        if name not in _EXPORTS:
            raise AttributeError(f"module 'eqfinder' has no attribute {name!r}")
        return getattr(import_module(f"eqfinder.{_EXPORTS[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
