// Where a migration's scopes come from. Those of a generated corpus were invented, and must stay out of it.
import { AdvisorError, at, count, didYouMean, formatInteger, list } from '../../../core/index.js';
import { readColumnValues } from '../../../corpus/index.js';
import { MAX_SCOPES, type Schema, type ScopeValues } from '../../../postgres/index.js';
import { parseCandidate, type Project } from '../../../project/index.js';
import { errorAt, memberName, type Column } from '../../../sql/index.js';
import { evaluateAgainHelp } from '../evidence.js';
import { oneLineLiteral } from '../sql-text.js';
import {
  fillIndexTemplate,
  isSingleIndex,
  type IndexPerScope,
  type MigrationPlan,
  type SingleIndex,
} from './plan.js';

export interface KnownScopes {
  readonly indexes: readonly SingleIndex[];
  /** Where they were read. */
  readonly origin: string;
}

/** An index for each scope that the config lists, if it lists any. */
export function listedScopes(
  set: IndexPerScope,
  { realScopes, configError }: Project,
): KnownScopes | undefined {
  const namesIn = (key: string) => key.split(',').map((name) => name.trim());
  const entry = Object.entries(realScopes).find(([key]) => namesIn(key).join() === set.columns.join());
  if (!entry) {
    const meant = set.columns.join(', ');
    const slip = Object.keys(realScopes).find((key) =>
      didYouMean(namesIn(key).sort().join(), [set.columns.toSorted().join()]),
    );
    if (slip === undefined) return undefined;
    throw configError(['generate', 'scopes', slip], `no for-each goes by ${slip}`, `did you mean ${meant}?`);
  }
  const [key, listed] = entry;
  const refuse = (message: string, help: string) => configError(['generate', 'scopes', key], message, help);
  const scopes = listed.map((each) => [each].flat());
  if (scopes.some(({ length }) => length !== set.columns.length)) {
    throw refuse(
      `each scope needs ${count(set.columns.length, 'value')}`,
      `give one for ${list(set.columns)}`,
    );
  }
  if (scopes.length > MAX_SCOPES) {
    throw refuse(
      `there are more than the limit of ${formatInteger(MAX_SCOPES)} scopes`,
      'list only the large ones',
    );
  }
  return { indexes: indexesFor(set, scopes), origin: 'generate.scopes' };
}

/** An index for each scope that is large enough in the user's own rows. */
export async function readExportedScopes(
  set: IndexPerScope,
  { corpora }: Project,
  columns: readonly Column[],
): Promise<KnownScopes | undefined> {
  for (const corpus of corpora) {
    if (corpus.kind !== 'file') continue;
    const ref = corpus.metadata ?? corpus.data;
    const scopes = await largeScopesIn(readColumnValues(corpus, columns, set.columns), set);
    if (scopes.length > 0) return { indexes: indexesFor(set, scopes), origin: ref.file };
  }
  return undefined;
}

export function noScopesError({ columns }: IndexPerScope, format: string, file: string): AdvisorError {
  const key = columns.join(', ');
  const cause = `the ${format} format cannot look up each ${key} when it runs, and the scopes that were measured are not known to be production's`;
  return new AdvisorError(cause, {
    position: { file },
    help: `give --as psql for a script that can, or list the real ones under generate.scopes in the config and ${evaluateAgainHelp(file)}`,
  });
}

/** A second migration's way back would take the first one's indexes along. */
export function checkPerScopeIndexIsNew({ name }: IndexPerScope, { perScope }: Schema): void {
  const same = perScope.find(({ standIn }) => standIn.startsWith(`${name}_`));
  if (!same) return;
  const help =
    'for more scopes, repeat its up in a copy whose down is empty, with a lower threshold if need be';
  throw errorAt(
    same.ddl.source,
    0,
    'this migration already builds per-scope indexes of that definition',
    help,
  );
}

function indexesFor(set: IndexPerScope, scopes: readonly ScopeValues[]): SingleIndex[] {
  const byName = new Map(scopes.map((values) => [memberName(set.name, values), values]));
  return [...byName].map(([name, values]) => {
    const body = fillIndexTemplate(set, (column) => oneLineLiteral(at(values, column)));
    return { kind: 'one', schema: set.schema, name, table: set.table, body };
  });
}

async function largeScopesIn(
  rows: AsyncIterable<readonly (string | null)[]>,
  { minRows, maxScopes }: IndexPerScope,
): Promise<ScopeValues[]> {
  const sizes = new Map<string, number>();
  for await (const cells of rows) {
    const key = JSON.stringify(cells);
    if (!cells.includes(null)) sizes.set(key, (sizes.get(key) ?? 0) + 1);
  }
  const large = [...sizes].filter(([, rows]) => rows >= minRows);
  const taken = maxScopes ? large.sort(([, a], [, b]) => b - a).slice(0, maxScopes) : large;
  return taken.map(([key]) => JSON.parse(key) as ScopeValues);
}

/** Generated rows lead with the scopes that candidates index by name. So the rehearsal uses the real ones. */
export function withPlannedScopes({ builds }: MigrationPlan, project: Project): Project {
  const statements = builds
    .filter(isSingleIndex)
    .map(({ table, body }) => `CREATE INDEX ON ${table.sqlName} ${body};`);
  if (statements.length === 0) return project;
  const planned = parseCandidate('', { file: '', text: statements.join('\n') }, []);
  return { ...project, candidates: [...project.candidates, planned] };
}
