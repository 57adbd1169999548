// Lists what a pull request changes about one statement, so that a finding can point at the line that caused it.
import { unique, type Position } from '../../core/index.js';
import type { BoundQuery } from '../../postgres/index.js';
import { positionOfKey } from '../../project/index.js';
import {
  hasIndex,
  isDeclared,
  isVectorIndex,
  parameterNumber,
  restorePlaceholders,
  type Index,
} from '../../sql/index.js';
import type { Side } from './pull-request.js';
import {
  diffStatements,
  findChangedLine,
  isOnChangedLine,
  type ChangedFile,
  type StatementDifference,
} from './text-diff.js';

export interface Difference {
  readonly kind:
    'fallback' | 'setting' | 'parameter' | 'vector-index' | 'statement' | 'policy' | 'index' | 'schema';
  /** A phrase that completes the sentence "This change ...". */
  readonly text: string;
  readonly position: Position | undefined;
  /** The index that was built or dropped, if the difference is about one. */
  readonly index?: Index;
}

/** One statement on both sides. */
interface QueryVersions {
  readonly base: Side;
  readonly head: Side;
  readonly before: BoundQuery;
  readonly after: BoundQuery;
  readonly files: readonly ChangedFile[];
}

const MAX_QUOTE_LENGTH = 60;

/** The differences that are likeliest to change the statement's results come first. */
export function findDifferences(
  name: string,
  base: Side,
  head: Side,
  files: readonly ChangedFile[],
): Difference[] {
  const [before, after] = [base, head].map(({ queries }) => queries.find((query) => query.name === name));
  if (!before || !after) return [];
  const versions = { base, head, before, after, files };
  const indexes = diffIndexes(versions);
  const statement = diffStatement(versions);
  return [
    ...diffFallback(versions),
    ...diffSettings(versions),
    ...diffParameters(versions),
    ...indexes.filter(({ kind }) => kind === 'vector-index'),
    ...statement,
    ...(statement.length === 0 ? diffPolicies(versions) : []),
    ...indexes.filter(({ kind }) => kind === 'index'),
    ...files.slice(0, 1).map((file): Difference => ({
      kind: 'schema',
      text: `${file.isNew ? 'adds' : file.source ? 'edits' : 'deletes'} ${file.file}`,
      position: findChangedLine([file], [after.table.name, /\S/]) ?? { file: file.file },
    })),
  ];
}

/** Compares two lists of indexes by their definitions, so that a renamed index is neither dropped nor built. */
export function diffIndexLists<T extends Index>(before: readonly T[], after: readonly T[]) {
  return {
    dropped: before.filter((index) => !hasIndex(after, index)),
    built: after.filter((index) => !hasIndex(before, index)),
  };
}

function diffStatement(versions: QueryVersions): Difference[] {
  const { before, after } = versions;
  const own = diffStatements(before.source, after.source);
  if (own.length > 0) {
    return own.map((rewrite) => ({
      kind: 'statement',
      text: describeEdit(rewrite, before, after),
      position: rewrite.position,
    }));
  }
  // An inlined function or view contains SQL that advisor wrote, so an edit to one is located but not quoted.
  const text = `redefines ${after.routines.at(-1)?.name ?? `a view that ${after.name} reads`}`;
  if (!before.whole || !after.whole) {
    const bodies = ({ routines }: typeof after) => routines.map(({ body }) => body).join();
    return bodies(before) === bodies(after)
      ? []
      : [{ kind: 'statement', text, position: findRoutineEdit(versions) }];
  }
  return diffStatements(before.whole.script.source, after.whole.script.source).map(({ position }) => ({
    kind: 'statement',
    text,
    position: isOnChangedLine(position, versions.files) ? position : findRoutineEdit(versions),
  }));
}

function findRoutineEdit({ after, files }: QueryVersions): Position | undefined {
  return findChangedLine(files, [...after.routines.map(({ name }) => name).reverse(), /\bview\b/i]);
}

function diffFallback({ base, head, before, after }: QueryVersions): Difference[] {
  const [old, now] = [base, head].map(
    ({ project }) => project.queries.find(({ name }) => name === after.name)?.fallback,
  );
  if (typeof old === 'object' && typeof now === 'object') {
    return diffStatements(old, now).map((rewrite) => ({
      kind: 'fallback',
      text: `${describeEdit(rewrite, before, after)} in the fallback`,
      position: rewrite.position,
    }));
  }
  if (old === now) return [];
  const text = `${old ? (now ? 'replaces' : 'removes') : 'adds'} the fallback of ${after.name}`;
  return [
    { kind: 'fallback', text, position: positionOfKey(head.project, ['queries', after.name, 'fallback']) },
  ];
}

