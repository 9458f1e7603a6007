"""Well-known activations, spelled as textbooks spell them. Parameters have PyTorch's names and defaults."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import kgen

Real: TypeAlias = Any


def _tight(formula: Callable[..., Real]) -> kgen.Activation:
    """It keeps the bound of a function of one variable when its parameters are arrays too."""
    return kgen.activation(formula).within(4, float64=8)


@kgen.activation
def relu(x: Real) -> Real:
    """x where it is positive, and 0 elsewhere. The slope at 0 is 0."""
    return x if x > 0 else 0


@kgen.activation
def relu3(x: Real) -> Real:
    """A ReLU whose corner is rounded by a cubic, so that its slope is continuous."""
    if x < 0:
        return 0
    if x < 1:
        return x**3 / 3
    return x - 2 / 3


@_tight
def hardtanh(x: Real, min_val: Real = -1.0, max_val: Real = 1.0) -> Real:
    """x held between two bounds. The slope at a bound is 0."""
    if x <= min_val:
        return min_val
    return x if x < max_val else max_val


@kgen.activation
def relu6(x: Real) -> Real:
    """A ReLU that stops at 6."""
    return hardtanh(x, 0, 6)


@_tight
def leaky_relu(x: Real, negative_slope: Real = 0.01) -> Real:
    """A ReLU with a small slope up to 0."""
    return x if x > 0 else negative_slope * x


@_tight
def elu(x: Real, alpha: Real = 1.0) -> Real:
    """The exponential linear unit, which falls towards -alpha."""
    return x if x > 0 else alpha * (kgen.exp(x) - 1)


@kgen.activation
def selu(x: Real) -> Real:
    """The ELU, scaled so that a layer keeps a mean of 0 and a variance of 1."""
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


@_tight
def celu(x: Real, alpha: Real = 1.0) -> Real:
    """An ELU whose slope is continuous for every alpha."""
    return x if x > 0 else alpha * (kgen.exp(x / alpha) - 1)


@kgen.activation
def gelu(x: Real) -> Real:
    """x times the standard normal distribution function."""
    return x * (1 + kgen.erf(x / kgen.sqrt(2))) / 2


@kgen.activation
def gelu_tanh(x: Real) -> Real:
    """The usual approximation of GELU by tanh."""
    return x * (1 + kgen.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


@kgen.activation
def sigmoid(x: Real) -> Real:
    """The logistic function."""
    return 1 / (1 + kgen.exp(-x))


@kgen.activation
def logsigmoid(x: Real) -> Real:
    """The logarithm of the logistic function."""
    return kgen.log(sigmoid(x))


@kgen.activation
def silu(x: Real) -> Real:
    """x times its sigmoid, also called Swish."""
    return x / (1 + kgen.exp(-x))


@_tight
def softplus(x: Real, beta: Real = 1.0) -> Real:
    """A smooth ReLU, which sharpens as beta grows."""
    return kgen.log(1 + kgen.exp(beta * x)) / beta


@kgen.activation
def mish(x: Real) -> Real:
    """x times the tanh of its softplus."""
    return x * kgen.tanh(softplus(x))


@kgen.activation
def tanh(x: Real) -> Real:
    """The hyperbolic tangent."""
    return kgen.tanh(x)


@kgen.activation
def lisht(x: Real) -> Real:
    """The linearly scaled hyperbolic tangent."""
    return x * kgen.tanh(x)


@kgen.activation
def softsign(x: Real) -> Real:
    """Like tanh, but it nears its bounds as 1/x does."""
    return x / (1 + abs(x))


@_tight
def squareplus(x: Real, b: Real = 4.0) -> Real:
    """A smooth ReLU made from a square root."""
    return (x + kgen.sqrt(x * x + b)) / 2


@kgen.activation
def hardsigmoid(x: Real) -> Real:
    """A ramp from 0 at -3 to 1 at 3. The slope at both ends is 0."""
    if x <= -3:
        return 0
    return (x + 3) / 6 if x < 3 else 1


@kgen.activation
def hardswish(x: Real) -> Real:
    """x times its hard sigmoid. The slope is 0 at -3, and 1 at 3."""
    if x <= -3:
        return 0
    return x * (x + 3) / 6 if x < 3 else x


@_tight
def hardshrink(x: Real, lambd: Real = 0.5) -> Real:
    """0 within lambd of 0, and x elsewhere."""
    return x if abs(x) > lambd else 0


@_tight
def softshrink(x: Real, lambd: Real = 0.5) -> Real:
    """x moved towards 0 by lambd, but not past it."""
    if x > lambd:
        return x - lambd
    return x + lambd if x < -lambd else 0


@kgen.activation
def tanhshrink(x: Real) -> Real:
    """x less its hyperbolic tangent."""
    return x - kgen.tanh(x)


@_tight
def snake(x: Real, alpha: Real = 1.0) -> Real:
    """x with a ripple of frequency alpha, for periodic signals."""
    return x + kgen.sin(alpha * x) ** 2 / alpha


@_tight
def swiglu(gate: Real, up: Real) -> Real:
    """The gated linear unit whose gate is SiLU."""
    return silu(gate) * up


@_tight
def geglu(gate: Real, up: Real) -> Real:
    """The gated linear unit whose gate is GELU."""
    return gelu(gate) * up
