-- Which rows the other tables must have. Every transaction brings it up to date; sqlite/blocks.rs has its values.
CREATE TABLE tally (key INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, value BLOB NOT NULL) STRICT;
