"""Fill a wave from a model, in independent blocks that may run in any order and anywhere."""

import hashlib
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
import polars as pl

from jaccal.codebook.formula import sized
from jaccal.constraints.compiling import Compiler
from jaccal.constraints.domains import edits_of
from jaccal.constraints.edits import Edits, Values
from jaccal.encoding.evidence import responses as responses_of
from jaccal.encoding.evidence import with_earlier
from jaccal.hotdeck import filling
from jaccal.hotdeck.block import Block
from jaccal.hotdeck.evidence import Evidence
from jaccal.hotdeck.methods.method import Method
from jaccal.hotdeck.state import FillRules, Outcome, RowFacts, Sampling
from jaccal.imputation import returning, shifts
from jaccal.imputation.fills import COMPUTED, OUTCOME, Fills, FillSettings
from jaccal.imputation.model import Model
from jaccal.imputation.persons import Carried, Persons
from jaccal.imputation.returning import Inherited
from jaccal.models.proportions import Proportion
from jaccal.runtime import progress
from jaccal.runtime.arrays import Floats, Ints
from jaccal.runtime.threads import in_parallel, one_blas_thread
from jaccal.runtime.workers import Workers
from jaccal.similarity.measures import Measure
from jaccal.statuses import NOBODY
from jaccal.survey.responses import Responses
from jaccal.survey.survey import Survey

BlockId = tuple[int, int]
"""An imputation's number, and a block's."""
INHERITED: BlockId = (0, -1)
MOST_KEPT_PAIRS = 2**22  # Up to this many similarities are computed once for all imputations.


@dataclass(frozen=True)
class Shared:
    """What all the blocks of one imputation need."""

    measure: Measure
    method: Method
    usual: Method  # The same, unless that is resampled.
    rules: FillRules
    seed: int
    kept: dict[int, Block] | None  # By number: blocks as the last imputation left them.


@dataclass(frozen=True)
class BlockInput:
    """One block's own data."""

    place: BlockId
    entropy: int  # Of these very respondents, so that no two waves share their random numbers.
    rows: Ints
    pool: Ints
    recipients: Responses
    donors: Responses
    weights: Floats
    facts: RowFacts
    memo: dict[Hashable, Any]  # Of what is worked out from the donors alone.


BlockResult = tuple[BlockId, pl.DataFrame]
BlockWork = Callable[[BlockInput], BlockResult]
Runner = Callable[[BlockWork, Iterable[BlockInput]], Iterator[BlockResult]]
Start = Callable[[Runner, Collection[BlockId], bool], tuple[Fills, Iterator[BlockResult]]]
"""The last three arguments of `fill_in_blocks`, and its result."""


def fill(
    model: Model, wave: Survey, settings: FillSettings, workers: Workers, *, explained: bool = False
) -> Fills:
    """Fill a wave on this machine's cores. The wave may be the model's own survey."""
    inherited = returning.inherit(model, wave, settings)
    with local_runner(workers) as runner:
        fills, blocks = fill_in_blocks(model, wave, settings, inherited, runner, (), explained)
        return fills.with_gaps(wave, [gaps for _, gaps in blocks])


@contextmanager
def local_runner(workers: Workers) -> Iterator[Runner]:
    """Start some workers, and yield a function that runs blocks on them."""
    with workers.started(__name__) as delegate:
        yield lambda work, inputs: in_parallel(delegate(work), inputs, workers.count)


