-- The artefacts of this format may also hold the decisions about blanks.
INSERT INTO statuses VALUES (16, 'zero'), (17, 'corrected'), (18, 'repaired');

-- Set where the text is an answer that a reviewer or a repair took out: corrected, or repaired.
ALTER TABLE survey_codes ADD COLUMN amended VARCHAR;

-- A keyed hash of each forgotten id, with the columns of a table that had it.
CREATE TABLE forgotten (secret VARCHAR NOT NULL, digest VARCHAR NOT NULL, columns VARCHAR[] NOT NULL);

-- Files that may hold answers and that no summary lists: later reports, and copies in quarantine.
CREATE TABLE copies (kind VARCHAR NOT NULL, path VARCHAR NOT NULL, of_run INTEGER);
