// The comment at the top of a migration: the measurements behind it, what it does, its locks and its cost.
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
  type CandidateReport,
  type Report,
} from '../../core/index.js';
import type { Candidate } from '../../project/index.js';
import { describeAtSize, oneLine } from '../../report/index.js';
import { indexBody, type IndexSet, type MigrationPlan } from './plan/plan.js';
import type { IndexSizes } from './rehearse.js';
import type { SourceReport } from './source-report.js';

const WRITTEN_BY = 'written by advisor generate from report';

export interface MigrationFacts {
  readonly report: SourceReport;
  /** The candidate's results in that report. */
  readonly reported: CandidateReport;
  /** Why the candidate is unproven, if the report or the rehearsal found it so. */
  readonly doubt: string | undefined;
  readonly candidate: Candidate;
  readonly plan: MigrationPlan;
  readonly indexSizes: readonly IndexSizes[];
  readonly application: readonly ApplicationChange[];
  readonly notes: readonly string[];
}

const PROJECTED_ROWS = 1_000_000;
/** The build time of a graph index grows with this power of its rows. docs/benchmarks.md has the measurements. */
const BUILD_TIME_EXPONENT = 1.25;

/** The header's paragraphs, without comment marks. */
export function migrationHeader(facts: MigrationFacts): string[] {
  const { report, reported, doubt, plan, indexSizes, application, notes } = facts;
  const corpora = uniqueBy(report.corpora, ({ name }) => name).map(
    ({ name, rows }) => `${name} (${count(rows, 'row')})`,
  );
  const table = [
    tableRow('', ['recall', 'fill', 'p95']),
    figuresRow('before', at(report.candidates, 0)),
    figuresRow('after', reported),
  ];
  const prose = [
    `Recall and fill are those of the worst slice in ${count(report.provenance.builds, 'build')} of ${list(corpora)}.`,
    describeAtSize(reported, report),
    application.length > 0
      ? `They hold only once the application changes too: ${list(application.map(summariseChange))}.`
      : [],
    describeActions(plan).join(' '),
    `Locks: ${describeLocks(plan)}`,
    indexSizes.flatMap((sizes) => describeBuildCost(sizes, plan)),
    notes,
  ];
  return [
    ...[...unprovenNote(doubt), migrationSignature(reported, report), ...forcedNote(reported)].map(oneLine),
    table.join('\n'),
    ...prose.flat().map(oneLine),
  ];
}

/** The sentence of a migration by which advisor recognises it later. */
export function migrationSignature(
  { name }: Pick<CandidateReport, 'name'>,
  { id }: Pick<Report, 'id'>,
): string {
  return `The candidate ${name}, ${WRITTEN_BY} ${id}.`;
}

/** Whether `generate` wrote a migration, from the given report or else from any. */
export function isWrittenByAdvisor(migration: string, report?: Pick<Report, 'id'>): boolean {
  return unwrapComment(migration).includes(
    unwrapComment(report ? `${WRITTEN_BY} ${report.id}.` : WRITTEN_BY),
  );
}

/** Removes white space and comment marks, so that a header's text can be compared however it was wrapped. */
export function unwrapComment(text: string): string {
  return text.replace(/[\s/-]/g, '');
}

export function forcedNote({ verdict, reason }: CandidateReport): string[] {
  return verdict === 'pass' || verdict === 'unproven'
    ? []
    : [`FORCED: its verdict was ${verdict}, since ${reason}.`];
}

export function unprovenNote(doubt: string | undefined): string[] {
  return doubt === undefined ? [] : [`UNPROVEN: it meets every bar on what was measured, but ${doubt}.`];
}

function figuresRow(title: string, { recall, fill, fillIfFlipped, p95Ms }: CandidateReport): string {
  const row = tableRow(title, [formatScore(recall ?? 0), formatScore(fill ?? 0), formatDuration(p95Ms ?? 0)]);
  const flipped = formatScore(fillIfFlipped ?? 0);
  return flipped === formatScore(fill ?? 0)
    ? row
    : `${row}  (fill ${flipped} once the planner takes the vector index)`;
}

function tableRow(title: string, cells: readonly string[]): string {
  return title.padEnd(6) + cells.map((cell) => cell.padStart(10)).join('');
}

export function summariseChange({ kind, query, sql }: ApplicationChange): string {
  if (kind === 'setting') return `${sql.replace(/;$/, '')} before ${query}`;
  return kind === 'statement' ? `${query} rewritten` : `an exact fallback for ${query}`;
}

function describeActions({ builds, drops, additions, replacements, settings }: MigrationPlan): string[] {
  const setName = (set: IndexSet) =>
    set.kind === 'one' ? set.name : `an index for each large ${set.columns.join(', ')}`;
  const setNames = (sets: readonly IndexSet[]) =>
    sets.length > 4
      ? [count(sets.length, 'index', 'indexes')]
      : sets.toSorted((a, b) => a.kind.localeCompare(b.kind)).map(setName);
  const objects = {
    adds: additions.map(({ name }) => name),
    builds: setNames(builds),
    replaces: replacements.map(({ name }) => name),
    sets: unique(settings.map(({ name, to }) => `${name} to ${to.database ?? ''}`)),
    drops: setNames(drops),
  };
  return Object.entries(objects).flatMap(([verb, names]) =>
    names.length > 0 ? `It ${verb} ${list(names)}.` : [],
  );
}

function describeLocks({ tables, builds, drops }: MigrationPlan): string {
  if (tables.length === 0) return 'none on any table.';
  const usual = `SHARE UPDATE EXCLUSIVE on ${list(tables.map(({ sqlName }) => sqlName))}. Reads and writes go on; other DDL and VACUUM wait.`;
  return [...builds, ...drops].some(({ table }) => table.partitions)
    ? `${usual} To attach or drop a partitioned index takes ACCESS EXCLUSIVE for a moment, which holds up reads too. Each such statement gives up after 5 s.`
    : usual;
}

function describeBuildCost({ tables, buildMs }: IndexSizes, { builds }: MigrationPlan): string[] {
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
  const minutes = (buildMs * scale ** BUILD_TIME_EXPONENT) / 60_000;
  const time = minutes < 1 ? 'under a minute' : `about ${count(Number(minutes.toPrecision(1)), 'minute')}`;
  const space = formatBytes(Number((bytes * scale).toPrecision(2))).replace('.0 ', ' ');
  return [
    `${measured} Estimated for a million rows, on one such core and with enough memory: ${time} and ${space}.`,
  ];
}
