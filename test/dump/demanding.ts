// A schema with one of nearly everything that can be written, for comparing with pg_dump. Roles are created and
// granted to in alphabetical order, because pg_dump keeps that order and advisor sorts by name.

/** Each part can be created without the others, so they can be applied in any order after the first. */
export function demandingParts({ version, hasVector = true, hasContrib = true }) {
  const from = (first, sql) => (version >= first ? sql : '');
  const vector = hasVector ? 'vector(3)' : 'real[]';
  const withVector = (sql) => (hasVector ? sql : '');
  return [
    `${withVector('CREATE EXTENSION vector;')}
    CREATE ROLE dm_owner; CREATE ROLE dm_audit BYPASSRLS; CREATE ROLE dm_readers; CREATE ROLE dm_pool LOGIN NOINHERIT;
    CREATE ROLE dm_app LOGIN PASSWORD 'hunter2' IN ROLE dm_readers; GRANT dm_readers TO dm_pool;
    ${from(16, 'GRANT dm_audit TO dm_app WITH INHERIT FALSE;')}
    CREATE SCHEMA shop AUTHORIZATION dm_owner; GRANT USAGE ON SCHEMA shop TO dm_readers;
    REVOKE USAGE ON SCHEMA public FROM PUBLIC; GRANT USAGE ON SCHEMA public TO dm_readers;`,

    `CREATE TYPE shop.mood AS ENUM ('sad', 'it''s ok'); ALTER TYPE shop.mood ADD VALUE 'flat' BEFORE 'sad';
    CREATE FUNCTION shop.is_code(text) RETURNS boolean LANGUAGE sql IMMUTABLE RETURN $1 ~ '^\\w+$';
    CREATE DOMAIN shop.code AS varchar(9) COLLATE "C" DEFAULT 'none' NOT NULL CHECK (shop.is_code(VALUE));
    ALTER DOMAIN shop.code ADD CONSTRAINT short CHECK (length(VALUE) < 8) NOT VALID;
    CREATE TYPE shop.place AS (city text COLLATE "C", gone int, codes shop.code[]); ALTER TYPE shop.place DROP ATTRIBUTE gone;
    CREATE TYPE shop.span AS RANGE (subtype = float8, subtype_diff = float8mi, multirange_type_name = shop.spans);
    CREATE TYPE shop.letters AS RANGE (subtype = text, collation = "C", subtype_opclass = text_pattern_ops);
    CREATE COLLATION shop.bytes (locale = 'C');
    CREATE TEXT SEARCH DICTIONARY shop.plain (TEMPLATE = simple, accept = false);
    CREATE TEXT SEARCH CONFIGURATION shop.words (PARSER = default);
    ALTER TEXT SEARCH CONFIGURATION shop.words ADD MAPPING FOR asciiword, word WITH shop.plain, simple;
    CREATE SEQUENCE shop.countdown AS smallint INCREMENT -2 MINVALUE -90 MAXVALUE 5 START 3 CACHE 4 CYCLE;
    CREATE TABLE shop.tenants (id int GENERATED ALWAYS AS IDENTITY (START 10 INCREMENT 5) PRIMARY KEY WITH (fillfactor = 80),
      name text COLLATE shop.bytes, UNIQUE (name) DEFERRABLE INITIALLY DEFERRED);
    CREATE TABLE shop.items (
      id bigserial PRIMARY KEY, gone int, tenant int NOT NULL REFERENCES shop.tenants ON DELETE CASCADE, mood shop.mood DEFAULT 'sad',
      code shop.code, place shop.place, spans shop.spans, letters shop.letters, ticket int DEFAULT nextval('shop.countdown'),
      body text, made timestamptz DEFAULT '2024-02-03 04:05:06+07', wait interval DEFAULT '-1 day 2 hours', share float8 DEFAULT '0.1234567890123456',
      words tsvector GENERATED ALWAYS AS (to_tsvector('shop.words', body)) STORED, during tstzrange, embedding ${vector},
      ${from(18, 'twice bigint GENERATED ALWAYS AS (id * 2) VIRTUAL,')}
      CHECK (body <> ''), EXCLUDE USING gist (during WITH &&) WHERE (tenant > 0)
    ) WITH (fillfactor = 70, toast.vacuum_truncate = false);
    ALTER TABLE shop.items DROP gone, ALTER body SET STORAGE EXTERNAL, ALTER body SET COMPRESSION pglz,
      ALTER tenant SET STATISTICS 500, ALTER tenant SET (n_distinct = -0.5), ADD CONSTRAINT recent CHECK (made > '2020-03-04') NOT VALID;
    ${from(18, 'ALTER TABLE shop.items ADD CONSTRAINT has_body NOT NULL body NOT VALID;')}
    CREATE FUNCTION shop.next_rank() RETURNS bigint LANGUAGE sql BEGIN ATOMIC SELECT count(*) FROM shop.items; END;
    ALTER TABLE shop.items ADD rank bigint DEFAULT shop.next_rank();
    CREATE INDEX by_body ON shop.items (lower(body) DESC NULLS LAST) INCLUDE (id) WHERE mood = 'sad';
    ALTER INDEX shop.by_body ALTER COLUMN 1 SET STATISTICS 300;
    ${withVector('CREATE INDEX nearest ON shop.items USING hnsw (embedding vector_cosine_ops) WITH (m = 8);')}
    CREATE STATISTICS shop.together (dependencies, mcv) ON tenant, mood FROM shop.items; ALTER STATISTICS shop.together SET STATISTICS 50;
    CREATE VIEW shop.by_id WITH (security_barrier) AS SELECT id, body FROM shop.items GROUP BY id;
    CREATE VIEW shop.a_sad ${from(15, 'WITH (security_invoker = true)')} AS SELECT id, body FROM shop.items WHERE mood = 'sad' WITH CHECK OPTION;
    ALTER VIEW shop.a_sad ALTER body SET DEFAULT 'so sad';
    CREATE MATERIALIZED VIEW shop.frozen WITH (fillfactor = 60) AS SELECT id, embedding FROM shop.items;
    CREATE UNIQUE INDEX ON shop.frozen (id); ALTER MATERIALIZED VIEW shop.frozen ALTER id SET STATISTICS 7;
    CREATE FUNCTION shop.touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.made := now(); RETURN NEW; END $$;
    CREATE TRIGGER touched BEFORE INSERT OR UPDATE OF body ON shop.items FOR EACH ROW EXECUTE FUNCTION shop.touch();
    CREATE CONSTRAINT TRIGGER later AFTER INSERT ON shop.items DEFERRABLE FOR EACH ROW EXECUTE FUNCTION shop.touch('made');
    ALTER TABLE shop.items DISABLE TRIGGER later; CREATE RULE kept AS ON DELETE TO shop.tenants DO INSTEAD NOTHING;
    ALTER TABLE shop.items OWNER TO dm_owner, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
    CREATE POLICY mine ON shop.items FOR SELECT TO dm_audit, dm_readers USING (tenant IN (SELECT id FROM shop.tenants WHERE name = current_setting('app.tenant')));
    CREATE POLICY sane ON shop.items AS RESTRICTIVE USING (id > 0) WITH CHECK (id > 1);
    GRANT SELECT ON shop.items TO dm_audit WITH GRANT OPTION; GRANT SELECT, INSERT ON shop.items TO dm_readers;
    REVOKE TRUNCATE ON shop.items FROM dm_owner; GRANT SELECT (id, name), UPDATE (name) ON shop.tenants TO dm_readers;
    GRANT USAGE ON SEQUENCE shop.items_id_seq, shop.tenants_id_seq TO dm_readers; GRANT SELECT ON shop.by_id TO PUBLIC;
    ALTER TYPE shop.mood OWNER TO dm_owner; ALTER DOMAIN shop.code OWNER TO dm_owner; ALTER VIEW shop.by_id OWNER TO dm_owner;
    ALTER MATERIALIZED VIEW shop.frozen OWNER TO dm_owner; ALTER STATISTICS shop.together OWNER TO dm_owner;
    ALTER COLLATION shop.bytes OWNER TO dm_owner; ALTER TEXT SEARCH CONFIGURATION shop.words OWNER TO dm_owner;
    ALTER DEFAULT PRIVILEGES FOR ROLE dm_owner IN SCHEMA shop GRANT SELECT ON TABLES TO dm_readers;
    ALTER DEFAULT PRIVILEGES FOR ROLE dm_owner REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;`,

    `CREATE TABLE events (id bigint GENERATED BY DEFAULT AS IDENTITY, day date NOT NULL, kind text DEFAULT 'plain' CHECK (kind <> ''),
      embedding ${vector}, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
    CREATE TABLE a_old PARTITION OF events FOR VALUES FROM (MINVALUE) TO ('2024-02-03') PARTITION BY HASH (id);
    CREATE TABLE a_old_0 PARTITION OF a_old FOR VALUES WITH (MODULUS 1, REMAINDER 0);
    CREATE TABLE z_rest (embedding ${vector}, kind text CONSTRAINT events_kind_check CHECK (kind <> ''), day date NOT NULL, id bigint NOT NULL);
    ALTER TABLE events ATTACH PARTITION z_rest DEFAULT;
    CREATE INDEX own_name ON z_rest (kind); CREATE INDEX by_kind ON events (kind); CREATE INDEX unfinished ON ONLY events (day);
    ${withVector('CREATE INDEX events_near ON events USING ivfflat (embedding) WITH (lists = 3); ALTER INDEX z_rest_embedding_idx RENAME TO renamed;')}
    CREATE TABLE marks (event bigint, day date, FOREIGN KEY (event, day) REFERENCES events) PARTITION BY LIST (day);
    CREATE TABLE marks_all PARTITION OF marks DEFAULT;
    CREATE TRIGGER quiet BEFORE UPDATE ON events FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();`,

    `CREATE TABLE things (id int NOT NULL DEFAULT 1, label text, CONSTRAINT positive CHECK (id > 0), CONSTRAINT few CHECK (id < 9) NO INHERIT);
    CREATE TABLE dated (day date); CREATE UNLOGGED TABLE scratch ();
    CREATE TABLE a_child (extra int, CONSTRAINT positive CHECK (id > 0)) INHERITS (things, dated);
    ALTER TABLE a_child ALTER label SET NOT NULL, ALTER id SET DEFAULT 2;`,

    `CREATE TYPE pair AS (a int, b int);
    CREATE FUNCTION same(pair, pair) RETURNS boolean LANGUAGE sql IMMUTABLE AS 'SELECT $1.a = $2.a';
    CREATE FUNCTION differs(pair, pair) RETURNS boolean LANGUAGE sql IMMUTABLE AS 'SELECT NOT public.same($1, $2)';
    CREATE OPERATOR === (function = same, leftarg = pair, rightarg = pair, commutator = ===, negator = !==, restrict = eqsel, join = eqjoinsel);
    CREATE OPERATOR !== (function = differs, leftarg = pair, rightarg = pair, negator = ===);
    CREATE FUNCTION first(pair) RETURNS int LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE COST 7 RETURN ($1).a;
    CREATE OPERATOR @@@ (function = first, rightarg = pair); ALTER OPERATOR @@@ (NONE, pair) OWNER TO dm_owner;
    CREATE CAST (pair AS int) WITH FUNCTION first(pair) AS IMPLICIT; CREATE CAST (text AS pair) WITH INOUT;
    CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int, initcond = '0', combinefunc = int4pl, parallel = safe,
      msfunc = int4pl, minvfunc = int4mi, mstype = int, minitcond = '0');
    CREATE AGGREGATE rows_in(*) (sfunc = int8inc, stype = bigint, initcond = '0'); ALTER AGGREGATE rows_in(*) OWNER TO dm_owner;
    CREATE AGGREGATE pick(float8 ORDER BY anyelement) (sfunc = ordered_set_transition, stype = internal, finalfunc = percentile_disc_final, finalfunc_extra);
    CREATE PROCEDURE tidy(INOUT n int DEFAULT 3) LANGUAGE plpgsql AS $$ BEGIN n := n + 1; END $$;
    CREATE FUNCTION listed(VARIADIC ids int[]) RETURNS TABLE (id int) LANGUAGE plpgsql STABLE SECURITY DEFINER ROWS 5
      SET search_path = public, "$user" SET work_mem = '9MB' AS $body$ BEGIN RETURN QUERY SELECT unnest(ids); /* $function$ */ END $body$;
    ALTER FUNCTION listed OWNER TO dm_owner; REVOKE ALL ON FUNCTION listed FROM PUBLIC; GRANT EXECUTE ON FUNCTION listed TO dm_readers;`,

    String.raw`CREATE ROLE "dm ""x""; --'"; CREATE SCHEMA "a.b ""c""" AUTHORIZATION "dm ""x""; --'";
    CREATE TABLE "a.b ""c"""."t'); DROP TABLE things; --" ("select" text DEFAULT E'\\\n\\connect x; $$ %s :a', "%I é\" int CONSTRAINT "c;" CHECK ("%I é\" > 0));
    CREATE POLICY "p$$" ON "a.b ""c"""."t'); DROP TABLE things; --" TO "dm ""x""; --'" USING ("select" <> '''');
    GRANT SELECT ("%I é\") ON "a.b ""c"""."t'); DROP TABLE things; --" TO "dm ""x""; --'";
    CREATE TABLE "two
\q lines" ();`,

    hasContrib
      ? `CREATE SCHEMA tools; CREATE EXTENSION earthdistance SCHEMA tools CASCADE; CREATE EXTENSION pg_trgm SCHEMA tools;
        CREATE TABLE places (name text, at tools.earth); CREATE INDEX ON places USING gist (name tools.gist_trgm_ops (siglen = 32));`
      : '',
  ];
}
