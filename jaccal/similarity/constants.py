"""The numbers that a fill depends on, beside the table and the user's settings."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Constants:
    """A fitted model keeps its own, so a release that changes one leaves old fits as they were.

    They are stored under these names. The default of a new one must be what older fits assumed.
    """

    # Placing rows from the calibrated anchors.
    placing_axes: int = 256  # Kept when most rows are placed, as the cost grows with them.
    placing_steps: int = 10
    placing_tolerance: float = 1e-6
    least_length: float = 0.5  # A shorter point is a row that the anchors know little of.
    # Points are rounded to this grid. Their products are then exact in single precision, so that
    # ties among donors fall the same way whichever rows share the batch.
    grid: float = 2.0**-11

    # The Gaussian model.
    gaussian_cells: int = 2**24  # Rows times bits to learn from. Covariances settle long before.
    gaussian_axes: int = 256  # Keeps a row's cost linear in its width. The rest is mostly noise.
    gaussian_steps: int = 12  # Of conjugate gradients. The ridge keeps them few.
    gaussian_ridge: float = 1.3  # In units of the noise in the covariance.
    rarity_power: float = 0.35  # Scales a rare level's bit up, short of the 0.5 that standardises.
    least_share: float = 0.05  # Of a level's overall share: a linear model can go below zero.

    # The latent classes.
    latent_classes: int = 72
    latent_restarts: int = 10
    latent_steps: int = 6
    latent_further_steps: int = 2  # Once the holdout's answers are given back.
    latent_rows: int = 20_000
    latent_prior: float = 0.1  # The answers that each class starts with, by the overall shares.
    latent_tempering: float = 0.85  # Answers are not independent in a class, so each is damped.
    latent_blur: float = (
        0.6  # The share of an answer on a scale that counts for the levels near it.
    )
    latent_reach: float = 0.15  # How near, as a share of the scale.

    # The network. Of a pair, the second is for a table of `network_large` rows or more.
    network_large: int = 20_000
    network_members: int = 2  # For such a table.
    network_widths: tuple[int, int] = (96, 256)
    network_batches: tuple[int, int] = (256, 512)
    network_hidden: tuple[float, float] = (0.33, 0.25)  # The share of answers that a step hides.
    network_passes: int = 14  # Over the rows,
    network_steps: tuple[int, int] = (100, 8000)  # but at least and at most so many steps.
    network_further_steps: int = 150  # Once the holdout's answers are given back.
    network_rate: float = 0.01
    network_decay: float = 300  # Divided by the answers to a question: a prior's pull fades.
    network_least_decay: float = 0.08
    network_side_task: float = 0.1  # The weight of questions that are not to be filled.

    # The equations. A prior's variance is in squared standard errors.
    heap: float = 0.1  # A number with this share of the answers, such as 0 or 40 hours, is one.
    main_prior: float = 2.0
    curve_prior: float = 1.0
    departure_prior: float = 0.3  # For an input's effect on one level of a scale, beyond the rest.
    prior_steps: int = 4
    tilt: float = 0.0  # How much of a link's excess slope is taken out. A single draw takes all.
    stand_in_ridge: float = 0.3  # Steadies the estimate of an unknown input from the known.
    matched_donors: int = 1024
    matches: int = 32
    same_score: float = 0.25  # Within this many residual deviations, a number is taken as it is.
    local_pull: float = 0.2  # How far the matched donors' mean residual moves an expectation.
    resampled_rounds: int = 3  # Of refitting, for each imputation.
    # The power of the bootstrap's weights in matching. At 1 they would count again the doubt that
    # the shaken regressions already carry.
    matching_luck: float = 0.6
    sweeps: int = 2  # Of draws over a recipient's gaps, before the one that counts.
    window: float = 0.1  # A donor's number may be this many mean deviations from the drawn one.

    # Ranking donors, and their vote.
    related_questions: int = 10  # More add nothing, and this keeps a wide table's cost linear.
    relevance_cells: int = 2**24
    relevance_power: float = 1.5  # Many weak questions repeat what one strong question says.
    relevance_floor: float = 1e-4  # In nats. With no evidence either way, questions count alike.
    jaccard_weight: float = 0.3  # Beside 1 for agreement on the related questions.
    thin_overlap: float = 2  # A similarity that rests on this many shared answers counts half.
    guess_weight: float = 0.9  # Of a guess at a donor's gap, beside 1 for a real answer.
    exact_tie: float = 0.001  # A donor this much farther than the K-th still has a say.
    guessed_tie: float = 0.01  # The same, where noise in the guesses could split a tie.
    blend_floor: float = 0.005  # So that no part has a veto. It goes by the root of a share.
    jitter: float = 0.1  # Where a level holds several values, a draw takes any donor this near.

    block_rows: int = 1250  # The most recipients that are filled together.
