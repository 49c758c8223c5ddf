import pytest
import torch
from torch import nn

from cochsep.learning.optimizer import Optimizer


def polar(matrix):
    """Apply the five Newton-Schulz polynomials to the singular values themselves."""
    left, values, right = torch.linalg.svd(matrix.double(), full_matrices=False)
    values = values / values.norm()
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return ((left * values) @ right).float()


@pytest.mark.parametrize("seed", range(3))
def test_stacked_steps_equal_muon_on_each_matrix_alone(seed):
    torch.manual_seed(seed)
    shapes = [(8, 5), (6, 40), (12, 4, 3, 3), (40, 20), (24, 100), (70, 70), (9,)]
    parameters = [nn.Parameter(torch.randn(shape)) for shape in shapes]
    expected = [parameter.detach().clone() for parameter in parameters[:-1]]
    optimizer, momenta = Optimizer(parameters), [0] * len(expected)
    for _ in range(3):
        for parameter in parameters:
            parameter.grad = torch.randn_like(parameter)
        optimizer.step(0.1)
        for index, weight in enumerate(expected):
            gradient = parameters[index].grad.flatten(1)
            momenta[index] = 0.95 * momenta[index] + 0.05 * gradient
            direction = polar(0.05 * gradient + 0.95 * momenta[index]).view_as(weight)
            weight.mul_(1 - 0.1 * 0.05).sub_(0.02 * max(gradient.shape) ** 0.5 * direction)
    torch.testing.assert_close([p.detach() for p in parameters[:-1]], expected, rtol=0, atol=1e-4)
