"""Whether the speed carries over to other models."""

import exports
import speed
from measure import Options


def main(options: Options) -> None:
    speed.report("Other models", exports.OTHER_NAMES, options, mean_goal=1.1, slowest_goal=0.85)
