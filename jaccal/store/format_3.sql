-- The artefacts of this format may also hold the decisions about blanks.
INSERT INTO statuses VALUES (16, 'zero');
