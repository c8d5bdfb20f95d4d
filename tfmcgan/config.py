"""The settings of an adversarially trained chain, and the two recipes. No TensorFlow."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Self

from tfmcgan.errors import UserError
from tfmcgan.settings import Settings, setting

FEW_EXAMPLES = 1000
"""Below this many images, the critic sees augmented ones."""
DEEP_FROM_SIDE = 48
# The pool is copied in each iteration and stored in each checkpoint, so large images get a smaller one.
_POOL_VALUES, _SMALLEST_POOL = 2**22, 128


@dataclasses.dataclass(frozen=True)
class ChainConfig(Settings):
    """The defaults are those of the `fast` recipe with `mlp`. `resolve` suits them to the rest."""

    arch: str = setting("mlp", "the operator", "mlp", "conv", "dcgan", "deep")
    recipe: str = setting("fast", "the source of the other defaults", "fast", "paper")
    code_size: int = setting(32, "width of the code between encoder and decoder", 1, 4096)
    hidden: int = setting(600, "units in the decoder's hidden dense layers", 1, 16_384)
    maps: int = setting(16, "feature maps in the decoder's outermost convolution", 1, 512)
    encoder_width: float = setting(0.32, "the encoder's units and maps, as a share of those", 0.01, 4)
    noise_sd: float = setting(1.6, "noise added to the code, which has unit variance", 0, 100)
    shortcuts: bool = setting(False, "join the encoder to the decoder at 4×4 and 8×8 (deep only)")
    one_shot: bool = setting(False, "ignore the state, which makes an ordinary WGAN to compare with")

    critic_stride: int = setting(4, "stride of the critic's first convolution: 2 or 4", 2, 4)
    critic_maps: int = setting(64, "feature maps in the critic's first convolution", 1, 512)
    critic_hidden: int = setting(128, "units in the critic's dense layers", 1, 16_384)
    augment: bool = setting(False, f"shift and mask the critic's images; on below {FEW_EXAMPLES:,} images")

    batch_size: int = setting(64, "real examples in each update, on each device", 1, 4096)
    noise_rows: int = setting(8, "fakes that start from π⁰", 1, 4096)
    noise_steps: int = setting(2, "the most steps that they take, t̄", 1, 32)
    data_rows: int = setting(16, "fakes that start from perturbed data", 0, 4096)
    data_steps: int = setting(1, "the most steps that they and continued chains take, t̂", 1, 32)
    data_noise_sd: float = setting(0.1, "the perturbation of that data", 0, 100)
    pool_rows: int = setting(40, "fakes that continue earlier chains", 0, 4096)
    pool_size: int = setting(1024, "persistent chains; with 0, the last fakes from π⁰ continue", 0, 65_536)
    feedback: float = setting(0.1, "share of the gradient that passes from a step to the one before", 0, 1)
    dependence_limit: float = setting(4.0, "a lower one makes the chain mix faster; 0 is no limit", 0, 1e3)

    penalty_weight: float = setting(6.0, "weight of the gradient penalty", 0, 1e6)
    penalty_slope: float = setting(0.0, "the gradient norm that the penalty pulls towards", 0, 100)
    penalty_rows: int = setting(16, "rows on which the penalty is taken", 1, 16_384)
    critic_updates: int = setting(1, "critic updates in each iteration", 1, 16)

    optimizer: str = setting("shampoo", "for both networks", "shampoo", "adam")
    learning_rate: float = setting(1.5e-3, "the peak learning rate", 1e-9, 1e3)
    beta_1: float = setting(0.0, "Adam's momentum", 0, 0.9999)
    beta_2: float = setting(0.99, "decay of the optimiser's squared gradients", 0, 0.999999)
    full_steps: int = setting(4000, "updates after which Shampoo's steps shrink as 1/√t", 1, 10**9)
    anneal: bool = setting(True, "lower the learning rate to zero by the end; in Python, use Anneal")
    average_decay: float = setting(0.995, "decay of the average of the operator's weights", 0, 0.999999)
    precision: str = setting("float32", "of the layers", "float32", "mixed_bfloat16", "mixed_float16")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.critic_stride == 3:
            raise UserError("critic_stride must be 2 or 4")
        if self.shortcuts and self.arch != "deep":
            raise UserError(f"shortcuts need arch deep, not {self.arch}")
        if self.beta_1 and self.optimizer != "adam":
            raise UserError("beta_1 needs optimizer adam")

    @classmethod
    def resolve(cls, shape: Sequence[int] = (28, 28, 1), examples: int = FEW_EXAMPLES, **given: Any) -> Self:
        """The recipe's settings for data of this shape and amount, under those that were `given`."""
        cls.check(given)
        is_image = len(shape) == 3
        # Dense layers alone cannot draw photographs.
        colour_arch = "deep" if max(shape) >= DEEP_FROM_SIDE else "dcgan"
        arch = given.get("arch", colour_arch if is_image and shape[-1] > 1 else "mlp")
        if not is_image and (arch != "mlp" or given.get("augment")):
            raise UserError("this data holds vectors, which take arch mlp and no augmentation")
        chosen = {"arch": arch, **(_FAST[arch] if is_image else _for_vectors(shape[0]))}
        if given.get("recipe") == "paper":
            chosen |= _PAPER | ({"beta_1": 0.0} if given.get("optimizer") == "shampoo" else {})
        else:
            chosen["pool_size"] = min(cls.pool_size, max(_SMALLEST_POOL, _POOL_VALUES // math.prod(shape)))
            chosen["augment"] = is_image and examples < FEW_EXAMPLES
        return cls(**(chosen | given))

    def default_minutes(self, shape: Sequence[int]) -> float:
        return _MINUTES[self.arch] if len(shape) == 3 else _VECTOR_MINUTES


def _for_vectors(width: int) -> dict[str, Any]:
    rows = {"batch_size": 256, "noise_rows": 64, "data_rows": 64, "pool_rows": 128, "penalty_rows": 64}
    hidden = min(600, max(64, 4 * width))
    sizes = {"code_size": min(32, 2 * width + 4), "hidden": hidden, "critic_hidden": min(256, hidden)}
    memory = {
        "encoder_width": 1.0,
        "noise_sd": 1.5,
        "noise_steps": 4,
        "data_steps": 2,
        "dependence_limit": 0.0,
    }
    return {"penalty_weight": 1.0, "learning_rate": 2e-3, **memory, **rows, **sizes}


# Convolutions cost more for each row, and gain more from many small updates than from large ones.
_HALF_BATCH = {"batch_size": 32, "noise_rows": 4, "data_rows": 8, "pool_rows": 20, "penalty_rows": 8}
# A strong decoder soon leaves the critic little to see, so the critic needs smaller steps, and a slope
# above zero.
_STRONG = {"penalty_slope": 0.15, "full_steps": 600, **_HALF_BATCH}
_FAST: dict[str, dict[str, Any]] = {
    "mlp": {},
    "conv": {"encoder_width": 0.25, **_HALF_BATCH},
    "dcgan": {"hidden": 256, "encoder_width": 0.5, "noise_sd": 2.4, "dependence_limit": 6.0, **_STRONG},
    "deep": {"code_size": 64, "encoder_width": 1.0, "noise_sd": 1.4, "dependence_limit": 0.0, **_STRONG},
}
_PAPER = {
    "code_size": 100,
    "encoder_width": 1.0,
    "noise_sd": 0.05,
    "critic_stride": 2,
    "critic_maps": 64,
    "critic_hidden": 1024,
    "batch_size": 64,
    "noise_rows": 64,
    "noise_steps": 4,
    "data_rows": 64,
    "data_steps": 3,
    "pool_rows": 64,
    "pool_size": 0,
    "feedback": 1.0,
    "dependence_limit": 0.0,
    "penalty_weight": 10.0,
    "penalty_slope": 1.0,
    "penalty_rows": 192,
    "critic_updates": 7,
    "optimizer": "adam",
    "learning_rate": 1e-4,
    "beta_1": 0.5,
    "beta_2": 0.9,
    "anneal": False,
    "average_decay": 0.0,
}
_MINUTES = {"mlp": 5.0, "conv": 6.0, "dcgan": 12.0, "deep": 30.0}
_VECTOR_MINUTES = 1.0
