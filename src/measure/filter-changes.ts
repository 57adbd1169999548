// A corpus shows a changed filter only if it happens to hold a row that the two filters disagree on.
// So each statement that a candidate runs is proved to ask for the same rows as the original.
import { createHash } from 'node:crypto';
import { unique } from '../collections.js';
import { AdvisorError, type Position } from '../errors.js';
import { exactFallback } from '../query/bind.js';
import { follow, type Followed } from '../query/follow.js';
import type { BoundQuery, Parameter } from '../query/query.js';
import { branchesOf, type Branch } from '../routines/branches.js';
import { isBound, policyConditions, type Access } from '../sandbox/access.js';
import { findTable, type Catalog } from '../sandbox/catalog.js';
import { compareSelections, type Differences, type Searched } from '../sql/equivalence.js';
import { inOwnStyle } from '../sql/numbering.js';
import { readSelection, type Environment } from '../sql/read-selection.js';
import { filterOffset, parseSelect, type Search } from '../sql/search.js';
import { mergeRejoined } from '../sql/selection.js';
import { positionAt, type Source } from '../sql/source.js';
import { compound } from '../sql/term.js';
import { escapeRegExp } from '../words.js';
import type { Subject } from './subject.js';

export interface FilterChange extends Differences {
  readonly where: 'statement' | 'fallback';
  readonly position: Position;
}

/** A statement, and the schema that it runs on. */
interface Version {
  readonly statement: Followed;
  readonly catalog: Catalog;
  readonly access: Access;
}

/** One for the statement and one for the fallback, where that is not proved to ask for the original's rows. */
export function findFilterChanges(subject: Subject<BoundQuery>): FilterChange[] {
  const { query, catalog, access } = subject;
  return (['statement', 'fallback'] as const).flatMap((where) => {
    const statement = subject[where];
    if (!statement || isOwnExactFallback(statement.source, query)) return [];
    const { lost, added } = compareWithOriginal({ statement, catalog, access }, query);
    if (lost.length + added.length === 0) return [];
    const { whole, source } = statement;
    const shown = (texts: readonly string[]) =>
      unique(texts).map((text) => (/\$\d/.test(text) ? inOwnStyle(text, query.placeholders) : text));
    const position = whole ? positionAt(whole.script.source, filterOffset(whole)) : positionAt(source, 0);
    return { where, lost: shown(lost), added: shown(added), position };
  });
}

/** `fallback: exact` in the config says that the application repeats its own search. */
function isOwnExactFallback(source: Source, { fallback, whole }: BoundQuery): boolean {
  return source === fallback && source.generated === true && source.text === exactFallback(whole).text;
}

/** A rewrite that writes a function out must do what that does for any arguments, and not only for the config's. */
function compareWithOriginal(rewrite: Version, query: BoundQuery): Differences {
  const { catalog, access, session, searchPath, source } = query;
  const gone = query.routines.find(
    ({ name }) => !rewrite.statement.routines.some((each) => each.name === name),
  );
  if (!gone) return compareVersions({ statement: query, catalog, access }, rewrite, query);
  const known = query.known.map(({ type }) => ({ type }));
  let statement;
  try {
    statement = follow(source, { catalog, session, searchPath, known, files: [] });
  } catch (error) {
    if (!(error instanceof AdvisorError)) throw error;
    return { lost: [`what ${gone.name} does for other arguments than the config's`], added: [] };
  }
  return compareVersions({ statement, catalog, access }, rewrite, query);
}

function compareVersions(original: Version, rewrite: Version, query: BoundQuery): Differences {
  const [before, after] = [original.statement, rewrite.statement];
  const inputs = ({ source, innerSession }: Followed) =>
    JSON.stringify([source.text, innerSession.role, [...customSettings(innerSession)]]);
  if (original.access === rewrite.access && inputs(before) === inputs(after)) return { lost: [], added: [] };

  const [old, now] = [environmentOf(original, query), environmentOf(rewrite, query)];
  const vector = `${query.table.name}.${query.column.name}`;
  const compare = (read: (statement: Followed, environment: Environment) => Searched, sortedBy: string[]) => {
    const [first, second] = [read(before, old), read(after, now)].map((selection) => ({
      ...selection,
      sortedBy: [...selection.sortedBy, ...sortedBy],
    })) as [Searched, Searched];
    return compareSelections(first, second);
  };
  // A search whose rows are fused or grouped afterwards is compared apart from the rest of its statement.
  const parts =
    before.channel && after.channel
      ? [
          compare(
            ({ channel, source }, environment) => select(channel?.search ?? source, environment),
            [vector],
          ),
          compare(
            ({ whole, channel, source }, environment) => select(whole ?? source, environment, channel),
            [],
          ),
        ]
      : [compare(({ whole, source }, environment) => select(whole ?? source, environment), [vector])];
  parts.push(...compareBranches(before, after, old, now));
  return { lost: parts.flatMap(({ lost }) => lost), added: parts.flatMap(({ added }) => added) };
}

