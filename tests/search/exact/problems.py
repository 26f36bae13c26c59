"""Small seeded problems of every awkward kind, and their answers by brute force on the rows."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from regsel_formula.linalg.rfactor import compress
from regsel_formula.models.criteria import CRITERIA, CriterionContext
from regsel_formula.models.families import GAUSSIAN
from regsel_formula.models.least_squares.candidates import CandidateColumns
from regsel_formula.models.least_squares.scorer import LeastSquaresScorer
from regsel_formula.search.problem import Problem


def make_problem(
    terms, y, criterion="BIC", needs=None, keep=(), weights=None, intercept=True, fold=None, **limits
):
    """`terms` holds each term's columns, as (rows, width) arrays; `fold` labels the rows for CV."""
    n = len(y)
    rows = np.column_stack([np.ones(n), *terms, y])
    weights = np.ones(n) if weights is None else weights

    def rfactor_of(chosen):
        return compress([(np.array(rows[chosen], order="F"), weights[chosen])])

    rfactor = rfactor_of(slice(None))
    edges = np.cumsum([1] + [term.shape[1] for term in terms])
    full = rfactor.solve(np.arange(1 - intercept, edges[-1]))
    rank, sse = full.rank, full.sse
    needs = tuple(map(frozenset, needs or [()] * len(terms)))
    weighted = rows * np.sqrt(weights)[:, None]
    folds = () if fold is None else tuple((rfactor_of(fold != f), rfactor_of(fold == f)) for f in set(fold))
    candidates = CandidateColumns(
        rfactor,
        tuple(np.arange(edges[i], edges[i + 1]) for i in range(len(terms))),
        intercept,
        lambda of_block: sum(of_block(block) for block in np.array_split(weighted, 2)),
        folds,
    )
    context = CriterionContext(
        n,
        rfactor.total(intercept),
        rfactor.floor,
        intercept,
        len(terms),
        sse,
        rank,
        lambda sse, n: -n / 2 * np.log(sse / n),
    )
    return Problem(
        scorer=LeastSquaresScorer(candidates, context),
        needs=needs,
        criterion=CRITERIA[criterion],
        keep=frozenset(keep).union(*(needs[term] for term in keep)),
        **{"min_size": 0, "max_size": len(terms), "max_rank": n - 1 if rank < n else n // 2, **limits},
    )


@dataclass
class Case:
    problem: Problem
    rows: np.ndarray  # [1 X y] times the roots of the weights
    fold: np.ndarray
    top: int


def random_case(seed, most_terms=8, criteria=None, fewest_terms=1):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([8, 16, 32, 64], p=[0.1, 0.2, 0.35, 0.35])) * (2 if fewest_terms > 8 else 1)
    is_designed = rng.random() < 0.15
    terms, needs = _random_terms(rng, n, int(rng.integers(fewest_terms, most_terms + 1)), is_designed)
    x = np.column_stack(terms)
    if is_designed:  # equal effects on orthogonal columns tie exactly
        y = x @ rng.integers(0, 2, x.shape[1]) + _contrast(n, n - 1) * rng.integers(0, 3)
    else:
        effects = rng.standard_normal(x.shape[1]) * (rng.random(x.shape[1]) < 0.5)
        y = x @ effects + rng.standard_normal(n) * rng.choice(
            [0, 1e-5, 0.3, 1, 5], p=[0.08, 0.07, 0.25, 0.4, 0.2]
        )
    weights = rng.uniform(0.2, 3, n) if rng.random() < 0.25 and not is_designed else np.ones(n)
    limits = {}
    if (draw := rng.random()) < 0.3:
        limits["max_size"] = int(rng.integers(0, len(terms) + 1))
        limits["min_size"] = limits["max_size"] * (draw < 0.15)
    criterion = str(
        rng.choice(criteria or [name for name in CRITERIA if name not in ("F", *GAUSSIAN.refused)])
    )
    fold = rng.permutation(n) % 4
    problem = make_problem(
        terms,
        y,
        criterion,
        needs=needs if rng.random() < 0.75 else None,
        keep=np.flatnonzero(rng.random(len(terms)) < 0.06).tolist(),
        weights=weights,
        intercept=bool(rng.random() < 0.85),
        fold=fold if criterion == "CV" else None,
        **limits,
    )
    if criterion == "Cp" and not problem.criterion.defined(problem.context):
        return random_case(seed + 10**6, most_terms, criteria, fewest_terms)
    rows = np.column_stack([np.ones(n), x, y]) * np.sqrt(weights)[:, None]
    return Case(problem, rows, fold, int(rng.choice([1, 1, 2, 5])))


