"""Write draws.npy and gradients.npy: four chains that aim at a standard normal, with one fault.

Parameter 7 of 20 is one and a half times too wide.
"""

import numpy as np

draws = np.random.default_rng(0).normal(size=(4, 250, 20))  # [chain, draw, parameter]
draws[..., 7] *= 1.5
np.save("draws.npy", draws)
np.save("gradients.npy", -draws)  # The gradient of the standard normal's log density.
