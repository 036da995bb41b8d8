from streamidx import Index
from streamidx.segments.cache import MISSED, fetch
from streamidx.segments.loader import Workspace
from streamidx.segments.reader import Reader
from streamidx.segments.shared_cache import SharedCache
from streamidx.store.pages import PAGE, spanned


def test_a_kernel_that_starts_over_ends_though_its_pages_outgrow_the_cache(path):
    results = []

    def read_all(pages, numbers):
        """Its result differs from one full cache to the next."""
        assert len(results) < 500
        for number in numbers:
            if not pages.misses[MISSED]:
                fetch(pages, number * PAGE, 8)
        results.append(len(results) % 7)
        return results[-1]

    with Index(path) as index:
        index.add_many(f"w{number} x{number}" for number in range(5000))
        with index.readers.open() as shared:
            numbers = spanned(*max(shared.snapshot.extents(), key=lambda extent: extent[1] - extent[0]))[:12]
            reader = Reader(shared.connection, shared.snapshot, SharedCache(4 * PAGE), Workspace())
            reader.run(read_all, numbers)
            assert len(numbers) == 12 and all(fetch(reader.pages, page * PAGE, 8) >= 0 for page in numbers)


def test_another_handles_small_commit_comes_with_its_snapshot(index, path):
    index.add("red fox")
    with Index(path) as other:
        assert len(other.search("red")) == 1
        index.add(" ".join(f"w{number}" for number in range(5000)))
        with other.readers.open() as reader:
            assert len(reader.postings(reader.snapshot.segments[-1]).data) > 2 * PAGE
            assert not reader.loaded
        assert len(other.search("red w7")) == 2
