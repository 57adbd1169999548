// A corpus shows a changed filter only if it happens to hold a row that the two filters disagree on.
// So each statement that a candidate runs is proved to ask for the same rows as the original.
import { createHash } from 'node:crypto';
import { AdvisorError, methodOfSetting, unique, type Position } from '../core/index.js';
import {
  exactFallback,
  findDependencies,
  inlineRoutines,
  mentionsName,
  visibleRowConditions,
  type BoundQuery,
  type InlinedStatement,
  type Parameter,
  type RowAccess,
} from '../postgres/index.js';
import {
  compareNormalForms,
  compound,
  filterOffset,
  findTable,
  listConditionalSteps,
  mergeSelfJoins,
  normalizeSelect,
  parseSelect,
  positionAt,
  restorePlaceholders,
  subterms,
  type Catalog,
  type Column,
  type ConditionalStep,
  type FilterDifferences,
  type SchemaEnvironment,
  type Search,
  type SearchNormalForm,
  type Source,
  type Term,
} from '../sql/index.js';
import { findAlteredColumns, findRemovals } from './data-changes.js';
import type { Subject } from './subject.js';

export interface FilterChange extends FilterDifferences {
  readonly where: 'statement' | 'fallback';
  readonly position: Position;
  /** Whether it is the application's own fallback, and keeps every condition that may keep scopes apart. */
  readonly mayBeMeant: boolean;
}

interface Outcome extends FilterDifferences {
  readonly keepsScopes?: boolean;
}

/** A statement, and the schema that it runs on. */
interface Version {
  readonly statement: InlinedStatement;
  readonly catalog: Catalog;
  readonly access: RowAccess;
  readonly altered?: readonly Column[];
}

/** One for the statement and one for the fallback, where that is not proved to ask for the original's rows. */
export function findFilterChanges(subject: Subject<BoundQuery>): FilterChange[] {
  const { query, catalog, access } = subject;
  const altered = findAlteredColumns(subject);
  return (['statement', 'fallback'] as const).flatMap((where) => {
    const statement = subject[where];
    if (!statement || isOwnExactFallback(statement.source, query)) return [];
    const {
      lost,
      keepsScopes = false,
      ...outcome
    } = compareWithOriginal({ statement, catalog, access, altered }, query);
    const added = [...outcome.added, ...(where === 'statement' ? findRemovals(subject) : [])];
    if (lost.length + added.length === 0) return [];
    const { whole, source } = statement;
    const shown = (texts: readonly string[]) =>
      unique(texts).map((text) => (/\$\d/.test(text) ? restorePlaceholders(text, query.placeholders) : text));
    const position = whole ? positionAt(whole.script.source, filterOffset(whole)) : positionAt(source, 0);
    const mayBeMeant = keepsScopes && source === query.fallback;
    return { where, lost: shown(lost), added: shown(added), position, mayBeMeant };
  });
}

/** `fallback: exact` in the config says that the application repeats its own search. */
function isOwnExactFallback(source: Source, { fallback, whole }: BoundQuery): boolean {
  return source === fallback && source.generated === true && source.text === exactFallback(whole).text;
}

/** A rewrite that writes a function out must do what that does for any arguments, and not only for the config's. */
function compareWithOriginal(rewrite: Version, query: BoundQuery): Outcome {
  const { catalog, access, session, searchPath, source } = query;
  const gone = query.routines.find(
    ({ name }) => !rewrite.statement.routines.some((each) => each.name === name),
  );
  if (!gone) return compareVersions({ statement: query, catalog, access }, rewrite, query);
  const known = query.known.map(({ type }) => ({ type }));
  let statement;
  try {
    statement = inlineRoutines(source, { catalog, session, searchPath, known, files: [] });
  } catch (error) {
    if (!(error instanceof AdvisorError)) throw error;
    return { lost: [`what ${gone.name} does for other arguments than the config's`], added: [] };
  }
  return compareVersions({ statement, catalog, access }, rewrite, query);
}

