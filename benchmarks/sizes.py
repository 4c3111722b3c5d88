"""What the models are made from, in every framework."""

import dataclasses

LEARNING_RATE = 0.01


@dataclasses.dataclass(frozen=True)
class Sizes:
    batch: int = 4
    length: int = 128
    width: int = 512
    heads: int = 8
    layers: int = 4
    vocabulary: int = 4096
