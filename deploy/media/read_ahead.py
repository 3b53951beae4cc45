"""Work on several pictures at once, in order and with bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

MOST_BYTES_IN_FLIGHT = 600_000_000


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    batch: list[Item] = []
    try:
        for item in items:
            batch.append(item)
            if len(batch) == size:
                yield batch
                batch = []
    except Exception:
        yield from [batch] if batch else ()  # what came before the source failed
        raise
    yield from [batch] if batch else ()


def in_parallel(
    work: Callable[[Item], Outcome],
    items: Iterable[Item],
    workers: int,
    reads_ahead: bool = True,
    bytes_of: Callable[[Item], int] = lambda _: 0,
) -> Iterator[Outcome]:
    """An item that `bytes_of` puts past the bound on memory waits, unless it is the only one."""
    pool = ThreadPoolExecutor(workers, "deploy")
    pending: deque[Future[Outcome]] = deque()
    sizes: deque[int] = deque()
    source = iter(items)

    def oldest() -> Outcome:
        sizes.popleft()
        return pending.popleft().result()

    try:
        while True:
            try:
                item = next(source)
            except StopIteration:
                break
            except Exception:
                # What was taken before the source failed is still delivered.
                yield from (future.result() for future in pending)
                raise
            sizes.append(bytes_of(item))
            while pending and sum(sizes) > MOST_BYTES_IN_FLIGHT:
                yield oldest()
            pending.append(pool.submit(work, item))
            if not reads_ahead and len(busy := [x for x in pending if not x.done()]) >= workers:
                wait(busy, return_when=FIRST_COMPLETED)
            while pending and (len(pending) > 2 * workers or pending[0].done()):
                yield oldest()
        while pending:
            yield oldest()
    finally:
        pool.shutdown(cancel_futures=True)


def just_in_time(
    work: Callable[[Item], Outcome], items: Iterable[Item], workers: int
) -> Iterator[Outcome]:
    """An item is taken only when a worker is free for it."""
    if workers == 1:
        return map(work, items)
    return in_parallel(work, items, workers, reads_ahead=False)
