"""`explain`: why one period cost more or less than another."""

from collections.abc import Iterator, Sequence
from datetime import date

import msgspec
import polars as pl

from pipeline.lake import Lake
from pipeline.query.dimensions import NONE
from pipeline.query.periods import Period, today_in
from pipeline.query.selection import CONVERSATION, Query, caveats, collect, is_in, select, summarize
from pipeline.reports.answer import Answer, terms
from pipeline.reports.attribution import attribute
from pipeline.reports.figures import compact, percent, short_id, signed_usd
from pipeline.text import counted, usd
from warehouse.scan import sum_usd

_DRIVERS = 5
_HALF_A_CENT = 0.005


class Side(msgspec.Struct):
    """One of the two periods."""

    cost_usd: float
    events: int
    unpriced_events: int
    total_tokens: int
    cache_hit_rate: float | None


class Driver(msgspec.Struct):
    name: str | None
    before_usd: float
    cost_usd: float
    change_usd: float


class SessionDriver(Driver):
    """Its subagents are included."""

    agent: str
    project: str | None


class Explanation(Answer, kw_only=True):
    """The caveats cover both periods."""

    against: Period
    before: Side
    after: Side
    change_usd: float
    parts: dict[str, float]
    """`volume`, `model_mix`, `cache` and `price`, which add up to the change."""
    dearest_session: SessionDriver | None
    sessions: list[SessionDriver]
    """Like the projects and models, those that changed most."""
    projects: list[Driver]
    models: list[Driver]
    sentences: list[str]


def explain(lake: Lake, query: Query, against: Period | None = None) -> Explanation:
    """Compares the query's period with `against`, which by default is the period before it."""
    against = against or query.period.previous()
    before, after = select(lake, query.during(against)), select(lake, query)
    both = pl.concat([before.with_columns(is_later=False), after.with_columns(is_later=True)])
    costs = collect(
        both.group_by("is_later", "agent", "project", "model", session=CONVERSATION).agg(cost_usd=sum_usd("cost_usd"))
    ).sort("cost_usd", "project", descending=True, nulls_last=True)
    sessions = _changes(costs.drop_nulls("session"), "session", ["agent"], pl.col("project").first())
    sides = _side(before), _side(after)
    explanation = Explanation(
        **terms(lake, query),
        caveats=caveats(both.filter(pl.col("is_later") | ~is_in(query.period))),
        against=against,
        before=sides[0],
        after=sides[1],
        change_usd=round(sides[1].cost_usd - sides[0].cost_usd, 10),
        parts=attribute(before, after),
        dearest_session=next(_session_drivers(sessions.filter(pl.col("cost_usd") > 0).top_k(1, by="cost_usd")), None),
        sessions=list(_session_drivers(_largest(sessions))),
        projects=[Driver(**row) for row in _largest(_changes(costs, "project")).iter_rows(named=True)],
        models=[Driver(**row) for row in _largest(_changes(costs, "model")).iter_rows(named=True)],
        sentences=[],
    )
    explanation.sentences = list(_narrate(explanation, today_in(query.zone or lake.zone)))
    return explanation


def _side(events: pl.LazyFrame) -> Side:
    total = summarize(events).row(0, named=True)
    return Side(total["cost_usd"] or 0.0, *(total[name] for name in Side.__struct_fields__[1:]))


def _changes(costs: pl.DataFrame, name: str, also_by: Sequence[str] = (), *details: pl.Expr) -> pl.DataFrame:
    cost, is_later = pl.col("cost_usd"), pl.col("is_later")
    return (
        costs.group_by(pl.col(name).alias("name"), *also_by)
        .agg(
            *details, before_usd=cost.filter(~is_later).sum().round(10), cost_usd=cost.filter(is_later).sum().round(10)
        )
        .with_columns(change_usd=(cost - pl.col("before_usd")).round(10))
        .sort("name", *also_by)
    )


def _largest(changes: pl.DataFrame) -> pl.DataFrame:
    size = pl.col("change_usd").abs()
    return changes.filter(size > 0).sort(size, descending=True, maintain_order=True).head(_DRIVERS)


def _session_drivers(sessions: pl.DataFrame) -> Iterator[SessionDriver]:
    return (SessionDriver(**row) for row in sessions.iter_rows(named=True))


def _narrate(found: Explanation, today: date) -> Iterator[str]:
    before, after, change = found.before, found.after, found.change_usd
    if not (before.events or after.events):
        yield f"Neither {found.period} nor {found.against} has any usage."
        return
    for period, side in ((found.period, after), (found.against, before)):
        if 0 < side.events == side.unpriced_events:
            yield f"Nothing in {period} has a price, so the two periods cannot be compared."
            return
    comparison = f"{usd(abs(change))} {'more' if change > 0 else 'less'} than" if change else "the same as"
    yield f"{found.period} cost {usd(after.cost_usd)}, {comparison} {found.against} ({usd(before.cost_usd)})."
    for period in (found.period, found.against):
        if period.since and period.days and period.days > 1 and today in period:
            yield f"{period} is not over: today is day {(today - period.since).days + 1} of {period.days}."
    if dearest := found.dearest_session:
        share = percent(dearest.cost_usd / after.cost_usd)
        yield f"One session, {_named(dearest)}, was {usd(dearest.cost_usd)} of it ({share})."
    if change < 0 and (gone := next((session for session in found.sessions if session.change_usd < 0), None)):
        yield f"The session {_named(gone)} was {usd(gone.before_usd)} of {found.against}."
    ranked = sorted(found.parts.items(), key=lambda part: -abs(part[1]))
    for place, (name, amount) in enumerate(ranked):
        if abs(amount) >= _HALF_A_CENT or (amount and not place):
            subject, evidence = _cause(found, name)
            yield f"{subject} {'added' if amount > 0 else 'took off'} {usd(abs(amount))}: {evidence}."
    if project := next((project for project in found.projects if project.change_usd * change > 0), None):
        moved = "rose" if change > 0 else "fell"
        yield f"Of the projects, {project.name or NONE} {moved} most ({signed_usd(project.change_usd)})."


def _named(session: SessionDriver) -> str:
    return f"{short_id(session.name)} ({session.agent}{f' in {session.project}' if session.project else ''})"


def _cause(found: Explanation, part: str) -> tuple[str, str]:
    before, after = found.before, found.after
    if part == "volume":
        used = f"{compact(after.total_tokens)} tokens in {counted(after.events, 'request')}"
        return "Volume", f"{used}, against {compact(before.total_tokens)} in {before.events:,}"
    if part == "cache":
        rates = percent(before.cache_hit_rate or 0), percent(after.cache_hit_rate or 0)
        if rates[0] == rates[1]:
            return "Cache behaviour", f"the hit rate stayed near {rates[0]}, with another share or kind of writes"
        return "Cache behaviour", f"the hit rate went from {rates[0]} to {rates[1]}"
    if part == "price":
        return "Price", "the same models ran at other rates, as after a price change, in fast mode or in long contexts"
    return "Model mix", f"more of the work went to {'dearer' if found.parts[part] > 0 else 'cheaper'} models"
