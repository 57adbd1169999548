// Lists the scopes of a live table with their sizes. Row-level security may hide all scopes but one from the role, and
// they are then counted one at a time, from the values that can be learnt elsewhere.
import { count, formatInteger, list, methodOfSetting, sum, unique, uniqueBy } from '../../core/index.js';
import {
  ignorePostgresError,
  isSubjectToRls,
  LiveFailure,
  mentionsName,
  Pacer,
  setupSql,
  type BoundQuery,
  type Scope,
  type ScopeExpression,
  type Session,
  type StatementSetup,
  type TextRow,
} from '../../postgres/index.js';
import { identifier, parametersIn, subterms } from '../../sql/index.js';
import { scopeMatches } from '../probes/drafts.js';

export interface LiveScope {
  readonly scope: Scope;
  readonly rows: number;
}

export interface Census {
  /** The scopes, with the largest first. */
  readonly scopes: readonly LiveScope[];
  /** The role and settings under which a scope's rows can be read. */
  readonly reader: StatementSetup;
  /** Whether `reader` sees the rows of only one scope at a time. */
  readonly seesOneScope: boolean;
  /** Why the table may have scopes that are not listed. */
  readonly gap?: { readonly message: string; readonly help: string };
}

interface CensusOptions {
  /** The table's rows by its statistics, or 0 if it has none. */
  readonly tableRows: number;
  /** Scopes that the application is known to use. Each may lack some values. */
  readonly known: readonly Scope[];
  /** The share of the budget by which the count must end. */
  readonly until: number;
}

const MOST_SCOPES = 20_000;
/** A table that cannot be counted within the statement timeout is counted from a sample of this many rows. */
const SAMPLED_ROWS = 200_000;
/** Statistics are rough, so a list of scopes that should be whole is believed if it holds this share of their rows. */
const WHOLE_TABLE = 0.9;
const MOST_OTHER_TABLES = 4;
const GROWTH = `SELECT sum(pg_relation_size(oid))::float8 / current_setting('block_size')::int / nullif(sum(relpages), 0) AS growth
  FROM pg_class WHERE oid = ANY ($1::oid[]) AND relkind <> 'p'`;
const HIDDEN_SCOPES_HELP =
  "give --log with a log that shows the application's settings, or connect as a role with BYPASSRLS and name the application's role with --role";

export async function takeCensus(pacer: Pacer, query: BoundQuery, options: CensusOptions): Promise<Census> {
  const { access, table, innerSetup } = query;
  const asConnected = { settings: innerSetup.settings.filter(({ value }) => typeof value === 'string') };
  if (!isSubjectToRls(access, table.oid)) return countAtOnce(pacer, query, asConnected, options);
  if (settingScopes(query).length === 0) {
    const census = await countAtOnce(pacer, query, innerSetup, options);
    return {
      ...census,
      gap: census.gap ?? findFixedSettingGap(query, census, await estimateRows(pacer, query, options)),
    };
  }

  // A policy may let this role see every row. One that reads a missing setting raises an error instead.
  const whole = await countAtOnce(pacer, query, asConnected, options).catch(ignorePostgresError);
  if (whole && whole.scopes.length > 1 && coversTable(whole.scopes, options)) return whole;
  return countOneByOne(pacer, query, options);
}

/** Allows for the pages that the table has gained since its statistics were taken, as the planner does. */
async function estimateRows(
  pacer: Pacer,
  { table }: BoundQuery,
  { tableRows }: CensusOptions,
): Promise<number> {
  const [size] = await pacer.step(() =>
    pacer.session.query<{ growth: number | null }>(GROWTH, [[table.oid, ...table.partitions]]),
  );
  return Math.round(tableRows * Math.max(1, size?.growth ?? 1));
}

/** A setting that has one fixed value may show the role only one tenant's rows. */
function findFixedSettingGap(
  { innerSetup, table }: BoundQuery,
  { scopes }: Census,
  tableRows: number,
): Census['gap'] {
  const own = innerSetup.settings.filter(({ name }) => name.includes('.') && !methodOfSetting(name));
  if (own.length === 0 || scopes.length === 0 || totalRows(scopes) >= tableRows) return undefined;
  const names = list(unique(own.map(({ name }) => name)));
  return {
    message: `with the one value of ${names} that was tried, row-level security shows ${formatInteger(totalRows(scopes))} of about ${count(tableRows, 'row')} of ${table.name}`,
    help: "add the statement under queries in advisor.yaml, and give the setting as { scope: COLUMN } with the tenant's column",
  };
}

