"""The policy network that cloning and planning share, and the scales on which it works."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from exid_rules.core.arrays import Floats
from exid_rules.runtime.inputs import network_scaling
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.scaler import Scaling
from exid_trainer.learners.problem import Problem
from exid_trainer.nn.convolutions import Encoder
from exid_trainer.nn.perceptron import Perceptron

# A whole number with no more values than this, such as an hour, also gets an indicator for each.
_MOST_INDICATED = 24
# On the scale where a range runs from -1 to 1.
_LEAST_STRIDE = 0.01


@dataclass
class Actors:
    """Makes networks for one problem, and policies of them.

    A numeric network's outputs are strides from the usual action or, with `on_advice`, from the
    advice. Actions that vary in a small part of their range so keep their precision.
    """

    problem: Problem
    on_advice: bool = False

    @cached_property
    def scaling(self) -> Scaling:
        schema = self.problem.rules.schema
        plain = network_scaling(schema, self.problem.log.states)
        pairs = [
            (feature.index, value)
            for feature in schema.features
            if feature.kind == "integer" and 2 <= np.ptp(feature.extent) < _MOST_INDICATED
            for value in np.arange(feature.extent[0], feature.extent[1] + 1)
        ]
        entries, codes = np.array(pairs).reshape(-1, 2).T
        return replace(
            plain,
            indicated=np.r_[plain.indicated, entries].astype(np.int64),
            codes=np.r_[plain.codes, codes].astype(np.float32),
        )

    @cached_property
    def _logged(self) -> Floats:
        return self.problem.rules.schema.to_unit(self.problem.log.actions)

    @cached_property
    def centre(self) -> Floats:
        return np.median(self._logged, axis=0).astype(np.float32) * (not self.on_advice)

    @cached_property
    def stride(self) -> Floats:
        """The logged actions' spread, which a few extreme ones do not set."""
        distances = np.abs(self._logged - np.median(self._logged, axis=0))
        usual = np.quantile(distances, 0.75, axis=0)
        usual = np.where(
            usual > 0, usual, np.where(distances.any(axis=0), distances.std(axis=0), 0.3)
        )
        return usual.clip(_LEAST_STRIDE).astype(np.float32)

    def new(self, purpose: str, outputs: int | None = None) -> Perceptron:
        context, count = self.problem.context, outputs or len(self.problem.rules.action_names)
        sizes = self.scaling.width, *context.settings.hidden, count
        encoder = Encoder.of(self.scaling.picture)
        network = Perceptron.new(sizes, "relu", context.rng(purpose), context.device, encoder)
        for part in network.layers[-1]:
            part.zero_()
        return network

    def policy(self, actor: Perceptron, temperature: float = 0) -> Policy:
        rules, network = self.problem.rules, actor.to_network(self.scaling)
        if rules.schema.components:
            weight, bias = network.layers[-1]
            last = weight * self.stride, bias * self.stride + self.centre
            network = replace(network, layers=(*network.layers[:-1], last))
        weights = np.ones(len(rules.program.rules), np.float32) if self.on_advice else None
        return Policy(rules, network, temperature, advice_weights=weights, gate=self.problem.gate)
