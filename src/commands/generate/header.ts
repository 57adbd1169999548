import {
  at,
  count,
  formatBytes,
  formatDuration,
  formatScore,
  indexMethod,
  isListMethod,
  list,
  minBy,
  sum,
  unique,
  uniqueBy,
  type ApplicationChange,
} from '../../core/index.js';
import type { Candidate } from '../../project/index.js';
import { oneLine } from '../../report/index.js';
import type { ReportEntry, SourceReport } from './evidence.js';
import { indexBody, type IndexSet, type MigrationPlan } from './plan/plan.js';
import type { IndexSizes } from './sizing.js';

const WRITTEN_BY = 'written by advisor generate from report';

export interface MigrationFacts {
  readonly evidence: SourceReport;
  readonly entry: ReportEntry;
  readonly candidate: Candidate;
  readonly plan: MigrationPlan;
  readonly sizings: readonly IndexSizes[];
  readonly application: readonly ApplicationChange[];
  readonly notes: readonly string[];
}

const PROJECTED_ROWS = 1_000_000;
/** A graph's build time grows with this power of its rows: see docs/benchmarks.md. */
const GROWTH = 1.25;

/** What a reviewer needs before reading any SQL, as paragraphs. */
export function migrationHeader({
  evidence,
  entry,
  plan,
  sizings,
  application,
  notes,
}: MigrationFacts): string[] {
  const corpora = uniqueBy(evidence.corpora, ({ name }) => name).map(
    ({ name, rows }) => `${name} (${count(rows, 'row')})`,
  );
  const table = [
    rowOf('', ['recall', 'fill', 'p95']),
    figuresOf('before', at(evidence.candidates, 0)),
    figuresOf('after', entry),
  ];
  const prose = [
    `Recall and fill are those of the worst slice in ${count(evidence.provenance.builds, 'build')} of ${list(corpora)}.`,
    application.length > 0
      ? `They hold only once the application changes too: ${list(application.map(inBrief))}.`
      : [],
    actionsOf(plan)
      .map((action) => `It ${action}.`)
      .join(' '),
    `Locks: ${locksOf(plan)}`,
    sizings.flatMap((sizing) => costOf(sizing, plan)),
    notes,
  ];
  return [
    ...[migrationSignature(entry, evidence), ...forcedNote(entry)].map(oneLine),
    table.join('\n'),
    ...prose.flat().map(oneLine),
  ];
}

/** The first words of a migration, by which it is known again. */
export function migrationSignature({ name }: ReportEntry, { id }: SourceReport): string {
  return `The candidate ${name}, ${WRITTEN_BY} ${id}.`;
}

export function isWrittenByAdvisor(migration: string): boolean {
  return unwrapComment(migration).includes(unwrapComment(WRITTEN_BY));
}

/** A header's words, without the line ends and comment marks that wrapping has put between them. */
export function unwrapComment(text: string): string {
  return text.replace(/[\s/-]/g, '');
}

export function forcedNote({ verdict, reason }: ReportEntry): string[] {
  return verdict === 'pass' ? [] : [`FORCED: its verdict was ${verdict}, since ${reason}.`];
}

function figuresOf(title: string, { recall, fill, fillIfFlipped, p95Ms }: ReportEntry): string {
  const row = rowOf(title, [formatScore(recall ?? 0), formatScore(fill ?? 0), formatDuration(p95Ms ?? 0)]);
  const flipped = formatScore(fillIfFlipped ?? 0);
  return flipped === formatScore(fill ?? 0)
    ? row
    : `${row}  (fill ${flipped} once the planner takes the vector index)`;
}

function rowOf(title: string, cells: readonly string[]): string {
  return title.padEnd(6) + cells.map((cell) => cell.padStart(10)).join('');
}

function inBrief({ kind, query, sql }: ApplicationChange): string {
  if (kind === 'setting') return `${sql.replace(/;$/, '')} before ${query}`;
  return kind === 'statement' ? `${query} rewritten` : `an exact fallback for ${query}`;
}

function actionsOf({ builds, drops, additions, replacements, settings }: MigrationPlan): string[] {
  const nameOf = (set: IndexSet) =>
    set.kind === 'one' ? set.name : `an index for each large ${set.columns.join(', ')}`;
  const namesOf = (sets: readonly IndexSet[]) =>
    sets.length > 4
      ? [count(sets.length, 'index', 'indexes')]
      : sets.toSorted((a, b) => a.kind.localeCompare(b.kind)).map(nameOf);
  const objects = {
    adds: additions.map(({ name }) => name),
    builds: namesOf(builds),
    replaces: replacements.map(({ name }) => name),
    sets: unique(settings.map(({ name, to }) => `${name} to ${to.database ?? ''}`)),
    drops: namesOf(drops),
  };
  return Object.entries(objects).flatMap(([verb, names]) =>
    names.length > 0 ? `${verb} ${list(names)}` : [],
  );
}

function locksOf({ tables, builds, drops }: MigrationPlan): string {
  if (tables.length === 0) return 'none on any table.';
  const usual = `SHARE UPDATE EXCLUSIVE on ${list(tables.map(({ sqlName }) => sqlName))}. Reads and writes go on; other DDL and VACUUM wait.`;
  return [...builds, ...drops].some(({ table }) => table.partitions)
    ? `${usual} To attach or drop a partitioned index takes ACCESS EXCLUSIVE for a moment, which holds up reads too. Each such statement gives up after 5 s.`
    : usual;
}

function costOf({ tables, buildMs }: IndexSizes, { builds }: MigrationPlan): string[] {
  const bytes = sum(tables.map(({ builtBytes }) => builtBytes));
  const { table, rows } = minBy(tables, ({ builtBytes }) => -builtBytes);
  if (bytes === 0) return [];
  if (rows === 0) return [`Build: not measured, since no corpus has rows in ${table.sqlName}.`];

  const measured = `Build: ${formatDuration(buildMs)} and ${formatBytes(bytes)}, measured on ${count(rows, 'row')} of ${table.sqlName}.`;
  if (rows >= PROJECTED_ROWS) return [measured];
  const listMethod = builds.map((set) => /^USING (\w+)/.exec(indexBody(set))?.[1]).find(isListMethod);
  if (listMethod) {
    return [
      `${measured} At that size an ${indexMethod(listMethod).label} index is mostly its lists, so nothing follows for a larger table.`,
    ];
  }
  const scale = PROJECTED_ROWS / rows;
  const minutes = (buildMs * scale ** GROWTH) / 60_000;
  const time = minutes < 1 ? 'under a minute' : `about ${count(Number(minutes.toPrecision(1)), 'minute')}`;
  const space = formatBytes(Number((bytes * scale).toPrecision(2))).replace('.0 ', ' ');
  return [
    `${measured} Estimated for a million rows, on one such core and with enough memory: ${time} and ${space}.`,
  ];
}
