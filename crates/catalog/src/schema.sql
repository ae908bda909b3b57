-- Format 1. Times are commit timestamps, in microseconds since 1970.

CREATE TABLE counters (
    last_commit INTEGER NOT NULL,
    next_id     INTEGER NOT NULL,
    next_row_id INTEGER NOT NULL
) STRICT;
INSERT INTO counters VALUES (-9223372036854775807, 1, 1);

CREATE TABLE objects (
    id         INTEGER NOT NULL,
    valid_from INTEGER NOT NULL,
    valid_to   INTEGER,
    object     TEXT NOT NULL,
    PRIMARY KEY (id, valid_from)
) STRICT;

-- A sequence, or the counter of an AUTOINCREMENT column.
CREATE TABLE sequences (
    id    INTEGER PRIMARY KEY,
    drawn INTEGER NOT NULL
) STRICT;

CREATE TABLE segments (
    id           INTEGER PRIMARY KEY,
    rows         INTEGER NOT NULL,
    bytes        INTEGER NOT NULL,
    committed_at INTEGER NOT NULL,
    -- The table that wrote it. Clones share it.
    table_id     INTEGER NOT NULL,
    checksums    BLOB NOT NULL,
    -- Arrow IPC. NULL when the segment is a Parquet file.
    inline       BLOB
) STRICT;

-- `moved` marks what is no change to the table: the work of compaction and of clean-up, and the
-- first rows of a clone.
CREATE TABLE table_segments (
    table_id   INTEGER NOT NULL,
    added_at   INTEGER NOT NULL,
    segment_id INTEGER NOT NULL,
    moved      INTEGER NOT NULL,
    removed_at INTEGER,
    PRIMARY KEY (table_id, added_at, segment_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX live_segments ON table_segments (table_id, segment_id) WHERE removed_at IS NULL;
CREATE INDEX segment_uses ON table_segments (segment_id);

-- The positions that one commit deleted from one segment, as a portable Roaring bitmap and its
-- checksum. A segment is removed from its table by the commit that deletes its last row.
CREATE TABLE deletions (
    table_id   INTEGER NOT NULL,
    deleted_at INTEGER NOT NULL,
    segment_id INTEGER NOT NULL,
    moved      INTEGER NOT NULL,
    positions  BLOB NOT NULL,
    PRIMARY KEY (table_id, deleted_at, segment_id)
) STRICT, WITHOUT ROWID;

-- Clean-up has forgotten the commits to a table up to `kept_from`. The last change among them was
-- at `changed_at`.
CREATE TABLE horizons (
    table_id   INTEGER PRIMARY KEY,
    kept_from  INTEGER NOT NULL,
    changed_at INTEGER NOT NULL
) STRICT;

-- Of dynamic tables, tasks, streams and lifecycles.
CREATE TABLE progress (
    table_id INTEGER PRIMARY KEY,
    progress TEXT NOT NULL
) STRICT;

-- The indexes that the refreshes of dynamic table `reader_id` look rows up in.
CREATE TABLE index_uses (
    table_id  INTEGER NOT NULL,
    columns   TEXT NOT NULL,
    reader_id INTEGER NOT NULL,
    PRIMARY KEY (table_id, columns, reader_id)
) STRICT, WITHOUT ROWID;

-- The five histories have one shape. `subject` is the name that a record is looked up by.
CREATE TABLE refreshes (
    at      INTEGER NOT NULL,
    subject TEXT NOT NULL,
    failed  INTEGER NOT NULL,
    record  TEXT NOT NULL
) STRICT;
CREATE INDEX refreshes_by_time ON refreshes (at);

CREATE TABLE queries (
    at      INTEGER NOT NULL,
    subject TEXT NOT NULL,
    failed  INTEGER NOT NULL,
    record  TEXT NOT NULL
) STRICT;
CREATE INDEX queries_by_time ON queries (at);

CREATE TABLE task_runs (
    at      INTEGER NOT NULL,
    subject TEXT NOT NULL,
    failed  INTEGER NOT NULL,
    record  TEXT NOT NULL
) STRICT;
CREATE INDEX task_runs_by_time ON task_runs (at);

CREATE TABLE file_loads (
    at      INTEGER NOT NULL,
    subject TEXT NOT NULL,
    failed  INTEGER NOT NULL,
    record  TEXT NOT NULL
) STRICT;
CREATE INDEX file_loads_by_time ON file_loads (at);

CREATE TABLE notices (
    at      INTEGER NOT NULL,
    subject TEXT NOT NULL,
    failed  INTEGER NOT NULL,
    record  TEXT NOT NULL
) STRICT;
CREATE INDEX notices_by_time ON notices (at);

-- What `entity_id` used of a service in the hour or the day from `start`.
CREATE TABLE usage (
    start     INTEGER NOT NULL,
    service   TEXT NOT NULL,
    entity_id INTEGER NOT NULL,
    line      TEXT NOT NULL,
    PRIMARY KEY (start, service, entity_id)
) STRICT, WITHOUT ROWID;

-- The state of warehouses and monitors at the time up to which `usage` is complete.
CREATE TABLE meter (
    id    INTEGER PRIMARY KEY CHECK (id = 0),
    state TEXT NOT NULL
) STRICT;

-- `table_id` can be that of a pipe.
CREATE TABLE loaded_files (
    table_id INTEGER NOT NULL,
    url      TEXT NOT NULL,
    stamp    TEXT NOT NULL,
    PRIMARY KEY (table_id, url, stamp)
) STRICT, WITHOUT ROWID;
