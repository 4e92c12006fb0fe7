from datetime import datetime, timedelta

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from minigrid.wrappers import ImgObsWrapper

import exid_rules
from exid_rules import ExidError, Policy, load_policy
from exid_trainer import evaluate
from exid_trainer.environments.factory import make_environment
from exid_trainer.environments.returns import returns_in_lockstep
from tests.support.paths import EXAMPLES
from tests.support.simulators import GUESS_RULES, SPACES, Guess, Showing

GUESSER = Policy(exid_rules.parse(GUESS_RULES))


def test_dictionaries_are_matched_by_key_and_actions_are_codes():
    result = evaluate(GUESSER, Guess(pay=10), episodes=2)
    assert (result.returns, result.standard_error) == ((30, 30), 0)


def test_an_endless_episode_is_stopped_and_counted():
    result = evaluate(GUESSER, Guess(length=-1), episodes=1, max_steps=5)
    assert (result.returns, result.stopped_early, result.standard_error) == ((7,), 1, None)


def test_returns_equal_those_of_a_plain_loop():
    policy, env = load_policy(EXAMPLES / "mountaincar.rules"), gymnasium.make("MountainCar-v0")
    rng, returns = np.random.default_rng([7, 1]), []
    for episode in range(4):
        (state, _), done = env.reset(seed=7 + episode), False
        returns.append(0)
        while not done:
            state, reward, ended, cut, _ = env.step(policy.act([state], rng=rng)[0])
            returns[-1], done = returns[-1] + reward, ended or cut
    result = evaluate(policy, env, 4, seed=7)
    assert list(result.returns) == returns
    assert result.standard_error == pytest.approx(np.std(returns, ddof=1) / 2)


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("obstacles", 0.6, 1), ("lavagap", 0.05, 0.7), ("lunarlander", -60, 120)],
)
def test_the_benchmark_rules_score_in_their_simulators(name, low, high):
    if name == "lunarlander":
        pytest.importorskip("Box2D")
    policy = load_policy(EXAMPLES / f"{name}.rules")
    assert (
        low
        < evaluate(policy, make_environment(policy.rules.schema.environment), 20).mean_return
        < high
    )


def test_a_wrapped_grid_gives_the_same_returns():
    policy = load_policy(EXAMPLES / "obstacles.rules")
    env = make_environment(policy.rules.schema.environment)
    assert evaluate(policy, ImgObsWrapper(env), 3) == evaluate(policy, env, 3)


@pytest.mark.parametrize(
    ("env", "text"),
    [
        (
            "Blackjack-v1",
            "state own\nstate dealer\nstate ace: flag\nactions stick, hit\nif own < 17 -> hit",
        ),
        ("FrozenLake-v1", "state place: integer\nactions west, south"),
        (
            "Pendulum-v1",
            "state c\nstate s\nstate spin\naction torque in [-2, 2]\notherwise -> torque = spin",
        ),
    ],
)
def test_other_kinds_of_space(env, text):
    assert len(evaluate(Policy(exid_rules.parse(text)), gymnasium.make(env), 2).returns) == 2


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("CartPole-v1", "has the actions 0 to 1, but the rules declare right = 2"),
        ("Acrobot-v1", r"does not fit the rules: the states have shape \(1, 6\)"),
        ("Pendulum-v1", "do not fit left, coast and right"),
        ("MountainCart-v0", "cannot make the environment"),
        ("no_such_module:Thing-v0", "cannot make the environment"),
    ],
)
def test_a_simulator_that_does_not_fit_is_refused(env, message):
    with pytest.raises(ExidError, match=message):
        evaluate(load_policy(EXAMPLES / "mountaincar.rules"), make_environment(env))


@pytest.mark.parametrize("name", SPACES)
def test_each_kind_of_space_gives_the_right_state_and_takes_codes_below_zero(name):
    space, observation, text, state = SPACES[name]
    declared = f"{text}\nactions down = -1, stay = 0, up = 1\n"
    names = exid_rules.parse(declared).feature_names
    test = " and ".join(f"{name} == {value}" for name, value in zip(names, state, strict=True))
    policy = Policy(exid_rules.parse(f"{declared}if {test} -> down\notherwise -> up"))
    assert evaluate(policy, Showing(space, observation), 2).mean_return == -3


