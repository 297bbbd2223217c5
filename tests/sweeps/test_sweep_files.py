import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jvo.config.schema import build
from jvo.errors import UserError
from jvo.sweeps.bayes import RANDOM_TRIALS, propose
from jvo.sweeps.comet_file import ORIGINAL_KEYS
from jvo.sweeps.space import Range, Search, list_trials
from jvo.sweeps.sweep import as_overrides
from jvo.sweeps.sweep_file import read_sweep
from jvo.tasks import load_experiment
from jvo.tasks.sequences.config import LossConfig

COMET = """# As Comet's optimiser reads it.
{
\t'algorithm': 'bayes',
    "spec": {"maxCombo": 6, "objective": "minimize", "metric": "validate_loss", "seed": 2997936454,},
    "parameters": {
        "learning_rate": {"type": "float", "min": 1e-5, "max": 1e-3, "scalingType": "loguniform"},
        "optimizer": {"type": "categorical", "values": ["RMSProp"]},
        "gradient_clipping_value": {"type": "categorical", "values": ["None"]},
        "seq_len": [(4, 6)],
        "epochs": {"type": "integer", "min": 3, "max": 3},
    },
    "name": None,
    "trials": 2,
}
"""


@pytest.fixture
def read(tmp_path):
    def call(text, notes=None):
        (tmp_path / "sweep.yaml").write_bytes(text.encode())
        return read_sweep(tmp_path / "sweep.yaml", ([] if notes is None else notes).append)

    return call


def test_a_grid_has_every_combination_of_lists_and_ranges(read):
    text = "parameters:\n  a.b: [x, [1, 2]]\n  c:\n    d: {min: 1e-4, max: 1e-2, log: true, points: 3}\n"
    expected = [{"a.b": b, "c.d": d} for b in ("x", [1, 2]) for d in (1e-4, 1e-3, 1e-2)]
    assert list_trials(*read(text)) == expected
    assert list_trials(*read("\ufefftrials: 4\n" + text.replace("\n", "\r\n"))) == expected[:4]


def test_random_values_follow_their_distributions_and_more_trials_only_extend():
    space = {
        "log": Range(min=1e-5, max=1e-1, log=True),
        "whole": Range(min=1, max=3, integer=True),
        "normal": Range(mean=5, std=2),
        "listed": ["a", "b"],
    }
    trials = list_trials(Search(search="random", trials=3000), space)
    log, whole, normal, listed = (np.array([trial[key] for trial in trials]) for key in space)
    assert np.quantile(np.log10(log), [0, 0.25, 1]) == pytest.approx([-5, -4, -1], abs=0.1)
    assert np.bincount(whole) / 3000 == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3], abs=0.03)
    assert (normal.mean(), normal.std(), (listed == "a").mean()) == pytest.approx((5, 2, 0.5), rel=0.06)
    assert list_trials(Search(search="random", trials=5), space) == trials[:5]
    assert len(list_trials(Search(search="random", trials=50), {"listed": [1, 2, 3]})) == 3


@given(st.floats(1e-9, 1e9), st.floats(1, 1e3), st.floats(0, 1), st.booleans())
def test_a_value_stays_in_its_range(low, factor, share, log):
    assert low <= Range(min=low, max=low * factor, log=log).at(share, drawn=True) <= low * factor


@given(st.floats(0.01, 0.99), st.booleans(), st.booleans())
def test_a_drawn_value_gives_its_share_back(share, log, normal):
    values = Range(mean=1, std=2, log=log) if normal else Range(min=2, max=300, log=log)
    assert values.share_below(values.at(share, drawn=True)) == pytest.approx(share, abs=1e-3)


def test_a_bayesian_search_closes_in_on_a_minimum_where_a_random_one_does_not():
    space = {
        "rate": Range(min=1e-6, max=1, log=True),
        "shift": Range(mean=0, std=1),
        "kind": ["a", ["b"], "c"],
    }

    def cost(trial):
        return abs(np.log10(trial["rate"]) + 4) + abs(trial["shift"] - 0.5) + (trial["kind"] != ["b"])

    ratios = []
    for seed in range(3):
        search = Search(search="bayes", trials=30, seed=seed)
        drawn = list_trials(search, space)
        trials = drawn[:RANDOM_TRIALS]
        while len(trials) < 30:
            trials.append(propose(search, space, [(trial, cost(trial)) for trial in trials]))
        ratios.append(np.median([*map(cost, trials[20:])]) / np.median([*map(cost, drawn[20:])]))
    assert max(ratios) < 0.6


