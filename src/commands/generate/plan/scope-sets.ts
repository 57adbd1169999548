// A set of per-scope indexes, the rule for which scopes belong in it, and how that rule is recorded. It is recorded
// in a comment on each index, so that a later run needs nothing but the database.
import { at, count } from '../../../core/index.js';
import { parseDeclaredIndexes, type ForEachDdl, type ScopeValues } from '../../../postgres/index.js';
import { formatForEachDirective } from '../../../project/index.js';
import {
  findNodes,
  memberName,
  printName,
  scopeIndexName,
  tokenize,
  withoutScopeLabel,
  type Source,
} from '../../../sql/index.js';
import { oneLineLiteral, qualifiedName } from '../sql-text.js';
import { fillIndexTemplate, type IndexPerScope, type SingleIndex } from './plan.js';

export interface ScopeSet extends IndexPerScope {
  /** The id of the report in which the rule was measured. */
  readonly report: string;
  /** How many migrations have brought the set up to date since the one that built it. */
  readonly update: number;
  /** The set as production has it before the migration, which the down migration restores. */
  readonly previous?: ScopeSet;
}

export interface ScopeSize {
  readonly values: ScopeValues;
  readonly rows: number;
}

/**
 * A scope that has an index counts as this many times its size. So it keeps the index until it has shrunk to half the
 * threshold, or a scope of twice its size needs its place, and no index comes and goes as a scope hovers at a limit.
 */
const INCUMBENT_WEIGHT = 2;
const ORIGIN = /^Report (\S+), update (\d+)\.$/m;

/** Picks the scopes that should have an index, with the largest first. One always does, to carry the set's comment. */
export function chooseScopes(
  { minRows, maxScopes }: IndexPerScope,
  scopes: readonly ScopeSize[],
  hasIndex: (values: ScopeValues) => boolean = () => false,
): ScopeSize[] {
  return scopes
    .map((scope) => ({ scope, weight: scope.rows * (hasIndex(scope.values) ? INCUMBENT_WEIGHT : 1) }))
    .sort((a, b) => b.weight - a.weight)
    .filter(({ weight }, place) => place === 0 || weight >= minRows)
    .slice(0, maxScopes)
    .map(({ scope }) => scope)
    .sort((a, b) => b.rows - a.rows);
}

export function indexForScope(set: IndexPerScope, values: ScopeValues): SingleIndex {
  const { schema, name, table } = set;
  const body = fillIndexTemplate(set, (column) => oneLineLiteral(at(values, column)));
  return { kind: 'one', schema, name: scopeIndexName(name, values), table, body, scopeSet: name };
}

/** Makes a test of whether a scope has its index among those of the given names. */
export function scopesIndexedBy(
  { name: set }: IndexPerScope,
  names: readonly string[],
): (values: ScopeValues) => boolean {
  const present = new Set(names.map((name) => withoutScopeLabel(set, name)));
  return (values) => present.has(memberName(set, values));
}

/** The set as a for-each directive and its statement, each on one line. */
export function declareScopeSet(set: IndexPerScope): string[] {
  const { name, table, minRows, maxScopes, columns } = set;
  const body = fillIndexTemplate(set, (column) => `:'${at(columns, column).replaceAll("'", "''")}'`);
  return [
    formatForEachDirective({ columns: columns.map(printName), minRows, maxScopes }),
    `CREATE INDEX ${printName(name)} ON ${table.sqlName} ${body};`,
  ];
}

/** Says how many scopes have an index, and how large the others are. */
export function describeCoverage(indexed: number, largestUnindexed: number): string {
  const rest =
    largestUnindexed > 0
      ? `the largest scope without one has ${count(largestUnindexed, 'row')}`
      : 'no scope is without one';
  return `That makes ${count(indexed, 'index', 'indexes')}, and ${rest}.`;
}

export function toForEachDdl(set: IndexPerScope): ForEachDdl {
  return at(parseDeclaredIndexes(asComments(set.name, declareScopeSet(set))), 0);
}

export function scopeSetLabel(set: ScopeSet): string {
  return [...declareScopeSet(set), `Report ${set.report}, update ${set.update}.`].join('\n');
}

/** Reads what `scopeSetLabel` wrote. Any other comment gives no set. */
export function parseScopeSetLabel(index: string, comment: string): ScopeSet[] {
  const [, report, update] = ORIGIN.exec(comment) ?? [];
  if (report === undefined) return [];
  const declared = parseScopeSets(asComments(`the comment on ${index}`, comment.split('\n')));
  return declared.map((set) => ({ ...set, report, update: Number(update) }));
}

/** Reads the sets that a migration declares. A declaration does not tell a table's partitions. */
export function parseScopeSets(file: Source): IndexPerScope[] {
  return parseDeclaredIndexes(file).map(({ source, node, forEach, variables }) => {
    const { idxname = '', relation } = at(findNodes(node, 'IndexStmt'), 0);
    const using = tokenize(source).tokens.find(({ keyword }) => keyword === 'USING')?.start ?? 0;
    const template = variables.flatMap(({ start, column }, index) => [
      source.text.slice(variables[index - 1]?.end ?? using, start),
      forEach.columns.indexOf(column),
    ]);
    const { schemaname: schema = '', relname = '' } = relation ?? {};
    return {
      kind: 'per-scope',
      schema,
      name: idxname,
      table: { sqlName: qualifiedName({ schema, name: relname }) },
      template: [...template, source.text.slice(variables.at(-1)?.end ?? using)],
      ...forEach,
    };
  });
}

function asComments(file: string, lines: readonly string[]): Source {
  return { file, text: lines.map((line) => `-- ${line}`).join('\n') };
}
