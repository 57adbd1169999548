// Queries that write what tables are defined with: schemas, extensions, types, functions, operators and text search.
import { USER_SCHEMA } from '../catalog/tables.js';
import {
  address,
  collateClause,
  FIRST_UNPINNED_OID,
  isUsers,
  namedColumns,
  qualifiedName,
  schemaName,
  standsAlone,
} from './rows.js';

const SCHEMAS = `
  SELECT 'schema' AS kind, 'SCHEMA' AS keyword, quote_ident(nspname) AS name, ARRAY[nspname] AS words,
    ARRAY[${address('pg_namespace', 'n.oid')}] AS addresses, format('CREATE SCHEMA IF NOT EXISTS %I;', nspname) AS sql,
    CASE WHEN nspname <> 'public' OR pg_get_userbyid(nspowner) <> 'pg_database_owner' THEN nspowner::regrole::text END AS owner
  FROM pg_namespace n WHERE ${USER_SCHEMA} AND ${standsAlone('pg_namespace', 'n.oid')}`;

const memberName = (catalog: string, name: string, condition = 'true') =>
  `WHEN '${catalog}'::regclass THEN (SELECT ${name}::text FROM ${catalog} m WHERE m.oid = d.objid AND ${condition})`;

/**
 * Selects the names of an extension's members. Those that only extend a built-in name to the extension's own types,
 * such as citext's `=` and `max`, are left out. A statement that uses one also needs the type.
 */
const MEMBER_WORDS = `ARRAY(
  SELECT DISTINCT word COLLATE "C" FROM pg_depend d, LATERAL (SELECT CASE d.classid
    ${memberName(
      'pg_proc',
      `(proname || '(')`,
      `(${FIRST_UNPINNED_OID} > ALL (proargtypes::oid[])
        OR NOT EXISTS (SELECT FROM pg_proc WHERE proname = m.proname AND oid < ${FIRST_UNPINNED_OID}))`,
    )}
    ${memberName('pg_operator', 'oprname', `greatest(oprleft, oprright) < ${FIRST_UNPINNED_OID}`)}
    ${memberName('pg_type', 'typname')} ${memberName('pg_class', 'relname')} ${memberName('pg_namespace', 'nspname')}
    ${memberName('pg_am', 'amname')} ${memberName('pg_opclass', 'opcname')} ${memberName('pg_language', 'lanname')}
    ${memberName('pg_ts_config', 'cfgname')} ${memberName('pg_ts_dict', 'dictname')} ${memberName('pg_ts_template', 'tmplname')}
    ${memberName('pg_collation', 'collname')} ${memberName('pg_foreign_data_wrapper', 'fdwname')} END AS word) AS member
  WHERE d.refclassid = 'pg_extension'::regclass AND d.refobjid = e.oid AND d.deptype = 'e' AND word IS NOT NULL ORDER BY 1)`;

/** Every search needs pgvector. Citus changes the plans of tables that do not depend on it, so it is always kept too. */
const EXTENSIONS = `
  SELECT 'extension' AS kind, quote_ident(extname) AS name, ARRAY[${address('pg_extension', 'e.oid')}] AS addresses,
    extname::text || ${MEMBER_WORDS} AS words, CASE WHEN extname IN ('vector', 'citus') THEN '{}'::text[] END AS "impliedBy",
    format('CREATE EXTENSION IF NOT EXISTS %I WITH SCHEMA %s;', extname, extnamespace::regnamespace) AS sql
  FROM pg_extension e WHERE extname <> 'plpgsql'`;

/** The column that holds a collation's locale has had three names, so it is read through JSON. */
const COLLATIONS = `
  SELECT 'collation' AS kind, 'COLLATION' AS keyword, ${namedColumns('pg_collation', 'l', 'coll')},
    format('CREATE COLLATION %s (%s);', ${qualifiedName('collnamespace', 'collname')}, concat_ws(', ',
      'provider = ' || CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
      CASE WHEN collprovider = 'c' THEN format('lc_collate = %L, lc_ctype = %L', collcollate, collctype)
        ELSE format('locale = %L', coalesce(to_jsonb(l) ->> 'colllocale', to_jsonb(l) ->> 'colliculocale', collcollate::text)) END,
      'rules = ' || quote_literal(to_jsonb(l) ->> 'collicurules'),
      CASE WHEN NOT collisdeterministic THEN 'deterministic = false' END)) AS sql
  FROM pg_collation l WHERE ${isUsers('pg_collation', 'l.oid', 'collnamespace')}`;

