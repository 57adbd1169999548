// Where a migration's scopes come from. Those of a generated corpus were invented, and must stay out of it.
import { at } from '../../collections.js';
import { isSameName, readHeader } from '../../corpus/csv-rows.js';
import { readCsv } from '../../corpus/csv.js';
import type { Groundwork } from '../../corpus/groundwork.js';
import { AdvisorError } from '../../errors.js';
import { readCandidate, type Candidate } from '../../project/candidate.js';
import type { Project } from '../../project/project.js';
import type { FileRef } from '../../project/text-file.js';
import { MAX_SCOPES, type ScopeValues } from '../../sandbox/for-each.js';
import type { Schema } from '../../sandbox/schema.js';
import { INVENTED_UUID } from '../../seed/options.js';
import { memberName } from '../../sql/index-names.js';
import { tokenize } from '../../sql/parse.js';
import { errorAt } from '../../sql/source.js';
import { count, integer, list } from '../../words.js';
import { text } from '../sql-text.js';
import { bodyFor, isOne, type IndexPerScope, type OneIndex, type Plan } from './plan.js';

export interface KnownScopes {
  readonly indexes: readonly OneIndex[];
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
  if (!entry) return undefined;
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
      `there are more than the limit of ${integer(MAX_SCOPES)} scopes`,
      'list only the large ones',
    );
  }
  return { indexes: indexesFor(set, scopes), origin: 'generate.scopes' };
}

/** An index for each scope that is large enough in the user's own rows. */
export async function exportedScopes(
  set: IndexPerScope,
  { corpora }: Project,
): Promise<KnownScopes | undefined> {
  for (const corpus of corpora) {
    const scopes = corpus.kind === 'file' ? await largeScopesIn(corpus.csv, set) : [];
    if (corpus.kind === 'file' && scopes.length > 0) {
      return { indexes: indexesFor(set, scopes), origin: corpus.csv.file };
    }
  }
  return undefined;
}

export function noScopesError({ columns }: IndexPerScope, format: string, file: string): AdvisorError {
  const key = columns.join(', ');
  const cause = `a ${format} migration cannot look up each ${key} when it runs, and the scopes that were measured are not known to be production's`;
  return new AdvisorError(cause, {
    position: { file },
    help: `give --as psql for a script that can, or list the real ones under generate.scopes in the config and evaluate again`,
  });
}

/** A second migration's way back would take the first one's indexes along. */
export function checkIsNew({ name }: IndexPerScope, { perScope }: Schema): void {
  const same = perScope.find(({ standIn }) => standIn.startsWith(`${name}_`));
  if (!same) return;
  const help = 'to index the scopes that have grown since, run this migration again, or a copy of it';
  throw errorAt(same.ddl.source, 0, "this migration already builds the candidate's per-scope indexes", help);
}

/** Refuses an index for a scope that was copied from a report on generated rows. A plain number cannot be told. */
export function checkNothingInvented({ ddl }: Candidate, { project, queries }: Groundwork): void {
  if (!project.corpora.some(({ kind }) => kind === 'adversarial' || kind === 'realistic')) return;
  const real = Object.values(project.realScopes).flat(2);
  const names = queries.flatMap(({ scopes }) =>
    scopes.flatMap(({ sql }) => sql.match(/[\p{L}\p{N}_]+/gu) ?? []),
  );
  const invented = new RegExp(
    `(?<![\\w-])((${names.join('|') || '$^'})-\\d+|${INVENTED_UUID}[0-9a-f]{12})(?![\\w-])`,
    'g',
  );
  for (const { source } of ddl) {
    for (const token of tokenize(source).tokens.filter((each) => /^(E?'|\$)/i.test(each.text))) {
      const value = token.text.match(invented)?.find((each) => !real.includes(each));
      if (value === undefined) continue;
      const help = 'use -- advisor: for-each, or list it under generate.scopes if production has it too';
      throw errorAt(
        source,
        token.start,
        `${value} is a scope that was invented for a generated corpus`,
        help,
      );
    }
  }
}

function indexesFor(set: IndexPerScope, scopes: readonly ScopeValues[]): OneIndex[] {
  const byName = new Map(scopes.map((values) => [memberName(set.name, values), values]));
  return [...byName].map(([name, values]) => {
    const body = bodyFor(set, (column) => text(at(values, column)));
    return { kind: 'one', schema: set.schema, name, table: set.table, body };
  });
}

async function largeScopesIn(csv: FileRef, { columns, minRows }: IndexPerScope): Promise<ScopeValues[]> {
  const header = await readHeader(csv);
  const positions = columns.map((column) =>
    header.fields.findIndex((field) => isSameName(column, field ?? '')),
  );
  if (positions.includes(-1)) return [];
  const sizes = new Map<string, number>();
  for await (const { line, fields } of readCsv(csv)) {
    const values = positions.map((position) => fields[position] ?? null);
    const key = JSON.stringify(values);
    if (line !== header.line && !values.includes(null)) sizes.set(key, (sizes.get(key) ?? 0) + 1);
  }
  return [...sizes].flatMap(([key, rows]) => (rows >= minRows ? [JSON.parse(key) as ScopeValues] : []));
}

/** Generated rows lead with the scopes that candidates index by name. So the rehearsal uses the real ones. */
export function leadingWith({ builds }: Plan, project: Project): Project {
  const statements = builds
    .filter(isOne)
    .map(({ table, body }) => `CREATE INDEX ON ${table.sqlName} ${body};`);
  if (statements.length === 0) return project;
  const planned = readCandidate('', { file: '', text: statements.join('\n') }, []);
  return { ...project, candidates: [...project.candidates, planned] };
}
