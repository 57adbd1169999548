-- Part 3 of 5. The first part has the evidence.

-- migrate:up transaction:false
-- squawk-ignore-file require-lock-timeout, require-statement-timeout -- a timeout would abandon a concurrent build
-- Go on only when every new index is valid.
DO $$
DECLARE
  built text;
BEGIN
  FOR built IN
    SELECT unnest(ARRAY['public.notes_wide'])
  LOOP
    IF NOT EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass(built) AND indisvalid) THEN
      RAISE EXCEPTION '% is missing or INVALID', built
        USING HINT = 'Run its build again. If it stays INVALID, drop it first.';
    END IF;
  END LOOP;
END $$;

-- Until pgvector is loaded in this session, only a superuser may store its settings.
SELECT '[1]'::public.vector;

-- This holds for new connections to this database only.
DO $$
BEGIN
  EXECUTE format('ALTER DATABASE %I SET hnsw.iterative_scan = %L', current_database(), 'strict_order');
END $$;

-- migrate:down transaction:false
-- squawk-ignore-file require-lock-timeout, require-statement-timeout -- a timeout would abandon a concurrent build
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

-- Until pgvector is loaded in this session, only a superuser may store its settings.
SELECT '[1]'::public.vector;

-- This holds for new connections to this database only.
DO $$
BEGIN
  EXECUTE format('ALTER DATABASE %I RESET hnsw.iterative_scan', current_database());
END $$;
