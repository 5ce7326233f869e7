import json
from contextlib import nullcontext
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from estimation.beliefs import CLEAR, EVIDENCE, HERE, NOISE, SHARP, fit_at, step
from scipy.special import expit
from typer.testing import CliRunner

from endo_pose_nav import NavError, Navigator
from endo_pose_nav.cli.main import app
from endo_pose_nav.estimation.evidence import FEATURES, UNITS, features
from endo_pose_nav.geometry.poses import DEG, MM, retract, six
from endo_pose_nav.integrity.bounds import bound95
from endo_pose_nav.io.evidence import SHIPPED, read_evidence
from endo_pose_nav.training import evidence_job, evidence_samples
from endo_pose_nav.training.evidence_fit import fit_evidence
from endo_pose_nav.training.evidence_samples import Samples

MISFIT, RANGE, STRANGE = map(FEATURES.index, ("misfit", "range", "strange"))
TRUE_NOISE = NOISE.model_copy(update={"scale": 1.5, "floor_mm": 0.15, "floor_deg": 0.4})


def least_error(x):
    """Of the filter's pose, for fits with those features."""
    return six(0.2 * MM, 0.5 * DEG) * np.exp(0.3 * x[:, [RANGE]])


def procedure(rng, seed, count=150):
    """Every feature is a unit normal, but the misfit is 2 higher in a wrong airway and `strange` 4 behind mucus.

    So the log likelihood ratio is 2 - 2 misfit, and the log odds of an obstruction rise by 4 with `strange`.
    """
    is_right, is_obstructed, yes = np.full(count, seed % 3 > 0), rng.random(count) < 0.1, np.ones(count, bool)
    x = rng.normal(size=(count, len(FEATURES)))
    x[:, MISFIT] += 2 * ~is_right
    x[:, STRANGE] += 4 * is_obstructed
    seconds, travel = np.full(count, 0.1), 0.8 * MM * (np.arange(count) // 25 % 2)  # it goes and stands by turns
    kept, z = np.exp(-travel / (NOISE.bias_length_mm * MM) - seconds / NOISE.bias_time_s), rng.normal(size=(count, 6))
    for n in range(1, count):
        z[n] = kept[n] * z[n - 1] + np.sqrt(1 - kept[n] ** 2) * z[n]
    z = np.sqrt(NOISE.bias_share) * z + np.sqrt(1 - NOISE.bias_share) * rng.normal(size=(count, 6))
    variances, floor = (
        np.exp(rng.uniform(-7, -2.5, (count, 7))),
        six(TRUE_NOISE.floor_mm * MM, TRUE_NOISE.floor_deg * DEG),
    )
    errors = z * np.hypot(TRUE_NOISE.scale * np.sqrt(variances[:, :6]) * UNITS[:6], floor)
    is_outlier = rng.random(count) < expit(-3 + 1.5 * x[:, RANGE])
    return Samples(
        np.full(count, seed), seconds.cumsum(), travel.cumsum(), is_right, ~is_obstructed, is_obstructed,
        np.arange(count) % 3 == 0, ~yes, yes, yes, x, errors / 4 + is_outlier[:, None] * step(x=2.7), errors,
        variances, np.tile(np.eye(7), (count, 1, 1)), rng.normal(0, least_error(x)),
        np.tile(np.diag(six(0.01 * MM, 0.01 * DEG) ** 2), (count, 1, 1)),
    )  # fmt: skip


def population(seed):
    rng = np.random.default_rng(seed)
    return Samples.joined([procedure(rng, n) for n in range(36)])


@pytest.fixture(scope="module")
def fitted():
    return fit_evidence(population(0))


@pytest.mark.parametrize(
    ("score", "known"),
    [
        ("found", {"1": 2, "misfit": -2}),
        ("followed", {"1": 2, "misfit": -2}),
        ("inlier", {"1": 3, "range": -1.5}),
        ("obstructed", {"1": np.log(1 / 9) - 8, "strange": 4}),
    ],
)
def test_a_known_score_is_recovered(fitted, score, known):
    row = getattr(fitted, score)
    assert row == pytest.approx(dict.fromkeys(row, 0) | known, rel=0.25, abs=0.3)


def test_a_known_noise_is_recovered(fitted):
    assert dict(fitted.noise) == pytest.approx(dict(TRUE_NOISE), rel=0.3)


def test_a_known_spread_is_recovered():
    samples = population(0)
    scaled = samples._replace(measured_error=samples.measured_error * np.exp(0.3 * samples.features[:, [MISFIT]]))
    row = fit_evidence(scaled).log_spread
    assert row == pytest.approx(dict.fromkeys(row, 0) | {"misfit": 0.3}, abs=0.1)


def test_the_fitted_floor_bounds_fresh_errors_without_much_to_spare(fitted):
    fresh = population(1)
    floors = np.array([fitted.worth(x, is_found=False).least_variance for x in fresh.features])
    for part in (slice(0, 3), slice(3, 6)):
        bounds = np.array([bound95(np.diag(floor)) for floor in floors[:, part]])
        assert 0.93 < np.mean(np.linalg.norm(fresh.filter_error[:, part], axis=1) < bounds) < 0.995
    assert fitted.log_error_mm["range"] == pytest.approx(0.3, abs=0.05)


def test_a_fit_beyond_the_population_is_worth_no_more_than_its_edge(fitted):
    ratios = [fitted.worth(np.eye(len(FEATURES))[MISFIT] * x, is_found=True).log_ratio for x in (-1, -10, -1000)]
    assert ratios[0] < ratios[1] == ratios[2]


def test_the_features_stand_under_their_names():
    fit, sizes = fit_at(HERE, misfit=-1.0), np.expm1([1, 2, 3])
    usual = features(fit._replace(misfit=-1.25), CLEAR, None, [], sizes)
    x = dict(zip(FEATURES, features(fit, CLEAR, usual, [fit._replace(misfit=-1.4)], sizes), strict=True))
    expected = {"misfit": -1, "misfit worse": 0.25, "behind": 0.4, "ahead": 0, "range": np.log(10), "age": 1, "nis": 3}
    assert {name: x[name] for name in expected} == pytest.approx(expected)


def test_a_fit_is_taken_to_where_the_video_still_pulls_it_and_a_blind_axis_stays_blind():
    asked, blind = np.append(step(0.3, -0.2, 0, 1, 0, -1), 0), SHARP * (np.arange(7) != 2)
    taken, covariance = EVIDENCE.noise.of(fit_at(HERE, blind)._replace(information_vector=blind @ asked))
    assert retract(HERE, taken) == pytest.approx(retract(HERE, asked), abs=1e-6)
    assert np.sqrt(covariance[0, 0]) == pytest.approx(np.hypot(0.2, NOISE.floor_mm) * MM, rel=1e-3)
    assert np.sqrt(covariance[2, 2]) > 50 * MM


def edited(change):
    model = json.loads(SHIPPED.read_text())
    change(model)
    return json.dumps(model)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        pytest.param(None, "does not exist", id="absent"),
        pytest.param(SHIPPED.read_text()[:200], "Invalid JSON", id="cut off"),
        pytest.param(edited(lambda m: m.update(format=99)), "format", id="another format"),
        pytest.param(edited(lambda m: m.pop("depth")), "depth Field required", id="a model missing"),
        pytest.param(edited(lambda m: m["shading"]["found"].update(luck=1)), "no feature 'luck'", id="unknown feature"),
        pytest.param(edited(lambda m: m["shading"]["found"].update(misfit=np.nan)), "finite", id="not a number"),
        pytest.param(edited(lambda m: m["shading"]["noise"].update(scale=0)), "shading.noise.scale", id="no noise"),
    ],
)
def test_a_bad_file_gives_one_clear_line(tmp_path, text, words):
    if text:
        (tmp_path / "model.json").write_text(text)
    with pytest.raises(NavError, match=words) as error:
        read_evidence(str(tmp_path / "model.json"))
    assert "model.json" in str(error.value)
    assert "\n" not in str(error.value)


