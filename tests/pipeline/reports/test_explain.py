import random

import pytest

from pipeline.reports.explain import explain
from tests.logs import SONNET
from tests.pipeline.reports.support import HAIKU, OPUS, during, use

PLAIN = {"fresh": 100_000, "output": 10_000}  # $0.45 on Sonnet.
NO_PARTS = {"volume": 0, "model_mix": 0, "cache": 0, "price": 0}


@pytest.mark.parametrize(
    ("before", "after", "parts"),
    [
        ([PLAIN], [PLAIN] * 3, {"volume": 0.9}),
        ([], [PLAIN], {"volume": 0.45}),
        ([PLAIN], [], {"volume": -0.45}),
        ([PLAIN], [PLAIN | {"output": 20_000}], {"volume": 0.15}),
        ([PLAIN], [PLAIN | {"model": OPUS}], {"model_mix": 0.3}),
        ([PLAIN], [PLAIN | {"fresh": 0, "read": 100_000}], {"cache": -0.27}),
        ([PLAIN | {"fresh": 0, "write_5m": 100_000}], [PLAIN | {"fresh": 0, "write_1h": 100_000}], {"cache": 0.225}),
        ([PLAIN], [PLAIN | {"costUSD": 0.9}], {"price": 0.45}),
        ([PLAIN], [PLAIN | {"model": OPUS}] * 2, {"volume": 0.45, "model_mix": 0.6}),
        ([PLAIN], [PLAIN, PLAIN | {"model": "mystery"}], {}),
    ],
)
def test_each_cause_falls_in_its_own_part(machine, before, after, parts):
    lake = use(machine, *(("09-01T10:00", one) for one in before), *(("09-02T10:00", one) for one in after))
    found = explain(lake, during("2026-09-02"))
    assert found.parts == pytest.approx(NO_PARTS | parts)
    assert found.change_usd == pytest.approx(sum(parts.values()))


def test_a_change_of_rate_is_price(machine):
    machine.write(".config/spendlake/custom-pricing.json", {SONNET: [{"since": "2026-09-01", "discount_percent": 20}]})
    found = explain(use(machine, ("08-10T10:00", PLAIN), ("09-10T10:00", PLAIN)), during("2026-09"))
    assert found.parts == pytest.approx(NO_PARTS | {"price": -0.09})


def test_the_parts_add_up_for_any_two_days(machine):
    dice = random.Random(1)

    def answer():
        counts = {name: dice.choice([0, dice.randrange(50_000)]) for name in ("read", "write_5m", "write_1h", "output")}
        return counts | {"model": dice.choice([SONNET, OPUS, HAIKU, "mystery"]), "costUSD": dice.choice([0, 0, 1.5])}

    lake = use(machine, *((f"09-{dice.randint(1, 12):02}T10:00", answer()) for _ in range(50)))
    for day in range(1, 14):
        found = explain(lake, during(f"2026-09-{day:02}"))
        assert sum(found.parts.values()) == pytest.approx(found.change_usd, abs=1e-8)


def test_it_names_the_session_behind_a_dear_day(machine):
    lake = use(
        machine,
        ("09-01T10:00", PLAIN),
        ("09-02T09:00", PLAIN),
        *[("09-02T10:00", PLAIN | {"session": "runaway", "cwd": "/work/api"})] * 9,
    )
    assert explain(lake, during("2026-09-02")).sentences == [
        "2026-09-02 cost $4.50, $4.05 more than 2026-09-01 ($0.45).",
        "One session, runaway (claude in api), was $4.05 of it (90%).",
        "Volume added $4.05: 1.10M tokens in 10 requests, against 110K in 1.",
        "Of the projects, api rose most (+$4.05).",
    ]


def test_overlapping_periods_name_an_unpriced_request_once(machine):
    lake = use(machine, ("09-02T10:00", {"model": "mystery"}))
    assert explain(lake, during("2026-09-02"), during("2026-09").period).caveats.unpriced_events == 1


def test_a_wholly_unpriced_day_is_not_called_cheaper(machine):
    lake = use(machine, ("09-01T10:00", PLAIN), ("09-02T10:00", {"model": "mystery"}))
    (sentence,) = explain(lake, during("2026-09-02")).sentences
    assert sentence.startswith("Nothing in 2026-09-02 has a price")
