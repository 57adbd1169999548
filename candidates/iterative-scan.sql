-- Keep scanning until enough rows have passed the filter.
SET LOCAL hnsw.iterative_scan = relaxed_order;

-- That order is only roughly right, so sort again. Without + 0 the planner would drop the sort.
-- advisor: replaces recall
WITH nearest AS MATERIALIZED (
  SELECT id, content, created_at, embedding <=> $1 AS distance
  FROM memories
  WHERE namespace = $2
    AND ($3::text IS NULL OR scope = $3)
    AND status = 'active'
    AND embedding IS NOT NULL
  ORDER BY distance
  LIMIT $4
)
SELECT id, content, created_at, 1 - distance AS similarity
FROM nearest
ORDER BY distance + 0;