def test_the_command_replaces_no_file_of_the_users(tmp_path):
    (tmp_path / "evidence.json").write_text("{}")
    assert isinstance(CliRunner().invoke(app, ["fit-evidence", "--out", str(tmp_path)]).exception, NavError)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("evidence.json", "{}")]


def test_the_command_writes_a_model_that_a_navigator_takes(tmp_path, monkeypatch):
    """In this process, with one brief procedure standing for all."""
    once = cache(lambda shading: evidence_samples.sample(0, configs[shading], tmp_path))
    configs = {}

    def sample(_number, config, out):
        assert out == tmp_path
        configs[config.cues.shading] = config
        return once(config.cues.shading)

    monkeypatch.setattr(evidence_job, "sample", sample)
    monkeypatch.setattr(evidence_job, "ProcessPoolExecutor", lambda *_: nullcontext(SimpleNamespace(map=map)))
    for name, value in {"_SECONDS": 0.8, "_SIZE": 96, "_TRIES": 4, "_SINGLE_FRAMES": 24}.items():
        monkeypatch.setattr(evidence_samples, name, value)
    result = CliRunner().invoke(
        app, ["fit-evidence", "--out", str(tmp_path), "--procedures", "10"], catch_exceptions=False
    )
    assert f"estimator.evidence={tmp_path / 'evidence.json'}" in result.output

    own = once(True).only(once(True).in_own_airway & once(True).is_leader)
    assert 0 < len(own.error) < len(once(True).error)
    assert np.median(np.linalg.norm(own.error[:, :3], axis=1)) < 3 * MM
    settings = {"estimator.evidence": tmp_path / "evidence.json", "cues.depth": False, "cues.daapnet": False}
    with Navigator(next(tmp_path.glob("*/airway.ply")), settings=settings) as navigator:
        assert navigator.evidence == read_evidence(str(tmp_path / "evidence.json")).shading != read_evidence().shading
