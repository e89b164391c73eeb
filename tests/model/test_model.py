"""Seeded stories of releases and of what others do meanwhile. The API server's watches are the judge."""

import os

import pytest

from tests.model.features import features
from tests.model.generate_story import generate
from tests.model.play import play
from tests.model.stage import Stage
from tests.model.story import tell
from tests.support.clusters import local_cluster

CI_SEEDS = "176,289,436"


def seeds(text):
    ranges = (each.partition("-") for each in text.split(","))
    return [seed for first, _, last in ranges for seed in range(int(first), int(last or first) + 1)]


def chosen_seeds():
    """CI's share one worker and its cluster. Others spread over all workers."""
    if text := os.environ.get("CVO_MODEL_SEEDS"):
        return [pytest.param(seed, marks=pytest.mark.xdist_group(f"seed{seed}")) for seed in seeds(text)]
    return seeds(CI_SEEDS)


def test_the_seeds_of_ci_meet_every_kind_of_step():
    def met(seeds):
        return set().union(*(features(generate(seed)) for seed in seeds))

    assert met(seeds(CI_SEEDS)) == met(range(100)) >= {"rollback", "until", "pause", "uninstall", "claim"}


@pytest.fixture(scope="module")
def model_cluster(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("model"), simulate_operators=True, audit=False) as cluster:
        yield cluster


@pytest.mark.cluster
@pytest.mark.parametrize("seed", chosen_seeds())
def test_completed_is_true_and_nothing_is_lost(model_cluster, seed, tmp_path):
    steps = generate(seed)
    with Stage(model_cluster, f"seed{seed}", tmp_path) as stage:
        try:
            play(stage, steps)
        except AssertionError as error:
            sections = {
                f"CVO_MODEL_SEEDS={seed} failed": str(error),
                "The story": tell(steps),
                "What happened": "\n".join(stage.diary),
                f"cvo's last run (all are in {tmp_path})": stage.process.excerpt(),
            }
            report = "\n\n".join(f"{title}:\n{text}" for title, text in sections.items())
            raise pytest.fail.Exception(report, pytrace=False) from None
