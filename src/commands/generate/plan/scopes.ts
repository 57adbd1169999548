// Finds the scopes that get an index of their own in production. The scopes of a generated corpus were
// invented by advisor, and must never reach a migration.
import { count, didYouMean, formatInteger, isGeneratedCorpus, list, uniqueBy } from '../../../core/index.js';
import { INVENTED_UUID, readColumnValues, type PreparedProject } from '../../../corpus/index.js';
import { MAX_SCOPES, type Schema, type ScopeValues } from '../../../postgres/index.js';
import { parseCandidate, type Candidate, type Project } from '../../../project/index.js';
import { errorAt, tokenize, type Column } from '../../../sql/index.js';
import { isSingleIndex, type IndexPerScope, type MigrationPlan } from './plan.js';
import { chooseScopes, type ScopeSize } from './scope-sets.js';

/** Matches the two forms of an invented scope: a UUID with advisor's prefix, or a name and a number, as in tenant-3. */
const LOOKS_INVENTED = new RegExp(
  String.raw`(?<![\p{L}\p{N}_-])(?:${INVENTED_UUID}[0-9a-f]{12}|(?<name>[\p{L}\p{N}_]+)-\d+)(?![\p{L}\p{N}_-])`,
  'gu',
);

/** The scopes that the config lists, if it lists any. */
export function listedScopes(
  set: IndexPerScope,
  { realScopes, configError }: Project,
): ScopeValues[] | undefined {
  const namesIn = (key: string) => key.split(',').map((name) => name.trim());
  const refuse = (key: string, message: string, help: string) =>
    configError(['generate', 'scopes', key], message, help);
  const entry = Object.entries(realScopes).find(([key]) => namesIn(key).join() === set.columns.join());
  if (!entry) {
    const misspelt = Object.keys(realScopes).find((key) =>
      didYouMean(namesIn(key).sort().join(), [set.columns.toSorted().join()]),
    );
    if (misspelt === undefined) return undefined;
    throw refuse(
      misspelt,
      `the candidate has no for-each over ${misspelt}`,
      `did you mean ${set.columns.join(', ')}?`,
    );
  }
  const [key, listed] = entry;
  const scopes = listed.map((each) => [each].flat());
  if (scopes.some(({ length }) => length !== set.columns.length)) {
    const message = `each scope needs ${count(set.columns.length, 'value')}`;
    throw refuse(key, message, `give one for ${list(set.columns)}`);
  }
  if (scopes.length > MAX_SCOPES) {
    const message = `there are more than the limit of ${formatInteger(MAX_SCOPES)} scopes`;
    throw refuse(key, message, 'list only the large ones');
  }
  return uniqueBy(scopes, (values) => JSON.stringify(values));
}

/** The scopes that get an index, from the first corpus of exported rows that has any such scope. */
export async function readExportedScopes(
  set: IndexPerScope,
  { corpora, productionRows, liveRows }: Project,
  columns: readonly Column[],
): Promise<{ scopes: ScopeValues[]; file: string } | undefined> {
  const judgedRows = productionRows ?? liveRows.get(set.table.sqlName) ?? 0;
  for (const corpus of corpora) {
    if (corpus.kind !== 'file') continue;
    const ref = corpus.metadata ?? corpus.data;
    const sizes = await countExportedScopes(readColumnValues(corpus, columns, set.columns), judgedRows);
    if (!sizes.some(({ rows }) => rows >= set.minRows)) continue;
    return { scopes: chooseScopes(set, sizes).map(({ values }) => values), file: ref.file };
  }
  return undefined;
}

/** Refuses a second migration for the same per-scope indexes, because its down would also drop those of the first. */
export function checkPerScopeIndexIsNew({ name }: IndexPerScope, { perScope }: Schema): void {
  // The name ends in a hash of the definition. The first release cut the part before that at another length.
  const same = perScope.find(({ standIn }) => standIn.includes(`${name.slice(name.lastIndexOf('_'))}_`));
  if (!same) return;
  const help = 'to bring them up to date, run advisor generate --url URL';
  const message = 'this migration already builds per-scope indexes of that definition';
  throw errorAt(same.ddl.source, 0, message, help);
}

/** The rows may be a sample, so each scope is scaled to its size in a table of `judgedRows`. */
async function countExportedScopes(
  rows: AsyncIterable<readonly (string | null)[]>,
  judgedRows: number,
): Promise<ScopeSize[]> {
  const sizes = new Map<string, number>();
  let total = 0;
  for await (const cells of rows) {
    total++;
    const key = JSON.stringify(cells);
    if (!cells.includes(null)) sizes.set(key, (sizes.get(key) ?? 0) + 1);
  }
  const growth = Math.max(1, judgedRows / total);
  return [...sizes].map(([key, size]) => ({ values: JSON.parse(key) as ScopeValues, rows: size * growth }));
}

/**
 * Adds the planned indexes to the project as one more candidate. A generated corpus takes its first scopes
 * from the values that candidates' indexes name, so the rehearsal then probes the real scopes. Scopes that were
 * chosen by size are left out: they might take every scope of the corpus, and none would be measured without an index.
 */
export function withPlannedScopes({ builds, scopeSets }: MigrationPlan, project: Project): Project {
  const statements = builds
    .filter(isSingleIndex)
    .filter(({ scopeSet }) => !scopeSets.some(({ name }) => name === scopeSet))
    .map(({ table, body }) => `CREATE INDEX ON ${table.sqlName} ${body};`);
  if (statements.length === 0) return project;
  const planned = parseCandidate('', { file: '', text: statements.join('\n') }, []);
  return { ...project, candidates: [...project.candidates, planned] };
}

/** Refuses a candidate that names an invented scope, as copied from a report. A scope that is a number looks the same whether or not it is real, so it is let through. */
export function checkNothingInvented(
  { ddl, replacements, settings }: Candidate,
  prepared: PreparedProject,
): void {
  const { project } = prepared;
  if (!project.corpora.some(isGeneratedCorpus)) return;
  const names = possibleScopeNames(prepared);
  const listed = Object.values(project.realScopes).flat(2);
  const projectSources = [...project.schema.sources, ...project.queries.map(({ source }) => source)];
  const isReal = (value: string) =>
    listed.includes(value) || projectSources.some(({ text }) => text.includes(`'${value}'`));

  for (const source of [...[...ddl, ...settings].map((each) => each.source), ...replacements.values()]) {
    for (const token of tokenize(source).tokens.filter(({ text }) => /^(E?'|\$)/i.test(text))) {
      for (const { 0: value, groups: { name } = {} } of token.text.matchAll(LOOKS_INVENTED)) {
        if (isReal(value) || (name !== undefined && !names.has(name))) continue;
        const help = 'use -- advisor: for-each, or list it under generate.scopes if production has it too';
        const message = `${value} is a tenant that advisor made up for its test rows`;
        throw errorAt(source, token.start, message, help);
      }
    }
  }
}

/** The names that an invented scope can start with: its column or JSON key, or a column that is joined to that one. */
function possibleScopeNames({ queries, schema }: PreparedProject): Set<string> {
  const written = queries.flatMap(({ scopes, whole, source }) => [
    ...scopes.map(({ sql }) => sql),
    (whole?.script.source ?? source).text,
  ]);
  return new Set([
    ...written.flatMap((sql) => sql.match(/[\p{L}\p{N}_]+/gu) ?? []),
    ...schema.catalog.tables.flatMap(({ foreignKeys }) =>
      foreignKeys.flatMap((key) => [...key.columns, ...key.parentColumns]),
    ),
  ]);
}