def test_a_bayesian_search_repeats_no_trial_even_if_none_has_a_score():
    search, space, history = Search(search="bayes"), {"a": [1, 2], "b": Range(min=1, max=2, integer=True)}, []
    while trial := propose(search, space, history):
        history.append((trial, None))
    assert sorted((trial["a"], trial["b"]) for trial, _ in history) == [(1, 1), (1, 2), (2, 1), (2, 2)]


def test_a_comet_file_with_the_original_names_gives_configs(read):
    notes = []
    search, space = read(COMET, notes)
    assert (search.search, search.repeats, search.metric, search.goal) == ("bayes", 2, "loss", "min")
    assert "validate_loss" in notes[0]
    trials = list_trials(search, space)
    task, config = load_experiment("configs/sequences/kitti.yaml", as_overrides(trials[-1]))
    optimizer = config.train.optimizer
    assert (len(trials), task.config["segments"]["lengths"], config.train.steps) == (6, [4, 6], "3 epochs")
    assert (optimizer.name, optimizer.betas[1], optimizer.eps, optimizer.clip_norm) == (
        "rmsprop",
        0.99,
        1e-8,
        None,
    )
    assert 1e-5 <= optimizer.learning_rate <= 1e-3


def test_a_loss_weight_of_the_original_adds_no_term_and_losses_are_ranked_by_the_benchmark(read):
    losses = ["BatchSegmentMSELoss", "LoopedBatchSegmentMSELoss"]
    search, space = read(
        str({"algorithm": "grid", "parameters": {"loss_function": losses, "loop_weight": [3]}})
    )
    tasks = [
        load_experiment("configs/sequences/kitti.yaml", as_overrides(t))[0]
        for t in list_trials(search, space)
    ]
    terms = [build(LossConfig, task.config["loss"]).terms for task in tasks]
    assert (search.metric, terms) == ("benchmark_loss", [{"steps": 1}, {"steps": 1, "loop": 3}])


def test_every_setting_of_the_original_leads_to_a_key_that_takes_its_values():
    values = {"model": "SelfAttentionVO_GlobRelOutput", "loss_function": "ATELoss", "optimizer": "Adam"}
    values |= {"resize_mode": "crop", "pretrained_model": "a.pth", "overlap": 1, "sliding_window_overlap": 1}
    values |= dict.fromkeys(["batchNorm", "minus_point_5", "training_dataset_augmentation"], "True")
    trial = {key: convert(values.get(name, 16)) for name, (key, convert) in ORIGINAL_KEYS.items()}
    task, config = load_experiment("configs/sequences/kitti.yaml", as_overrides(trial))
    assert (task.config["augment"]["cutout"], task.config["statistics"]["offset"]) == (0.5, 0.5)
    assert (config.train.patience, task.config["segments"]["lengths"]) == (16, [16, 16])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("search: grid", "has no `parameters`"),
        (
            "serch: grid\nparameters: {a: [1]}",
            "sweep.yaml:1: serch is not a config key. Did you mean 'search'",
        ),
        ("parameters:\n  a: 3", "sweep.yaml:2: parameters.a must be a list of values"),
        ("parameters:\n  out: [a]", "is set by the sweep"),
        ("parameters: {a: {min: 3}}", "needs min and max"),
        ("parameters: {a: {min: 3, max: 1}}", "min above its max"),
        ("parameters: {a: {min: 0, max: 1, log: true}}", "must be above 0"),
        ("parameters: {a: {min: 1.2, max: 3, integer: true}}", "must be whole numbers"),
        ("search: random\nparameters: {a: [1]}", "needs a number of trials"),
        ("parameters: {" + ", ".join(f"k{i}: [1, 2]" for i in range(40)) + "}", "over the limit of 10,000"),
        ("{'algorithm': 'grid', 'parameters': {'lerning_rate': [1]}}", "Did you mean 'learning_rate'"),
        ("{'algorithm': 'grid', 'parameters': {'img_w': {'type': 'bool'}}}", "img_w needs `values`"),
        ("{'algorithm': 'grid', 'parameters': {'img_w': __import__('os').getpid()}}", "img_w needs `values`"),
        ("[" * 5000, "nesting is over the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_file_says_why(read, text, message):
    with pytest.raises(UserError, match=message):
        list_trials(*read(text))
