"""Turn the exact fits of written equations into a model, and say what to doubt about them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from eqfinder.arrays import Array
from eqfinder.model.fitted import as_interval
from eqfinder.model.model import Model
from eqfinder.ode.joint.fit import Fit, covariance_root, faint_slack, refine
from eqfinder.ode.joint.forcing import correlated_noise, examine, lag_correlations
from eqfinder.ode.joint.grid import transfer
from eqfinder.ode.joint.problem import SLACK_FLOOR, Problem
from eqfinder.ode.search.inference import LOOKS_LIKE_NOISE
from eqfinder.ode.search.search import LOOSE
from eqfinder.ode.summary import MOST_ALTERNATIVES, Summary
from eqfinder.ode.verdict import doubts
from eqfinder.ode.verdict.causes import undeclared_limit
from eqfinder.ode.verdict.misfit import FAR, PROVEN_WHITE, correlation_doubt, how_far, times_noise
from eqfinder.ode.written.optima import FLAT, Attempt, fastest, holding
from eqfinder.ode.written.profiles import Profile, combinations, profiles
from eqfinder.ode.written.solving import Solved
from eqfinder.ode.written.translate import Task
from eqfinder.results import Doubt
from eqfinder.terms.formatting import digits, listed

SLACK_GAIN = 8.0  # nats that slack must gain over the exact fit, to show that it misses
AS_GOOD = 2.0  # nats within which another optimum fits as well
BEYOND_ERROR_BARS = 1.5  # times the stated noise, that residuals may reach by chance


def summarise_written(task: Task, solved: Solved, notes: Iterable[Doubt]) -> Model:
    inference, best = solved.inference, solved.inference.fits[0]
    loose, slackened = _with_slack(inference.problem, best, solved)
    missed = slackened.score < best.score - SLACK_GAIN
    if found := correlated_noise(loose, slackened if missed else best):
        solved.inquiry.noise_model, missed = (
            replace(inference.noise_model, correlation=found[0]),
            False,
        )
        inference = replace(inference, problem=solved.inquiry.reweigh(inference.problem, best)[0])
    problem, summary = inference.problem, Summary(task.record, solved.spec, inference)
    shared = (
        *notes,
        *doubts.about_reading(task.record),
        *doubts.about_inference(task.record, inference),
    )

    def finer(one: Attempt) -> Attempt:
        finer, fit = solved.inquiry._halved(one.problem, one.fit)
        held = refine(finer, replace(fit, support=()), steps=4, learn="nothing", tolerance=0.01)
        return Attempt(finer, replace(held, support=fit.support))

    def described(rank: int) -> Model:
        fit = inference.fits[rank]
        view, root = covariance_root(problem, fit)
        if (
            missed and slackened.converged and rank == 0
        ):  # the errors then reach to the values that slack would give
            root = np.vstack(
                [covariance_root(loose, slackened)[1], (slackened.scaled - fit.scaled)[fit.free]]
            )
        model = summary.model(rank, fit, view, root)
        names = dict(zip(problem.unknowns.split(fit.free)[1], model.constants, strict=True))
        traced = rank == 0 and not missed
        own = profiles(Attempt(problem, fit), root, finer, solved.balance) if traced else {}
        model = replace(
            _within_bounds(model, task),
            sizes=tuple(replace(s, terms=s.terms[: len(model.names)]) for s in model.sizes),
            _statements=task.equations.other_statements(),
            _intervals={names[c]: as_interval(p.low, p.high) for c, p in own.items()},
            _spreads=_spreads(task, solved, fit),
        )
        warnings = (
            [*_about_solution(loose, slackened if missed else None, problem, fit, model)]
            if rank == 0
            else []
        )
        warnings += _about_constants(model, {names[c]: p for c, p in own.items()}, solved)
        return replace(
            model,
            warnings=(*warnings, *doubts.about_convergence(problem, fit, written=True), *shared),
        )

    best_model, *rivals = map(described, range(min(len(inference.fits), 1 + MOST_ALTERNATIVES)))
    return replace(best_model, alternatives=tuple(rivals))


def _with_slack(problem: Problem, fit: Fit, solved: Solved) -> tuple[Problem, Fit]:
    """The same model, free to miss its own equations: from its solution, and from the data."""
    inquiry, support = solved.inquiry, fit.support
    fit = holding(problem, fit, solved.balance.scale_setters)
    loose = replace(problem, rigid=False, least_slack=np.maximum(problem.least_slack, SLACK_FLOOR))
    smoothed = transfer(inquiry.start.states, inquiry.first_grid, problem.grid)
    states = np.where(problem.hidden[:, None], fit.states, smoothed)
    noise = np.minimum(inquiry.start.noise, fit.noise).clip(problem.sensors.least_noise)
    trials: list[tuple[Fit, Array | float]] = [
        (fit, 2 * faint_slack(problem, fit)),
        (replace(fit, states=states, noise=noise), LOOSE),
    ]
    found = []
    for start, slack in trials:
        slack = np.where(problem.exact, 0, slack).clip(loose.least_slack, 1)
        start = refine(loose, replace(start, slack=slack), steps=3, learn="nothing")
        found.append(refine(loose, start, steps=20, tolerance=1))
    exact = refine(loose, replace(fit, slack=loose.least_slack), steps=1, learn="nothing")
    best = min(found, key=lambda one: one.score)
    score = best.score - min(exact.score, 1e300) + fit.score
    return loose, replace(best, support=support, score=score)


def _about_solution(
    loose: Problem, slackened: Fit | None, problem: Problem, fit: Fit, model: Model
) -> Iterator[Doubt]:
    sensors, names = problem.sensors, [sensor.name for sensor in model._sensors]
    ratio, horizon = times_noise(problem, fit, model), model._horizon
    stated = ~sensors.learnt[: sensors.real]
    advice = ""
    if slackened is not None:
        ratio, forcing = (
            times_noise(loose, slackened, model),
            examine(loose, slackened, covariance_root(loose, slackened)[0]),
        )
        advice = (
            "Random forcing (process noise) would explain it."
            if forcing.white.all() and forcing.absorbed.max() > PROVEN_WHITE / 3
            else "Process noise would not explain it, so the equations lack something. "
            "End one in + ... to search for it."
            if not forcing.white.all()
            else "Either process noise or a missing term would explain it."
        )
        if (fit.noise > FAR * slackened.noise)[: sensors.real].any():
            advice = f"The noise shown is mostly that miss. {advice}"
        values = loose.unknowns.unpack(slackened.scaled).constants[
            loose.unknowns.split(fit.free)[1]
        ]
        pairs = [
            f"{name} = {digits(v, 3)}" for name, v in zip(model.constants, values, strict=False)
        ]
        if not slackened.converged:
            advice += " The errors shown are too small."
        elif pairs:
            advice += f" Allowing for errors in the rates gives {listed(pairs)},"
            advice += " and the errors shown reach that far."
    elif (
        ratio[stated] > BEYOND_ERROR_BARS + 2 / np.sqrt(sensors.counts[: sensors.real][stated])
    ).any():
        advice = "Either the equations lack something, or the error bars are too small."
    elif (ratio > FAR).any() and (  # chaos parts any solution from the data, but not at once
        horizon[0] <= 10 * problem.grid.step
        if horizon
        else fastest(Attempt(problem, fit)).max() > 1
    ):
        advice = (
            "The fit has not resolved the fastest changes. Give rough values in guess=, or bounds."
        )
    elif (fit.noise > LOOKS_LIKE_NOISE * sensors.spread)[
        : sensors.real
    ].all() and sensors.counts.max() > 10:
        advice = "It explains next to nothing. Check the signs and the starts, or give guess=."
    if advice:
        yield Doubt("misfit", f"{how_far(model, ratio)} {advice}")
        if text := undeclared_limit(problem, names):
            yield Doubt("at-limit", text)
    else:
        lags, limit = lag_correlations(problem, fit)
        yield from correlation_doubt(problem, names, lags[:, 0] > limit)


def _about_constants(model: Model, found: dict[str, Profile], solved: Solved) -> Iterator[Doubt]:
    flat = [name for name, profile in found.items() if profile.is_flat]
    if flat:
        places = [list(model.constants).index(name) for name in flat]
        values, errors = model._constants()[places], model._posterior.constant_root[:, places]
        for powers in solved.balance.stretches:  # free outright, whatever the errors show
            errors = np.vstack(
                [errors, FLAT * values * np.r_[powers, 0 * model._constants()][places]]
            )
        others = np.array([found[name].farthest[places] for name in flat])
        fixed = combinations(flat, values, errors, others) if values.all() else []
        only = f" They fix only {listed(fixed)}, which derived() gives." if fixed else ""
        yield Doubt(
            "not-identified",
            f"The data do not fix {listed(flat)}, so the values shown are arbitrary.{only} Put a "
            "number in place of one, give a start, or measure another state.",
        )
    if open_ended := [name for name, p in found.items() if p.is_open and not p.is_flat]:
        yield Doubt(
            "not-identified",
            f"The data bound {listed(open_ended)} on one side only; see the intervals. Measure "
            "where that part of the equations matters, or simplify it.",
        )
    for other, gap in zip(solved.others, solved.gaps, strict=True):
        count = len(other.constants)
        values, stds = model._constants()[:count], [e.std for e in model.constants.values()][:count]
        apart = np.abs(np.abs(other.constants) - np.abs(values)) > 3 * np.array(
            stds
        ) + 0.1 * np.abs(values)
        if gap < AS_GOOD and apart.any() and not flat:
            pairs = [
                f"{k} = {digits(v, 3)}"
                for k, v, a in zip(model.constants, other.constants, apart, strict=False)
                if a
            ]
            yield Doubt(
                "not-identified",
                f"Quite other values fit as well: {listed(pairs)}. The data cannot choose, so rule "
                "one set out with bounds=.",
            )
            break


def _spreads(task: Task, solved: Solved, fit: Fit) -> dict[str, float]:
    """The standard deviation between runs of each constant that varies, in its own units."""
    spec, spreads = solved.spec, {}
    constants = solved.inference.problem.unknowns.unpack(fit.scaled).constants
    for condition, noise in zip(spec.conditions, fit.noise[len(spec.sensors) :], strict=True):
        if condition.kind == "spread":
            common = constants[task.equations.constants.index(condition.term.label)]
            spreads[condition.term.label] = float(
                noise * (common if spec.varying[condition.state] else 1)
            )
    return spreads


def _within_bounds(model: Model, task: Task) -> Model:
    """The fit holds a state's bound only to within round-off, so what is left is cut off."""
    ends: Array = np.transpose([task.bounds.get(name, (-np.inf, np.inf)) for name in model.names])
    path = replace(model._path, states=model._path.states.clip(*ends))
    return replace(model, _states=model._states.clip(*ends), _path=path)
