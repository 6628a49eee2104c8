"""A progress bar in bytes."""

import contextlib
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar(
    title: str, total_bytes: int, wanted: bool | None
) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes the bytes done so far."""
    if wanted is None:
        wanted = sys.stderr.isatty() or "ipykernel" in sys.modules
    if not wanted:
        yield lambda done_bytes: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
    )
    # The caller's loop runs inside the bar, and what it prints to a file must still go there.
    is_shared = sys.stdout.isatty()
    with progress.Progress(
        *columns, console=Console(stderr=True), redirect_stdout=is_shared
    ) as bar:
        task = bar.add_task(title, total=total_bytes)
        yield lambda done_bytes: bar.update(task, completed=done_bytes)
