"""Format 2, for sources: where they have moved to, and how far tables, topics and growing files are read."""

from sqlite3 import Connection

STATEMENTS = [
    "ALTER TABLE sources ADD COLUMN location TEXT /* the name that it would get today, if another */",
    "ALTER TABLE sources ADD COLUMN position TEXT /* JSON: how far a topic or a watched table is read */",
    """CREATE TABLE index_folder (
        folder TEXT NOT NULL          -- where the index lay when it last read files; one row at most
    ) STRICT""",
    """CREATE TABLE polled_rows (
        source INTEGER NOT NULL,      -- sources.id
        key INTEGER NOT NULL,         -- a hash of what tells the row from the others of its query
        digest INTEGER NOT NULL,      -- a hash of all its cells, as they were read
        PRIMARY KEY (source, key)
    ) STRICT, WITHOUT ROWID""",
]


def migrate(connection: Connection) -> None:
    for statement in STATEMENTS:
        connection.execute(statement)
