// What two runs were measured under, where that differs.
import { integer, unique, type Report } from '../../core/index.js';
import { describeBars } from '../figures.js';

export function conditionDifferences(before: Report, after: Report): string[] {
  const files = differing(before.provenance.inputs, after.provenance.inputs).map(({ name, old, now }) =>
    old === undefined
      ? `${name} is new.`
      : now === undefined
        ? `${name} is no longer read.`
        : `${name} has changed.`,
  );
  const conditions = differing(conditionsOf(before), conditionsOf(after)).map(
    ({ name, old = 'none', now = 'none' }) => `${name}: ${old} before, ${now} after.`,
  );
  return [...files, ...conditions];
}

function conditionsOf(report: Report): Record<string, string> {
  const {
    engine,
    versions,
    profile = 'standard',
    seed,
    builds,
    hardware,
    plannerSettings,
  } = report.provenance;
  const sizes = report.corpora.map(
    ({ name, query, rows, dimensions }) =>
      [`${query} on ${name}`, `${integer(rows)} x ${integer(dimensions)}`] as const,
  );
  return {
    Bars: describeBars(report),
    planMargin: String(report.bars.planMargin),
    Engine: engine,
    Postgres: versions.postgres,
    pgvector: versions.pgvector,
    advisor: versions.advisor,
    Profile: profile,
    Seed: String(seed),
    Builds: String(builds),
    Processor: hardware.cpu,
    ...Object.fromEntries(sizes),
    ...plannerSettings,
  };
}

function differing(before: Readonly<Record<string, string>>, after: Readonly<Record<string, string>>) {
  const [old, now] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  return unique([...now.keys(), ...old.keys()])
    .map((name) => ({ name, old: old.get(name), now: now.get(name) }))
    .filter((each) => each.old !== each.now);
}
