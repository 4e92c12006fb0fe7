"""Each learner's own settings. They stand apart from the learners: `--help` needs no torch."""

from dataclasses import dataclass

from exid_trainer.config.fields import AT_LEAST_0, BATCH, COUNT, SHARE, WIDTH, Derived, setting


@dataclass(frozen=True)
class CriticSettings:
    tau: float = setting(0.01, "Rate at which the target network follows.", SHARE, paper=1e-3)
    reward_size: float = setting(
        0.1, "Scale rewards to this mean size; 0 leaves them alone.", AT_LEAST_0, paper=0.0
    )
    clip_targets: bool = setting(True, "Keep targets within the possible returns.", paper=False)


@dataclass(frozen=True)
class CQLSettings:
    alpha: float = setting(
        1.0, "Weight of the conservative term.", AT_LEAST_0, paper=0.1, numeric=0.02
    )


@dataclass(frozen=True)
class ExIDSettings:
    rule_weight: float = setting(
        0.15,
        "Lambda, the weight of the rule loss.",
        AT_LEAST_0,
        paper=0.5,
        other_flags=("--lambda",),
    )
    rule_margin: float = setting(
        1.0, "The lead in Q that advice should have.", AT_LEAST_0, paper=0.0
    )
    rule_average: str = setting(
        "covered",
        "States that the rule loss is a mean over.",
        ("covered", "disputed"),
        paper="disputed",
    )
    contradiction: float = setting(
        0.5,
        "A rule loses weight once the log follows it less than this times chance.",
        SHARE,
        paper=0.0,
    )
    warm_start: int = setting(
        Derived("steps / 6", lambda values: values["steps"] // 6),
        "Steps before the first teacher check.",
        (0, COUNT[1]),
    )
    check_every: int = setting(
        Derived("steps / 50", lambda values: max(1, values["steps"] // 50)),
        "Steps between teacher checks.",
        COUNT,
    )
    rules_after_warm_start: bool = setting(True, "Keep the rule loss on after the warm start.")
    dropout: float = setting(0.5, "Dropout in a teacher check.", (0, 0.99))
    dropout_passes: int = setting(10, "T, the passes in a teacher check.", (2, 10_000))
    teacher_update_rate: float = setting(1e-4, "Adam's rate in a teacher update.", SHARE)


@dataclass(frozen=True)
class SyntheticSettings:
    synthetic_weight: float = setting(
        0.7, "Weight of the rule loss far from the log, relative to lambda.", AT_LEAST_0, paper=0.0
    )
    synthetic_batch_size: int = setting(
        Derived("batch size / 2", lambda values: max(1, values["batch_size"] // 2)),
        "Such states in each step.",
        BATCH,
    )
    synthetic_distance: float = setting(
        3.0, "How far is far, in the log's own spacings.", AT_LEAST_0
    )
    synthetic_threshold: float = setting(
        0.7, "Adherence on the log above which rules extend beyond it.", (0, 0.99)
    )


_TEACHER_SIZE = {"teacher_steps": 4000, "teacher_hidden": (64, 64)}


@dataclass(frozen=True)
class TeacherSettings:
    teacher_steps: int = setting(
        _TEACHER_SIZE["teacher_steps"], "Steps of distilling the teacher.", COUNT
    )
    teacher_hidden: tuple[int, ...] = setting(
        _TEACHER_SIZE["teacher_hidden"], "The teacher's hidden widths.", WIDTH
    )
    teacher_growth: int = setting(
        Derived(
            "3, or 0 with other steps or widths",
            lambda values: 3 * all(values[name] == usual for name, usual in _TEACHER_SIZE.items()),
        ),
        "Most times that a teacher which does not fit the rules is made larger.",
        (0, 5),
        paper=0,
    )
    teacher_batch_size: int = setting(256, "States in each step.", BATCH)
    teacher_learning_rate: float = setting(1e-2, "Adam's first rate in distilling.", SHARE)
    teacher_aimed_share: float = setting(
        0.25, "Share of its states aimed at each rule in turn.", (0, 0.5), paper=0.0
    )
    teacher_logged_share: float = setting(
        0.25, "Share of its states taken from the log.", (0, 0.5), paper=0.0
    )


@dataclass(frozen=True)
class CQLWithRulesSettings:
    rarity_weight: float = setting(1.0, "Weight of the rules in the rarest states.", AT_LEAST_0)


@dataclass(frozen=True)
class BCQSettings:
    bcq_fraction: float = setting(0.3, "Least chance, as a share of the likeliest action's.", SHARE)


@dataclass(frozen=True)
class HeadSettings:
    heads: int = setting(16, "Outputs for each action.", (1, 256))


@dataclass(frozen=True)
class KLSettings:
    kl_limit: float = setting(0.3, "Epsilon, the bound on the mean KL divergence.", (1e-6, 100))


@dataclass(frozen=True)
class LSPISettings:
    lspi_features: int = setting(128, "Random features.", (1, 2048))
    lspi_iterations: int = setting(20, "Most rounds of policy iteration.", COUNT)
    lspi_ridge: float = setting(0.1, "Ridge on the least-squares system.", AT_LEAST_0)


@dataclass(frozen=True)
class ModelSettings:
    model_hidden: int = setting(40, "The width of the model's networks.", WIDTH)
    model_steps: int = setting(
        Derived("steps / 5", lambda values: max(1, values["steps"] // 5)),
        "The most steps of fitting each.",
        COUNT,
    )
    plan_rounds: int = setting(
        Derived("steps / 333", lambda values: max(1, values["steps"] // 333)),
        "Rounds of policy iteration in the model.",
        COUNT,
    )
    pessimism: float = setting(1.0, "How much a plan gives up for the model's doubt.", AT_LEAST_0)
    most_rules: int = setting(12, "The most rules in `policy.rules`. 0 writes none.", (0, 50))
    second_choice: float = setting(
        0.2, "How often a rule is passed over, where the rules go round in a circle.", (0, 0.5)
    )
