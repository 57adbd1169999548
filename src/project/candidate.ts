import type { Node } from 'libpg-query';
import { BASELINE, didYouMean, list, type AdvisorError } from '../core/index.js';
import { errorAt, isServerWide, type Source } from '../sql/index.js';
import {
  buildMemoryIn,
  readSetting,
  settingIn,
  type CandidateSetting,
  type QueryOutline,
} from './candidate-setting.js';
import { parseCandidateStatements, type ForEachVariable } from './candidate-statements.js';
import { classifyChanges } from './changes.js';
import type { ForEach } from './directive.js';
import { numberRewrite } from './statement-limits.js';

export interface Ddl {
  readonly source: Source;
  readonly node: Node;
  readonly forEach?: ForEach;
  readonly variables: readonly ForEachVariable[];
}

/** One proposed change. The project as it stands is the candidate that changes nothing. */
export interface Candidate {
  readonly name: string;
  readonly source?: Source;
  readonly ddl: readonly Ddl[];
  readonly settings: readonly CandidateSetting[];
  /** The maintenance_work_mem that it asks for. */
  readonly buildMemory?: string;
  readonly fallback: boolean;
  /** Rewritten statements, by the name of the query that each replaces. */
  readonly replacements: ReadonlyMap<string, Source>;
  /** Why the file could not be read as a candidate. */
  readonly problem?: AdvisorError;
}

export const baseline: Candidate = {
  name: BASELINE,
  ddl: [],
  settings: [],
  fallback: false,
  replacements: new Map(),
};

export function parseCandidate(name: string, source: Source, outlines: readonly QueryOutline[]): Candidate {
  const queries = outlines.map((query) => query.name);
  const { statements, fallback } = parseCandidateStatements(source);

  const ddl: Ddl[] = [];
  const settings: CandidateSetting[] = [];
  const replacements = new Map<string, Source>();
  for (const { source: own, node, directive, variables } of statements) {
    const forEach = directive?.kind === 'for-each' ? directive.forEach : undefined;
    checkVariables(own, variables, forEach);

    if (directive?.kind === 'only') {
      if (!node || !('VariableSetStmt' in node)) {
        throw errorAt(
          source,
          directive.offset,
          'this only is not above a SET',
          'put it just before a SET LOCAL',
        );
      }
      settings.push(...readSetting(own, node, [namedQuery(source, directive, outlines)]));
    } else if (directive?.kind === 'replaces') {
      const { name, placeholders } = replacedQuery(source, directive, outlines, replacements);
      replacements.set(name, numberRewrite({ source: own }, placeholders, name));
    } else if (node && settingIn(node)) {
      settings.push(...readSetting(own, node, outlines));
    } else if (node && !('TransactionStmt' in node)) {
      ddl.push(checkDdl({ source: own, node, forEach, variables }, queries));
    }
  }

  const candidate = {
    name,
    source,
    ddl,
    settings,
    buildMemory: statements.flatMap(({ node }) => (node && buildMemoryIn(node)) ?? []).at(-1),
    replacements,
    fallback,
  };
  if (classifyChanges(candidate).length === 0) {
    throw errorAt(source, 0, 'the file changes nothing', 'add DDL, a SET LOCAL or a directive');
  }
  return candidate;
}

function checkVariables(
  source: Source,
  variables: readonly ForEachVariable[],
  forEach: ForEach | undefined,
): void {
  const stray = variables.find(({ column }) => !forEach?.columns.includes(column));
  if (stray) {
    const help = `put -- advisor: for-each ${stray.column} above the statement`;
    throw errorAt(source, stray.start, `nothing gives a value to ${stray.column}`, help);
  }
  const unused = forEach?.columns.find((name) => !variables.some(({ column }) => column === name));
  if (unused) {
    throw errorAt(source, 0, `the statement would be the same for each ${unused}`, `use :'${unused}' in it`);
  }
}

function replacedQuery(
  source: Source,
  { query, offset }: { query: string; offset: number },
  outlines: readonly QueryOutline[],
  replaced: ReadonlyMap<string, Source>,
): QueryOutline {
  if (replaced.has(query)) {
    throw errorAt(source, offset, `${query} is replaced twice`, 'keep one of the statements');
  }
  return namedQuery(source, { query, offset }, outlines);
}

function namedQuery(
  source: Source,
  { query, offset }: { query: string; offset: number },
  outlines: readonly QueryOutline[],
): QueryOutline {
  const found = outlines.find(({ name }) => name === query);
  if (found) return found;
  const queries = outlines.map(({ name }) => name);
  const help = didYouMean(query, queries) ?? `the config has ${list(queries)}`;
  throw errorAt(source, offset, `there is no query named ${query}`, help);
}

function checkDdl(ddl: Ddl, queries: readonly string[]): Ddl {
  if ('SelectStmt' in ddl.node) {
    const help = `put -- advisor: replaces ${queries[0] ?? 'QUERY'} above a rewritten statement`;
    throw errorAt(ddl.source, 0, 'this SELECT replaces nothing', help);
  }
  if (isServerWide(ddl.node)) {
    const help = 'a candidate changes one database; write a setting as SET LOCAL';
    throw errorAt(ddl.source, 0, 'this statement would change the whole server', help);
  }
  return ddl;
}

export function ddlKey({ ddl }: Candidate): string {
  return JSON.stringify(ddl.map(({ source, forEach }) => [source.text, forEach]));
}
