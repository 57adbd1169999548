// Proves that a candidate's statement and fallback ask for the same rows as the original. Measuring is not enough,
// because a corpus shows a changed filter only if it happens to hold a row that the two filters disagree on.
import { createHash } from 'node:crypto';
import type { ColumnDef, Node, RangeVar } from 'libpg-query';
import { methodOfSetting, unique, unlessRefused, VECTOR_TYPES, type Position } from '../../core/index.js';
import {
  findDependencies,
  findStatementDependencies,
  inlineRoutines,
  isExactFallback,
  mentionsName,
  visibleRowConditions,
  type BoundQuery,
  type InlinedStatement,
  type Parameter,
  type RowAccess,
  type StatementSetup,
} from '../../postgres/index.js';
import {
  compareNormalForms,
  compound,
  filterOffset,
  findNodes,
  findTable,
  lastNameOf,
  listConditionalSteps,
  mergeSelfJoins,
  normalizeSelect,
  parseSelect,
  positionAt,
  restorePlaceholders,
  subterms,
  type Catalog,
  type Channel,
  type Column,
  type ConditionalStep,
  type FilterDifferences,
  type SchemaEnvironment,
  type Search,
  type SearchNormalForm,
  type Source,
  type Table,
  type Term,
} from '../../sql/index.js';
import type { Subject } from '../probe/subject.js';

/** The conditions that a statement or its fallback lost or added, compared with the original statement. */
export interface FilterChange extends FilterDifferences {
  readonly where: 'statement' | 'fallback';
  readonly position: Position;
  /** True for the application's own fallback, if it keeps every condition that may separate scopes. It may then be wider on purpose. */
  readonly mayBeMeant: boolean;
}

interface FilterComparison extends FilterDifferences {
  /** Whether every condition that may separate scopes is kept. */
  readonly keepsScopes?: boolean;
}

/** A statement, and the schema that it runs on. */
interface StatementVersion {
  readonly statement: InlinedStatement;
  readonly catalog: Catalog;
  readonly access: RowAccess;
  /** The columns whose values the candidate's DDL changed. */
  readonly altered?: readonly Column[];
}

/** In each list, a type holds every value of the types before it, and compares those values in the same way. */
const WIDENINGS = [
  ['int2', 'int4', 'int8'],
  ['varchar', 'text'],
];

/** Returns a change for the statement and one for the fallback, each only if it is not proved to ask for the original's rows. */
export function findFilterChanges(subject: Subject<BoundQuery>): FilterChange[] {
  const { query, catalog, access } = subject;
  const altered = findAlteredColumns(subject);
  const display = (texts: readonly string[]) =>
    unique(texts).map((text) => (/\$\d/.test(text) ? restorePlaceholders(text, query.placeholders) : text));
  return (['statement', 'fallback'] as const).flatMap((where) => {
    const statement = subject[where];
    if (!statement || isConfiguredExactFallback(statement.source, query)) return [];
    const comparison = compareWithOriginal({ statement, catalog, access, altered }, query);
    const lost = display(comparison.lost);
    const added = display([...comparison.added, ...(where === 'statement' ? findDeletions(subject) : [])]);
    if (lost.length + added.length === 0) return [];
    const { whole, source } = statement;
    const position = whole ? positionAt(whole.script.source, filterOffset(whole)) : positionAt(source, 0);
    const mayBeMeant = comparison.keepsScopes === true && source === query.fallback;
    return { where, lost, added, position, mayBeMeant };
  });
}

/** `fallback: exact` in the config says that the application repeats its own search, so there is nothing to compare. */
function isConfiguredExactFallback(source: Source, query: BoundQuery): boolean {
  return source === query.fallback && isExactFallback(source, query);
}