async function countAtOnce(
  pacer: Pacer,
  query: BoundQuery,
  reader: StatementSetup,
  { tableRows }: CensusOptions,
): Promise<Census> {
  const census = { reader, seesOneScope: false };
  const { name } = query.table;
  try {
    const scopes = await pacer.step(() => countScopeRows(pacer.session, query, reader, {}));
    if (scopes.length <= MOST_SCOPES) return { ...census, scopes };
    const message = `${name} has more than ${count(MOST_SCOPES, 'tenant')}, and only the largest are listed`;
    const help =
      'give the statement in a config, with a fixed value for each parameter that is not the tenant';
    return { ...census, scopes: scopes.slice(0, MOST_SCOPES), gap: { message, help } };
  } catch (error) {
    const isTooSlow = error instanceof LiveFailure && error.timeout === 'duration';
    if (!isTooSlow || tableRows <= SAMPLED_ROWS) throw error;
    const share = SAMPLED_ROWS / tableRows;
    const scopes = await pacer.step(() => countScopeRows(pacer.session, query, reader, {}, share));
    const message = `${name} took too long to count, so its tenants were found in a sample, which misses small ones`;
    return { ...census, scopes: scopes.slice(0, MOST_SCOPES), gap: { message, help: 'raise --timeout' } };
  }
}

async function countOneByOne(pacer: Pacer, query: BoundQuery, options: CensusOptions): Promise<Census> {
  const { table, innerSetup: reader } = query;
  const settings = settingScopes(query);
  const given = options.known
    .filter((scope) => settings.every(({ sql }) => typeof scope[sql] === 'string'))
    .map((scope) => Object.fromEntries(settings.map(({ sql }) => [sql, scope[sql] ?? null])));
  const elsewhere = await readValuesElsewhere(pacer, query);
  const values = uniqueBy([...given, ...elsewhere.values], (each) => JSON.stringify(each));
  const byValues = new Map<string, LiveScope>();
  let counted = 0;
  for (const value of values) {
    if (pacer.spent >= options.until) break;
    const found = await pacer.step(() => countScopeRows(pacer.session, query, reader, value));
    // A policy may also show shared rows, so the setting's value names the scope. A logged token holds more than that.
    const own = found.length === 1 ? found : found.filter(({ scope }) => scopeMatches(scope, value));
    for (const each of own) byValues.set(JSON.stringify(each.scope), each);
    counted++;
  }
  const scopes = [...byValues.values()].sort((a, b) => b.rows - a.rows);
  const census = { scopes, reader, seesOneScope: true };
  if (counted < values.length) {
    const message = `the time budget ran out after ${formatInteger(counted)} of ${count(values.length, 'tenant')} were counted`;
    return { ...census, gap: { message, help: 'raise --budget' } };
  }
  // The scopes that starve are the small ones, so holding most of the rows does not show that none is missing.
  if (elsewhere.isComplete && coversTable(scopes, options)) return census;
  const tableRows = await estimateRows(pacer, query, options);
  if (tableRows > 0 && totalRows(scopes) >= tableRows) return census;
  const message = `row-level security hides which tenants ${table.name} has, and the ${formatInteger(scopes.length)} that could be named hold ${formatInteger(totalRows(scopes))} of about ${count(tableRows, 'row')}`;
  return { ...census, gap: { message, help: HIDDEN_SCOPES_HELP } };
}

/** The scopes that the application passes in a setting, as a policy reads its tenant. */
function settingScopes({ setup }: BoundQuery): ScopeExpression[] {
  const scopes = setup.settings.flatMap(({ value }) => (typeof value === 'string' ? [] : value));
  return uniqueBy(scopes, ({ sql }) => sql);
}

/**
 * Reads the values that a scope's column may have from the table that it refers to, and from tables that have it too.
 * They are complete only if a foreign key vouches for them, and no policy hides any.
 */
