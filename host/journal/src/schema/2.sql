-- How each entry stood before the latest native program that could change it. It is a cache, and is
-- emptied when the store is collected.
CREATE TABLE watched (
    path  BLOB PRIMARY KEY,
    stamp TEXT NOT NULL, -- differs once the entry has changed; empty if it was too new to tell
    hash  BLOB,
    state TEXT NOT NULL  -- JSON
) WITHOUT ROWID
