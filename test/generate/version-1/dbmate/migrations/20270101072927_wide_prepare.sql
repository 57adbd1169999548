-- The candidate wide, written by advisor generate from report 20270101-072923-6e6c.
--
--           recall      fill       p95
-- before      0.00      0.00    0.6 ms
-- after       1.00      1.00    0.6 ms
--
-- Recall and fill are those of the worst slice in 1 build of tiny (400 rows).
--
-- It builds notes_wide. It sets hnsw.iterative_scan to strict_order. It drops notes_hnsw.
--
-- Locks: SHARE UPDATE EXCLUSIVE on public.notes. Reads and writes go on; other DDL and VACUUM
-- wait.
--
-- Build: 65.6 ms and 229 kB, measured on 400 rows of public.notes. Estimated for a million rows,
-- on one such core and with enough memory: about 20 minutes and 570 MB.
--
-- hnsw.iterative_scan will hold for every HNSW search in this database, except under a role with
-- a value of its own. Only new connections take it up, so restart the application's pool.
--
-- Apply the files in one run: the first sets the timeouts for the rest. An interrupted build
-- fails loudly, and its file says how to go on.

-- migrate:up transaction:false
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
    least(pg_size_bytes(current_setting('shared_buffers')), 717 * max(reltuples)::bigint)
  ) / 1024) || 'kB', false)
FROM pg_class WHERE oid = 'public.notes'::regclass;

-- Stop before anything changes, if the database is not ready.
DO $$
BEGIN
  IF NOT EXISTS (
    SELECT FROM pg_extension WHERE extname = 'vector'
      AND string_to_array(substring(extversion FROM '^[0-9]+[.][0-9]+'), '.')::int[] >= '{0,8}'
  ) THEN
    RAISE EXCEPTION 'hnsw.iterative_scan needs pgvector 0.8 or later'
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
  IF EXISTS (
    SELECT FROM pg_db_role_setting JOIN pg_database ON oid = setdatabase, unnest(setconfig) AS stored
    WHERE datname = current_database() AND setrole IN (0)
      AND starts_with(lower(stored), 'hnsw.iterative_scan=')
      AND split_part(stored, '=', 2) NOT IN ('strict_order')
  ) THEN
    RAISE EXCEPTION '% is stored with a value that this migration does not expect', 'hnsw.iterative_scan'
      USING HINT = 'See pg_db_role_setting. Reset it, or put it in a migration and evaluate again.';
  END IF;
  BEGIN -- Find out now, and not after the build, if this role may not store settings.
    PERFORM '[1]'::public.vector;
    EXECUTE format('ALTER DATABASE %I SET hnsw.iterative_scan = %L', current_database(), 'strict_order');
    RAISE SQLSTATE 'UNDO0';
  EXCEPTION WHEN SQLSTATE 'UNDO0' THEN NULL;
  END;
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
      ('public.notes_wide', 'public.notes', $sql$USING hnsw (embedding public.vector_cosine_ops) WITH (m='24') WHERE (embedding IS NOT NULL)$sql$)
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

-- migrate:down transaction:false
-- squawk-ignore-file require-lock-timeout, require-statement-timeout -- a timeout would abandon a concurrent build
-- The planner needs fresh statistics.
ANALYZE public.notes;

-- Later migrations may share this session.
SELECT set_config(name, coalesce(nullif(current_setting('advisor.' || name, true), ''), reset_val), false) FROM pg_settings
WHERE name IN ('statement_timeout', 'lock_timeout', 'transaction_timeout', 'maintenance_work_mem');
