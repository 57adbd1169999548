// Projects the planner's choice between an exact search and a vector index to a larger table. The cost of the first is
// in proportion to the table and that of a graph hardly changes, so a plan that is exact today flips at some size.
// The sandbox's planner cannot be told of a larger table, because it counts the pages that are really there.
import { at, findIndexMethod, indexOption, isOlderVersion, PAGE_BYTES, sum } from '../../core/index.js';
import { scopeGrowth } from '../../postgres/index.js';
import { distanceScans, type QueryPlan } from '../probe/explain.js';
import type { Subject } from '../probe/subject.js';

/** The planner's costs for the two plans of one search, in the parts that grow differently. */
export interface PlanCosts {
  readonly exact: number;
  readonly index: number;
  /** The part of `index` that is spent before the vector index returns a row. */
  readonly startup: number;
  /** What it would cost to go on and read all of the scope through the index, and the share of that which the LIMIT needs. */
  readonly fullScan: number;
  readonly neededShare: number;
  readonly graph: CostedGraph | undefined;
  readonly hasLists: boolean;
  /** See `scopeInflation`. It lowers the cost of the exact plan only if that reads no more than the scope's rows. */
  readonly inflation: number;
  readonly readsOnlyScope: boolean;
  /** A factor on the projected ratio, which makes it agree with production's own planner where that was asked. */
  readonly correction: number;
}

/** What pgvector's cost for a graph index depends on, from version 0.8. Before that, the cost was about constant. */
interface CostedGraph {
  readonly rows: number;
  readonly pages: number;
  readonly tablePages: number;
  readonly links: number;
  readonly width: number;
  readonly randomPageCost: number;
  readonly seqPageCost: number;
}

/** The version of pgvector from which an index's cost depends on the width of its scan. */
export const WIDTH_IS_COSTED_FROM = '0.8';
/** The default `cpu_index_tuple_cost` and `cpu_operator_cost` together. */
const COST_PER_INDEX_ROW = 0.0075;

export function readPlanCosts(
  { query, settings }: Subject,
  exact: QueryPlan,
  forced: QueryPlan,
  inflation: number,
): PlanCosts {
  const scans = distanceScans(forced);
  const index = at(forced.vectorIndexes, 0);
  const method = findIndexMethod(index.method);
  const hasLists = method?.structure === 'lists';
  const isCosted = method && !hasLists && !isOlderVersion(query.pgvector.sandbox, WIDTH_IS_COSTED_FROM);
  return {
    exact: exact.cost,
    index: forced.cost,
    startup: sum(scans.map(({ startupCost }) => startupCost)),
    fullScan: sum(scans.map(({ startupCost, totalCost }) => totalCost - startupCost)),
    neededShare: (query.limit + query.offset) / Math.max(1, sum(scans.map(({ rows }) => rows))),
    hasLists,
    inflation,
    readsOnlyScope: !exact.shape.includes('Seq Scan'),
    graph: isCosted
      ? {
          rows: Math.max(2, index.rows),
          pages: index.bytes / PAGE_BYTES,
          tablePages: index.tableBytes / PAGE_BYTES,
          links: indexOption(method, 'm', index.definition),
          width: Number(settings.get(method.width.setting)),
          randomPageCost: Number(settings.get('random_page_cost')),
          seqPageCost: Number(settings.get('seq_page_cost')),
        }
      : undefined,
    correction: 1,
  };
}

/** Returns the cost of the index plan over that of the exact one, once the table has grown by a factor. Below 1, the plan has flipped. */
export function costRatioAt(costs: PlanCosts, growth: number): number {
  const { exact, index, startup, fullScan, neededShare, graph, hasLists, correction } = costs;
  const startupGrowth = graph ? graphStartup(graph, growth) / graphStartup(graph, 1) : hasLists ? growth : 1;
  const ofScope = scopeGrowth(costs, growth);
  const scanGrowth = growth * Math.min(1, neededShare / ofScope) - Math.min(1, neededShare);
  const exactCost = exact * (costs.readsOnlyScope ? ofScope : growth);
  return (correction * (index + startup * (startupGrowth - 1) + fullScan * scanGrowth)) / exactCost;
}

/** pgvector charges for the rows that it expects a scan to visit, and for their share of the index's pages. */
function graphStartup(graph: CostedGraph, growth: number): number {
  const { links, width, randomPageCost, seqPageCost } = graph;
  const rows = growth * graph.rows;
  const layers = Math.log(rows) / Math.log(links);
  const visited = Math.min(
    rows,
    links * Math.floor(layers) + (1.1 * links * width * layers) / (1 + Math.log(width)),
  );
  const pages = (visited * graph.pages) / graph.rows;
  const tablePages = growth * graph.tablePages;
  // Wide vectors are stored out of line, which makes the table look small. The index is then charged no more pages than it.
  const pageCost =
    pages > tablePages && visited < rows / 2 ? tablePages * seqPageCost : pages * randomPageCost;
  return pageCost + visited * COST_PER_INDEX_ROW;
}