def fill_in_blocks(
    model: Model,
    wave: Survey,
    settings: FillSettings,
    inherited: Inherited,
    runner: Runner,
    finished: Collection[BlockId],
    explained: bool,
) -> tuple[Fills, Iterator[BlockResult]]:
    """Return fills that lack their rows, and the rows of each unfinished block as it is done."""
    earlier = [own for own in (model.last_wave, model.survey) if own and own is not wave]
    ratios = model.proportions
    sizes = [proportion.size for own in ratios.values() for proportion in own]
    compiler = Compiler(wave, *earlier, also=[*ratios, *sizes])
    edits, persons = edits_of(compiler), Persons(model, compiler, settings)
    standing = persons.still_true(Fills(settings, 0, gaps=inherited.gaps))
    responses = with_earlier(wave, *earlier)
    values, offered = compiler.values(wave), compiler.values(model.survey)
    wanted = np.asarray(returning.unfinished(standing.gaps, wave, settings).any(axis=1))
    in_part = replace(standing, gaps=standing.gaps.filter(wanted[standing.gaps["respondent"]]))
    groups = np.where(persons.undecided, len(wave) + wave.persons, np.arange(len(wave)))
    blocks = model.neighbourhoods.blocks(responses, wave.classes, np.flatnonzero(wanted), groups)
    if len(extremes := _extremes(model.survey, offered)):
        blocks = [(rows, np.union1d(pool, extremes)) for rows, pool in blocks]
    total, left = len(blocks) * len(settings.numbers), None
    if cap := wave.policy.max_donor_uses:
        used = returning.uses(standing.gaps, model.survey, settings)
        used += 0 if inherited.other_uses is None else inherited.other_uses
        left = np.maximum(min(cap, len(wave) + int(used.max())) - used, 0)
    rules = _rules(model, wave, edits, ratios, settings, explained or wave.label is not None)
    is_small = sum(len(rows) * len(pool) for rows, pool in blocks) <= MOST_KEPT_PAIRS
    kept: dict[int, Block] | None = {} if is_small and settings.imputations else None

    def block_input(
        place: BlockId, weights: Floats, carried: Carried, allowance: Ints | None
    ) -> BlockInput:
        rows, pool = blocks[place[1]]
        facts = RowFacts(
            given=wave.judged[rows],
            blank=wave.blank[rows],
            flagged=wave.flagged[rows],
            presets=wave.statuses_before_filling(rows),
            classes=wave.classes[rows],
            weights=wave.weights[rows],
            persons=np.unique(wave.persons[rows], return_inverse=True)[1],
            values=_taken(values, rows),
            carried=_taken(carried[0], rows),
            carried_as=_taken(carried[1], rows),
            donor_values=_taken(offered, pool),
            donor_classes=model.survey.classes[pool],
            allowance=allowance,
        )
        if in_part.gaps.height:
            facts = _with_kept(facts, rows, in_part, place[0], compiler, model.survey)
        recipients, donors = responses.take(rows), responses_of(model.survey).take(pool)
        entropy = _entropy(wave, rows, recipients)
        memo = model.memo if len(pool) == len(model.survey) else {}
        return BlockInput(
            place, entropy, rows, pool, recipients, donors, weights[pool], facts, memo
        )

    def results() -> Iterator[BlockResult]:
        if INHERITED not in finished:
            yield INHERITED, standing.gaps
        done = len({*finished} - {INHERITED})
        for imputation in settings.numbers:
            todo = {n for n in range(len(blocks)) if (imputation, n) not in finished}
            if not todo:
                continue
            progress.advance("fill", done, total)
            method, weights = _donors(model, settings, imputation)
            usual = model.drawing_method if settings.imputations else method
            carried = persons.carried(standing, imputation)
            allowances = repeat(None) if left is None else _shared_out(left[imputation - 1], blocks)
            numbered = zip(range(len(blocks)), allowances, strict=False)
            inputs = (
                block_input((imputation, n), weights, carried, a) for n, a in numbered if n in todo
            )
            shared = Shared(model.measure, method, usual, rules, settings.seed, kept)
            for result in runner(partial(fill_block, shared), inputs):
                done += 1
                progress.advance("fill", done, total)
                yield result

    return Fills(settings, total, inherited.other_uses, refilled=inherited.refilled), results()


def fill_block(shared: Shared, data: BlockInput) -> BlockResult:
    """Fill one block. On one BLAS thread, it gives the same bits wherever it runs."""
    with one_blas_thread():
        block = Block(data.recipients, data.donors, data.weights, shared.measure, data.memo)
        random = np.random.default_rng([shared.seed, *data.place, data.entropy])
        if shared.kept is not None:
            block = shared.kept.get(data.place[1], block).reweighted(data.weights)
            shared.kept[data.place[1]] = block
        outcome = filling.fill_gaps(
            block, data.facts, shared.rules, shared.method, shared.usual, random
        )
    pool, at = np.r_[data.pool, NOBODY].astype(np.int32), np.nonzero(outcome.gaps)
    columns = (np.full(len(at[0]), data.place[0]), data.rows[at[0]], at[1], outcome.statuses[at])
    gaps = pl.DataFrame(
        [*columns, pool[outcome.donors[at]], outcome.probabilities[at]], OUTCOME, orient="col"
    )
    gaps = gaps.with_columns(pl.col("probability").fill_nan(None))
    if outcome.computed:
        gaps = gaps.hstack(_computed(outcome, *at))
    if outcome.evidence:
        evidence = pl.concat(
            (_framed(e, data.rows, pool) for e in outcome.evidence), how="diagonal"
        )
        gaps = gaps.join(evidence, ["respondent", "question"], "left", maintain_order="left")
    return data.place, gaps


