"""Format 2, in which the file is the index. docs/file-format.md explains it.

Whoever migrates a file indexes its documents anew in the same transaction. No table takes a name that a
user's own may have in a format 1 file.
"""

from sqlite3 import Connection

_PAGE = 8128
_BYTES = f"x'{bytes(range(256)).hex()}'"


def _int32_at(address: str) -> str:
    """SQL for the little-endian integer at an address, which is a multiple of 4."""
    parts = (f"((instr({_BYTES}, substr(word, {i + 1}, 1)) - 1) << {8 * i})" for i in range(4))
    return f"""(SELECT ({" | ".join(parts)}) << 32 >> 32 FROM (
        SELECT substr(data, ({address}) % {_PAGE} + 1, 4) AS word FROM segment_data
        WHERE number = ({address}) / {_PAGE} LIMIT 1))"""


STATEMENTS = [
    "DROP VIEW terms",
    "DROP TABLE segments",
    "DROP TABLE segment_data",
    "DROP TABLE tombstones",
    # JSON that says where the dictionary and the df are, and a record of where each segment is.
    "ALTER TABLE state ADD manifest TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE state ADD segments BLOB NOT NULL DEFAULT x''",
    """CREATE TABLE segment_data (
        number INTEGER PRIMARY KEY,
        checksum INTEGER NOT NULL,
        data BLOB NOT NULL
    ) STRICT""",
    # Format 1 made these three on first use.
    "CREATE TABLE IF NOT EXISTS columns (number INTEGER PRIMARY KEY, term TEXT NOT NULL) STRICT",
    """CREATE TABLE IF NOT EXISTS shard (
        index_id TEXT NOT NULL,        -- random, and the same in all shards of one index
        number INTEGER NOT NULL,
        shards INTEGER NOT NULL,
        complete INTEGER NOT NULL,     -- 1 once all the others are known to have been created
        next_arrival INTEGER NOT NULL, -- above every arrival that was written here
        last_write TEXT NOT NULL       -- the name of the last write, by which a retry is known
    ) STRICT""",
    "CREATE TABLE IF NOT EXISTS arrivals (seq INTEGER PRIMARY KEY, arrival INTEGER NOT NULL) STRICT",
    f"""CREATE VIEW terms (term, df) AS
    WITH RECURSIVE
    runs (start, finish, ids) AS (
        SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]') + 7 & -8
        FROM state, json_each(manifest, '$.dictionary')
    ),
    spelt (term, id) AS MATERIALIZED (
        SELECT value, {_int32_at("ids + 4 * key")}
        FROM runs, json_each('[' || replace(json_quote((
            SELECT group_concat(piece, '') FROM (
                SELECT substr(data, 1, finish - number * {_PAGE}) AS piece FROM segment_data
                WHERE number BETWEEN start / {_PAGE} AND (finish - 1) / {_PAGE} ORDER BY number
            )
        )), CAST(x'ff' AS TEXT), '","') || ']')
        WHERE value != ''
    ),
    log (address, finish) AS (
        SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]')
        FROM state, json_each(manifest, '$.log')
        UNION ALL SELECT address + 12, finish FROM log WHERE address + 12 < finish
    ),
    changed (id, address) AS MATERIALIZED (
        SELECT {_int32_at("address")} AS id, max(address) + 4 FROM log GROUP BY id
    ),
    folded (start) AS MATERIALIZED (SELECT json_extract(manifest, '$.folded[0]') FROM state),
    placed (term, address) AS MATERIALIZED (
        SELECT term, coalesce(address, start + 4 * id) FROM folded, spelt LEFT JOIN changed USING (id)
    ),
    counted (term, df) AS MATERIALIZED (SELECT term, {_int32_at("address")} FROM placed)
    SELECT term, df FROM counted WHERE df > 0""",
]


def migrate(connection: Connection) -> None:
    for statement in STATEMENTS:
        connection.execute(statement)
