-- Format 1. A later format is reached by the steps in migrations.py, never by editing this file.

CREATE TABLE jaccal_format (version INTEGER NOT NULL);
INSERT INTO jaccal_format VALUES (1);

-- A forgotten run's number is never given to another.
CREATE TABLE last_run (number INTEGER NOT NULL);
INSERT INTO last_run VALUES (0);

CREATE TABLE runs (
    run INTEGER NOT NULL,
    command VARCHAR NOT NULL,
    state VARCHAR NOT NULL,  -- running, completed, stopped (by a gate), failed or interrupted
    started TIMESTAMP NOT NULL,  -- UTC
    finished TIMESTAMP,
    job VARCHAR,
    input VARCHAR NOT NULL,
    input_hash VARCHAR,  -- SHA-256
    output VARCHAR,
    settings VARCHAR NOT NULL,  -- JSON
    version VARCHAR NOT NULL,
    host VARCHAR NOT NULL,
    pid INTEGER NOT NULL,
    flow_run VARCHAR,  -- Prefect's id
    error VARCHAR,
    summary VARCHAR  -- JSON
);

CREATE TABLE stages (
    run INTEGER NOT NULL,
    stage VARCHAR NOT NULL,
    key VARCHAR NOT NULL,
    started TIMESTAMP NOT NULL,
    seconds DOUBLE,  -- null until it ends
    reused BOOLEAN NOT NULL
);

-- A row here is written in the same transaction as the rest of its artefact, and marks it whole.
CREATE TABLE artefacts (key VARCHAR NOT NULL, stage VARCHAR NOT NULL, body VARCHAR NOT NULL);
CREATE TABLE artefact_parts (
    key VARCHAR NOT NULL, part INTEGER NOT NULL, piece INTEGER NOT NULL, parquet BLOB NOT NULL
);

CREATE TABLE survey_questions (
    key VARCHAR NOT NULL,
    question INTEGER NOT NULL,
    name VARCHAR NOT NULL,
    wording VARCHAR NOT NULL,
    kind VARCHAR NOT NULL,
    levels VARCHAR[] NOT NULL,
    columns VARCHAR[] NOT NULL,
    rules VARCHAR[] NOT NULL,  -- in words
    related VARCHAR[] NOT NULL  -- the other questions that those rules name
);
CREATE TABLE survey_answers (
    key VARCHAR NOT NULL,
    question INTEGER NOT NULL,
    answer INTEGER NOT NULL,
    text VARCHAR NOT NULL,
    level INTEGER NOT NULL
);
CREATE TABLE survey_rows (
    key VARCHAR NOT NULL,
    respondent INTEGER NOT NULL,
    id VARCHAR NOT NULL,
    cells INTEGER[] NOT NULL  -- by question: an answer, -1 or -2 for a gap, -3 for not applicable
);
CREATE TABLE survey_codes (  -- what a gap or a skip held, if it was not blank
    key VARCHAR NOT NULL, respondent INTEGER NOT NULL, question INTEGER NOT NULL, text VARCHAR NOT NULL
);

CREATE TABLE finished_blocks (key VARCHAR NOT NULL, imputation INTEGER NOT NULL, block INTEGER NOT NULL);
CREATE TABLE gaps (
    key VARCHAR NOT NULL,
    imputation INTEGER NOT NULL,
    respondent INTEGER NOT NULL,
    question INTEGER NOT NULL,
    status TINYINT NOT NULL,
    donor INTEGER NOT NULL,  -- a respondent of the donors' survey, or -1
    probability FLOAT,
    chances FLOAT[],  -- by level
    parts SMALLINT[],  -- by part of the blend, then level; like initial and similarity, in 1/1000
    neighbours INTEGER[],
    overlap SMALLINT[],
    initial SMALLINT[],
    similarity SMALLINT[]
);
CREATE TABLE statuses (status TINYINT NOT NULL, name VARCHAR NOT NULL);
INSERT INTO statuses VALUES
    (0, 'imputed'), (1, 'deduced'), (2, 'no_evidence'), (3, 'wider_class'), (4, 'not_applicable'),
    (5, 'no_donor'), (6, 'too_few_donors'), (7, 'donors_used_up'), (8, 'no_valid_value'),
    (9, 'gate_unknown'), (10, 'blank_respondent'), (11, 'not_imputed');

CREATE VIEW run_keys AS
SELECT
    run,
    max(CASE WHEN stage = 'encode' THEN key END) AS survey,
    coalesce(
        max(CASE WHEN stage = 'donors' THEN key END), max(CASE WHEN stage = 'encode' THEN key END)
    ) AS donors,
    max(CASE WHEN stage = 'fill' THEN key END) AS fills
FROM stages
GROUP BY run;

CREATE VIEW questions AS
SELECT k.run, q.name AS question, q.wording, q.kind, q.levels, q.rules
FROM run_keys k
JOIN survey_questions q ON q.key = k.survey;

CREATE VIEW answers AS
SELECT
    k.run,
    r.id,
    q.name AS question,
    CASE WHEN r.answer >= 0 THEN 'answered' WHEN r.answer = -3 THEN 'not_applicable' ELSE 'gap' END
        AS state,
    a.text AS value
FROM run_keys k
JOIN (
    SELECT key, id, unnest(cells) AS answer, unnest(range(len(cells))) AS question FROM survey_rows
) r ON r.key = k.survey
JOIN survey_questions q ON q.key = k.survey AND q.question = r.question
LEFT JOIN survey_answers a ON a.key = k.survey AND a.question = r.question AND a.answer = r.answer;

CREATE VIEW fills AS
SELECT
    k.run, g.imputation, r.id, q.name AS question, a.text AS value, s.name AS status,
    g.probability, d.id AS donor
FROM run_keys k
JOIN gaps g ON g.key = k.fills
JOIN statuses s ON s.status = g.status
JOIN survey_rows r ON r.key = k.survey AND r.respondent = g.respondent
JOIN survey_questions q ON q.key = k.survey AND q.question = g.question
LEFT JOIN survey_rows d ON d.key = k.donors AND d.respondent = g.donor
LEFT JOIN survey_answers a
    ON a.key = k.donors AND a.question = g.question AND a.answer = d.cells[g.question + 1];

CREATE VIEW neighbours AS
SELECT
    k.run, g.imputation, r.id, q.name AS question, g.place, d.id AS donor, a.text AS value,
    g.overlap, g.initial / 1000 AS initial, g.similarity / 1000 AS similarity
FROM run_keys k
JOIN (
    SELECT
        key, imputation, respondent, question,
        unnest(neighbours) AS neighbour, unnest(range(1, len(neighbours) + 1)) AS place,
        unnest(overlap) AS overlap, unnest(initial) AS initial, unnest(similarity) AS similarity
    FROM gaps
) g ON g.key = k.fills
JOIN survey_rows r ON r.key = k.survey AND r.respondent = g.respondent
JOIN survey_questions q ON q.key = k.survey AND q.question = g.question
JOIN survey_rows d ON d.key = k.donors AND d.respondent = g.neighbour
JOIN survey_answers a
    ON a.key = k.donors AND a.question = g.question AND a.answer = d.cells[g.question + 1];