function diffSettings(versions: QueryVersions): Difference[] {
  const { head, before, after, files } = versions;
  const inForce = ({ innerSetup }: BoundQuery, name: string) => {
    const setting = innerSetup.settings.findLast((each) => each.name === name);
    return (
      setting && {
        ...setting,
        value: typeof setting.value === 'string' ? setting.value : setting.value.label,
      }
    );
  };
  const atKey = (key: string) => positionOfKey(head.project, ['queries', after.name, key]);
  const names = unique(
    [before, after].flatMap(({ innerSetup }) => innerSetup.settings.map(({ name }) => name)),
  );

  const changed = names.flatMap((name) => {
    const old = inForce(before, name);
    const now = inForce(after, name);
    if (old?.value === now?.value) return [];
    return {
      text: now
        ? `sets ${name} to ${now.value}${old ? `, from ${old.value}` : ''}`
        : `no longer sets ${name}`,
      position:
        findChangedLine(files, [name]) ??
        (before.innerSettings.has(name) ? findRoutineEdit(versions) : undefined) ??
        now?.errorAt('', '').position ??
        atKey('settings'),
    };
  });
  const { role } = after.setup;
  if (before.setup.role !== role) {
    changed.push({ text: `runs ${after.name} as ${role ?? 'no role'}`, position: atKey('role') });
  }
  if (after.prepared && !before.prepared) {
    changed.push({ text: `prepares ${after.name}`, position: atKey('prepared') });
  }
  return changed.map((each) => ({ kind: 'setting', ...each }));
}

function diffParameters({ head, before, after }: QueryVersions): Difference[] {
  const keys = Object.keys(head.project.config.queries[after.name]?.params ?? {});
  return after.placeholders.flatMap(({ key, label }, index): Difference[] => {
    const old = before.parameters[before.placeholders.findIndex((each) => each.key === key)];
    const now = after.parameters[index];
    if (old?.kind !== 'value' || now?.kind !== 'value' || old.value === now.value) return [];
    const written = keys.find((each) => parameterNumber(each, after.placeholders) === index + 1) ?? key;
    return [
      {
        kind: 'parameter',
        text: `sets ${label} to ${abbreviate(now.value ?? 'NULL')}, from ${abbreviate(old.value ?? 'NULL')}`,
        position: positionOfKey(head.project, ['queries', after.name, 'params', written]),
      },
    ];
  });
}

function diffIndexes({ base, head, before, after, files }: QueryVersions): Difference[] {
  const indexesOn = ({ schema }: Side, { table }: BoundQuery) =>
    schema.catalog.indexes.filter((index) => index.table === table.oid && isDeclared(index));
  const { dropped, built } = diffIndexLists(indexesOn(base, before), indexesOn(head, after));

  const difference = (verb: string, index: Index, patterns: (string | RegExp)[]): Difference => ({
    kind: isVectorIndex(index) ? 'vector-index' : 'index',
    text: `${verb} ${index.name}`,
    position: findChangedLine(files, patterns),
    index,
  });
  const isRebuilt = ({ name }: Index) =>
    [dropped, built].every((each) => each.some((index) => index.name === name));
  return [
    ...built.map((index) => {
      const keywords = isVectorIndex(index) ? [index.operatorClass, index.method] : [];
      const verb = isRebuilt(index) ? 'redefines' : 'builds';
      return difference(verb, index, [...keywords, index.name, /index/i]);
    }),
    ...dropped
      .filter((index) => !isRebuilt(index))
      .map((index) => difference('drops', index, [index.name, /drop\s*index/i, ...index.columns])),
  ];
}

function diffPolicies({ before, after, files }: QueryVersions): Difference[] {
  const [old, now] = [before, after].map(({ conditions }) =>
    JSON.stringify(conditions.map(({ text }) => text)),
  );
  if (old === now || before.setup.role !== after.setup.role) return [];
  const position = findChangedLine(files, [
    /policy|row level security|security.(definer|invoker)|bypassrls|superuser/i,
  ]);
  return [{ kind: 'policy', text: `alters the row-level security that binds ${after.name}`, position }];
}

function describeEdit(
  { removed, added }: StatementDifference,
  before: BoundQuery,
  after: BoundQuery,
): string {
  const shown = (sql: string, { placeholders }: BoundQuery) =>
    `"${abbreviate(restorePlaceholders(sql, placeholders))}"`;
  if (!added) return `takes out ${shown(removed, before)}`;
  return removed
    ? `turns ${shown(removed, before)} into ${shown(added, after)}`
    : `adds ${shown(added, after)}`;
}

function abbreviate(text: string): string {
  const line = text.replace(/\s+/g, ' ');
  return line.length > MAX_QUOTE_LENGTH ? `${line.slice(0, MAX_QUOTE_LENGTH)}...` : line;
}
