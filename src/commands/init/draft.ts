// The config that init is putting together.
import { freeName, type AdvisorError, type Position } from '../../core/index.js';
import type { QueryConfig, SchemaConfig } from '../../project/index.js';
import type { Source } from '../../sql/index.js';
import type { LikelySearch } from './find-statements.js';

export interface InitWorkspace {
  readonly root: string;
  readonly files: readonly string[];
  /** The new folder for the SQL files that init writes. */
  readonly starters: string;
  readonly onProgress: (message: string) => void;
}

/** One entry of the config. With a `guess`, the comment that says what to check. */
export interface DraftEntry<Value> {
  readonly value: Value;
  readonly guess?: string;
}

export type DraftParameter = QueryConfig['params'][string];
export type DraftSetting = string | { readonly scope: string };

export interface DraftQuery {
  readonly name: string;
  readonly sql: string;
  /** The file that `sql` names, where init is to write it. */
  readonly starter?: Source;
  /** Set where the statement is init's own. */
  readonly guess?: string;
  readonly params?: Readonly<Record<string, DraftEntry<DraftParameter>>>;
  readonly role?: DraftEntry<string>;
  readonly settings?: Readonly<Record<string, DraftEntry<DraftSetting>>>;
}

export interface DraftSchema extends DraftEntry<Partial<SchemaConfig>> {
  /** The file under `before`, where init is to write it. */
  readonly starter?: Source;
}

/** Something that the user has yet to do. */
export interface InitProblem {
  readonly rule: 'schema-not-applied' | 'statement-left-out' | 'statement-guessed' | 'value-guessed';
  readonly query?: string;
  readonly message: string;
  readonly help: string;
  readonly position?: Position;
}

export interface ConfigDraft {
  readonly schema: DraftSchema;
  /** As `table.column type`. */
  readonly vectorColumns: readonly string[];
  readonly queries: readonly DraftQuery[];
  readonly problems: readonly InitProblem[];
}

export function entryValues<Value>(
  entries: Readonly<Record<string, DraftEntry<Value>>> = {},
): Record<string, Value> {
  return Object.fromEntries(Object.entries(entries).map(([key, { value }]) => [key, value]));
}

/** `before` is the schema's starter. Windows keeps the others for devices, whatever their ending. */
const RESERVED_FILE = /\/(?:before|con|prn|aux|nul|(?:com|lpt)\d)$/i;

/** Gives each query a name of its own, and each starter a file of its own, even where letter case does not count. */
export function withDistinctNames(queries: readonly DraftQuery[]): DraftQuery[] {
  const [names, stems] = [new Set<string>(), new Set<string>()];
  return queries.map((query) => {
    const name = freeName(query.name.replace(/[^\p{L}\p{N}_-]/gu, '_'), (each) => names.has(each));
    names.add(name);
    if (!query.starter) return { ...query, name };

    const isTaken = (each: string) => stems.has(each.toLowerCase()) || RESERVED_FILE.test(each);
    const stem = freeName(query.starter.file.replace(/\.sql$/, ''), isTaken);
    stems.add(stem.toLowerCase());
    return { ...query, name, sql: `${stem}.sql`, starter: { ...query.starter, file: `${stem}.sql` } };
  });
}

export function leftOutProblem(
  { name, sql, starter, position }: LikelySearch,
  error: AdvisorError,
): InitProblem {
  // A starter that is left out is never written, so nothing can point into it.
  const place = [error.position, position].find((each) => each && each.file !== starter?.file);
  const message = `${starter ? name : sql} is left out: ${error.message}`;
  return { rule: 'statement-left-out', message, help: error.help, position: place };
}