def _contrast(n, index):
    """A column of the two-level factorial in n runs."""
    return 1.0 - 2 * (np.bitwise_count(np.arange(n) & index) % 2)


def _random_terms(rng, n, count, is_designed):
    terms, needs, shared = [], [], rng.standard_normal((n, 1)) * rng.choice([0, 1, 4])
    kinds = ["numeric", "factor", "product", "sum", "near", "nested", "empty"]
    odds = rng.dirichlet([3, 1, 1.5, 0.4, 0.4, 0.3, 0.1])
    while len(terms) < count:
        kind = rng.choice(kinds, p=odds) if terms else "numeric"
        a, b = rng.integers(max(len(terms), 1), size=2)
        need = set()
        if kind == "numeric":
            term = (
                _contrast(n, rng.integers(1, n))[:, None]
                if is_designed
                else rng.standard_normal((n, 1)) + shared
            )
        elif kind == "factor":
            levels = rng.integers(3, 6)
            term = np.eye(levels)[rng.choice(levels, n, p=rng.dirichlet([3] * levels)), 1:]
        elif kind == "product":
            term = (terms[a][:, :, None] * terms[b][:, None, :]).reshape(n, -1)[:, :6]
            need = {int(a), int(b)} | needs[a] | needs[b]
        elif kind == "sum":
            term = terms[a].sum(axis=1, keepdims=True) + rng.integers(3) * terms[b].sum(axis=1, keepdims=True)
        elif kind == "near":
            term = terms[a][:, :1] + rng.standard_normal((n, 1)) * 10 ** rng.uniform(-7, -2)
        elif kind == "nested":
            term = np.column_stack([rng.integers(2, size=n), terms[a][:, :1]])
        else:
            term = np.zeros((n, 0))
        terms.append(term)
        needs.append(need)
    if rng.random() < 0.2:  # a term may need a later one
        order = rng.permutation(count)
        place = np.argsort(order)
        return [terms[i] for i in order], [{int(place[j]) for j in needs[i]} for i in order]
    return terms, needs


@dataclass
class Answer:
    terms: tuple
    rank: int
    sse: float
    score: float
    blur: float  # how far rounding may move the root of the score

    @staticmethod
    def of(case, terms):
        candidates = case.problem.scorer.candidates
        columns, scale = candidates.columns(terms), candidates.rfactor.scale(candidates.intercept)
        return _fit(case, terms, case.rows[:, columns] / scale[columns], case.rows[:, -1])


def brute_force(case):
    """Every admissible model, each fitted to the rows on its own."""
    problem, answers = case.problem, {}
    for size in range(problem.min_size, problem.max_size + 1):
        for terms in combinations(range(problem.n_terms), size):
            if problem.keep.union(*(problem.needs[term] for term in terms)) <= set(terms):
                answer = Answer.of(case, terms)
                if answer.rank <= problem.max_rank:
                    answers[terms] = answer
    return answers


def _independent(x):
    """Q and R of the columns that add rank, and which those are."""
    kept = list(range(x.shape[1]))
    while True:
        q, r = np.linalg.qr(x[:, kept])
        weak = np.flatnonzero(np.abs(r.diagonal()) <= 1e-7)
        if not len(weak):
            return q, r[:, : len(r)], kept[: len(r)]
        del kept[weak[0]]


