"""The progress bar of everything that may keep a user waiting."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

REDRAW_SECONDS = 0.1


@contextlib.contextmanager
def progress_bar(
    title: str, total: int, wanted: bool | None, in_bytes: bool = False
) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes how much is done so far. Where `wanted` is None, the bar shows
    in a terminal or a notebook."""
    is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    if not (is_watched if wanted is None else wanted):
        yield lambda done: None
        return
    from rich import progress
    from rich.console import Console

    amounts: list[progress.ProgressColumn] = [progress.TaskProgressColumn()]
    if in_bytes:
        amounts = [progress.DownloadColumn(), progress.TransferSpeedColumn()]
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        *amounts,
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,  # a thread that redraws it would disturb timings
        transient=is_watched,
        # The caller's loop runs inside the bar, and what it prints to a file must still go there.
        redirect_stdout=sys.stdout.isatty(),
    )
    drawn_at = 0.0

    def show(done: int) -> None:
        nonlocal drawn_at
        bar.update(task, completed=done)
        if time.monotonic() - drawn_at > REDRAW_SECONDS:
            bar.refresh()
            drawn_at = time.monotonic()

    with bar:
        task = bar.add_task(title, total=total)
        yield show
