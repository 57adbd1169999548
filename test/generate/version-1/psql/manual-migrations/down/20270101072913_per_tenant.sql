-- This undoes 20270101072913_per_tenant.sql.

\set ON_ERROR_STOP on
\encoding UTF8

-- squawk-ignore-file require-lock-timeout, require-statement-timeout -- a timeout would abandon a concurrent build
-- A build may take hours, and ends by waiting for older transactions. A timeout would throw that
-- work away. Its waits hold up no reader or writer.
SELECT set_config('advisor.' || name, setting, false) FROM pg_settings
WHERE name IN ('statement_timeout', 'lock_timeout', 'transaction_timeout', 'maintenance_work_mem');
SET statement_timeout = 0;
SET lock_timeout = 0;
SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'transaction_timeout';

-- A build that outgrows its memory slows sharply. Ask for the measured size of the index and a
-- quarter more, up to shared_buffers.
SELECT set_config('maintenance_work_mem', (greatest(
    pg_size_bytes(current_setting('maintenance_work_mem')),
    least(pg_size_bytes(current_setting('shared_buffers')), 589 * max(reltuples)::bigint)
  ) / 1024) || 'kB', false)
FROM pg_class WHERE oid = 'public.notes'::regclass;

-- Stop before anything changes, if the database is not ready.
DO $$
BEGIN
  IF to_regclass('notes') <> 'public.notes'::regclass THEN
    RAISE EXCEPTION 'the search path leads to another table than %', 'public.notes'
      USING HINT = 'This migration names its schema. For another schema, edit a copy.';
  END IF;
  IF EXISTS (
    SELECT FROM pg_stat_progress_create_index JOIN pg_locks USING (pid)
    WHERE datname = current_database()
      AND coalesce(pg_partition_root(relation), relation) IN ('public.notes'::regclass)
  ) THEN
    RAISE EXCEPTION 'an index build on % is still running', 'public.notes'
      USING HINT = 'A build goes on after its client has died. Watch pg_stat_progress_create_index until it ends.';
  END IF;
END $$;

-- An index that has one of these names must be the index that is meant.
DO $$
DECLARE
  wanted record;
  spelling text;
BEGIN
  FOR wanted IN
    SELECT * FROM (VALUES
      ('public.notes_hnsw', 'public.notes', 'USING hnsw (embedding public.vector_cosine_ops) WHERE (embedding IS NOT NULL)'),
      ('public.notes_tenant', 'public.notes', 'USING btree (tenant)')
    ) AS listed (name, on_table, definition)
  LOOP
    CONTINUE WHEN to_regclass(wanted.name) IS NULL;
    BEGIN -- Have Postgres spell the definition, on an empty table that is then rolled back.
      EXECUTE format('CREATE TEMP TABLE advisor_model (LIKE %s)', wanted.on_table);
      EXECUTE format('CREATE INDEX advisor_model_index ON advisor_model %s', wanted.definition);
      spelling := substring(pg_get_indexdef(to_regclass('advisor_model_index')) FROM ' USING .*');
      RAISE SQLSTATE 'UNDO0';
    EXCEPTION WHEN SQLSTATE 'UNDO0' THEN NULL;
    END;
    IF EXISTS (
      SELECT FROM pg_class LEFT JOIN pg_index ON indexrelid = oid
      WHERE oid = to_regclass(wanted.name) AND (indrelid IS DISTINCT FROM wanted.on_table::regclass
        OR (indisvalid OR relkind = 'I') AND NOT (NOT indisunique AND right(pg_get_indexdef(indexrelid), length(spelling)) = spelling))
    ) THEN
      RAISE EXCEPTION '% exists with a different definition from: ON % %', wanted.name, wanted.on_table, wanted.definition
        USING HINT = 'Find out who made it. Rename or drop it, and run this again.';
    END IF;
  END LOOP;
END $$;

-- An interrupted build leaves an INVALID index, which IF NOT EXISTS would take for done.
SELECT format('DROP INDEX CONCURRENTLY IF EXISTS %s.%I', relnamespace::regnamespace, relname)
FROM pg_index JOIN pg_class ON oid = indexrelid
WHERE NOT indisvalid AND relkind = 'i' AND (
  indexrelid = to_regclass('public.notes_hnsw')
)
\gexec

-- Build what is not there yet.
CREATE INDEX CONCURRENTLY IF NOT EXISTS notes_hnsw
  ON public.notes USING hnsw (embedding public.vector_cosine_ops) WHERE (embedding IS NOT NULL);

-- Go on only when every new index is valid.
DO $$
DECLARE
  built text;
BEGIN
  FOR built IN
    SELECT unnest(ARRAY['public.notes_hnsw'])
  LOOP
    IF NOT EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass(built) AND indisvalid) THEN
      RAISE EXCEPTION '% is missing or INVALID', built
        USING HINT = 'Run its build again. If it stays INVALID, drop it first.';
    END IF;
  END LOOP;
END $$;

-- Only now can the old go.
DROP INDEX CONCURRENTLY IF EXISTS public.notes_tenant;
SELECT format('DROP INDEX CONCURRENTLY IF EXISTS %s.%I', relnamespace::regnamespace, relname)
FROM pg_index JOIN pg_class ON oid = indexrelid
WHERE indrelid = 'public.notes'::regclass AND relname ~ '^notes_embedding_a5600967_[0-9a-f]{12}$'
\gexec

-- The planner needs fresh statistics.
ANALYZE public.notes;

-- Later migrations may share this session.
SELECT set_config(name, coalesce(nullif(current_setting('advisor.' || name, true), ''), reset_val), false) FROM pg_settings
WHERE name IN ('statement_timeout', 'lock_timeout', 'transaction_timeout', 'maintenance_work_mem');
