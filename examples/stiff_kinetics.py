"""Robertson's three reactions, whose rates span nine orders of magnitude, under an implicit solver.

python examples/stiff_kinetics.py
"""

from scipy.integrate import solve_ivp

import kgen


@kgen.activation(sizes={"y": 3})
def robertson(t, y, k1=0.04, k2=3e7, k3=1e4):
    a, b, c = y
    return [-k1 * a + k3 * b * c, k1 * a - k2 * b**2 - k3 * b * c, k2 * b**2]


TIMES = [0.4, 40, 4e3, 4e5]
solution = solve_ivp(
    robertson, (0, TIMES[-1]), [1, 0, 0], "Radau", TIMES, jac=robertson.jacobian("y"), rtol=1e-8, atol=1e-12
)

for time, (a, b, c) in zip(solution.t, solution.y.T, strict=True):
    print(f"t = {time:8g}   a = {a:.6f}   b = {b:.4e}   c = {c:.6f}")
print(f"{solution.nfev:,} calls of the right-hand side, and {solution.njev} of its Jacobian")
