"""A quick slice of the check on `--accept`."""

from collections import Counter

from tests.generated import accepting


def test_a_reviewed_pair_stays_accepted_until_its_results_change(tmp_path):
    seeds = [*range(50, 70), 317, 395, 504, 602, 1149, 1326]  # the last have rarer kinds of row
    outcomes = [(outcome, seed) for seed in seeds for outcome in accepting.examine(seed, tmp_path)]
    assert [each for each in outcomes if each[0].startswith("wrongly")] == []
    counts = Counter(outcome for outcome, _ in outcomes)
    assert counts["renamed, accepted"] >= 5
    assert counts["edited, refused"] >= 10
