-- Grows the word vectors of the full-size benchmark to 1,000,000 rows, in 1,000 tenants of long-tailed sizes.
-- Each row is one word's vector plus half of another's.
SELECT setseed(0.5);
CREATE TABLE million (id bigserial PRIMARY KEY, tenant text NOT NULL, body text NOT NULL, embedding vector(100) NOT NULL);
INSERT INTO million (tenant, body, embedding)
SELECT 't' || drawn.tenant, repeat('x', 200), one.embedding + other.embedding * array_fill(0.5, ARRAY[100])::vector
FROM (
  SELECT 1 + g % 200000 AS first, 1 + floor(200000 * random())::int AS second, floor(1001 ^ random())::int AS tenant
  FROM generate_series(1, 1000000) AS g
) AS drawn
JOIN truth.items AS one ON one.id = first
JOIN truth.items AS other ON other.id = second
ORDER BY random();
CREATE INDEX million_hnsw ON million USING hnsw (embedding vector_cosine_ops);
