"""The arithmetic of one clear: how long its saving takes to repay the cache break that it caused."""

import math

from ctxsim.config import WhatIf
from ctxsim.engine import RequestResult
from ctxsim.models import get_model


def newly_freed_tokens(request: RequestResult, before: RequestResult | None) -> int:
    """Return what editing removes from `request` that it did not remove from the one before."""
    return request.cleared("input_tokens") - (before.cleared("input_tokens") if before else 0)


def requests_to_pay_back(request: RequestResult, before: RequestResult | None, what_if: WhatIf) -> int | None:
    """Return the requests until the cache reads saved equal the break's cost, if a clear caused it."""
    broken, prices = request.cache_break, get_model(request.model).priced(what_if.prices).prices
    if not (broken and broken.cost_usd and prices and broken.cause in ("tool_clearing", "thinking_clearing")):
        return None
    long = prices.long_above_tokens and request.input_tokens > prices.long_above_tokens
    rates = (prices.long_usd_per_mtok if long else None) or prices.usd_per_mtok
    saved_usd = newly_freed_tokens(request, before) * rates.cache_read / 1e6
    return math.ceil(round(broken.cost_usd / saved_usd, 6)) if saved_usd > 0 else None