const DICTIONARIES = `
  SELECT 'text search dictionary' AS kind, 'TEXT SEARCH DICTIONARY' AS keyword, ${namedColumns('pg_ts_dict', 'd', 'dict')},
    format('CREATE TEXT SEARCH DICTIONARY %s (TEMPLATE = %s%s);', d.oid::regdictionary,
      ${qualifiedName('tmplnamespace', 'tmplname')}, ', ' || dictinitoption) AS sql
  FROM pg_ts_dict d JOIN pg_ts_template t ON t.oid = dicttemplate WHERE ${isUsers('pg_ts_dict', 'd.oid', 'dictnamespace')}`;

const CONFIGURATIONS = `
  SELECT 'text search configuration' AS kind, 'TEXT SEARCH CONFIGURATION' AS keyword, ${namedColumns('pg_ts_config', 'c', 'cfg')},
    format('CREATE TEXT SEARCH CONFIGURATION %s (PARSER = %s);%s', c.oid::regconfig, ${qualifiedName('prsnamespace', 'prsname')}, (
      SELECT string_agg(format(E'\\nALTER TEXT SEARCH CONFIGURATION %s ADD MAPPING FOR %I WITH %s;', c.oid::regconfig, alias, dictionaries), '' ORDER BY tokid)
      FROM ts_token_type(cfgparser), LATERAL (
        SELECT string_agg(mapdict::regdictionary::text, ', ' ORDER BY mapseqno) AS dictionaries
        FROM pg_ts_config_map WHERE mapcfg = c.oid AND maptokentype = tokid) AS mapping
      WHERE dictionaries IS NOT NULL)) AS sql
  FROM pg_ts_config c JOIN pg_ts_parser p ON p.oid = cfgparser WHERE ${isUsers('pg_ts_config', 'c.oid', 'cfgnamespace')}`;

const TYPE = qualifiedName('t.typnamespace', 't.typname');
const IS_USERS_TYPE = isUsers('pg_type', 't.oid', 't.typnamespace');

const ENUM = `format('CREATE TYPE %s AS ENUM (%s);', ${TYPE},
  (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid))`;

const DOMAIN = `concat('CREATE DOMAIN ', ${TYPE}, ' AS ', format_type(t.typbasetype, t.typtypmod),
  ${collateClause('t.typcollation', 't.typbasetype')}, ' DEFAULT ' || pg_get_expr(t.typdefaultbin, 0),
  CASE WHEN t.typnotnull THEN ' NOT NULL' END, ';')`;

const COMPOSITE = `format('CREATE TYPE %s AS (%s);', ${TYPE}, (
  SELECT string_agg(concat(quote_ident(attname), ' ', format_type(atttypid, atttypmod), ${collateClause('attcollation', 'atttypid')}), ', ' ORDER BY attnum)
  FROM pg_attribute WHERE attrelid = t.typrelid AND NOT attisdropped))`;

const RANGE = `format('CREATE TYPE %s AS RANGE (%s);', ${TYPE}, concat_ws(', ',
  'subtype = ' || format_type(rngsubtype, NULL), 'multirange_type_name = ' || format_type(rngmultitypid, NULL),
  (SELECT 'subtype_opclass = ' || ${qualifiedName('opcnamespace', 'opcname')} FROM pg_opclass WHERE oid = rngsubopc AND NOT opcdefault),
  'collation = ' || nullif(rngcollation, (SELECT typcollation FROM pg_type WHERE oid = rngsubtype))::regcollation::text,
  'subtype_diff = ' || nullif(rngsubdiff::oid, 0)::regproc::text))`;

const TYPES = `
  SELECT 'type' AS kind, 'TYPE' AS keyword, ${TYPE} AS name, ${schemaName('t.typnamespace')} AS schema,
    t.typname || ARRAY(SELECT typname FROM pg_type WHERE oid = rngmultitypid) AS words,
    t.typowner::regrole::text AS owner, ARRAY[${address('pg_type', 't.oid')}] AS addresses,
    CASE t.typtype WHEN 'e' THEN ${ENUM} WHEN 'd' THEN ${DOMAIN} WHEN 'c' THEN ${COMPOSITE} WHEN 'r' THEN ${RANGE} END AS sql,
    CASE WHEN t.typtype IN ('b', 'p') THEN 'base type' WHEN rngcanonical::oid <> 0 THEN 'range type' END AS unwritable
  FROM pg_type t LEFT JOIN pg_range ON rngtypid = t.oid WHERE ${IS_USERS_TYPE}`;

