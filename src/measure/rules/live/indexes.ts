// The findings about the vector indexes of a live database, which need no statement.
import {
  count,
  formatBytes,
  groupBy,
  indexMethod,
  indexOption,
  isListMethod,
  list,
  sum,
} from '../../../core/index.js';
import type { Index } from '../../../sql/index.js';
import type { FindingDraft } from '../rule.js';

/** A vector index that holds rows, with how often the server has scanned it. */
export interface IndexUsage extends Index {
  readonly scans: number;
  readonly tableName: string;
  /** Whether a statement that was audited can use it. */
  readonly isUsable: boolean;
}

/** Lists are taken to be made for fewer rows if pgvector's advice for today's rows is this many times as many. */
const TOO_FEW_LISTS = 4;
const MAX_NAMED = 3;

export function indexUnused(indexes: readonly IndexUsage[], isStandby: boolean): FindingDraft[] {
  const unused = indexes.filter(
    ({ valid, scans, isUsable, rows }) => valid && scans === 0 && !isUsable && rows > 0,
  );
  return groupBy(unused, ({ table }) => table).map((group) => {
    const more =
      group.length > MAX_NAMED ? [count(group.length - MAX_NAMED, 'more index', 'more indexes')] : [];
    const cause = `nothing has used ${list([...group.slice(0, MAX_NAMED).map(({ name }) => name), ...more])}`;
    const size = formatBytes(sum(group.map(({ bytes }) => bytes)));
    return {
      rule: 'index-unused',
      severity: 'note',
      query: null,
      cause,
      message: `On this ${isStandby ? 'standby' : 'server'}, ${cause} since the statistics were reset. That takes up ${size}, and slows down writes to ${group[0].tableName}.`,
      help: 'check the primary and each standby, and drop what none of them uses',
    };
  });
}

export function ivfflatTooFewLists(indexes: readonly IndexUsage[]): FindingDraft[] {
  return indexes.flatMap(({ name, method: id, definition, rows, valid }): FindingDraft | [] => {
    if (!valid || !isListMethod(id)) return [];
    const lists = indexOption(indexMethod(id), 'lists', definition);
    // pgvector advises a list for each 1,000 rows up to a million rows, and the square root of the rows above that.
    const advised = Math.round(rows <= 1e6 ? rows / 1000 : Math.sqrt(rows));
    if (advised < TOO_FEW_LISTS * lists) return [];
    const cause = `${name} has ${count(lists, 'list')}, which suits a much smaller table`;
    return {
      rule: 'ivfflat-too-few-lists',
      severity: 'warning',
      query: null,
      cause,
      message: `${cause} than its ${count(rows, 'row')}. Each scan reads too many rows, from lists that were chosen without most of them.`,
      help: `build it again with lists = ${advised}, and raise ${indexMethod(id).width.setting} in proportion`,
    };
  });
}
