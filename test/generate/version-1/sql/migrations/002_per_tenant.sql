-- The candidate per-tenant, written by advisor generate from report 20270101-072917-8527.
--
--           recall      fill       p95
-- before      0.00      0.00    0.6 ms
-- after       1.00      1.00    0.5 ms
--
-- Recall and fill are those of the worst slice in 1 build of tiny (400 rows).
--
-- It builds notes_embedding_a5600967_822b33ad87c1, notes_embedding_a5600967_5bc1a08d28e4 and
-- notes_tenant. It drops notes_hnsw.
--
-- Locks: SHARE UPDATE EXCLUSIVE on public.notes. Reads and writes go on; other DDL and VACUUM
-- wait.
--
-- Build: 39.7 ms and 213 kB, measured on 400 rows of public.notes. Estimated for a million rows,
-- on one such core and with enough memory: about 10 minutes and 530 MB.
--
-- It indexes 2 scopes from generate.scopes, and no other.
--
-- Its statements must be sent one by one and outside a transaction, and an error must stop it, as
-- under psql -v ON_ERROR_STOP=1 -f.
--
-- If it is interrupted, run it again.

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
      ('public.notes_embedding_a5600967_5bc1a08d28e4', 'public.notes', $sql$USING hnsw (embedding public.vector_cosine_ops) WHERE ((tenant = 'globex'::text) AND (embedding IS NOT NULL))$sql$),
      ('public.notes_embedding_a5600967_822b33ad87c1', 'public.notes', $sql$USING hnsw (embedding public.vector_cosine_ops) WHERE ((tenant = 'acme'::text) AND (embedding IS NOT NULL))$sql$),
      ('public.notes_hnsw', 'public.notes', 'USING hnsw (embedding public.vector_cosine_ops) WHERE (embedding IS NOT NULL)'),
      ('public.notes_tenant', 'public.notes', 'USING btree (tenant)')
    ) AS listed (name, on_table, definition)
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

-- An interrupted build leaves an INVALID index, which IF NOT EXISTS would take for done. Set it
-- aside, and drop it.
DO $$
BEGIN
  IF EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass('public.notes_embedding_a5600967_822b33ad87c1') AND NOT indisvalid) THEN
    ALTER INDEX public.notes_embedding_a5600967_822b33ad87c1 RENAME TO advisor_invalid_c81116bc;
  END IF;
  IF EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass('public.notes_embedding_a5600967_5bc1a08d28e4') AND NOT indisvalid) THEN
    ALTER INDEX public.notes_embedding_a5600967_5bc1a08d28e4 RENAME TO advisor_invalid_c790c465;
  END IF;
  IF EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass('public.notes_tenant') AND NOT indisvalid) THEN
    ALTER INDEX public.notes_tenant RENAME TO advisor_invalid_235cf4d3;
  END IF;
END $$;
DROP INDEX CONCURRENTLY IF EXISTS public.advisor_invalid_c81116bc;
DROP INDEX CONCURRENTLY IF EXISTS public.advisor_invalid_c790c465;
DROP INDEX CONCURRENTLY IF EXISTS public.advisor_invalid_235cf4d3;

-- Build what is not there yet.
CREATE INDEX CONCURRENTLY IF NOT EXISTS notes_embedding_a5600967_822b33ad87c1
  ON public.notes USING hnsw (embedding public.vector_cosine_ops) WHERE ((tenant = 'acme'::text) AND (embedding IS NOT NULL));
CREATE INDEX CONCURRENTLY IF NOT EXISTS notes_embedding_a5600967_5bc1a08d28e4
  ON public.notes USING hnsw (embedding public.vector_cosine_ops) WHERE ((tenant = 'globex'::text) AND (embedding IS NOT NULL));
CREATE INDEX CONCURRENTLY IF NOT EXISTS notes_tenant
  ON public.notes USING btree (tenant);

-- Go on only when every new index is valid.
DO $$
DECLARE
  built text;
BEGIN
  FOR built IN
    SELECT unnest(ARRAY[
      'public.notes_embedding_a5600967_822b33ad87c1',
      'public.notes_embedding_a5600967_5bc1a08d28e4',
      'public.notes_tenant'
    ])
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

-- Later migrations may share this session.
SELECT set_config(name, coalesce(nullif(current_setting('advisor.' || name, true), ''), reset_val), false) FROM pg_settings
WHERE name IN ('statement_timeout', 'lock_timeout', 'transaction_timeout', 'maintenance_work_mem');