const DOMAIN_CONSTRAINTS = `
  SELECT 'domain constraint' AS kind, format('%I on %s', conname, ${TYPE}) AS name, ${address('pg_type', 't.oid')} AS "partOf",
    ARRAY[${address('pg_constraint', 'k.oid')}] AS addresses,
    format('ALTER DOMAIN %s ADD CONSTRAINT %I ', ${TYPE}, conname) || pg_get_constraintdef(k.oid) || ';' AS sql
  FROM pg_constraint k JOIN pg_type t ON t.oid = contypid WHERE contype = 'c' AND ${IS_USERS_TYPE}`;

const FUNCTION = qualifiedName('p.pronamespace', 'p.proname');

/** A function of one row can also be called like a column, without parentheses. */
const FUNCTION_COLUMNS = `
  p.oid::regprocedure::text AS name, ${schemaName('p.pronamespace')} AS schema, p.proowner::regrole::text AS owner,
  ARRAY[${address('pg_proc', 'p.oid')}] AS addresses, (p.proname || '(') || ARRAY(
    SELECT p.proname::text FROM pg_type WHERE p.pronargs = 1 AND oid = p.proargtypes[0] AND typtype = 'c') AS words`;

const IS_USERS_FUNCTION = isUsers('pg_proc', 'p.oid', 'p.pronamespace');

const FUNCTIONS = `
  SELECT 'function' AS kind, 'ROUTINE' AS keyword, ${FUNCTION_COLUMNS}, lanname AS language,
    CASE WHEN lanname NOT IN ('c', 'internal') THEN nullif(p.prosrc, '') END AS body,
    regexp_replace(rtrim(pg_get_functiondef(p.oid), E'\\n'), '^CREATE OR REPLACE', 'CREATE') || ';' AS sql
  FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang WHERE p.prokind <> 'a' AND ${IS_USERS_FUNCTION}`;

const functionOption = (name: string, column: string) => `'${name} = ' || (
  SELECT ${qualifiedName('pronamespace', 'proname')} FROM pg_proc WHERE oid = ${column})`;

const operatorOption = (name: string, column: string) => `'${name} = ' || (
  SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = ${column})`;

/** The options of an aggregate's plain mode have no prefix, and those of its moving mode have `m`. */
const aggregateMode = (prefix: '' | 'm') => `
  ${functionOption(`${prefix}sfunc`, `a.agg${prefix}transfn`)},
  '${prefix}stype = ' || format_type(nullif(a.agg${prefix}transtype, 0), NULL),
  '${prefix}sspace = ' || nullif(a.agg${prefix}transspace, 0),
  '${prefix}initcond = ' || quote_literal(a.agg${prefix}initval),
  ${functionOption(`${prefix}finalfunc`, `a.agg${prefix}finalfn`)},
  CASE WHEN a.agg${prefix}finalextra THEN '${prefix}finalfunc_extra' END,
  CASE WHEN a.agg${prefix}finalfn::oid <> 0 THEN '${prefix}finalfunc_modify = '
    || CASE a.agg${prefix}finalmodify WHEN 'r' THEN 'read_only' WHEN 's' THEN 'shareable' ELSE 'read_write' END END`;

const AGGREGATES = `
  SELECT 'aggregate' AS kind, 'ROUTINE' AS keyword, ${FUNCTION_COLUMNS},
    format('CREATE AGGREGATE %s(%s) (%s);', ${FUNCTION}, coalesce(nullif(pg_get_function_arguments(p.oid), ''), '*'), concat_ws(', ',
      ${aggregateMode('')}, ${aggregateMode('m')}, ${functionOption('minvfunc', 'a.aggminvtransfn')},
      ${functionOption('combinefunc', 'a.aggcombinefn')}, ${functionOption('serialfunc', 'a.aggserialfn')},
      ${functionOption('deserialfunc', 'a.aggdeserialfn')}, ${operatorOption('sortop', 'a.aggsortop')},
      'parallel = ' || CASE p.proparallel WHEN 's' THEN 'safe' WHEN 'r' THEN 'restricted' END,
      CASE a.aggkind WHEN 'h' THEN 'hypothetical' END)) AS sql
  FROM pg_aggregate a JOIN pg_proc p ON p.oid = a.aggfnoid WHERE ${IS_USERS_FUNCTION}`;

