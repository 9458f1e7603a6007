"""A population of Hodgkin-Huxley neurons, from SymPy equations to a plot of their spikes.

    python examples/hodgkin_huxley.py [spikes.png]

The rates are written as in the textbook, with their 0/0 at -40 mV and -55 mV. One kernel gives all four
derivatives of every cell.
"""

import sys

import numpy as np
import sympy
from sympy import exp

import kgen

v, m, h, n, current = sympy.symbols("v m h n current")  # mV, three gates, and uA/cm^2

RATES = {  # at which each gate opens and closes, per ms
    m: (0.1 * (v + 40) / (1 - exp(-(v + 40) / 10)), 4 * exp(-(v + 65) / 18)),
    h: (0.07 * exp(-(v + 65) / 20), 1 / (1 + exp(-(v + 35) / 10))),
    n: (0.01 * (v + 55) / (1 - exp(-(v + 55) / 10)), 0.125 * exp(-(v + 65) / 80)),
}
IONIC = 120 * m**3 * h * (v - 50) + 36 * n**4 * (v + 77) + 0.3 * (v + 54.387)
GATING = [opening * (1 - gate) - closing * gate for gate, (opening, closing) in RATES.items()]
EQUATIONS = sympy.Matrix([current - IONIC, *GATING])
REST = -65

neuron = kgen.activation(EQUATIONS, args=[v, m, h, n, current], name="neuron")


def simulate(currents, duration=100.0, step=0.02):
    """The times, and each cell's voltage at them, by the midpoint rule."""
    gates = [float((opening / (opening + closing)).subs(v, REST)) for opening, closing in RATES.values()]
    state = np.outer([REST, *gates], np.ones_like(currents))
    slope = np.empty_like(state)
    times = np.arange(0, duration, step)
    voltages = np.empty((len(times), len(currents)))
    for row in voltages:
        row[:] = state[0]
        neuron(*state, currents, out=slope)
        neuron(*(state + step / 2 * slope), currents, out=slope)
        state += step * slope
    return times, voltages


def spikes(voltages):
    """The steps and cells at which the voltage rises through zero."""
    return np.nonzero((voltages[:-1] < 0) & (voltages[1:] >= 0))


def main(path="spikes.png"):
    from matplotlib.figure import Figure

    currents = np.linspace(0, 20, 1001)
    times, voltages = simulate(currents)
    steps, cells = spikes(voltages)

    figure = Figure(figsize=(8, 6), layout="constrained")
    trace, raster = figure.subplots(2, sharex=True, height_ratios=[1, 2])
    trace.plot(times, voltages[:, 500])
    trace.set(ylabel="voltage (mV)", title=f"One cell at {currents[500]:g} uA/cm$^2$, and the spikes of all")
    raster.plot(times[steps], currents[cells], ".", markersize=1)
    raster.set(xlabel="time (ms)", ylabel="injected current (uA/cm$^2$)")
    figure.savefig(path)
    print(f"{len(steps):,} spikes in {len(currents):,} cells, plotted in {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
