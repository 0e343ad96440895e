-- DuckDB 1.0 cannot read a column of lists with no element at all, so an empty one is [NULL].

UPDATE survey_questions SET rules = [NULL] WHERE len(rules) = 0;
UPDATE gaps SET neighbours = [NULL], overlap = [NULL], initial = [NULL], similarity = [NULL]
WHERE neighbours IS NULL;

CREATE OR REPLACE VIEW questions AS
SELECT
    k.run, q.name AS question, q.wording, q.kind, q.levels,
    CASE WHEN q.rules[1] IS NULL THEN []::VARCHAR[] ELSE q.rules END AS rules
FROM run_keys k
JOIN survey_questions q ON q.key = k.survey;
