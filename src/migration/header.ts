import { at, unique, uniqueBy } from '../collections.js';
import { duration, oneLine, size } from '../report/figures.js';
import type { ApplicationChange } from '../report/report.js';
import { count, list, score } from '../words.js';
import type { Entry, Evidence } from './evidence.js';
import type { IndexSet, Plan } from './plan/plan.js';
import type { Sizing } from './sizing.js';

export interface Facts {
  readonly evidence: Evidence;
  readonly entry: Entry;
  readonly plan: Plan;
  readonly sizing: Sizing | undefined;
  readonly application: readonly ApplicationChange[];
  readonly notes: readonly string[];
}

const PROJECTED_ROWS = 1_000_000;
/** A graph's build time grows with this power of its rows: see docs/benchmarks.md. */
const GROWTH = 1.25;

/** What a reviewer needs before reading any SQL, as paragraphs. */
export function headerOf({ evidence, entry, plan, sizing, application, notes }: Facts): string[] {
  const corpora = uniqueBy(evidence.corpora, ({ name }) => name).map(
    ({ name, rows }) => `${name} (${count(rows, 'row')})`,
  );
  const paragraphs = [
    `The candidate ${entry.name}, written by advisor generate from report ${evidence.id}.`,
    entry.verdict === 'pass' ? [] : `FORCED: its verdict was ${entry.verdict}, since ${entry.reason}.`,
    `Recall and fill are those of the worst slice in ${count(evidence.provenance.builds, 'build')} of ${list(corpora)}.`,
    application.length > 0
      ? `The figures hold only once the application changes too: ${list(application.map(inBrief))}.`
      : [],
    `It ${list(actionsOf(plan))}.`,
    `Locks: ${locksOf(plan)}`,
    sizing && plan.builds.length > 0 ? `Build: ${costOf(sizing)}` : [],
    notes,
  ];
  const lines = paragraphs.flat().map(oneLine);
  const table = [
    rowOf('', ['recall', 'fill', 'p95']),
    figuresOf('before', at(evidence.candidates, 0)),
    figuresOf('after', entry),
  ];
  return lines.toSpliced(entry.verdict === 'pass' ? 1 : 2, 0, table.join('\n'));
}

function figuresOf(title: string, { recall, fill, fillIfFlipped, p95Ms }: Entry): string {
  const row = rowOf(title, [score(recall ?? 0), score(fill ?? 0), duration(p95Ms ?? 0)]);
  const flipped = score(fillIfFlipped ?? 0);
  return flipped === score(fill ?? 0)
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

function actionsOf({ builds, drops, additions, replacements, settings }: Plan): string[] {
  const named = (verb: string, names: readonly string[]) =>
    names.length === 0
      ? []
      : [`${verb} ${names.length > 4 ? count(names.length, 'index', 'indexes') : names.join(' and ')}`];
  const nameOf = (set: IndexSet) =>
    set.kind === 'one' ? set.name : `an index for each large ${set.columns.join(', ')}`;
  return [
    ...additions.map(({ name }) => `adds ${name}`),
    ...named('builds', builds.map(nameOf)),
    ...replacements.map(({ name }) => `replaces ${name}`),
    ...unique(settings.map(({ name, to }) => `sets ${name} to ${to.database ?? ''}`)),
    ...named('drops', drops.map(nameOf)),
  ];
}

function locksOf({ tables, builds, drops }: Plan): string {
  if (tables.length === 0) return 'none on any table.';
  const isPartitioned = (sets: Plan['builds']) => sets.some(({ table }) => table.partitions);
  const brief = [
    ...(isPartitioned(builds) ? ['SHARE to make the parent index'] : []),
    ...(isPartitioned(drops) ? ['ACCESS EXCLUSIVE to drop the old one'] : []),
  ];
  return [
    `SHARE UPDATE EXCLUSIVE on ${list(tables.map(({ sqlName }) => sqlName))}. Reads and writes go on; other DDL and VACUUM wait.`,
    ...(brief.length > 0 ? [`For a moment, and after waiting at most 5 s, also ${list(brief)}.`] : []),
  ].join(' ');
}

function costOf({ rows, bytes, buildMs }: Sizing): string {
  if (rows === 0) return 'not measured, since no corpus has rows in this table.';
  const measured = `${duration(buildMs)} and ${size(bytes)}, measured on ${count(rows, 'row')}.`;
  if (rows >= PROJECTED_ROWS) return measured;
  const scale = PROJECTED_ROWS / rows;
  const minutes = (buildMs * scale ** GROWTH) / 60_000;
  const time = minutes < 1 ? 'under a minute' : `about ${count(Number(minutes.toPrecision(1)), 'minute')}`;
  const space = size(Number((bytes * scale).toPrecision(2))).replace('.0 ', ' ');
  return `${measured} Estimated for a million rows, on one such core and with enough memory: ${time} and ${space}.`;
}
