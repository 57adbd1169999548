import { groupBy, list, sum } from '../../core/index.js';
import { PROBES_PER_ROUND } from '../../corpus/index.js';
import { sharesByGroup, type Traffic } from '../../project/index.js';
import { isTypical } from '../slice.js';
import type { JudgedSlice } from './findings.js';

interface Part {
  readonly key: string | undefined;
  readonly value: number;
  /** Its say among the parts that the config gives no share. */
  readonly probes: number;
}

/** The mean of a figure for one search, by default its work, with each statement and scope given its share. */
export function meanOverTraffic(
  cells: readonly JudgedSlice[],
  traffic: Traffic,
  figureOf = ({ result }: JudgedSlice) => result.chosen.work,
): number {
  const common = cells.filter(({ result }) => isTypical(result));
  const byQuery = groupBy(common, ({ trial }) => trial.query).map((own): Part => {
    const parts = own.map((cell) => ({
      key: cell.result.slice.group,
      value: figureOf(cell),
      // Extra probes are run only to settle a score, and must not give their slice more say.
      probes: Math.min(PROBES_PER_ROUND, cell.result.chosen.probes),
    }));
    return { key: own[0].trial.query, value: shared(parts, sharesByGroup(traffic)), probes: probesIn(parts) };
  });
  return shared(byQuery, new Map(Object.entries(traffic.queries)));
}

/** The mean of one figure for each statement. Those without a share of their own count alike. */
export function meanOverQueries(
  figures: readonly { query: string; value: number }[],
  traffic: Traffic,
): number {
  const parts = figures.map(({ query, value }) => ({ key: query, value, probes: 1 }));
  return shared(parts, new Map(Object.entries(traffic.queries)));
}

/** A caveat, where the config gives a share to scopes that no corpus has. */
export function unusedShareCaveats(cells: readonly JudgedSlice[], traffic: Traffic): string[] {
  const unused = [...sharesByGroup(traffic).keys()].filter(
    (group) => !cells.some(({ result }) => result.slice.group === group),
  );
  const named = list(unused.map((group) => (group in traffic.sizes ? `${group} scopes` : group)));
  return named ? [`No corpus has ${named}, so that share of the traffic was spread over the rest.`] : [];
}

function shared(parts: readonly Part[], shares: ReadonlyMap<string | undefined, number>): number {
  const rest = Math.max(0, 1 - sum([...shares.values()]));
  const pools = groupBy(parts, ({ key }) => (shares.has(key) ? key : undefined)).map((pool) => ({
    weight: shares.get(pool[0].key) ?? rest,
    value: meanOver(pool),
  }));
  const total = sum(pools.map(({ weight }) => weight));
  return total > 1e-9 ? sum(pools.map(({ weight, value }) => weight * value)) / total : meanOver(parts);
}

function meanOver(parts: readonly Part[]): number {
  return sum(parts.map(({ value, probes }) => value * probes)) / probesIn(parts);
}

function probesIn(parts: readonly Part[]): number {
  return sum(parts.map(({ probes }) => probes));
}
