"""Optional parts, named by where they live, so that the core imports none of them."""

import importlib
from typing import Any

_HOMES = {
    "network translator": "baselines.unpaired:NetworkTranslator",
    "unpaired fit": "baselines.unpaired:fit_unpaired",
    "paper estimator": "baselines.paper_estimators:paper_estimator",
}


def plugin(name: str) -> Any:
    module, attribute = _HOMES[name].split(":")
    return getattr(importlib.import_module(f"{__package__}.{module}"), attribute)
