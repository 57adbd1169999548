// Averages a figure over statements and scopes, weighted by the shares of the traffic that the config gives them.
import { groupBy, list, sum } from '../../core/index.js';
import { PROBES_PER_ROUND } from '../../corpus/index.js';
import { sharesByGroup, type Traffic } from '../../project/index.js';
import { isTypical } from '../probe/slice.js';
import type { JudgedSlice } from './findings.js';

/** The figure of one statement or one slice. */
interface TrafficPart {
  /** The name by which the config can give it a share: that of a query, or of a group of scopes. */
  readonly key: string | undefined;
  readonly value: number;
  /** Its weight among the parts that have the same share, or that have none. */
  readonly probes: number;
}

/** Returns the mean of a figure for one search, which by default is its work. */
export function meanOverTraffic(
  slices: readonly JudgedSlice[],
  traffic: Traffic,
  figureOf = ({ result }: JudgedSlice) => result.chosen.work,
): number {
  const typical = slices.filter(({ result }) => isTypical(result));
  const byQuery = groupBy(typical, ({ trial }) => trial.query).map((group): TrafficPart => {
    const parts = group.map((slice) => ({
      key: slice.result.slice.group,
      value: figureOf(slice),
      // Probes after the first round are run only to settle a score, so they give their slice no more weight.
      probes: Math.min(PROBES_PER_ROUND, slice.result.chosen.probes),
    }));
    return {
      key: group[0].trial.query,
      value: meanByShare(parts, sharesByGroup(traffic)),
      probes: totalProbes(parts),
    };
  });
  return meanByShare(byQuery, new Map(Object.entries(traffic.queries)));
}

/** Returns the mean of one figure for each statement. The statements that have no share of their own count equally. */
export function meanOverQueries(
  figures: readonly { query: string; value: number }[],
  traffic: Traffic,
): number {
  const parts = figures.map(({ query, value }) => ({ key: query, value, probes: 1 }));
  return meanByShare(parts, new Map(Object.entries(traffic.queries)));
}

/** Returns a caveat if the config gives a share of the traffic to scopes that no corpus has. */
export function unusedShareCaveats(slices: readonly JudgedSlice[], traffic: Traffic): string[] {
  const unused = [...sharesByGroup(traffic).keys()].filter(
    (group) => !slices.some(({ result }) => result.slice.group === group),
  );
  const named = list(unused.map((group) => (group in traffic.sizes ? `${group} scopes` : group)));
  return named
    ? [`The rows that were measured have no ${named}, so that share of the traffic was spread over the rest.`]
    : [];
}

/** The parts that have no share in the config divide what is left of the traffic between them. */
function meanByShare(parts: readonly TrafficPart[], shares: ReadonlyMap<string | undefined, number>): number {
  const remainder = Math.max(0, 1 - sum([...shares.values()]));
  const pools = groupBy(parts, ({ key }) => (shares.has(key) ? key : undefined)).map((pool) => ({
    weight: shares.get(pool[0].key) ?? remainder,
    value: meanByProbes(pool),
  }));
  const total = sum(pools.map(({ weight }) => weight));
  return total > 1e-9 ? sum(pools.map(({ weight, value }) => weight * value)) / total : meanByProbes(parts);
}

function meanByProbes(parts: readonly TrafficPart[]): number {
  return sum(parts.map(({ value, probes }) => value * probes)) / totalProbes(parts);
}

function totalProbes(parts: readonly TrafficPart[]): number {
  return sum(parts.map(({ probes }) => probes));
}
