import copy

import pytest
import torch
from torch.testing import assert_close

from lattice_train.settings import OptimizerSettings
from lattice_train.training.optimizers import (
    ScheduledOptimizer,
    make_optimizer,
    rate_factor,
)

NAMES = ["sgd", "adamw", "bert-adamw", "lamb"]
DECAY, MOMENTUM = 0.1, 0.8
RATES = [0.01, 0.01, 0.01, 0.05, 0.05, 0.05]


def make_parameters(device="cpu"):
    """Matrices whose trust ratio is ordinary, clipped and undefined; a bias; a shut gate."""
    torch.manual_seed(0)
    values = [torch.randn(3, 4), 100 * torch.randn(2, 2), torch.zeros(2, 3)]
    values += [torch.randn(4, 2), torch.randn(5), torch.zeros(3)]
    return [torch.nn.Parameter(value.to(device)) for value in values]


def make(name, parameters, decay=DECAY):
    groups = [
        {"params": iter(parameters[:3]), "lr": RATES[0]},
        {"params": parameters[3:], "lr": RATES[3]},
    ]
    return make_optimizer(name, groups, weight_decay=decay, momentum=MOMENTUM)


def by_formula(name, theta, gradients, rate, decay):
    decay = decay if theta.ndim >= 2 else 0
    m = v = 0
    for t, gradient in enumerate(gradients, start=1):
        if name == "sgd":
            update = m = MOMENTUM * m + gradient + decay * theta
        else:
            m, v = 0.9 * m + 0.1 * gradient, 0.999 * v + 0.001 * gradient**2
            if name == "adamw":
                update = m / (1 - 0.9**t) / ((v / (1 - 0.999**t)).sqrt() + 1e-8) + decay * theta
            else:
                update = m / (v.sqrt() + 1e-6) + decay * theta
            if name == "lamb" and theta.ndim >= 2 and theta.any() and update.any():
                update = update * min(theta.norm() / update.norm(), 10)
        theta = theta - rate * update
    return theta


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("decay", "scale"), [(DECAY, 1.0), (0.0, 1e-5), (0.0, 0.0)])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_each_follows_its_formula_while_parameters_thaw(name, decay, scale, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA card")
    parameters = make_parameters(device)
    starts = [parameter.detach().double() for parameter in parameters]
    optimizer = make(name, parameters, decay)
    histories = [[] for _ in parameters]
    for step in range(6):
        for parameter, history, thaws in zip(
            parameters, histories, [0, 2, 0, 9, 0, 3], strict=True
        ):
            if step >= thaws:
                parameter.grad = scale * torch.randn_like(parameter)
                history.append(parameter.grad.double())
        optimizer.step()
    for parameter, start, history, rate in zip(parameters, starts, histories, RATES, strict=True):
        assert_close(parameter.detach(), by_formula(name, start, history, rate, decay).float())


def descend(parameters, optimizer, scaler=None, factor=1.0):
    scaler = scaler or torch.amp.GradScaler("cpu", enabled=False)
    optimizer.zero_grad()
    scaler.scale(factor * sum((p - 1).square().sum() for p in parameters)).backward()
    scaler.step(optimizer)
    scaler.update()


@pytest.mark.parametrize("name", NAMES)
def test_loss_scaling_skips_an_overflow_and_changes_nothing_else(name):
    plain, scaled = make_parameters(), make_parameters()
    plain_optimizer, scaled_optimizer = make(name, plain), make(name, scaled)
    scaler = torch.amp.GradScaler("cpu")
    for _ in range(3):
        descend(scaled, scaled_optimizer, scaler, factor=float("inf"))
        descend(scaled, scaled_optimizer, scaler)
        descend(plain, plain_optimizer)
    assert_close(scaled, plain)


@pytest.mark.parametrize("name", NAMES)
def test_state_is_only_tensors_and_resumes_exactly(name):
    parameters = make_parameters()
    optimizer = make(name, parameters)
    descend(parameters, optimizer)
    state = copy.deepcopy(optimizer.state_dict()["state"])
    assert {type(value) for entry in state.values() for value in entry.values()} == {torch.Tensor}

    copies = copy.deepcopy(parameters)
    resumed = make(name, copies)
    resumed.load_state_dict(resumed.state_dict() | {"state": state})
    descend(parameters, optimizer)
    descend(copies, resumed)
    assert_close(copies, parameters, atol=0, rtol=0)


@pytest.mark.parametrize("name", NAMES)
def test_a_step_never_reads_a_value_from_the_device(name):
    parameters = make_parameters("meta")
    optimizer = make(name, parameters)
    descend(parameters, optimizer)
    moments = [v for entry in optimizer.state.values() for v in entry.values() if v.ndim]
    assert len(moments) >= len(parameters)
    assert all(moment.is_meta for moment in moments)


@pytest.mark.parametrize(
    ("total", "warmup", "decay", "factors"),
    [
        (6, 1 / 3, True, [0.5, 1, 1, 0.75, 0.5, 0.25, 0]),
        (6, 1 / 3, False, [0.5, 1, 1, 1, 1, 1, 1]),
        (4, 0.0, True, [1, 0.75, 0.5, 0.25, 0, 0]),
        (2, 1.0, True, [0.5, 1, 0]),
        (1, 0.1, True, [1, 0]),
    ],
)
def test_the_rate_warms_up_and_then_decays(total, warmup, decay, factors):
    assert [rate_factor(step, total, warmup, decay) for step in range(len(factors))] == factors


@pytest.mark.parametrize(("clip", "moved"), [(0.0, 1.0), (2.5, 0.5), (100.0, 1.0)])
def test_gradients_are_clipped_together_and_a_backbone_has_its_own_rate(clip, moved):
    new, old = (torch.nn.Parameter(torch.zeros(1)) for _ in range(2))
    settings = OptimizerSettings("sgd", rate=1.0, backbone_rate=0.1, warmup=0, clip=clip)
    optimizer = ScheduledOptimizer({"new": new, "old": old}, {old}, settings, torch.device("cpu"))
    new.grad, old.grad = torch.tensor([3.0]), torch.tensor([4.0])
    optimizer.step(0, 1)
    assert [new.item(), old.item()] == pytest.approx([-3 * moved, -0.4 * moved])


@pytest.mark.parametrize("name", ["sgd", "adamw"])
def test_the_momentum_of_a_row_that_is_never_used_again_does_not_become_subnormal(name):
    table, cpu = torch.nn.Parameter(torch.ones(2, 1)), torch.device("cpu")
    optimizer = ScheduledOptimizer({"table": table}, (), OptimizerSettings(optimizer=name), cpu)
    for step in range(900):
        table.grad = torch.tensor([[1.0], [step == 0]])
        optimizer.step(0, 1)
    moments = optimizer.moments()["table"]
    used, unused = moments["momentum_buffer" if name == "sgd" else "exp_avg"]
    assert used > 0.9 and unused == 0
