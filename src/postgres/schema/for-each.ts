// Statements under a `for-each` directive, which run once for each scope that is large enough.
//
// A candidate may hold one, and so may a migration that `advisor generate` wrote. Such a migration looks for its
// scopes when it runs, and finds none in an empty sandbox. So it also declares its indexes in a comment. From that
// comment the schema gets one stand-in index for lint to see, and each corpus gets the real indexes once it has rows.
import { at, formatInteger } from '../../core/index.js';
import { parseCandidate, type Ddl, type ForEach } from '../../project/index.js';
import {
  applyEdits,
  errorAt,
  identifier,
  literal,
  scopeIndexName,
  syntheticSource,
  tokenize,
  type Source,
} from '../../sql/index.js';
import { readSampleValue } from '../catalog/tables.js';
import { rethrowAtSource } from '../errors.js';
import { liveValues } from '../mask/boundary.js';
import type { Scope } from '../query/query.js';
import type { Database } from '../sandbox/database.js';
import type { Session } from '../session.js';

export type ForEachDdl = Ddl & { readonly forEach: ForEach };

/** One scope of a for-each, as a value for each of its columns. */
export type ScopeValues = readonly string[];

/** A set of per-scope indexes that a migration declares. */
export interface PerScopeIndexes {
  readonly ddl: ForEachDdl;
  /** The name of the stand-in index. */
  readonly standIn: string;
}

/** How much larger production's table is than a seeded one. */
export interface TableGrowth {
  /** It is at least 1. Each scope is taken to grow by this factor too, unless it is among `inflatedScopes`. */
  readonly growth: number;
  /** The scopes whose share of the seeded rows is `inflation` times their share in production. */
  readonly inflatedScopes: readonly { readonly scope: Scope; readonly inflation: number }[];
}

export const NO_GROWTH: TableGrowth = { growth: 1, inflatedScopes: [] };

/** Each index costs every query on its table a lock and planning time, and at about 6,000 the lock table is full. */
export const MAX_SCOPES = 2000;
/** The limit that suggest proposes, and that holds where none was measured. So many indexes add about 0.6 ms of planning to every query. */
export const DEFAULT_MAX_SCOPES = 100;

