DROP TABLE watched;

-- What each undo and each redo did to some parts of one change, in the order of playing. Rows are only ever
-- appended. From this format on, the links of an undo or a redo name its targets and no edits.
CREATE TABLE steps (
    id     INTEGER PRIMARY KEY,
    entry  INTEGER NOT NULL REFERENCES changes,
    change INTEGER NOT NULL REFERENCES changes,
    parts  TEXT NOT NULL, -- JSON: which of the change's edits, by index
    did    TEXT NOT NULL, -- JSON: by index, the edits that it played, where not the change's own
    means  TEXT NOT NULL  -- JSON: by index, the edits that an undo of the change is to play, where not its own
);
CREATE INDEX steps_by_entry ON steps (entry);
CREATE INDEX steps_by_change ON steps (change);

-- Folders that are there only for what they hold. One goes once a change older than `since` is taken out of it.
CREATE TABLE leftovers (
    path  BLOB PRIMARY KEY,
    since INTEGER NOT NULL
) WITHOUT ROWID
