from dataclasses import replace

import numpy as np
import onnx
import onnxruntime

from exid_rules import ExidError
from exid_rules.runtime.onnx_export import onnx_of


def session_of(policy):
    onnx.checker.check_model(model := onnx_of(policy), full_check=True)
    return onnxruntime.InferenceSession(model)


def assert_same_in_onnx(policy, states):
    states = np.asarray(states, np.float32)
    action, valid, *chances = session_of(policy).run(None, {"states": states})
    if policy.rules.schema.components:
        np.testing.assert_allclose(action[valid], policy.act(states[valid]), atol=1e-4, rtol=1e-5)
        assert np.isnan(action[~valid]).all()
    else:
        assert (action[valid] == policy.act(states[valid])).all()
        np.testing.assert_allclose(
            chances[0][valid], policy.probabilities(states[valid]), atol=1e-3
        )
        assert (action[~valid] == -(2**63)).all()
        assert not chances[0][~valid].any()
    deciding = replace(policy, may_defer=False)
    (sound,) = session_of(deciding).run(["valid"], {"states": states})
    assert (valid[sound] == ~policy.explain(states[sound]).defers).all()
    assert not valid[~sound].any()
    for state in states[~sound]:
        try:
            deciding.act(state[None])
        except ExidError:
            continue
        raise AssertionError(f"only the graph refuses {state}")
    return valid
