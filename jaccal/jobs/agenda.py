"""What a pass does with each input, and why."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from jaccal.errors import CheckError, JaccalError
from jaccal.formats.snapshot import Snapshot
from jaccal.jobs import history, intake, quarantine
from jaccal.jobs.job import Job
from jaccal.places.addresses import Place

Action = Literal["clean", "skip", "wait", "quarantined", "fail"]


@dataclass(frozen=True)
class Entry:
    """One input, and what a pass does with it."""

    input: Place
    action: Action
    reason: str
    digest: str = ""


@dataclass
class Agenda:
    """Each input is judged only when its turn comes, as those before it may change the outputs."""

    job: Job
    force: bool = False
    errors: dict[Place, JaccalError] = field(default_factory=dict)  # Of the inputs that fail.
    snapshot: Snapshot | None = None  # Of the input that was last judged.

    def __iter__(self) -> Iterator[Entry]:
        ready, waiting = intake.arrivals(self.job)
        yield from (Entry(source, "wait", "it is still being written") for source in waiting)
        self.errors |= intake.clashes(self.job, [*ready, *waiting])
        # Outputs that may change go first, as a second delivery is judged by what they hold.
        for source in sorted(ready, key=lambda source: not history.has_output(self.job, source)):
            try:
                if source in self.errors:
                    raise self.errors[source]
                item = self._judged(source)
                if item.action == "clean" and not self.job.accept_changes:
                    self._protect_newer_rows(source, [*ready, *waiting])
            except JaccalError as error:
                self.errors[source] = error
                item = Entry(source, "fail", str(error))
            yield item

    def foreseen(self) -> list[Entry]:
        """List what a pass would do, without doing any of it."""
        items, firsts = [], dict[str, Place]()
        for item in self:
            first = firsts.setdefault(item.digest, item.input) if item.action == "clean" else None
            if first and first != item.input and item.reason == history.NEW:
                item = Entry(item.input, "skip", f"it has the content of {first}", item.digest)
            items.append(item)
        return items

    def _protect_newer_rows(self, source: Place, present: list[Place]) -> None:
        """Refuse to merge over a newer file's rows, if that file cannot be merged again after."""
        job, by_name = self.job, {str(own.absolute()): own for own in present}
        for name in history.newer_inputs(job, source):
            own = by_name.get(name)
            if not own or quarantine.holds(job, own, job.snapshot_of(own).digest):
                raise CheckError(
                    f"{source} would write over rows that came later from {name}, which is "
                    f"{'in quarantine' if own else 'gone'}. Put a sound copy of that file back, "
                    "or pass --accept-changes to let the older file win.",
                    gist="It would write over a newer file's rows.",
                )

    def _judged(self, source: Place) -> Entry:
        self.snapshot = self.job.snapshot_of(source)
        digest = self.snapshot.digest
        if self.force:
            return Entry(source, "clean", "--force asks for it", digest)
        if quarantine.holds(self.job, source, digest):
            where = f"it was set aside in {self.job.quarantine}"
            return Entry(source, "quarantined", where, digest)
        if reason := history.why_due(self.job, source, digest):
            return Entry(source, "clean", reason, digest)
        return Entry(source, "skip", "its content was cleaned before", digest)
