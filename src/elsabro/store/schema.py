"""The tables. To change them, append a migration: a released entry is never edited."""

from elsabro.store.database import Migrations

MIGRATIONS: Migrations = [
    [
        # `status`, `updated` and `summary` repeat what the journal says, so that lists are quick.
        # `place` is the workspace that started it, and `queue` that of a remote run's workers.
        """CREATE TABLE runs (
            number INTEGER PRIMARY KEY,
            id TEXT NOT NULL UNIQUE,
            flow TEXT NOT NULL,
            status TEXT NOT NULL,
            updated REAL NOT NULL,
            seq INTEGER NOT NULL,
            epoch INTEGER NOT NULL,
            owner INTEGER,
            cancel TEXT,
            summary BLOB,
            place TEXT NOT NULL,
            queue TEXT
        )""",
        "CREATE INDEX runs_owned ON runs (owner) WHERE owner IS NOT NULL",
        "CREATE INDEX runs_remote ON runs (queue, status) WHERE queue IS NOT NULL",
        # One row a commit. The id is the run's number, then the number of the row's first event.
        "CREATE TABLE events (id INTEGER PRIMARY KEY, crc INTEGER NOT NULL, data BLOB NOT NULL)",
        # `due` is when the run's owner must next look at the row; NULL once the journal has it all.
        """CREATE TABLE interrupts (
            id TEXT PRIMARY KEY,
            run TEXT NOT NULL,
            key TEXT NOT NULL,
            type TEXT NOT NULL,
            created REAL NOT NULL,
            due REAL,
            document BLOB NOT NULL,
            outcome BLOB,
            secrets BLOB
        )""",
        "CREATE INDEX interrupts_due ON interrupts (due) WHERE due IS NOT NULL",
        "CREATE INDEX interrupts_by_age ON interrupts (created)",
        "CREATE INDEX interrupts_by_run ON interrupts (run)",
        # What spans runs: breakers, slots, provider waits, cached replies.
        """CREATE TABLE shared (
            kind TEXT NOT NULL,
            name TEXT NOT NULL,
            value BLOB NOT NULL,
            PRIMARY KEY (kind, name)
        )""",
        # `label` is the truth and `hash` its digest. Earlier columns repeat it, for queries.
        """CREATE TABLE checkpoints (
            number INTEGER PRIMARY KEY,
            id TEXT NOT NULL UNIQUE,
            run TEXT,
            name TEXT,
            event TEXT NOT NULL,
            created REAL NOT NULL,
            question TEXT,
            tree TEXT,
            label BLOB NOT NULL,
            hash TEXT NOT NULL,
            rolled_back REAL,
            place TEXT NOT NULL
        )""",
        "CREATE INDEX checkpoints_by_run ON checkpoints (run, number)",
        "CREATE INDEX checkpoints_by_name ON checkpoints (name) WHERE name IS NOT NULL",
        # The trees that a run's journal names, which stay for as long as the run does.
        "CREATE TABLE pins (run TEXT NOT NULL, tree TEXT NOT NULL)",
        "CREATE INDEX pins_by_run ON pins (run)",
        # A change to the workspace that has begun. It is finished by whoever finds it.
        """CREATE TABLE moves (
            place TEXT NOT NULL, source TEXT NOT NULL, target TEXT NOT NULL, left_out BLOB NOT NULL
        )""",
        # Paths that a restore to `tree` left alone.
        """CREATE TABLE spared (
            place TEXT NOT NULL, path BLOB NOT NULL, tree TEXT NOT NULL, since REAL NOT NULL,
            PRIMARY KEY (place, path)
        )""",
        "CREATE INDEX interrupts_with_secrets ON interrupts (id) WHERE secrets IS NOT NULL",
    ],
    [
        "ALTER TABLE runs ADD COLUMN isolated INTEGER NOT NULL DEFAULT 0",
        # The git branch that holds the run's result.
        "ALTER TABLE runs ADD COLUMN branch TEXT",
        # For a run in place: the branch that its steps left checked out, or '' if HEAD was detached.
        "ALTER TABLE runs ADD COLUMN checked_out TEXT",
        # Summaries have gained fields. A run without one is summarized from its journal.
        "UPDATE runs SET summary = NULL",
        "UPDATE runs SET isolated = 1 WHERE queue IS NOT NULL",
        # Agent calls that hold a slot or wait for one. The other columns repeat `document`.
        """CREATE TABLE call_leases (
            owner INTEGER NOT NULL,
            number INTEGER NOT NULL,
            run TEXT NOT NULL,
            part TEXT NOT NULL,
            queue TEXT NOT NULL,
            ahead INTEGER NOT NULL,
            priority REAL NOT NULL,
            arrived REAL NOT NULL,
            document BLOB NOT NULL,
            PRIMARY KEY (owner, number)
        )""",
        """CREATE INDEX call_leases_in_turn
            ON call_leases (queue, ahead DESC, priority DESC, arrived, number)""",
    ],
]