/** A rewrite that replaces a function call by plain SQL must match the function for any arguments, and not only the config's. */
function compareWithOriginal(rewrite: StatementVersion, query: BoundQuery): FilterComparison {
  const { catalog, access, setup, searchPath, source } = query;
  const replaced = query.routines.find(
    ({ name }) => !rewrite.statement.routines.some((each) => each.name === name),
  );
  if (!replaced) return compareVersions({ statement: query, catalog, access }, rewrite, query);
  const typesOnly = query.known.map(({ type }) => ({ type }));
  const context = { catalog, setup, searchPath, known: typesOnly, files: [] };
  const statement = unlessRefused(() => inlineRoutines(source, context));
  if (!statement || statement.unfollowed) {
    return { lost: [`what ${replaced.name} does for other arguments than the config's`], added: [] };
  }
  return compareVersions({ statement, catalog, access }, rewrite, query);
}

function compareVersions(
  original: StatementVersion,
  rewrite: StatementVersion,
  query: BoundQuery,
): FilterComparison {
  const before = original.statement;
  const after = rewrite.statement;
  const identity = ({ source, innerSetup }: InlinedStatement) =>
    JSON.stringify([source.text, innerSetup.role, [...customSettings(innerSetup)]]);
  if (original.access === rewrite.access && identity(before) === identity(after)) {
    return { lost: [], added: [] };
  }

  const oldSchema = createEnvironment(original, query);
  const newSchema = createEnvironment(rewrite, query);
  const vectorColumn = `${query.table.name}.${query.column.name}`;
  const sortedByVector = (form: SearchNormalForm) => ({
    ...form,
    sortedBy: [...form.sortedBy, vectorColumn],
  });
  const compareSearches = (old: Search | Source, now: Search | Source) =>
    compareNormalForms(sortedByVector(normalize(old, oldSchema)), sortedByVector(normalize(now, newSchema)));
  const oldWhole = before.whole ?? before.source;
  const newWhole = after.whole ?? after.source;
  // If a search's rows are fused or grouped afterwards, the search and the rest of the statement are compared separately.
  const parts =
    before.channel && after.channel
      ? [
          compareSearches(before.channel.search, after.channel.search),
          compareNormalForms(
            normalize(oldWhole, oldSchema, before.channel),
            normalize(newWhole, newSchema, after.channel),
          ),
        ]
      : [compareSearches(oldWhole, newWhole)];
  const branches = compareBranches(before, after, oldSchema, newSchema);
  return {
    lost: [...parts, ...branches].flatMap(({ lost }) => lost),
    added: [...parts, ...branches].flatMap(({ added }) => added),
    keepsScopes:
      branches.every(({ lost }) => lost.length === 0) &&
      !parts.some(({ lostTerms }) => lostTerms.some((term) => maySeparateScopes(term, query))),
  };
}

/** If the query sets a role or a custom setting, any expression that is not understood is assumed to read it. */
function maySeparateScopes(condition: Term, { parameters, scopes, setup }: BoundQuery): boolean {
  const hasIdentity = setup.role !== undefined || customSettings(setup).size > 0;
  return subterms(condition).some((term) => {
    if (term.kind === 'parameter') return parameters[term.number - 1]?.kind === 'scope';
    if (term.kind === 'column') return scopes.some(({ column }) => column?.name === term.column.name);
    return (
      hasIdentity && (term.kind === 'opaque' || (term.kind === 'function' && term.name === 'current_setting'))
    );
  });
}

/** Brings a SELECT into the form in which two can be compared. The search in `setAside` is left out of it. */
function normalize(
  from: Search | Source,
  environment: SchemaEnvironment,
  setAside?: Channel,
): SearchNormalForm {
  const { script, level } =
    'steps' in from
      ? { script: from.script, level: from.steps[0].level }
      : parseSelect(from, () => undefined);
  const form = normalizeSelect(script, level.select, environment, setAside?.select);
  const searched = form.members.find(({ use }) => 'steps' in from && use.node === from.column.use.node)?.use;
  return { ...mergeSelfJoins(form, searched), searched };
}

