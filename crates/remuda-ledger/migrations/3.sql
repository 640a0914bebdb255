-- The processes that enforce limits. A row outlives a process that dies, so that a later command
-- knows to start another. No copy or move of a ledger takes these rows along.
CREATE TABLE keepers (
    id TEXT PRIMARY KEY,
    -- '' for one that looks after every fleet.
    fleet TEXT NOT NULL,
    -- 'background', 'watch', 'server' or 'command'.
    kind TEXT NOT NULL,
    -- The ledger's path, or '' in PostgreSQL. In a copy of the file it no longer matches.
    ledger TEXT NOT NULL,
    host TEXT NOT NULL,
    pid BIGINT NOT NULL,
    renewed BIGINT NOT NULL,
    -- What its last pass could not do, or ''.
    complaint TEXT NOT NULL
);
