from streamidx.store.sources import Reject


def rejects_of(index):
    with index.database.read() as connection:
        rows = connection.execute("SELECT source, place, reason, record FROM rejects ORDER BY id")
        return [Reject(*row) for row in rows]