/** Inlining a function shows only the branch that the config's values take, so a changed function's branches are compared one by one. */
function compareBranches(
  before: InlinedStatement,
  after: InlinedStatement,
  oldSchema: SchemaEnvironment,
  newSchema: SchemaEnvironment,
): FilterDifferences[] {
  return after.routines.flatMap((routine): FilterDifferences[] => {
    const isUnchanged = before.routines.some(({ body }) => body === routine.body);
    if (isUnchanged || routine.language === 'view') return [];
    const former = before.routines.find(
      ({ schema, name }) => schema === routine.schema && name === routine.name,
    );
    const oldBranches = former ? listConditionalSteps(former) : [];
    const newBranches = listConditionalSteps(routine);
    const outline = (branches: readonly ConditionalStep[]) =>
      JSON.stringify(branches.map(({ outline }) => outline));
    if (outline(oldBranches) !== outline(newBranches)) {
      return [{ lost: [`the branches of ${routine.name}`], added: [] }];
    }
    return oldBranches.flatMap(({ query }, index) => {
      const rewritten = newBranches[index]?.query;
      return query && rewritten
        ? compareNormalForms(normalize(query, oldSchema), normalize(rewritten, newSchema))
        : [];
    });
  });
}

/** Tells the comparison what the names and parameters in one version of a statement refer to. */
function createEnvironment(
  { statement, catalog, access, altered = [] }: StatementVersion,
  { parameters }: BoundQuery,
): SchemaEnvironment {
  const { innerSetup, innerPath } = statement;
  const role = innerSetup.role ?? access.connectedAs;
  const inputs = customSettings(innerSetup);
  for (const { name } of altered) inputs.set(name, 'altered');
  return {
    role,
    findTable: (schema, name) => {
      // Postgres prints a policy without the schema of a table in public, so public is always searched.
      const table = findTable(catalog, [...innerPath, 'public'], schema, name);
      if (!table) return undefined;
      const columns = table.columns.map((each) =>
        altered.includes(each) ? { ...each, isAltered: true } : each,
      );
      return { ...table, columns, conditions: visibleRowConditions(access, table.oid, role) };
    },
    viewColumns: (name) =>
      access.definitions.find((each) => each.name === name && each.columns)?.columns ?? undefined,
    fingerprint: (name) => hashDependencies(name, access, role, inputs),
    parameter: (number) => {
      const parameter = parameters[number - 1];
      if (!parameter) return { kind: 'parameter', number };
      const first = parameters.findIndex((each) => each === parameter || areAlwaysEqual(each, parameter));
      return compound('cast', parameter.type, { kind: 'parameter', number: first + 1 });
    },
  };
}

/** A value in the config is only an example, so two parameters with the same example value are not taken as equal. */
function areAlwaysEqual(a: Parameter, b: Parameter): boolean {
  if (a.kind === 'scope' && b.kind === 'scope') return a.scope.sql === b.scope.sql;
  return a.kind === 'vector' && b.kind === 'vector';
}

/** Returns the application's own settings, such as app.tenant, which a filter can read with current_setting. */
function customSettings({ settings }: StatementSetup): Map<string, string> {
  return new Map(
    settings
      .filter(({ name }) => name.includes('.') && !methodOfSetting(name.toLowerCase()))
      .map(({ name, value }) => [
        name.toLowerCase(),
        JSON.stringify(typeof value === 'string' ? value : [value.sql]),
      ]),
  );
}

