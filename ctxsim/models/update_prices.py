"""Regenerate `prices.json` from the installed `genai-prices`: `python -m ctxsim.models.update_prices`.

A snapshot keeps dollars the same from one day to the next, and spares every run the
time that importing that library takes.
"""

import json
from datetime import UTC, date, datetime, time
from importlib.metadata import version
from pathlib import Path
from typing import Any

lazy from genai_prices.data import providers

from ctxsim.files import write_atomic
from ctxsim.models.names import canonical_id

FIELDS = {
    "input": "input_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write_5m": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
    "output": "output_mtok",
}


def listed_models(day: date) -> dict[str, Any]:
    """Return the window and the prices of each Claude model that `genai-prices` lists on `day`."""
    models = {}
    for model in next(provider for provider in providers if provider.id == "anthropic").models:
        listed = model.get_prices(datetime.combine(day, time(), UTC))
        rates = {name: getattr(listed, field) for name, field in FIELDS.items()}
        if None in rates.values():  # Claude 2 and older: no cache, and no tools.
            continue
        prices: dict[str, Any] = {
            "usd_per_mtok": {name: float(getattr(rate, "base", rate)) for name, rate in rates.items()}
        }
        if tiers := getattr(rates["input"], "tiers", None):
            prices["long_above_tokens"] = tiers[0].start
            prices["long_usd_per_mtok"] = {name: float(rate.tiers[0].price) for name, rate in rates.items()}
        models[canonical_id(model.id)] = {"window_tokens": model.context_window, "prices": prices}
    return models


if __name__ == "__main__":
    today = datetime.now(UTC).date()
    snapshot = {
        "generated_by": "python -m ctxsim.models.update_prices",
        "source": f"genai-prices {version('genai-prices')} (MIT), https://github.com/pydantic/genai-prices",
        "date": today.isoformat(),
        "models": listed_models(today),
    }
    write_atomic(Path(__file__).with_name("prices.json"), json.dumps(snapshot, indent=1) + "\n")