def _fit(case, terms, x, y):
    q, r, kept = _independent(x)
    errors = residuals = y - q @ (q.T @ y)
    weakest, source = _least_singular_value(r), case.problem.criterion.error_kind
    if source == "press":
        room = 1 - np.sum(q * q, axis=1)
        errors = residuals / room if room.min() > 1e-9 else np.array([np.inf])
        weakest *= max(room.min(), 1e-9)
    elif source == "folds":
        errors = np.empty(len(y))
        for held in case.fold == np.arange(4)[:, None]:
            q, r, used = _independent(x[~held])
            coef = np.linalg.solve(r, q.T @ y[~held])
            errors[held] = y[held] - x[held][:, used] @ coef if len(used) >= len(kept) else np.inf
            weakest = min(weakest, _least_singular_value(r))
    score = errors @ errors
    blur = 1e-14 * (np.linalg.norm(y) + np.sqrt(score if score < np.inf else 0)) / weakest
    return Answer(terms, len(kept), residuals @ residuals, score, blur)


def has_redundant_term(answer, answers):
    """Whether the model less one term is admissible too, and of the same rank."""
    smaller = (answers.get(tuple(t for t in answer.terms if t != term)) for term in answer.terms)
    return any(other and other.rank >= answer.rank for other in smaller)


def loss_of(problem, answer, score=None):
    score = answer.score if score is None else score
    return float(problem.criterion.loss(problem.context, score, answer.rank, len(answer.terms)))


def in_order(problem, answers, count):
    """The first `count` by the documented rule: loss, and within a tie rank, then the earlier terms."""
    left = [(loss_of(problem, a), loss_of(problem, a, a.score * (1 - 1e-10)), a) for a in answers]
    ordered = []
    while left and len(ordered) < count:
        least = min(loss for loss, _, _ in left)
        ordered += sorted((a for _, low, a in left if low <= least), key=lambda a: (a.rank, a.terms))
        left = [entry for entry in left if entry[1] > least]
    return ordered[:count]


def assert_same_order(problem, got, expected, answers):
    """Models may trade places only if rounding leaves it open whether they tie."""
    assert len(got) == len(expected) == len(set(got))
    for terms, wanted in zip(got, expected, strict=True):
        if terms != wanted.terms:
            pair = answers[terms], wanted
            floor = problem.context.floor
            assert any(a.blur > 1e-12 * np.sqrt(a.score) and a.score + a.blur**2 > floor for a in pair)
            lows = [loss_of(problem, a, max(np.sqrt(a.score) - a.blur, 0) ** 2 * (1 - 1e-10)) for a in pair]
            highs = [loss_of(problem, a, (np.sqrt(a.score) + a.blur) ** 2) for a in pair]
            assert max(lows) <= min(highs), (terms, wanted.terms)


def assert_agrees(case, ranking, method, answers):
    problem, listed = case.problem, ranking.subsets
    got = [tuple(np.flatnonzero(row).tolist()) for row in listed.members]
    assert ranking.proven
    for terms, rank, sse, score in zip(got, listed.rank, listed.deviance, listed.error, strict=True):
        answer = answers[terms]
        assert rank == answer.rank
        assert abs(np.sqrt(sse) - np.sqrt(answer.sse)) <= 10 * answer.blur
        assert score == answer.score or abs(np.sqrt(score) - np.sqrt(answer.score)) <= 100 * answer.blur
    lean = [answer for answer in answers.values() if not has_redundant_term(answer, answers)]
    assert_same_order(problem, [got[ranking.winner]], in_order(problem, lean, 1), answers)
    if method == "all":
        assert sorted(got) == sorted(answers)
    elif method == "best":
        assert_same_order(problem, got, in_order(problem, lean, case.top), answers)
    else:
        ranks = sorted({answer.rank for answer in lean})
        tables = (in_order(problem, [a for a in lean if a.rank == rank], case.top) for rank in ranks)
        assert_same_order(problem, got, [answer for table in tables for answer in table], answers)


def _least_singular_value(r):
    return np.linalg.svd(r, compute_uv=False).min(initial=1)