def _with_kept(
    facts: RowFacts, rows: Ints, kept: Fills, imputation: int, compiler: Compiler, donors: Survey
) -> RowFacts:
    """Treat a row's kept fills as answers, so that the rules hold for those that are done again."""
    wave, gaps = compiler.survey, kept.gaps.filter(imputation=imputation)
    local = np.full(len(wave), -1)
    local[rows] = np.arange(len(rows))
    gaps = gaps.filter(local[gaps["respondent"]] >= 0)
    facts.flagged[local[gaps["respondent"]], gaps["question"].to_numpy()] = False
    kept = replace(kept, gaps=gaps)
    for place, theirs, question, answers in kept.answers(wave, donors, imputation):
        at, levels = local[theirs], question.level_of[answers]
        facts.given[at, place] = levels
        if place in facts.values:
            facts.values[place][at] = compiler.value_of([*question.answers.keys], place)[answers]
        if place in wave.policy.classes:
            own = levels if question.kind.is_quantity else answers
            facts.classes[at, wave.policy.classes.index(place)] = own
    return facts


def _entropy(wave: Survey, rows: Ints, recipients: Responses) -> int:
    """Hash who some recipients are, and what they answered."""
    ids = wave.ids.gather(rows).str.join("\0").item() if wave.codebook.id else wave.fingerprint
    digest = hashlib.sha256(f"{wave.piece} {ids}".encode())
    for answers in recipients.levels, recipients.without_design().amounts:
        digest.update(np.nan_to_num(np.asarray(answers, float), nan=-1).tobytes())
    return int.from_bytes(digest.digest()[:8])


def _rules(
    model: Model,
    wave: Survey,
    edits: Edits,
    ratios: dict[int, tuple[Proportion, ...]],
    settings: FillSettings,
    explained: bool,
) -> FillRules:
    choice: Sampling = "best" if settings.fill == "best" else "balanced"
    mixed = [np.bincount(q.level_of, minlength=max(q.width, 1)) > 1 for q in model.survey.questions]
    return FillRules(
        edits,
        wave.policy,
        np.concatenate(mixed),
        "independent" if settings.imputations else choice,
        explained,
        ratios,
        tuple(wave.numbers),
        shifts.by_question(settings.shift, model.survey),
    )


def _donors(model: Model, settings: FillSettings, imputation: int) -> tuple[Method, Floats]:
    """Weigh the donors. Multiple imputation resamples them."""
    weights = model.survey.donor_weights
    if settings.fill == "best":
        return model.tuned.method, np.ones_like(weights)
    if not settings.imputations:
        return model.drawing_method, weights
    return model.resampled(settings.seed, imputation)


def _shared_out(left: Ints, blocks: list[tuple[Ints, Ints]]) -> Iterator[Ints]:
    """Share each donor's uses among the blocks that hold the donor, so none can exceed them."""
    holders = np.bincount(np.concatenate([pool for _, pool in blocks]))[:, None]
    turn = np.arange(len(holders))[:, None]
    for _, pool in blocks:
        yield (left[pool] + turn[pool] % holders[pool]) // holders[pool]
        turn[pool] += 1


def _extremes(donors: Survey, offered: Values) -> Ints:
    """Return who gave the least and the most of each value, as a tight rule may need just that."""
    given = (
        np.where(responses_of(donors).levels[:, q] >= 0, sized(v), np.nan)
        for q, v in offered.items()
    )
    numbers = (own for own in given if not np.isnan(own).all())
    return np.array([f(own) for own in numbers for f in (np.nanargmin, np.nanargmax)], np.int32)


def _taken(by_question: dict[int, Any], rows: Ints) -> dict[int, Any]:
    return {question: column[rows] for question, column in by_question.items()}


def _computed(outcome: Outcome, rows: Ints, questions: Ints) -> pl.DataFrame:
    texts = np.full((len(rows), len(COMPUTED)), None)
    for question, by_row in outcome.computed.items():
        texts[questions == question] = by_row[rows[questions == question]]
    return pl.DataFrame(texts.T.tolist(), dict.fromkeys(COMPUTED, pl.String), orient="col")


def _framed(evidence: Evidence, rows: Ints, pool: Ints) -> pl.DataFrame:
    """Turn a block's positions into rows of the whole tables, and matrices into lists."""
    whole = {
        "respondent": rows[evidence["respondent"]].astype(np.int32),
        "question": evidence["question"].astype(np.int32),
        "neighbours": pool[evidence["neighbours"]],
    }
    columns = (pl.Series(name, values) for name, values in (evidence | whole).items())
    return pl.DataFrame(
        [c.cast(pl.List(c.dtype.inner)) if isinstance(c.dtype, pl.Array) else c for c in columns]
    )