function compareVersions(original: Version, rewrite: Version, query: BoundQuery): Outcome {
  const [before, after] = [original.statement, rewrite.statement];
  const inputs = ({ source, innerSetup }: InlinedStatement) =>
    JSON.stringify([source.text, innerSetup.role, [...customSettings(innerSetup)]]);
  if (original.access === rewrite.access && inputs(before) === inputs(after)) return { lost: [], added: [] };

  const [old, now] = [environmentOf(original, query), environmentOf(rewrite, query)];
  const vector = `${query.table.name}.${query.column.name}`;
  const compare = (
    read: (statement: InlinedStatement, environment: SchemaEnvironment) => SearchNormalForm,
    sortedBy: string[],
  ) => {
    const [first, second] = [read(before, old), read(after, now)].map((selection) => ({
      ...selection,
      sortedBy: [...selection.sortedBy, ...sortedBy],
    })) as [SearchNormalForm, SearchNormalForm];
    return compareNormalForms(first, second);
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
  const branches = compareBranches(before, after, old, now);
  return {
    lost: [...parts, ...branches].flatMap(({ lost }) => lost),
    added: [...parts, ...branches].flatMap(({ added }) => added),
    keepsScopes:
      branches.every(({ lost }) => lost.length === 0) &&
      !parts.some(({ lostTerms }) => lostTerms.some((term) => mayBindScope(term, query))),
  };
}

/** Under a role or a custom setting, whatever is not understood may read that. */
function mayBindScope(condition: Term, { parameters, scopes, session }: BoundQuery): boolean {
  const hasIdentity = session.role !== undefined || customSettings(session).size > 0;
  return subterms(condition).some((term) => {
    if (term.kind === 'parameter') return parameters[term.number - 1]?.kind === 'scope';
    if (term.kind === 'column') return scopes.some(({ column }) => column?.name === term.column.name);
    return (
      hasIdentity && (term.kind === 'opaque' || (term.kind === 'function' && term.name === 'current_setting'))
    );
  });
}

function select(
  from: Search | Source,
  environment: SchemaEnvironment,
  setAside?: InlinedStatement['channel'],
): SearchNormalForm {
  const { script, level } =
    'steps' in from
      ? { script: from.script, level: from.steps[0].level }
      : parseSelect(from, () => undefined);
  const selection = normalizeSelect(script, level.select, environment, setAside?.select);
  const searched = selection.members.find(
    ({ use }) => 'steps' in from && use.node === from.column.use.node,
  )?.use;
  return { ...mergeSelfJoins(selection, searched), searched };
}

/** Following a function shows only the branch that the config's values take, so the others are compared one by one. */
function compareBranches(
  before: InlinedStatement,
  after: InlinedStatement,
  old: SchemaEnvironment,
  now: SchemaEnvironment,
): FilterDifferences[] {
  return after.routines.flatMap((routine): FilterDifferences[] => {
    const former = before.routines.find(
      ({ schema, name }) => schema === routine.schema && name === routine.name,
    );
    const isKnown = before.routines.some(({ body }) => body === routine.body);
    if (isKnown || routine.language === 'view') return [];
    const [were, are] = [former ? listConditionalSteps(former) : [], listConditionalSteps(routine)];
    const outline = (branches: readonly ConditionalStep[]) =>
      JSON.stringify(branches.map(({ outline }) => outline));
    if (outline(were) !== outline(are)) return [{ lost: [`the branches of ${routine.name}`], added: [] }];
    return were.flatMap(({ query }, index) => {
      const counterpart = are[index]?.query;
      return query && counterpart ? compareNormalForms(select(query, old), select(counterpart, now)) : [];
    });
  });
}

function environmentOf(
  { statement, catalog, access, altered = [] }: Version,
  { parameters }: BoundQuery,
): SchemaEnvironment {
  const { innerSetup, innerPath } = statement;
  const role = innerSetup.role ?? access.connectedAs;
  const inputs = customSettings(innerSetup);
  for (const { name } of altered) inputs.set(name, 'altered');
  return {
    role,
    findTable: (schema, name) => {
      // Postgres prints policies for the public schema.
      const table = findTable(catalog, [...innerPath, 'public'], schema, name);
      if (!table) return undefined;
      const columns = table.columns.map((each) =>
        altered.includes(each) ? { ...each, isAltered: true } : each,
      );
      return { ...table, columns, conditions: visibleRowConditions(access, table.oid, role) };
    },
    viewColumns: (name) =>
      access.definitions.find((each) => each.name === name && each.columns)?.columns ?? undefined,
    fingerprint: (name) => fingerprint(name, access, role, inputs),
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

/** The settings that a filter can read with current_setting. */
function customSettings({ settings }: InlinedStatement['innerSetup']): Map<string, string> {
  return new Map(
    settings
      .filter(({ name }) => name.includes('.') && !methodOfSetting(name.toLowerCase()))
      .map(({ name, value }) => [
        name.toLowerCase(),
        JSON.stringify(typeof value === 'string' ? value : [value.sql]),
      ]),
  );
}

/** A hash of all that a name leads to: functions, views and policies, and the `inputs` that any of them mentions. */
function fingerprint(
  name: string,
  access: RowAccess,
  role: string,
  inputs: ReadonlyMap<string, string>,
): string {
  const { dependencies } = findDependencies(access, role, { names: [name] });
  const texts = dependencies.map(({ text, traits = '', caller }) => {
    // Only the spaces outside quotes are free to differ.
    const entry = `${traits} ${text}`.replace(/('[^']*')|\s+/g, (_, quoted?: string) => quoted ?? ' ').trim();
    return /current_(user|role)/i.test(entry) ? `${caller.role} ${entry}` : entry;
  });
  const values = [...inputs]
    .filter(([input]) => input === name.toLowerCase() || texts.some((text) => mentionsName(text, input)))
    .map(([input, value]) => `${input} = ${value}`);
  const found = unique([...texts, ...values]).sort();
  return found.length > 0 ? createHash('sha256').update(found.join('\n')).digest('hex') : '';
}
