"""Format 1. docs/file-format.md explains it."""

from sqlite3 import Connection

STATEMENTS = [
    """CREATE TABLE settings (
        value TEXT NOT NULL,          -- a JSON object; there are two equal rows
        checksum INTEGER NOT NULL
    ) STRICT""",
    """CREATE TABLE state (
        generation INTEGER NOT NULL,  -- commits that changed the documents
        rebuilt INTEGER NOT NULL,     -- the generation of the last repair
        arrivals INTEGER NOT NULL,    -- the last seq given out
        documents INTEGER NOT NULL,
        tokeniser TEXT NOT NULL,      -- the versions of what cut the texts into terms
        checksum INTEGER NOT NULL
    ) STRICT""",
    "INSERT INTO state VALUES (0, 0, 0, 0, '', 179787655)",
    """CREATE TABLE documents (
        seq INTEGER PRIMARY KEY,      -- order of arrival; never reused
        id TEXT NOT NULL UNIQUE,
        label TEXT,
        added INTEGER NOT NULL,       -- microseconds since 1970, UTC
        source INTEGER,               -- sources.id; NULL if it came through the API
        checksum INTEGER NOT NULL DEFAULT 0,
        digest BLOB,                  -- a hash of the text, if that is not stored
        metadata TEXT NOT NULL,       -- a JSON object
        text TEXT
    ) STRICT""",
    "CREATE INDEX documents_by_source ON documents (source) WHERE source IS NOT NULL",
    """CREATE TABLE segments (
        first INTEGER PRIMARY KEY,    -- the segments cover every seq once, from first to last
        last INTEGER NOT NULL,
        generation INTEGER NOT NULL,
        documents INTEGER NOT NULL,
        dead INTEGER NOT NULL,
        entries INTEGER NOT NULL,
        oldest INTEGER NOT NULL,      -- no document in it was added earlier
        checksum INTEGER NOT NULL
    ) STRICT""",
    """CREATE TABLE segment_data (
        segment INTEGER PRIMARY KEY,  -- segments.first
        checksum BLOB NOT NULL,
        df TEXT NOT NULL,             -- JSON: term to document frequency
        rows BLOB NOT NULL,
        numbers BLOB NOT NULL
    ) STRICT""",
    """CREATE TABLE tombstones (
        segment INTEGER NOT NULL,
        generation INTEGER NOT NULL,
        checksum BLOB NOT NULL,
        seqs BLOB NOT NULL,
        df TEXT NOT NULL              -- JSON: what these deletes take from each term's df
    ) STRICT""",
    "CREATE INDEX tombstones_by_segment ON tombstones (segment)",
    "CREATE INDEX tombstones_by_generation ON tombstones (generation)",
    """CREATE VIEW terms (term, df) AS
    SELECT term, sum(change) FROM (
        SELECT key AS term, value AS change FROM segment_data, json_each(segment_data.df)
        UNION ALL
        SELECT key, -value FROM tombstones, json_each(tombstones.df)
    ) GROUP BY term HAVING sum(change) > 0""",
    """CREATE TABLE sources (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL UNIQUE,    -- a path from the index's folder, an absolute one, or a query
        stamp TEXT,                   -- for a watched file: its size and times when it was read
        volume TEXT,                  -- ... the device and watched folder that held it
        trouble TEXT                  -- ... and why it may need reading again
    ) STRICT""",
    """CREATE TABLE positions (
        id TEXT PRIMARY KEY,          -- one for each tailed file, whatever it is renamed to
        source TEXT NOT NULL,
        inode TEXT NOT NULL,
        bytes INTEGER NOT NULL,       -- how far it has been read
        line INTEGER NOT NULL,
        skipping INTEGER NOT NULL,    -- 1 in the middle of a line that is too long
        format TEXT,
        fingerprint TEXT NOT NULL,    -- hashes of its start and of the last bytes read
        retired INTEGER               -- when another file took its name, in seconds since 1970
    ) STRICT""",
    """CREATE TABLE rejects (
        id INTEGER PRIMARY KEY,
        added INTEGER NOT NULL,       -- microseconds since 1970, UTC
        source TEXT NOT NULL,
        place TEXT,
        reason TEXT NOT NULL,
        record BLOB                   -- NULL if it can be read from its file again
    ) STRICT""",
    "CREATE INDEX rejects_by_source ON rejects (source) WHERE record IS NULL",
]


def migrate(connection: Connection) -> None:
    for statement in STATEMENTS:
        connection.execute(statement)
