"""What can become of a gap."""

from enum import IntEnum

NOBODY = -1
PENDING = -1  # No status yet.
# These stand for the rule of a fill that an earlier fit gave, and of one whose donor was forgotten.
KEPT, DONOR_REMOVED = "kept from an earlier run", "donor removed"


class Status(IntEnum):
    """Users see the lower-case names, and stores hold the numbers: neither may change."""

    IMPUTED = 0
    DEDUCED = 1
    NO_EVIDENCE = 2
    WIDER_CLASS = 3
    NOT_APPLICABLE = 4
    NO_DONOR = 5
    TOO_FEW_DONORS = 6
    DONORS_USED_UP = 7
    NO_VALID_VALUE = 8
    GATE_UNKNOWN = 9
    BLANK_RESPONDENT = 10
    NOT_IMPUTED = 11
    LIKELY_SKIPPED = 12
    TOO_FEW_ANSWERS = 13
    DERIVED = 14
    PRORATED = 15
    ZERO = 16
    # The flags show these in place of how such a cell was filled.
    CORRECTED = 17
    REPAIRED = 18

    @property
    def label(self) -> str:
        """The name in flags and reports."""
        return self.name.lower()

    @property
    def is_filled(self) -> bool:
        """Whether the cell got a value."""
        return self <= Status.WIDER_CLASS or self >= Status.DERIVED
