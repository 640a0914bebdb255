-- Each fleet's queue of jobs. Every write to `jobs` is a compare-and-swap of its `version`.
CREATE TABLE queues (
    fleet TEXT PRIMARY KEY,
    version BIGINT NOT NULL,
    -- 1 while a job has not ended, or the fleet is still to be ended.
    is_active BIGINT NOT NULL,
    -- 1 while a job waits for a node that has to be bought.
    is_short BIGINT NOT NULL,
    -- 1 if the fleet is to go down once its jobs have ended.
    ends_fleet BIGINT NOT NULL,
    -- The newest job when the fleet last went down. Those up to it do not go on.
    cancelled_through BIGINT NOT NULL,
    -- The process that moves the queue on, or ''. It only saves work: `version` decides who writes.
    holder TEXT NOT NULL,
    renewed BIGINT NOT NULL
);

CREATE TABLE jobs (
    id BIGINT NOT NULL,
    -- The index of one of the job's tasks, or -1 for the job itself.
    task BIGINT NOT NULL,
    fleet TEXT NOT NULL,
    -- The queue's version when the row was last written.
    version BIGINT NOT NULL,
    -- For a job: 1 until it has ended and none of its results is left on a node.
    is_open BIGINT NOT NULL,
    -- '' for a job that was deleted. Its row stays, so that no other job gets its id.
    body TEXT NOT NULL,
    PRIMARY KEY (id, task)
);
CREATE INDEX jobs_by_version ON jobs (fleet, version);

-- Snapshots of workdirs, and jobs' logs and outputs, in parts. A SQLite ledger has these as files
-- beside it instead.
CREATE TABLE files (
    name TEXT NOT NULL,
    part BIGINT NOT NULL,
    written BIGINT NOT NULL,
    bytes BYTEA NOT NULL,
    PRIMARY KEY (name, part)
);
