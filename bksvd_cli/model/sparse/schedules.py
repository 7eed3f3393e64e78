"""How the paper's methods learn, and how `train` does. The paper names no rounds or samples."""

import math
from dataclasses import replace

import numpy as np

from bksvd_cli.model.sparse.coding import Thresholds
from bksvd_cli.model.sparse.inference import Inference
from bksvd_cli.model.sparse.learning import LearningSchedule, TrainingPatches
from bksvd_cli.settings import CodingSettings, Method

ROUNDS = 16  # By then a round adds less than 0.01 dB.
KSVD_ROUNDS = 10  # As in Elad & Aharon (2006).
PATCHES = {  # In a round: for the quick methods, all that 256x256 pixels hold.
    Method.GREEDY: 65_536,
    Method.KSVD: 65_536,
    Method.SEQUENTIAL: 8192,
    Method.VARIATIONAL: 1536,
}
BATCH, MEMORY = 4096, 0.8
REFITTING_BATCH = 16_384  # Refitting forgets earlier batches, so one must be enough to learn from.
# Unseen pixels take their own estimates, which holds the atoms back, so updates are bolder.
MEMORY_WITH_GAPS, OVERSHOOT_WITH_GAPS = 0.5, 1.8
MANY_GAPS = 0.2  # The share of unseen pixels from which those apply in full.
# With fewer patches than this, free atoms would learn them by heart, and eq. 53 fall to 0.
FEW_PATCHES, ANCHOR_FOR_FEW = 2500, 100
NOISE_ROUNDS, NOISE_PATCHES = 6, 8192  # For eq. 53 alone, which starts near its answer.

TRAINING_ROUNDS = 100  # At most; photographs take about 20.
TRAINING_TOLERANCE = 2e-3  # Further rounds fit the sample, and do little for other pictures.
TRAINING_GROWTH = 1.1  # Small batches learn fast, and large ones end nearer the optimum.
TRAINING_THRESHOLDS = Thresholds(first=12, last=12, flat=1.2)
TRAINING = LearningSchedule(
    TRAINING_ROUNDS, 0, TRAINING_THRESHOLDS, memory=0.7, overshoot=1.5, batch=6400
)
COOLING = 0.96  # A round; faster, and some atoms end up between two that should be apart.
COOLING_PATCHES = 3_200_000  # In all, at most: a large sample has many updates in each round.
# With fewer, the atoms grow into whole patches of the sample, and combine badly in other pictures.
ATOMS_PER_SIDE = 1.5


def paper_schedule(
    settings: CodingSettings, examples: TrainingPatches, size: int, *, frozen: bool = False
) -> LearningSchedule:
    """For one of the paper's methods. If `frozen`, the atoms stay and only the noise is learned.

    Departure: but for `ksvd`, the atoms are updated after each batch, and not once a round.
    """
    method, bayesian = settings.method, settings.method is not Method.KSVD
    rule = Inference(method, learns_noise=bayesian and settings.sigma is None)
    if frozen:
        patches = min(PATCHES[method], NOISE_PATCHES)
        return LearningSchedule(NOISE_ROUNDS * rule.learns_noise, patches, rule, overshoot=0)
    few = len(examples.corners) < FEW_PATCHES
    refits = settings.update_coefficients or not bayesian
    rounds, (_, masks) = ROUNDS if bayesian else KSVD_ROUNDS, examples.probe(size)
    unseen = 0 if masks is None else 1 - masks.sum() / max(len(masks) * size**2, 1)
    return LearningSchedule(
        rounds if settings.iterations is None else settings.iterations,
        PATCHES[method],
        replace(rule, updates_coefficients=refits),
        memory=float(np.interp(unseen, (0, MANY_GAPS), (MEMORY, MEMORY_WITH_GAPS))),
        overshoot=float(np.interp(unseen, (0, MANY_GAPS), (1, OVERSHOOT_WITH_GAPS))),
        batch=None if not bayesian else REFITTING_BATCH if refits else BATCH,
        anchor=ANCHOR_FOR_FEW * few,
        floors=(1.0 if few else 0.0,),
        renew=not few,
    )


def _cooling(examples: TrainingPatches, size: int, rounds: int) -> tuple[float, ...]:
    """Noise levels that fall from the patches' own deviation to 1."""
    patches, masks = examples.probe(size)
    seen = np.ones_like(patches, bool) if masks is None else masks > 0
    deviation = np.sqrt(np.mean(np.var(patches[:, : size**2], axis=1, where=seen[:, : size**2])))
    hottest = max(float(deviation), 1)
    gentle = math.log(hottest) / -math.log(COOLING)
    steps = math.ceil(min(gentle, COOLING_PATCHES / len(examples.corners), rounds // 2))
    return (*np.geomspace(hottest, 1, steps + 1)[:-1].tolist(), 1.0)


def training_schedule(
    settings: CodingSettings, examples: TrainingPatches, size: int, *, afresh: bool
) -> LearningSchedule:
    """Every round goes over the whole sample, so that rounds can be compared.

    Departure: if `afresh`, the first rounds code as if the noise were stronger. At the true level,
    atoms that are still wrong explain each patch by their number, and learn nothing from it.
    """
    rounds = TRAINING_ROUNDS if settings.iterations is None else settings.iterations
    return replace(
        paper_schedule(settings, examples, size) if settings.follows_paper else TRAINING,
        rounds=rounds,
        patches=len(examples.corners),
        anchor=0,
        growth=TRAINING_GROWTH,
        floors=_cooling(examples, size, rounds) if afresh else (1.0,),
        renew=True,
        tolerance=TRAINING_TOLERANCE,
    )


def training_max_atoms(settings: CodingSettings, size: int) -> int | None:
    """The most atoms that a patch may take while training."""
    return settings.max_atoms or (
        None if settings.follows_paper else math.ceil(ATOMS_PER_SIDE * size)
    )