/** Hashes the functions, views and policies that a name depends on, and the `inputs` that any of them mentions. */
function hashDependencies(
  name: string,
  access: RowAccess,
  role: string,
  inputs: ReadonlyMap<string, string>,
): string {
  const { dependencies } = findDependencies(access, role, { names: [name] });
  const texts = dependencies.map(({ text, traits = '', caller }) => {
    // Whitespace is ignored, except inside string literals.
    const entry = `${traits} ${text}`.replace(/('[^']*')|\s+/g, (_, quoted?: string) => quoted ?? ' ').trim();
    return /current_(user|role)/i.test(entry) ? `${caller.role} ${entry}` : entry;
  });
  const values = [...inputs]
    .filter(([input]) => input === name.toLowerCase() || texts.some((text) => mentionsName(text, input)))
    .map(([input, value]) => `${input} = ${value}`);
  const found = unique([...texts, ...values]).sort();
  return found.length > 0 ? createHash('sha256').update(found.join('\n')).digest('hex') : '';
}

/**
 * Returns the columns, other than vectors, whose values the candidate's DDL overwrites or makes compare differently.
 * A filter on such a column can find other rows, although its text is the same.
 */
function findAlteredColumns({ query, catalog, ddl }: Subject<BoundQuery>): Column[] {
  if (ddl.length === 0) return [];
  const writes = ddl.flatMap(({ node }) => findColumnWrites(node));
  return catalog.tables.flatMap((table) => {
    const former = findTable(query.catalog, [], table.schema, table.name);
    const partitions = catalog.tables.filter(({ oid }) => table.partitions.includes(oid));
    const written = writes.filter(({ relation }) => partitions.some((each) => isNamedBy(each, relation)));
    return table.columns.filter((column) => {
      const old = former?.columns.find(({ name }) => name === column.name);
      if (!old || [...VECTOR_TYPES, 'bit'].includes(old.type)) return false;
      return !holdsSameValues(old, column) || written.some(({ name }) => name === column.name);
    });
  });
}

/** For each table that the statement reads and the candidate deletes rows from, returns the added condition that this amounts to. */
function findDeletions({ query, catalog, access, statement, ddl }: Subject<BoundQuery>): string[] {
  const nodes = ddl.map(({ node }) => node);
  const targets = [
    ...findNodes(nodes, 'DeleteStmt').map(({ relation }) => relation),
    ...findNodes(findNodes(nodes, 'TruncateStmt'), 'RangeVar'),
  ];
  if (targets.length === 0) return [];
  const context = { catalog, access, searchPath: query.searchPath, role: query.setup.role };
  const { tables, dependencies } = findStatementDependencies(statement.source, context);
  const read = new Set(
    catalog.tables.filter(
      ({ oid, name }) => tables.includes(oid) || dependencies.some(({ text }) => mentionsName(text, name)),
    ),
  );
  // A table also loses rows by a delete from one of its partitions, or from a table that its foreign keys refer to.
  for (const { partitions, foreignKeys } of read) {
    const related = [...partitions, ...foreignKeys.map(({ parent }) => parent)];
    for (const table of catalog.tables) if (related.includes(table.oid)) read.add(table);
  }
  const affected = [...read].filter((table) => targets.some((target) => isNamedBy(table, target)));
  return unique(affected.map(({ name }) => `only the rows that are not deleted from ${name}`));
}

function holdsSameValues(old: Column, now: Column): boolean {
  const isWider = WIDENINGS.some(
    (types) => types.includes(old.type) && types.indexOf(now.type) > types.indexOf(old.type),
  );
  const isLonger = now.type === 'varchar' && (now.width ?? Infinity) >= (old.width ?? Infinity);
  const fits = now.width === null || now.width === old.width || isLonger;
  return old.collation === now.collation && (old.type === now.type || isWider) && fits;
}

/** Returns the columns that a statement updates, drops or converts with an expression. */
function findColumnWrites(node: Node): { relation?: RangeVar; name?: string }[] {
  const updated = findNodes(node, 'UpdateStmt').flatMap(({ relation, targetList = [] }) =>
    targetList.flatMap((each) => ('ResTarget' in each ? { relation, name: each.ResTarget.name } : [])),
  );
  const { relation, cmds } = 'AlterTableStmt' in node ? node.AlterTableStmt : {};
  const replaced = findNodes(cmds, 'AlterTableCmd').filter(
    ({ subtype, name, def }) =>
      subtype === 'AT_DropColumn' ||
      (subtype === 'AT_AlterColumnType' && def && 'ColumnDef' in def && isComputed(def.ColumnDef, name)),
  );
  return [...updated, ...replaced.map(({ name }) => ({ relation, name }))];
}

/** Whether the USING clause of ALTER COLUMN ... TYPE does more than cast the column itself. */
function isComputed({ raw_default: using }: ColumnDef, name: string | undefined): boolean {
  const value = using && 'TypeCast' in using ? using.TypeCast.arg : using;
  return value !== undefined && !('ColumnRef' in value && lastNameOf(value.ColumnRef.fields) === name);
}

function isNamedBy({ schema, name }: Table, { schemaname = schema, relname }: RangeVar = {}): boolean {
  return schemaname === schema && relname === name;
}
