"""Prices European options: bound by `exp`, `ln` and division."""

import umbel as um
from job import Job
from umbel import Buffer, Float

RATE = 0.02
VOLATILITY = 0.3


@um.callable
def cdf(d: Float) -> Float:
    """The normal distribution's cumulative function, by formula 26.2.17 of Abramowitz and Stegun."""
    k = 1 / (1 + 0.2316419 * abs(d))
    series = k * (0.31938153 + k * (-0.35656378 + k * (1.7814779 + k * (-1.821256 + k * 1.3302745))))
    tail: Float = 0.3989423 * (-0.5 * d * d).exp() * series
    return 1 - tail if d > 0 else tail


@um.kernel(fast_math=True)
def price(
    spots: Buffer[Float], strikes: Buffer[Float], terms: Buffer[Float], call: Buffer[Float], put: Buffer[Float]
) -> None:
    i = um.dispatch_id().x
    spot, strike, years = spots[i], strikes[i], terms[i]
    spread = VOLATILITY * years.sqrt()
    d1 = ((spot / strike).ln() + (RATE + 0.5 * VOLATILITY * VOLATILITY) * years) / spread
    discounted = strike * (-RATE * years).exp()
    value = spot * cdf(d1) - discounted * cdf(d1 - spread)
    call[i] = value
    put[i] = value - spot + discounted


def run(job: Job) -> None:
    n = job.params["n"]
    spot, strike, years = map(job.input, ["spot", "strike", "years"])
    call, put = job.device.buffer(Float, n), job.device.buffer(Float, n)
    job.time(lambda: price.dispatch(n, spot, strike, years, call, put))
    job.output("call", call)
    job.output("put", put)