def test_a_fraction_is_never_cut_down_to_fit_a_space_of_whole_numbers():
    text = "state level\nstate clock\naction move{} in [-1, 2]\notherwise -> move = 2"
    assert evaluate(Policy(exid_rules.parse(text.format(": integer"))), Guess(), 1).mean_return == 6
    with pytest.raises(ExidError, match="takes whole numbers"):
        evaluate(Policy(exid_rules.parse(text.format(""))), Guess(), 1)


class Counting(gymnasium.Env):
    """Shows 0, 1, 4, 9 and 16, an hour apart from 22:00, and keeps the actions that it is given."""

    def __init__(self, actions, shown=lambda x: np.float32([x]), tells_time=False):
        self.action_space, self.shown, self.tells_time = actions, shown, tells_time
        self.taken = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self._seen()

    def step(self, action):
        self.taken.append(np.ravel(action)[0].item())
        self.count += 1
        observation, info = self._seen()
        return observation, self.taken[-1], self.count == 5, False, info

    def _seen(self):
        time = datetime(2025, 1, 1, 22) + timedelta(hours=self.count)
        return self.shown(self.count**2), {"time": time} if self.tells_time else {}


def policy_of(text):
    return Policy(exid_rules.parse("state x in [0, 99]\n" + text))


@pytest.mark.parametrize(
    ("space", "declared", "fits"),
    [
        (spaces.Box(0, 0.4, (1,)), "in [0, 0.5]", "in [0, 0.4]"),
        (spaces.Box(0, 255, (1,), np.uint8), ": integer in [-1, 9]", ": integer in [0, 255]"),
        (spaces.Discrete(3, start=1), ": integer in [0, 3]", ": integer in [1, 3]"),
        (spaces.MultiDiscrete([3]), ": integer in [0, 3]", ": integer in [0, 2]"),
        (spaces.MultiBinary(1), ": integer in [0, 2]", ": integer in [0, 1]"),
    ],
)
def test_a_range_beyond_the_simulators_is_refused_before_the_first_step(space, declared, fits):
    env = Counting(space)
    with pytest.raises(ExidError, match=r"takes `dose` from .* Narrow that range"):
        evaluate(policy_of(f"action dose {declared}"), env, 1)
    assert env.taken == []
    evaluate(policy_of(f"action dose {fits}"), env, 1)
    assert len(env.taken) == 5


def test_a_policy_cannot_foresee_the_simulators_draws():
    class Coin(Counting):
        def step(self, action):
            is_right = action == (self.np_random.random() > 0.5)
            return self.shown(0), float(is_right), False, False, {}

    guesser = policy_of("actions tails, heads")
    won = evaluate(guesser, Coin(spaces.Discrete(2)), 1, max_steps=200).mean_return
    assert 70 < won < 130


RISING = """state rise = x - previous(x) in [0, 99] else 0
state last = previous(dose) in [0, 99] else 0
action dose in [0, 99]
otherwise -> dose = rise + last + 1
"""


@pytest.mark.parametrize("shown", [lambda x: np.float32([x]), lambda x: {"x": x, "other": 1}])
def test_computed_states_remember_each_episode_and_no_other(shown):
    envs = [Counting(spaces.Box(0, 99, (1,)), shown) for _ in range(3)]
    evaluate(policy_of(RISING), envs[0], 2)
    assert envs[0].taken == [1, 3, 7, 13, 21] * 2
    assert returns_in_lockstep(policy_of(RISING), envs[1:], 3, 0) == [45] * 3


def test_a_simulator_may_show_the_computed_states_itself():
    env = Counting(spaces.Box(0, 99, (1,)), lambda x: np.float32([x, 2, 3]))
    evaluate(policy_of(RISING), env, 1)
    assert env.taken == [6] * 5


def test_time_passes_by_every_and_the_hour_must_come_from_the_simulator():
    head, space = 'time from "t" every 60 min\nactions off, on\n', spaces.Discrete(2)
    rest = "state rest = minutes_since(action == on) in [0, 600] else 600\nif rest > 60 -> on\n"
    evaluate(policy_of(head + rest + "otherwise -> off"), env := Counting(space), 1)
    assert env.taken == [1, 0, 1, 0, 1]
    hour = "state h = hour(time) in [0, 24]\nif h < 12 -> on\notherwise -> off"
    evaluate(policy_of(head + hour), env := Counting(space, tells_time=True), 1)
    assert env.taken == [0, 0, 1, 1, 1]
    with pytest.raises(ExidError, match=r'must give it as a datetime in `info\["time"\]`'):
        evaluate(policy_of(head + hour), Counting(space), 1)
