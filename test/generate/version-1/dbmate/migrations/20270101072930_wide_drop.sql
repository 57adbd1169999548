-- Part 4 of 5. The first part has the evidence.

-- migrate:up transaction:false
-- squawk-ignore-file require-lock-timeout, require-statement-timeout -- a timeout would abandon a concurrent build
-- Only now can the old go.
-- advisor: measured without notes_hnsw
DROP INDEX CONCURRENTLY IF EXISTS public.notes_hnsw;

-- migrate:down transaction:false
-- squawk-ignore-file require-lock-timeout, require-statement-timeout -- a timeout would abandon a concurrent build
-- If this is interrupted, wait until pg_stat_progress_create_index shows no build, run DROP INDEX
-- CONCURRENTLY IF EXISTS public.notes_hnsw, and apply this file again. That session lacks the
-- first file's settings: if the database has timeouts, turn statement_timeout and lock_timeout
-- off in the connection's options.
-- squawk-ignore prefer-robust-stmts -- IF NOT EXISTS would record an INVALID index as done
CREATE INDEX CONCURRENTLY notes_hnsw
  ON public.notes USING hnsw (embedding public.vector_cosine_ops) WHERE (embedding IS NOT NULL);
