SELECT id, content, created_at, 1 - (embedding <=> $1) AS similarity
FROM memories
WHERE namespace = $2
  AND ($3::text IS NULL OR scope = $3)
  AND status = 'active'
  AND embedding IS NOT NULL
ORDER BY embedding <=> $1
LIMIT $4