function select(from: Search | Source, environment: Environment, setAside?: Followed['channel']): Searched {
  const { script, level } =
    'steps' in from
      ? { script: from.script, level: from.steps[0].level }
      : parseSelect(from, () => undefined);
  const selection = readSelection(script, level.select, environment, setAside?.select);
  const searched = selection.members.find(
    ({ use }) => 'steps' in from && use.node === from.column.use.node,
  )?.use;
  return { ...mergeRejoined(selection, searched), searched };
}

/** Following a function shows only the branch that the config's values take, so the others are compared one by one. */
function compareBranches(
  before: Followed,
  after: Followed,
  old: Environment,
  now: Environment,
): Differences[] {
  return after.routines.flatMap((routine): Differences[] => {
    const former = before.routines.find(
      ({ schema, name }) => schema === routine.schema && name === routine.name,
    );
    const isKnown = before.routines.some(({ body }) => body === routine.body);
    if (isKnown || routine.language === 'view') return [];
    const [were, are] = [former ? branchesOf(former) : [], branchesOf(routine)];
    const outline = (branches: readonly Branch[]) => JSON.stringify(branches.map(({ outline }) => outline));
    if (outline(were) !== outline(are)) return [{ lost: [`the branches of ${routine.name}`], added: [] }];
    return were.flatMap(({ query }, index) => {
      const counterpart = are[index]?.query;
      return query && counterpart ? compareSelections(select(query, old), select(counterpart, now)) : [];
    });
  });
}

function environmentOf({ statement, catalog, access }: Version, { parameters }: BoundQuery): Environment {
  const { innerSession, innerPath } = statement;
  const role = innerSession.role ?? access.connectedAs;
  const settings = customSettings(innerSession);
  return {
    role,
    findTable: (schema, name) => {
      // Postgres prints policies for the public schema.
      const table = findTable(catalog, [...innerPath, 'public'], schema, name);
      return table && { ...table, conditions: visibleRows(access, table.oid, role) };
    },
    viewColumns: (name) =>
      access.definitions.find((each) => each.name === name && each.columns)?.columns ?? undefined,
    fingerprint: (name) => fingerprint(name, access, role, settings),
    parameter: (number) => {
      const own = parameters[number - 1];
      if (!own) return { kind: 'parameter', number };
      const first = parameters.findIndex((each) => each === own || haveOneValue(each, own));
      return compound('cast', own.type, { kind: 'parameter', number: first + 1 });
    },
  };
}

/** A value in the config is only an example, so two parameters that have the same one may still differ. */
function haveOneValue(a: Parameter, b: Parameter): boolean {
  if (a.kind === 'scope' && b.kind === 'scope') return a.scope.sql === b.scope.sql;
  return a.kind === 'vector' && b.kind === 'vector';
}

/** Under row-level security with no policy for it, a role sees nothing. */
function visibleRows(access: Access, table: number, role: string): string[] {
  const conditions = policyConditions(access, table, role);
  return conditions.length === 0 && isBound(access, table, role) ? ['false'] : conditions;
}

/** The settings that a filter can read with current_setting. */
function customSettings({ settings }: Followed['innerSession']): Map<string, string> {
  return new Map(
    settings
      .filter(({ name }) => name.includes('.') && !/^(hnsw|ivfflat)\./i.test(name))
      .map(({ name, value }) => [
        name.toLowerCase(),
        JSON.stringify(typeof value === 'string' ? value : [value.sql]),
      ]),
  );
}

/** A hash of all that a name leads to: functions, views, policies and settings, and whatever their text names in turn. */
function fingerprint(
  name: string,
  access: Access,
  caller: string,
  settings: ReadonlyMap<string, string>,
): string {
  const found = new Set<string>();
  const visit = (isNamed: (name: string) => boolean, role: string, readsTables: boolean): void => {
    const follow = (text: string, runsAs: string) => {
      // Only the spaces outside quotes are free to differ.
      const entry = text.replace(/('[^']*')|\s+/g, (_, quoted?: string) => quoted ?? ' ').trim();
      const key = /current_(user|role)/i.test(entry) ? `${runsAs} ${entry}` : entry;
      found.add(key);
      if (visited.has(`${runsAs} ${entry}`)) return;
      visited.add(`${runsAs} ${entry}`);
      visit((each) => mentions(entry, each), runsAs, true);
    };
    for (const [setting, value] of settings) if (isNamed(setting)) found.add(`${setting} = ${value}`);
    for (const { name, traits, body, runsAs } of access.definitions) {
      if (isNamed(name)) follow(`${traits} ${body}`, runsAs ?? role);
    }
    for (const { oid, name } of readsTables ? access.security : []) {
      const conditions = isNamed(name) ? visibleRows(access, oid, role) : [];
      if (conditions.length > 0) follow(`${name} WHERE ${conditions.join(' AND ')}`, role);
    }
  };
  const visited = new Set<string>();
  visit((each) => each.toLowerCase() === name.toLowerCase(), caller, false);
  return found.size > 0
    ? createHash('sha256')
        .update([...found].sort().join('\n'))
        .digest('hex')
    : '';
}

function mentions(text: string, name: string): boolean {
  return (
    text.toLowerCase().includes(name.toLowerCase()) &&
    new RegExp(`(?<!\\w)${escapeRegExp(name)}(?!\\w)`, 'i').test(text)
  );
}
