// Merges calls into searches, and keeps a sample of each search's calls in bounded memory.
import { uniformFloat64 } from 'pure-rand/distribution/uniformFloat64';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';
import { LOG_BOUNDS, MEGABYTE, methodOfSetting, minBy, sum, type Position } from '../../core/index.js';
import type { LoggedCall, LoggedSearch, LoggedValue } from './contents.js';
import { detach } from './entry.js';
import { splitRole, type Settings } from './session.js';

export interface Call extends Pick<LoggedSearch, 'sql' | 'user' | 'prepared' | 'types' | 'lifted'> {
  /** The statement's text without its white space and keyword case. */
  readonly key: string;
  readonly position: Position;
  readonly values: readonly LoggedValue[];
  readonly settings: Settings;
}

interface Tally extends Pick<LoggedSearch, 'sql' | 'position' | 'user' | 'role'> {
  calls: number;
  prepared: boolean;
  lifted: readonly number[];
  types: readonly (string | undefined)[];
  readonly samples: LoggedCall[];
  /** The most samples to keep. It falls when memory runs short. */
  capacity: number;
  bytes: number;
}

/** Matches Postgres's own settings that can change a search's plan or its rows. */
const PLANNER_SETTING = new RegExp(
  String.raw`^(?:(?:enable_|jit|geqo|(?:min|max)_parallel_|parallel_)\w*|\w+_(?:cost|collapse_limit)|search_path|` +
    'row_security|work_mem|hash_mem_multiplier|effective_cache_size|plan_cache_mode|constraint_exclusion|' +
    'cursor_tuple_fraction|recursive_worktable_factor|debug_parallel_query|force_parallel_mode)$',
);
const SEED = 20_240_607;
/** This is roughly what V8 spends on an object or a string, apart from its contents. */
const OVERHEAD_BYTES = 32;

export class SearchCollector {
  omittedCalls = 0;
  private readonly tallies = new Map<string, Tally>();
  /** The keys of the searches with one call, oldest first. They make way for new searches at the limit. */
  private readonly calledOnce = new Set<string>();
  private readonly generator = xoroshiro128plus(SEED);
  private bytes = 0;

  add(call: Call): void {
    const { role, others } = splitRole(call.settings);
    const planning = others.filter(([name]) => PLANNER_SETTING.test(name) || methodOfSetting(name));
    const key = JSON.stringify([call.user, role, planning.sort(([a], [b]) => (a < b ? -1 : 1))]) + call.key;
    const tally = this.tallies.get(key) ?? this.start(key, call, role);
    if (!tally) {
      this.omittedCalls++;
      return;
    }
    if (++tally.calls === 2) this.calledOnce.delete(key);
    if (call.prepared && !tally.prepared) tally.lifted = call.lifted;
    tally.prepared ||= call.prepared;
    tally.types = tally.types.map((type, index) => widerType(type, call.types[index]));

    // This is reservoir sampling, in which every call so far has the same chance to be in the sample.
    const slot = tally.samples.length < tally.capacity ? tally.samples.length : this.pick(tally.calls);
    if (slot >= tally.capacity) return;
    const sample = { values: call.values.map(detach), settings: Object.fromEntries(others) };
    this.charge(tally, sizeOf(sample) - sizeOf(tally.samples[slot]));
    tally.samples[slot] = sample;
    while (this.bytes > LOG_BOUNDS.sampleMegabytes * MEGABYTE) this.shrinkLargestSample();
  }

  list(): LoggedSearch[] {
    return [...this.tallies.values()]
      .sort((a, b) => b.calls - a.calls)
      .map(({ sql, position, calls, user, role, prepared, types, lifted, samples }) => {
        return { sql, position, calls, user, role, prepared, types, lifted, samples };
      });
  }

  private start(
    key: string,
    { sql, position, user, types, lifted }: Call,
    role: string | undefined,
  ): Tally | undefined {
    if (this.tallies.size >= LOG_BOUNDS.searches) {
      const [oldest] = this.calledOnce;
      if (oldest === undefined) return undefined;
      this.bytes -= this.tallies.get(oldest)?.bytes ?? 0;
      this.tallies.delete(oldest);
      this.calledOnce.delete(oldest);
      this.omittedCalls++;
    }
    const capacity = LOG_BOUNDS.samples;
    const tally = {
      sql,
      position,
      user,
      role,
      types,
      lifted,
      capacity,
      calls: 0,
      prepared: false,
      samples: [],
      bytes: 0,
    };
    this.tallies.set(key, tally);
    this.calledOnce.add(key);
    return tally;
  }

  /** Drops a random tenth of the sample that takes the most memory, which leaves it a uniform sample. */
  private shrinkLargestSample(): void {
    const tally = minBy([...this.tallies.values()], ({ bytes }) => -bytes);
    const kept = Math.floor(tally.samples.length * 0.9);
    while (tally.samples.length > kept) {
      const [dropped] = tally.samples.splice(this.pick(tally.samples.length), 1);
      this.charge(tally, -sizeOf(dropped));
    }
    tally.capacity = Math.max(1, kept);
  }

  private charge(tally: Tally, bytes: number): void {
    tally.bytes += bytes;
    this.bytes += bytes;
  }

  private pick(count: number): number {
    return Math.floor(uniformFloat64(this.generator) * count);
  }
}

/** One call may compare a column with 1 and the next with 1.5, and the parameter's type must hold both. */
function widerType(known: string | undefined, next: string | undefined): string | undefined {
  const width = (type = '') => ['integer', 'bigint', 'numeric'].indexOf(type.replace('[]', ''));
  return known === undefined || (width(known) >= 0 && width(next) > width(known)) ? next : known;
}

function sizeOf(call: LoggedCall | undefined): number {
  if (!call) return 0;
  const texts = [...call.values, ...Object.values(call.settings)];
  return 4 * OVERHEAD_BYTES + sum(texts.map((text) => OVERHEAD_BYTES + (text?.length ?? 0)));
}
