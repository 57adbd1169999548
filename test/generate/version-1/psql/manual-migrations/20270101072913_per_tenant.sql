-- The candidate per-tenant, written by advisor generate from report 20270101-072911-899e.
--
--           recall      fill       p95
-- before      0.00      0.00    0.4 ms
-- after       1.00      1.00    0.4 ms
--
-- Recall and fill are those of the worst slice in 1 build of tiny (400 rows).
--
-- It builds notes_tenant and an index for each large tenant. It drops notes_hnsw.
--
-- Locks: SHARE UPDATE EXCLUSIVE on public.notes. Reads and writes go on; other DDL and VACUUM
-- wait.
--
-- Build: 33.4 ms and 213 kB, measured on 400 rows of public.notes. Estimated for a million rows,
-- on one such core and with enough memory: about 10 minutes and 530 MB.
--
-- It indexes each tenant that has 100 rows or more when it runs. One that grows to that size
-- later gets its index only when this is run again.
--
-- Run it with psql -f, without --single-transaction. To have advisor count it in, list it under
-- schema.after.
--
-- If it is interrupted, run it again.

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
    least(pg_size_bytes(current_setting('shared_buffers')), 666 * max(reltuples)::bigint)
  ) / 1024) || 'kB', false)
FROM pg_class WHERE oid = 'public.notes'::regclass;

-- Fail, rather than miss the scopes that row-level security would hide.
SET row_security = off;

-- Find the scopes that get an index. advisor reads the next two lines, to give its sandbox the
-- same.
-- advisor: for-each tenant min-rows=100
-- CREATE INDEX notes_embedding_a5600967 ON public.notes USING hnsw (embedding public.vector_cosine_ops) WHERE ((tenant = :'tenant'::text) AND (embedding IS NOT NULL));
CREATE TEMP TABLE IF NOT EXISTS notes_embedding_a5600967 AS
SELECT format('%I.%I', 'public', 'notes_embedding_a5600967' || '_' || left(encode(sha256(convert_to(concat_ws(chr(31), tenant), 'UTF8')), 'hex'), 12)) AS name,
  'public.notes' AS on_table,
  format('USING hnsw (embedding public.vector_cosine_ops) WHERE ((tenant = %1$L::text) AND (embedding IS NOT NULL))', tenant) AS definition
FROM public.notes AS scope
WHERE tenant IS NOT NULL
GROUP BY scope.tenant
HAVING count(*) >= 100;
RESET row_security;

-- Stop before anything changes, if the database is not ready.
DO $$
BEGIN
  IF NOT EXISTS (
    SELECT FROM pg_extension WHERE extname = 'vector'
      AND string_to_array(substring(extversion FROM '^[0-9]+[.][0-9]+'), '.')::int[] >= '{0,5}'
  ) THEN
    RAISE EXCEPTION 'hnsw needs pgvector 0.5 or later'
      USING HINT = 'Install a newer pgvector, and run ALTER EXTENSION vector UPDATE.';
  END IF;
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
  IF (SELECT count(*) FROM pg_temp.notes_embedding_a5600967) > 2000 THEN
    RAISE EXCEPTION 'the scopes would get more than 2,000 indexes'
      USING HINT = 'Each index costs every query a lock and planning time. Raise min-rows in the candidate.';
  END IF;
  IF NOT EXISTS (SELECT FROM pg_temp.notes_embedding_a5600967) THEN
    RAISE WARNING 'no scope has 100 rows yet, so none gets an index of its own';
  END IF;
END $$;

-- An index that has one of these names must be the index that is meant.
DO $$
DECLARE
  wanted record;
  spelling text;
  twin regclass;
BEGIN
  FOR wanted IN
    SELECT * FROM (VALUES
      ('public.notes_hnsw', 'public.notes', 'USING hnsw (embedding public.vector_cosine_ops) WHERE (embedding IS NOT NULL)'),
      ('public.notes_tenant', 'public.notes', 'USING btree (tenant)')
    ) AS listed (name, on_table, definition)
    UNION ALL SELECT name, on_table, definition FROM pg_temp.notes_embedding_a5600967
  LOOP
    CONTINUE WHEN to_regclass(wanted.name) IS NULL AND wanted.name <> ALL (ARRAY['public.notes_hnsw']);
    BEGIN -- Have Postgres spell the definition, on an empty table that is then rolled back.
      EXECUTE format('CREATE TEMP TABLE advisor_model (LIKE %s)', wanted.on_table);
      EXECUTE format('CREATE INDEX advisor_model_index ON advisor_model %s', wanted.definition);
      spelling := substring(pg_get_indexdef(to_regclass('advisor_model_index')) FROM ' USING .*');
      RAISE SQLSTATE 'UNDO0';
    EXCEPTION WHEN SQLSTATE 'UNDO0' THEN NULL;
    END;
    IF to_regclass(wanted.name) IS NULL THEN
      SELECT indexrelid INTO twin FROM pg_index WHERE indrelid = wanted.on_table::regclass
        AND NOT indisunique AND right(pg_get_indexdef(indexrelid), length(spelling)) = spelling;
      IF FOUND THEN
        RAISE EXCEPTION '% is to be dropped, and goes by the name % here', wanted.name, twin
          USING HINT = 'Give it the name that the schema has, and run this again.';
      END IF;
      CONTINUE;
    END IF;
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
  indrelid = 'public.notes'::regclass AND relname ~ '^notes_embedding_a5600967_[0-9a-f]{12}$'
  OR indexrelid = to_regclass('public.notes_tenant')
)
\gexec

-- Build what is not there yet.
SELECT format('CREATE INDEX CONCURRENTLY IF NOT EXISTS %I ON %s %s', (parse_ident(name))[2], on_table, definition)
FROM pg_temp.notes_embedding_a5600967 ORDER BY name
\gexec
CREATE INDEX CONCURRENTLY IF NOT EXISTS notes_tenant
  ON public.notes USING btree (tenant);

-- Go on only when every new index is valid.
DO $$
DECLARE
  built text;
BEGIN
  FOR built IN
    SELECT unnest(ARRAY['public.notes_tenant'])
    UNION ALL SELECT name FROM pg_temp.notes_embedding_a5600967
  LOOP
    IF NOT EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass(built) AND indisvalid) THEN
      RAISE EXCEPTION '% is missing or INVALID', built
        USING HINT = 'Run its build again. If it stays INVALID, drop it first.';
    END IF;
  END LOOP;
END $$;

-- Only now can the old go.
-- advisor: measured without notes_hnsw
DROP INDEX CONCURRENTLY IF EXISTS public.notes_hnsw;

-- The planner needs fresh statistics.
ANALYZE public.notes;
-- squawk-ignore ban-drop-table -- it is this migration's own temporary table
DROP TABLE IF EXISTS pg_temp.notes_embedding_a5600967;

-- Later migrations may share this session.
SELECT set_config(name, coalesce(nullif(current_setting('advisor.' || name, true), ''), reset_val), false) FROM pg_settings
WHERE name IN ('statement_timeout', 'lock_timeout', 'transaction_timeout', 'maintenance_work_mem');