const DECLARATION = /^[ \t]*(?:--|\/\/|#) (advisor: for-each .*)\n[ \t]*(?:--|\/\/|#) (CREATE INDEX .*)$/gm;
const DECLARATION_HELP = 'restore the comment as advisor generate wrote it';

export function hasForEach(ddl: Ddl): ddl is ForEachDdl {
  return ddl.forEach !== undefined;
}

/** How many times its share in production a scope has of the seeded rows. */
export function scopeInflation({ inflatedScopes }: TableGrowth, scope: Scope): number {
  const matches = (own: Scope) => Object.entries(own).every(([sql, value]) => scope[sql] === value);
  return Math.max(1, inflatedScopes.find((each) => matches(each.scope))?.inflation ?? 1);
}

/** The factor by which a scope grows when its table grows by `growth`. */
export function scopeGrowth({ inflation }: { readonly inflation: number }, growth: number): number {
  return Math.max(1, growth / inflation);
}

/** Reads the scopes that would have enough rows for a for-each statement in production's table, largest first. */
export async function readForEachScopes(
  session: Session,
  { source, forEach }: ForEachDdl,
  table: string,
  production: TableGrowth,
): Promise<ScopeValues[]> {
  const columns = forEach.columns.map(identifier).join(', ');
  const limit = Math.min(forEach.maxScopes ?? Infinity, MAX_SCOPES + 1);
  const text = `SELECT count(*), ${columns} FROM ${table} WHERE (${columns}) IS NOT NULL
    GROUP BY ${columns} HAVING count(*) >= ${Math.ceil(forEach.minRows / production.growth)} ORDER BY count(*) DESC, ${columns} LIMIT ${limit}`;
  const { rows } = await session
    .queryText({ text })
    .catch(rethrowAtSource(source, 'for-each takes columns of the indexed table', null));
  if (rows.length > MAX_SCOPES) {
    const message = `for-each found more than the limit of ${formatInteger(MAX_SCOPES)} scopes`;
    throw errorAt(source, 0, message, 'raise min-rows');
  }
  const scopes = rows.flatMap(([seeded, ...cells]) => {
    const values = cells.map((value) => value ?? '');
    const scope = Object.fromEntries(
      forEach.columns.map((name, index) => [identifier(name), at(values, index)]),
    );
    const growth = scopeGrowth({ inflation: scopeInflation(production, scope) }, production.growth);
    return Math.round(growth * Number(seeded)) >= forEach.minRows ? [values] : [];
  });
  liveValues()?.noteForEach(forEach.columns, scopes);
  return scopes;
}

/** Fills in a for-each statement's variables with one scope's values. */
export function statementForScope({ source, forEach, variables }: ForEachDdl, values: ScopeValues): Source {
  const edits = variables.map((variable) => {
    const value = values[forEach.columns.indexOf(variable.column)] ?? '';
    // The space keeps an E'...' literal apart from a word before it.
    return { ...variable, text: ` ${variable.as === 'literal' ? literal(value) : identifier(value)}` };
  });
  return { ...source, text: applyEdits(source.text, edits) };
}

/** Returns the table of a CREATE INDEX, quoted, and qualified only if the statement qualifies it. */
export function indexedTable({ node }: Ddl): string | undefined {
  const relation = 'IndexStmt' in node ? node.IndexStmt.relation : undefined;
  return relation && [relation.schemaname ?? [], relation.relname ?? []].flat().map(identifier).join('.');
}

/** Reads the sets of per-scope indexes that a migration declares in its comments. */
export function parseDeclaredIndexes(file: Source): ForEachDdl[] {
  return [...file.text.matchAll(DECLARATION)].flatMap(({ 1: directive = '', 2: statement = '', index }) => {
    const declaration = syntheticSource(file, index, `-- ${directive}\n${statement}`);
    return parseCandidate(file.file, declaration, []).ddl.filter(hasForEach);
  });
}

/** Creates a stand-in for each set of per-scope indexes that a file declares. */
export async function createStandInIndexes(database: Database, file: Source): Promise<PerScopeIndexes[]> {
  const sets = [];
  for (const ddl of parseDeclaredIndexes(file)) {
    const values = [];
    for (const column of ddl.forEach.columns) {
      const sample = readSampleValue(database, indexedTable(ddl) ?? '', identifier(column));
      values.push((await sample.catch(rethrowAtSource(ddl.source, DECLARATION_HELP, null))) ?? '');
    }
    await createScopeIndex(database, ddl, values);
    sets.push({ ddl, standIn: indexNameForScope(ddl, values) });
  }
  return sets;
}

/** Builds the per-scope indexes that the migrations would have built in production's table. Returns the milliseconds taken. */
export async function buildPerScopeIndexes(
  database: Database,
  sets: readonly Pick<PerScopeIndexes, 'ddl'>[],
  production: TableGrowth,
): Promise<number> {
  let elapsedMs = 0;
  for (const { ddl } of sets) {
    for (const values of await readForEachScopes(database, ddl, indexedTable(ddl) ?? '', production)) {
      elapsedMs += await createScopeIndex(database, ddl, values);
    }
  }
  return elapsedMs;
}

async function createScopeIndex(database: Database, ddl: ForEachDdl, values: ScopeValues): Promise<number> {
  const statement = statementForScope(ddl, values);
  const { tokens } = tokenize(statement);
  const name = at(tokens, tokens.findIndex(({ keyword }) => keyword === 'INDEX') + 1);
  const text = applyEdits(statement.text, [
    { ...name, text: `IF NOT EXISTS ${identifier(indexNameForScope(ddl, values))}` },
  ]);
  return (await database.send({ text }).catch(rethrowAtSource(ddl.source, DECLARATION_HELP, null))).elapsedMs;
}

function indexNameForScope({ node }: ForEachDdl, values: ScopeValues): string {
  return scopeIndexName(('IndexStmt' in node && node.IndexStmt.idxname) || '', values);
}