/** The planner may swap an operator for its commutator or its negator, so they come together. */
const OPERATORS = `
  SELECT 'operator' AS kind, 'OPERATOR' AS keyword, o.oid::regoperator::text AS name, ARRAY[o.oprname] AS words,
    o.oprowner::regrole::text AS owner, ARRAY[${address('pg_operator', 'o.oid')}] AS addresses,
    ARRAY[${address('pg_operator', 'o.oprcom')}, ${address('pg_operator', 'o.oprnegate')}] AS "alsoPartOf",
    format('CREATE OPERATOR %s.%s (%s);', o.oprnamespace::regnamespace, o.oprname, concat_ws(', ',
      ${functionOption('function', 'o.oprcode')}, 'leftarg = ' || format_type(nullif(o.oprleft, 0), NULL),
      'rightarg = ' || format_type(o.oprright, NULL), ${operatorOption('commutator', 'o.oprcom')},
      ${operatorOption('negator', 'o.oprnegate')}, ${functionOption('restrict', 'o.oprrest')}, ${functionOption('join', 'o.oprjoin')},
      CASE WHEN o.oprcanhash THEN 'hashes' END, CASE WHEN o.oprcanmerge THEN 'merges' END)) AS sql
  FROM pg_operator o WHERE o.oprcode::oid <> 0 AND ${isUsers('pg_operator', 'o.oid', 'o.oprnamespace')}`;

const CASTS = `
  SELECT 'cast' AS kind, name, ARRAY[${address('pg_cast', 'k.oid')}] AS addresses,
    ARRAY[${address('pg_type', 'castsource')}, ${address('pg_type', 'casttarget')}] AS "impliedBy",
    concat('CREATE CAST ', name,
      CASE castmethod WHEN 'f' THEN ' WITH FUNCTION ' || castfunc::regprocedure::text WHEN 'i' THEN ' WITH INOUT' ELSE ' WITHOUT FUNCTION' END,
      CASE castcontext WHEN 'i' THEN ' AS IMPLICIT' WHEN 'a' THEN ' AS ASSIGNMENT' END, ';') AS sql
  FROM pg_cast k, format('(%s AS %s)', format_type(castsource, NULL), format_type(casttarget, NULL)) AS name
  WHERE k.oid >= ${FIRST_UNPINNED_OID} AND ${standsAlone('pg_cast', 'k.oid')} AND NOT EXISTS (
    SELECT FROM pg_namespace WHERE nspname ~ '^pg_temp' AND oid IN (
      SELECT typnamespace FROM pg_type WHERE oid IN (castsource, casttarget)
      UNION ALL SELECT pronamespace FROM pg_proc WHERE oid = castfunc))`;

/** Selects the objects of a kind that is not written, so that whatever needs one can be refused. */
const unwritable = (catalog: string, name: string) => `
  SELECT 'other' AS kind, identity AS name, type AS unwritable, ARRAY[${name}] AS words, ARRAY[${address(catalog, 'o.oid')}] AS addresses
  FROM ${catalog} o, pg_identify_object('${catalog}'::regclass, o.oid, 0)
  WHERE o.oid >= ${FIRST_UNPINNED_OID} AND ${standsAlone(catalog, 'o.oid')} AND coalesce(schema, '') !~ '^pg_'`;

/** Each query selects `ObjectRow`s. */
export const DEFINITION_QUERIES = [
  SCHEMAS,
  EXTENSIONS,
  COLLATIONS,
  DICTIONARIES,
  CONFIGURATIONS,
  TYPES,
  DOMAIN_CONSTRAINTS,
  FUNCTIONS,
  AGGREGATES,
  OPERATORS,
  CASTS,
  [
    unwritable('pg_opclass', 'opcname'),
    unwritable('pg_am', 'amname'),
    unwritable('pg_language', 'lanname'),
    unwritable('pg_ts_parser', 'prsname'),
    unwritable('pg_ts_template', 'tmplname'),
  ].join(' UNION ALL '),
];