async function readValuesElsewhere(
  pacer: Pacer,
  query: BoundQuery,
): Promise<{ values: Scope[]; isComplete: boolean }> {
  const { table, catalog, access } = query;
  const none = { values: [], isComplete: false };
  const settings = settingScopes(query);
  const [column, other] = table.columns.filter(({ name }) =>
    settings.some(({ sql }) => mentionsName(sql, name)),
  );
  if (!column || other) return none;
  const parents = table.foreignKeys.flatMap(({ columns, parent, parentColumns }) => {
    const source = catalog.tables.find(({ oid }) => oid === parent);
    const name = parentColumns[columns.indexOf(column.name)];
    return source && name ? { source, name } : [];
  });
  const siblings = catalog.tables
    .filter(
      ({ oid, columns }) =>
        !table.partitions.includes(oid) && columns.some(({ name }) => name === column.name),
    )
    .map((source) => ({ source, name: column.name }));

  for (const { source, name } of [...parents, ...siblings].slice(0, MOST_OTHER_TABLES)) {
    const text = `SELECT ${settings.map(({ sql }) => `(${sql})`).join(', ')} FROM (
      SELECT DISTINCT ${identifier(name)} AS ${identifier(column.name)} FROM ${source.sqlName}
      WHERE ${identifier(name)} IS NOT NULL LIMIT ${MOST_SCOPES}) AS ${identifier(table.name)}`;
    const reply = await pacer.step(() => pacer.session.queryText({ text }).catch(ignorePostgresError));
    if (!reply?.rows.length) continue;
    const isParent = parents.some((parent) => parent.source === source);
    return {
      values: reply.rows.map((values) => toScope(settings, values)),
      isComplete: isParent && !isSubjectToRls(access, source.oid) && reply.rows.length < MOST_SCOPES,
    };
  }
  return none;
}

/** Counts the rows that have a vector and a whole scope. With `share`, it reads only that share of the table. */
async function countScopeRows(
  session: Session,
  query: BoundQuery,
  reader: StatementSetup,
  scope: Scope,
  share = 1,
): Promise<LiveScope[]> {
  const { table, column, scopes } = query;
  const values = scopes.map(({ sql }) => `(${sql})`);
  const tested = [
    ...scopes.filter((each) => !canMatchNull(query, each)).map(({ sql }) => `(${sql})`),
    ...(column.notNull ? [] : [identifier(column.name)]),
  ];
  const text = `SELECT ${['count(*)', ...values].join(', ')}
    FROM ${table.sqlName} ${share < 1 ? `TABLESAMPLE SYSTEM (${100 * share})` : ''}
    WHERE ${tested.map((sql) => `${sql} IS NOT NULL`).join(' AND ') || 'true'}
    GROUP BY ${values.map((_, index) => index + 2).join(', ') || '()'} HAVING count(*) > 0
    ORDER BY 1 DESC LIMIT ${MOST_SCOPES + 1}`;
  const { rows } = await session.inRolledBackTransaction(
    () => session.queryText({ text }),
    setupSql(reader, scope, { jit: 'off' }),
  );
  return rows.map(([rows, ...rest]) => ({
    scope: toScope(scopes, rest),
    rows: Math.round(Number(rows) / share),
  }));
}

/** Under IS NOT DISTINCT FROM, the rows with NULL are a scope like any other. */
function canMatchNull({ conditions, parameters }: BoundQuery, { sql }: ScopeExpression): boolean {
  return conditions
    .flatMap(({ term }) => subterms(term))
    .filter((term) => term.kind === 'function' && term.name === 'is distinct from')
    .flatMap(parametersIn)
    .map((number) => parameters[number - 1])
    .some((parameter) => parameter?.kind === 'scope' && parameter.scope.sql === sql);
}

function toScope(scopes: readonly ScopeExpression[], values: Readonly<TextRow>): Scope {
  return Object.fromEntries(scopes.map(({ sql }, index) => [sql, values[index] ?? null]));
}

function coversTable(scopes: readonly LiveScope[], { tableRows }: CensusOptions): boolean {
  return totalRows(scopes) >= WHOLE_TABLE * tableRows;
}

export function totalRows(scopes: readonly LiveScope[]): number {
  return sum(scopes.map(({ rows }) => rows));
}

/** Identifies a scope by its values, whatever the order of its keys and the spacing of the JSON in them. */
export function scopeId({ scopes }: BoundQuery, scope: Scope): string {
  return JSON.stringify(
    scopes.map(({ sql }) => {
      const isJson = sql.startsWith('jsonb_build_object(');
      return isJson ? scope[sql]?.replace(/("(?:[^"\\]|\\.)*")|\s+/g, '$1') : scope[sql];
    }),
  );
}
